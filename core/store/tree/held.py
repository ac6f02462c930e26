"""What the witness held for a run, and how it compares with what is there now.

base/system/witness/held_files.py describes the folder.
"""

import os
import stat
import sys
from collections.abc import Collection, Container, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain

from sssf.core.base.model.entry import Entry, ancestors
from sssf.core.base.system.open_files import database_of, is_log, with_companions
from sssf.core.base.system.witness.held_files import HeldFiles
from sssf.core.base.system.witness.memory import Memory
from sssf.core.base.system.witness.paths import everything_in
from sssf.core.base.system.witness.writes import status_of
from sssf.core.store.tree.hashing import hash_path
from sssf.core.store.tree.store import Store

# A rename gives both files a new time of change, no more than this many nanoseconds apart.
_ONE_CALL = 10_000_000


def entry_at(place: str) -> Entry | None:
    try:
        return Entry.of(os.lstat(place))
    except OSError:
        return None


def is_unchanged(held: Entry, now: Entry | None) -> bool:
    """A link and a copy both keep a file's mode, size and time. Another file with the same may have come since."""
    if now is None or (held.mode, held.size, held.mtime) != (now.mode, now.size, now.mtime):
        return False
    return now.inode == held.inode or now.ctime < held.ctime - _ONE_CALL


# A file's size, with its name or its time.
CopySign = tuple[int, str | int]


def signs_of_copy(path: str, entry: Entry) -> list[CopySign]:
    """A copy shares at least one with its original. A move from another file system is a copy and a removal."""
    return [(entry.size, os.path.basename(path)), (entry.size, entry.mtime)] if entry.has_bytes and entry.size else []


def moved(path: str, moves: dict[str, str]) -> str:
    """Where this is once the nearest of these things above it has moved."""
    above = next((each for each in (path, *ancestors(path)) if each in moves), "") if moves else ""
    return moves[above] + path.removeprefix(above) if above else path


class Mirror:
    """One run's held files. A path is absolute, or relative to `root`."""

    def __init__(self, store: Store, run: str, root: str) -> None:
        self._folder = f"{store.held}/{run}"
        self._files = f"{self._folder}/files"
        self._root = root

    @cached_property
    def _memory(self) -> Memory:
        return Memory(os.fsencode(self._folder))

    @property
    def exists(self) -> bool:
        return os.path.isdir(self._folder)

    def is_the_agents(self, place: str) -> bool:
        """Whether the file that is at this place now is one that the run wrote."""
        self._memory.catch_up()
        name = os.fsencode(os.path.join(self._root, place))
        with suppress(OSError):
            status = os.lstat(name)
            return self._memory.was_made(self._memory.origin_of(name), status) or self._was_displaced(name, status)
        return False

    def note_displaced(self, path: str, saved: Entry) -> None:
        """An undo makes a new file of what a restore has displaced. So the run's own is remembered by its content."""
        name = os.fsencode(os.path.join(self._root, path))
        if self.is_the_agents(path) or self.has_version(path, saved):
            for sign in (saved.size, saved.oid):
                self._memory.note_made(_with_sign(name, sign))

    def _was_displaced(self, name: bytes, status: os.stat_result) -> bool:
        if not self._memory.was_made(_with_sign(name, status.st_size)):
            return False
        ids = (hash_path(os.fsdecode(name), status.st_size, algorithm) for algorithm in ("sha1", "sha256"))
        return any(self._memory.was_made(_with_sign(name, oid)) for oid in ids)

    def hand_over(self, places: Iterable[str]) -> None:
        for place in places:
            with suppress(OSError):
                self._memory.hand_over(os.lstat(place))

    def hold_moved(self, path: str, place: str) -> None:
        """Hold what has been moved from a path, and is now at `place`. What is held there already stays."""
        held = HeldFiles(os.fsencode(self._folder))
        origin, there = (os.fsencode(os.path.join(self._root, each)) for each in (path, place))
        inside = everything_in(there) if stat.S_ISDIR(os.lstat(there).st_mode) else []
        self._memory.catch_up()
        for name in (b"", *inside):
            status = os.lstat(there + name)
            # What the run has added or renamed in it was never there.
            first = self._memory.origin_of(there + name)
            if name and (first != origin + name or self._was_added(first, status)):
                continue
            if stat.S_ISDIR(status.st_mode):
                held.keep_folder(origin + name, status)
            elif Entry.of(status).has_bytes and not held.status(origin + name):
                try:
                    held.link(there + name, origin + name)
                except OSError:
                    held.copy(there + name, origin + name, status, sys.maxsize)

    def was_made(self, place: str) -> bool:
        """For what is remembered by its path alone, as git's objects are."""
        self._memory.catch_up()
        return self._memory.was_made(self._memory.origin_of(os.fsencode(place)))

    def was_rewritten(self, path: str, place: str) -> bool:
        """Of a file that was moved. If so the version that was held comes back, and the agent's stays where it is."""
        if original := self.entry(path):
            return not is_unchanged(original, entry_at(os.path.join(self._root, place)))
        return os.path.lexists(os.path.join(self._root, path)) and self.is_the_agents(place)

    def added_to_moved_folders(self, places: Iterable[str]) -> set[str]:
        """Those that the run made in a folder that it had moved. The rest of such a folder came with the move."""
        self._memory.catch_up()
        added = set()
        for place in places:
            name = os.fsencode(os.path.join(self._root, place))
            origin = self._memory.origin_of(name)
            if origin != name and (status := status_of(name)) and self._was_added(origin, status):
                added.add(place)
        return added

    def _was_added(self, origin: bytes, status: os.stat_result) -> bool:
        version = None if stat.S_ISDIR(status.st_mode) else status
        return not self.entry(os.fsdecode(origin)) and self._memory.was_made(origin, version)

    def reached_by(self, removed: Collection[str]) -> set[str]:
        """The places from which these removals take something that a move may have brought there."""
        added = self.added_to_moved_folders(removed)
        # A folder goes with the last of its files, and not for its own sake.
        others = set(removed).difference(added, *map(ancestors, added))
        return others.union(*map(ancestors, others))

    def place(self, path: str) -> str:
        return self._files + os.path.join(self._root, path)

    def entry(self, path: str) -> Entry | None:
        return entry_at(self.place(path))

    def has_version(self, path: str, version: Entry | None) -> bool:
        held = self.entry(path)
        return bool(held and is_unchanged(held, version))

    def later_logs(self, path: str, place: str) -> list[str]:
        """The SQLite logs that have been begun beside a held database, which is now at `place`."""
        if database_of(path) != path or not (held := self.entry(path)):
            return []
        later = []
        for origin, log in zip(with_companions(path)[1:], with_companions(place)[1:], strict=True):
            there = os.path.join(self._root, log)
            now = entry_at(there)
            if now and now.mtime >= held.ctime and is_log(there) and not self.entry(origin):
                later.append(log)
        return later

    def has_original(self, top: str, signs: Container[CopySign]) -> bool:
        """Whether a file that is held at or below a path has one of these signs."""
        place = self.place(top)
        below = (f"{above}/{name}" for above, _, names in os.walk(place) for name in names)
        held = ((file, entry_at(file)) for file in chain([place], below))
        return any(sign in signs for file, entry in held if entry for sign in signs_of_copy(file, entry))

    def inside(self, folder: str) -> list[str]:
        """Git removes its own files all day, so of a `.git` that still has its HEAD, only objects and refs count."""
        names = []
        with suppress(OSError):
            names = sorted(os.listdir(self.place(folder)))
        if os.path.basename(folder) == ".git" and "HEAD" not in names:
            has_refs = os.path.lexists(os.path.join(self._root, folder, "refs"))
            names = [name for name in names if name == "objects" or (name == "refs" and not has_refs)]
        # What lay in the work tree is listed there.
        return [path for name in names if (path := f"{folder}/{name}") != self._root]


def _with_sign(name: bytes, sign: int | str) -> bytes:
    return name + f"\0{sign}".encode()


def is_another_history(held_folder: str, head_now: Entry | None) -> bool:
    """Two repositories must not be mixed, so one that was made afresh goes whole, and the held one comes back whole."""
    held = entry_at(f"{held_folder}/HEAD") if os.path.basename(held_folder) == ".git" else None
    return bool(held and head_now and not is_unchanged(held, head_now))


def drop_unchanged(store: Store, run: str) -> None:
    """Let go of what was held for a write that never came, or for a removal that failed."""
    files = f"{store.held}/{run}/files"
    for above, folders, names in os.walk(files):
        there = above.removeprefix(files)
        if is_another_history(above, entry_at(f"{there}/HEAD")):
            # A local clone has the very same object files, and they go with it.
            folders.clear()
            continue
        folders[:] = [name for name in folders if os.path.isdir(f"{there}/{name}")]
        unchanged = {
            name
            for name in names
            if (held := entry_at(f"{above}/{name}")) and is_unchanged(held, entry_at(f"{there}/{name}"))
        }
        # A database stays with its log, whose rows may yet be written into it.
        changed = {database_of(name) for name in names if name not in unchanged}
        for name in unchanged - changed:
            if not is_log(f"{there}/{name}-wal"):
                os.unlink(f"{above}/{name}")
