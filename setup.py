"""Finds the packages, and adds the terminal emulator only where it has a wheel, so that the rest installs anywhere.

An environment marker cannot do that: none names the C library or the version of macOS.
"""

import tomllib
from pathlib import Path

from packaging.tags import platform_tags
from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

listed = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["tool"]["sssf"]
emulator = listed["emulator"] if set(platform_tags()) & set(listed["emulator-platforms"]) else []


class BuildWithHeader(build_py):
    """See core/terminal/c_types.py."""

    def run(self) -> None:
        super().run()
        if emulator:
            from pyghostty import ffi

            top = Path() if self.editable_mode else Path(self.build_lib, "sssf")
            ffi.set_source("_parsed_header", None)
            ffi.emit_python_code(str(top / "core/terminal/_parsed_header.py"))


folders = {f"sssf.{name}": name for name in ("core", "tui", "themes")}
inner = [f"{package}.{name}" for package, folder in folders.items() for name in find_packages(folder)]
setup(
    install_requires=listed["dependencies"] + emulator,
    setup_requires=emulator,
    cmdclass={"build_py": BuildWithHeader},
    package_dir=folders,
    packages=[*folders, *inner],
)
