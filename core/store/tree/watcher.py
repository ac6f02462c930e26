"""Hints about where the tree changed. They come from inotify, or else from watchfiles; without them, callers poll."""

import errno
import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import field

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import join
from sssf.core.store.tree.file_events import FileEvents

if sys.platform == "linux":
    import ctypes

    import inotify_simple
    from inotify_simple import INotify, flags

    # It would start `ldconfig`, or else a compiler, to find the library that is loaded already.
    inotify_simple._libc = ctypes.CDLL(None, use_errno=True)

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
        self._events: FileEvents | None = None
        self._watches: dict[int, str] = {}
        self._paths: dict[str, str] = {}
        enabled = enabled and not os.environ.get("SSSF_POLL")
        self._wants_events = enabled and (sys.platform != "linux" or bool(os.environ.get("SSSF_WATCHFILES")))
        if enabled and not self._wants_events and sys.platform == "linux":
            with suppress(OSError):
                self._inotify = INotify()
            changes = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
            self._mask = changes | flags.MOVED_FROM | flags.MOVED_TO | flags.ONLYDIR | flags.DONT_FOLLOW

    @property
    def descriptor(self) -> int | None:
        """Readable when there are hints. None means that there are none to be had just now."""
        if self._events:
            return self._events.descriptor
        return self._inotify.fileno() if self._inotify else None

    @property
    def is_exact(self) -> bool:
        """Whether every write that is over has left its hint."""
        return self._inotify is not None

    def add(self, path: str, place: str, again: bool = True) -> None:
        """Call this before listing a folder, so that nothing falls between the listing and the watch."""
        if not again and place in self._paths:
            return
        if self._wants_events:
            self._paths[place] = path
            if not path and not self._events:
                self._events = FileEvents(place)
        elif self._inotify:
            try:
                self._watches[self._inotify.add_watch(place, self._mask)] = path
                self._paths[place] = path
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.ENOMEM):
                    self.close()

    def take(self) -> Hints:
        hints = Hints(overflowed=self.descriptor is None)
        if self._events:
            self._from_events(self._events.take(), hints)
        elif self._inotify:
            self._from_inotify(self._inotify.read(timeout=0), hints)
        return hints

    def _from_inotify(self, events: Iterable[tuple[int, int, int, str]], hints: Hints) -> None:
        # Plain numbers are many times quicker to test than the enum.
        is_folder = int(flags.ISDIR)
        overflow = int(flags.Q_OVERFLOW)
        removed = int(flags.IGNORED)
        for watch, mask, _, name in events:
            path = self._watches.pop(watch, None) if mask & removed else self._watches.get(watch)
            if mask & overflow:
                hints.overflowed = True
            elif path == GIT:
                hints.git = True
            elif path is not None and name and mask & is_folder:
                hints.subtrees.add(join(path, name))
                hints.git |= name == ".git"
            elif path is not None:
                hints.folders.add(path)

    def _from_events(self, places: Iterable[str], hints: Hints) -> None:
        for place in places:
            above = self._paths.get(os.path.dirname(place))
            own = self._paths.get(place)
            hints.git |= GIT in (above, own)
            if above is not None and above != GIT:
                hints.folders.add(above)
            if own and own != GIT:
                hints.subtrees.add(own)

    def close(self) -> None:
        self._wants_events = False
        if self._events:
            self._events.close()
            self._events = None
        if self._inotify:
            # The kernel takes some 15 ms over this, and nothing need wait for it.
            threading.Thread(target=self._inotify.close, daemon=True).start()
            self._inotify = None
