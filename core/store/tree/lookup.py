"""Finding what is at a path, without following a link or taking another spelling for it."""

import os
import stat
from contextlib import suppress
from functools import cached_property

from sssf.core.base.model.entry import Entry, is_within, join, parent
from sssf.core.base.system.folding import fold, folds_names


class Lookup:
    """Good for one pass over a tree. It unlocks folders as needed, and `close` gives them their modes again.

    A path is relative to the root, or absolute for the few things that we keep outside it.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._modes: dict[str, int] = {}
        self._folders: dict[str, tuple[int, int]] = {}
        self._writable: set[str] = set()
        self._listings: dict[str, set[str]] = {}

    def place(self, path: str) -> str:
        if not path:
            return self._root
        return path if path.startswith("/") else f"{self._root}/{path}"

    def entry(self, path: str) -> Entry | None:
        """Nothing is at a path if the way there leads through a link or a file."""
        if not self._is_real_folder(parent(path)) or not (status := self._status(path)):
            return None
        mode = self._modes.get(self.place(path)) if stat.S_ISDIR(status.st_mode) else None
        return Entry.of(status) if mode is None else Entry.of(status)._replace(mode=stat.S_IFDIR | mode)

    def other_spelling(self, path: str) -> str | None:
        """The path of whatever takes up this one's place under a name that the file system cannot tell from it."""
        if not self._folds or path.startswith("/") or not os.path.lexists(self.place(path)):
            return None
        spelled = ""
        for name in filter(None, path.split("/")):
            if os.path.islink(self.place(spelled)):
                return None
            if not self._is_listed(spelled, name):
                name = next((other for other in self._listings[spelled] if fold(other) == fold(name)), name)
            spelled = join(spelled, name)
        return None if spelled == path else spelled

    def open_for_writing(self, folder: str) -> bool:
        """False if it is no folder."""
        if not self._is_real_folder(folder):
            return False
        if folder not in self._writable:
            self.unlock(folder, stat.S_IRWXU)
            self._writable.add(folder)
        return True

    def unlock(self, folder: str, needed: int) -> None:
        self._unlock(folder, os.lstat(self.place(folder)), needed)

    def leave_with_mode(self, folder: str, mode: int) -> None:
        self._modes[self.place(folder)] = stat.S_IMODE(mode)

    def note_removed(self, path: str) -> None:
        above, _, name = path.rpartition("/")
        self._listings.get(above, set()).discard(name)
        self._modes.pop(self.place(path), None)
        self._folders.pop(path, None)

    def note_moved(self, source: str, target: str) -> None:
        old = self.place(source)
        for place in [place for place in self._modes if is_within(place, old)]:
            self._modes[self.place(target) + place.removeprefix(old)] = self._modes.pop(place)
        self._folders.clear()
        self._listings.clear()

    def close(self) -> None:
        for place in sorted(self._modes, reverse=True):
            with suppress(OSError):
                status = os.lstat(place)
                differs = stat.S_ISDIR(status.st_mode) and stat.S_IMODE(status.st_mode) != self._modes[place]
                if differs and os.path.realpath(place) == place:
                    os.chmod(place, self._modes[place])

    @cached_property
    def _folds(self) -> bool:
        return folds_names(self._root)

    def _status(self, path: str) -> os.stat_result | None:
        try:
            status = os.lstat(self.place(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        above, _, name = path.rpartition("/")
        if path and not path.startswith("/") and self._folds and not self._is_listed(above, name):
            return None
        return status

    def _is_listed(self, folder: str, name: str) -> bool:
        if name not in self._listings.get(folder, ()):
            self.unlock(folder, stat.S_IRUSR | stat.S_IXUSR)
            self._listings[folder] = set(os.listdir(self.place(folder)))
        return name in self._listings[folder]

    def _is_real_folder(self, folder: str) -> bool:
        unchecked = []
        while not self._is_as_last_seen(folder):
            unchecked.append(folder)
            is_top = not folder or folder.rfind("/") == 0
            if is_top:
                break
            folder = parent(folder)
        for folder in reversed(unchecked):
            status = self._status(folder)
            if not status or not stat.S_ISDIR(status.st_mode):
                return False
            self._unlock(folder, status, stat.S_IXUSR)
            self._folders[folder] = (status.st_dev, status.st_ino)
            self._writable.discard(folder)
        return True

    def _is_as_last_seen(self, folder: str) -> bool:
        """A link put anywhere on the way to a folder would lead to another one, so one stat checks the whole way."""
        if folder not in self._folders:
            return False
        try:
            status = os.lstat(self.place(folder))
        except OSError:
            return False
        return stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) == self._folders[folder]

    def _unlock(self, folder: str, status: os.stat_result, needed: int) -> None:
        if stat.S_ISDIR(status.st_mode) and status.st_mode & needed != needed:
            with suppress(PermissionError):
                os.chmod(self.place(folder), status.st_mode | stat.S_IRWXU)
                self._modes.setdefault(self.place(folder), stat.S_IMODE(status.st_mode))
