"""Showing a throwaway copy at the project's real path, where its virtual environment and its tools expect it."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import field, replace
from pathlib import Path

from sssf.core.base.errors import StoreError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.text import decode
from sssf.core.sandbox.availability import has_overlays
from sssf.core.sandbox.mounts import Mounts

# Without overlays an ignored folder has to be copied. Installed packages always are, and the rest up to this.
_MOST_KILOBYTES = 1_000_000


def holds_packages(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()


def _kilobytes(folder: Path) -> int:
    return int(subprocess.run(["du", "-sk", "--", folder], capture_output=True).stdout.partition(b"\t")[0] or 0)


@dataclass
class CopyView:
    """The real tree's ignored folders are mounted in the copy. Writes to them are kept beside it, and go with it."""

    root: Path
    copy: Path
    _borrowed: dict[str, Path] = field(default_factory=dict)
    _shared: list[str] = field(default_factory=list)
    read_only: list[str] = field(default_factory=list)

    def share(self, name: str) -> None:
        """Show this real folder in the copy, and keep its changes."""
        if self._is_safe_mount_point(name):
            (self.copy / name).mkdir(parents=True, exist_ok=True)
            self._shared.append(name)

    def borrow(self, folders: Iterable[str], overlays: bool | None = None) -> None:
        """Call before the copy's snapshot, since each needs an empty folder in the copy to be mounted on."""
        left = _MOST_KILOBYTES
        for name in folders:
            if not self._is_safe_mount_point(name):
                continue
            (self.copy / name).mkdir(parents=True, exist_ok=True)
            store = self.copy.with_name(f"{self.copy.name}.{len(self._borrowed)}")
            store.mkdir()
            self._borrowed[name] = store
            if has_overlays(self.copy.parents[1]) if overlays is None else overlays:
                (store / "upper").mkdir()
                (store / "work").mkdir()
                continue
            size = 0 if holds_packages(self.root / name) else _kilobytes(self.root / name)
            if size > left:
                self.read_only.append(name)
                continue
            left -= size
            copied = subprocess.run(
                ["cp", "-a", "--reflink=auto", self.root / name, store / "copy"], capture_output=True
            )
            if copied.returncode and holds_packages(self.root / name):
                raise StoreError(f"{name} could not be copied: {decode(copied.stderr).strip()[-300:]}")

    def link_borrowed(self) -> None:
        """Where nothing can be mounted: put a link to each borrowed folder's copy in its place."""
        for name, store in self._borrowed.items():
            if name not in self.read_only:
                (self.copy / name).rmdir()
                (self.copy / name).symlink_to(store / "copy")

    def duplicate(self) -> "CopyView":
        """Copy the copy as it is now, for commands whose writes are not wanted. Both borrow the same folders."""
        twin = self.copy.with_name(f"{self.copy.name}.twin")
        copied = subprocess.run(["cp", "-a", "--reflink=auto", self.copy, twin], capture_output=True)
        if copied.returncode:
            raise StoreError(f"the tree could not be copied: {decode(copied.stderr).strip()[-300:]}")
        return replace(self, copy=twin)

    def _is_safe_mount_point(self, name: str) -> bool:
        """A mount point must not be reached through a link that was made in the copy."""
        place = self.copy / name
        return os.path.realpath(place) == str(place) and (place.is_dir() or not place.exists())

    def show_in(self, mounts: Mounts) -> None:
        mounts.drop_below(self.root)
        mounts.writable(self.root, self.copy)
        for name in filter(self._is_safe_mount_point, self._shared):
            mounts.writable(self.root / name)
        for name, store in self._borrowed.items():
            place = self.root / name
            if not (self._is_safe_mount_point(name) and (self.copy / name).is_dir() and place.is_dir()):
                continue
            if name in self.read_only:
                mounts.read_only(place)
            elif (store / "upper").exists():
                mounts.overlay(place, store / "upper", store / "work")
            else:
                mounts.writable(place, store / "copy")

    def as_seen(self, path: Path) -> Path:
        """Where a command finds this path of the copy."""
        return self.root / path.relative_to(self.copy) if path.is_relative_to(self.copy) else path
