"""Hints about where the tree changed. This is the one seam for inotify; without it, callers poll."""

import errno
import os
import sys
from dataclasses import dataclass, field

from sssf.core.tree.entry import join

if sys.platform == "linux":
    from inotify_simple import INotify, flags

# No folder has this name, so it can stand for all of git's own folders.
GIT = "\0git"


@dataclass
class Hints:
    folders: set[str] = field(default_factory=set)
    subtrees: set[str] = field(default_factory=set)
    git: bool = False
    overflowed: bool = False


class Watcher:
    def __init__(self, enabled: bool = True) -> None:
        self._inotify = None
        self._paths: dict[int, str] = {}
        self._places: set[str] = set()
        if enabled and sys.platform == "linux" and not os.environ.get("SSSF_POLL"):
            try:
                self._inotify = INotify()
            except OSError:
                return
            changes = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
            self._mask = changes | flags.MOVED_FROM | flags.MOVED_TO | flags.ONLYDIR | flags.DONT_FOLLOW

    @property
    def descriptor(self) -> int | None:
        """Readable when there are hints. None means that there will be none."""
        return self._inotify.fileno() if self._inotify else None

    @property
    def is_exact(self) -> bool:
        """Whether every write that is over has left its hint."""
        return self._inotify is not None

    def add(self, path: str, place: str, again: bool = True) -> None:
        """Call this before listing a folder, so that nothing falls between the listing and the watch."""
        if self._inotify and (again or place not in self._places):
            try:
                self._paths[self._inotify.add_watch(place, self._mask)] = path
                self._places.add(place)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.ENOMEM):
                    self.close()

    def take(self) -> Hints:
        hints = Hints()
        if not self._inotify:
            hints.overflowed = True
            return hints
        is_folder, overflow, removed = int(flags.ISDIR), int(flags.Q_OVERFLOW), int(flags.IGNORED)
        for watch, mask, _, name in self._inotify.read(timeout=0):
            path = self._paths.pop(watch, None) if mask & removed else self._paths.get(watch)
            if mask & overflow:
                hints.overflowed = True
            elif path == GIT:
                hints.git = True
            elif path is not None and name and mask & is_folder:
                hints.subtrees.add(join(path, name))
                hints.git |= name == ".git"
            elif path is not None:
                hints.folders.add(path)
        return hints

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
            self._inotify = None
