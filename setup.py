"""Finds the packages, and adds the terminal emulator only where it has a wheel, so that the rest installs anywhere.

An environment marker cannot do that: none names the C library or the version of macOS.
"""

import tomllib
from pathlib import Path

from packaging.tags import platform_tags
from setuptools import find_packages, setup

listed = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["tool"]["sssf"]
dependencies = listed["dependencies"]
if set(platform_tags()) & set(listed["emulator-platforms"]):
    dependencies += listed["emulator"]
folders = {f"sssf.{name}": name for name in ("core", "tui", "themes")}
inner = [f"{package}.{name}" for package, folder in folders.items() for name in find_packages(folder)]
setup(install_requires=dependencies, package_dir=folders, packages=[*folders, *inner])
