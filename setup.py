"""Adds the terminal emulator to the dependencies only where it has a wheel, so that the rest installs anywhere.

An environment marker cannot do this: none names the C library or the version of macOS.
"""

import tomllib
from pathlib import Path

from packaging.tags import platform_tags
from setuptools import setup

listed = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["tool"]["sssf"]
dependencies = listed["dependencies"]
if set(platform_tags()) & set(listed["emulator-platforms"]):
    dependencies.append(listed["emulator"])
setup(install_requires=dependencies)
