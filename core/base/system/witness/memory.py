"""What a run has made, moved and linked. What it made is no loss, and what it moved is held under the path that it had.

Each command has a keeper of its own, so this is also written in a file, which the next one reads.
"""

import os

from . import notes
from .paths import is_within
from .writes import OpenWrite, Writes, status_of

_MADE, _MOVED, _LINKED = "made", "moved", "linked"
_HANDED_OVER = b"/handed-over"
# Past this many, the older half is forgotten. What is forgotten is held like the user's.
_MOST_MARKS = 400_000
_MOST_MOVES = _MOST_LINKS = 100_000
# Python's own hash of bytes differs from one process to the next.
_MODULUS = 0xD6E8FEB86659FD93


def _mark(origin: bytes, status: os.stat_result | None) -> int:
    version = (status.st_ino, status.st_size, status.st_mtime_ns) if status else ()
    return hash((int.from_bytes(origin) % _MODULUS, *version))


class Memory:
    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self._log: notes.NoteWriter | None = None
        self._marks: set[int] = set()
        self._older_marks: set[int] = set()
        # By a place to which things were moved, and then by their inodes: where each lay at first.
        self._moves: dict[bytes, dict[int, bytes]] = {}
        # By inode: the names from which the run has linked it. A number is used again once it is free.
        self.linked_from: dict[int, tuple[bytes, ...]] = {}
        self._folders: dict[bytes, bytes] = {}
        self._read_to = 0
        self.catch_up()

    def catch_up(self) -> None:
        if os.path.exists(self._folder + b"/memory"):
            reader = notes.NoteReader(os.fsdecode(self._folder + b"/memory"), self._read_to)
            for (kind, _, *fields), end in reader.new_notes():
                self._take(kind, *fields)
                self._read_to = end
            reader.close()

    def _take(self, kind: str, key: "int | bytes", origin: bytes = b"", inode: int = 0) -> None:
        if kind == _MADE and isinstance(key, int):
            if len(self._marks) >= _MOST_MARKS // 2:
                self._older_marks, self._marks = self._marks, set()
            self._marks.add(key)
        elif kind == _MOVED and isinstance(key, bytes):
            if len(self._moves) >= _MOST_MOVES:
                del self._moves[next(iter(self._moves))]
            self._moves.setdefault(key, {})[inode] = origin
        elif kind == _LINKED and isinstance(key, bytes):
            if len(self.linked_from) >= _MOST_LINKS:
                del self.linked_from[next(iter(self.linked_from))]
            self.linked_from[inode] = (*self.linked_from.get(inode, ()), key)

    def _add(self, kind: str, key: "int | bytes", origin: bytes = b"", inode: int = 0) -> None:
        self._take(kind, key, origin, inode)
        if not self._log:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            self._log = notes.NoteWriter(os.fsdecode(self._folder + b"/memory"))
            self._log.add(notes.HEADER, notes.FORMAT)
        self._log.add(kind, key, origin, inode)

    def note_made(self, origin: bytes, status: os.stat_result | None = None) -> None:
        """With a `status`, only that version is the run's. With none, whatever has this path."""
        if not self.was_made(origin, status):
            self._add(_MADE, _mark(origin, status))

    def was_made(self, origin: bytes, status: os.stat_result | None = None) -> bool:
        if not self._marks:
            return False
        mark = _mark(origin, status)
        return mark in self._marks or mark in self._older_marks

    def hand_over(self, status: os.stat_result) -> None:
        """The run made this file, but it has the user's only copy. A keeper that is running must learn that at once."""
        os.makedirs(self._folder + _HANDED_OVER, 0o700, exist_ok=True)
        os.close(os.open(self._sign_of_hand_over(status), os.O_WRONLY | os.O_CREAT, 0o600))

    def was_handed_over(self, status: os.stat_result) -> bool:
        return os.access(self._sign_of_hand_over(status), os.F_OK)

    def _sign_of_hand_over(self, status: os.stat_result) -> bytes:
        return b"%s%s/%d-%d" % (self._folder, _HANDED_OVER, status.st_ino, status.st_mtime_ns)

    def note_linked(self, place: bytes, status: os.stat_result) -> None:
        """The run is about to give this file another name."""
        if place not in self.linked_from.get(status.st_ino, ()):
            self._add(_LINKED, place, inode=status.st_ino)

    def note_moved(self, old: bytes, new: bytes, status: os.stat_result, is_folder: bool) -> None:
        """The rename may yet fail, so a move counts only while that inode is at its new place."""
        self._add(_MOVED, new, self.origin_of(old), status.st_ino)
        for place in [place for place in self._moves if place.startswith(old + b"/")] if is_folder else ():
            for inode, origin in list(self._moves.get(place, {}).items()):
                self._add(_MOVED, new + place[len(old) :], origin, inode)
        self._folders.clear()

    def was_moved(self, origin: bytes) -> bool:
        """Whether what lay here at first has been renamed, by itself or with a folder above it."""
        return any(is_within(origin, each) for moves in self._moves.values() for each in moves.values())

    def origin_of(self, place: bytes) -> bytes:
        if not self._moves or not place:
            return place
        if (moves := self._moves.get(place)) and (status := status_of(place)) and status.st_ino in moves:
            return moves[status.st_ino]
        folder, _, name = place.rpartition(b"/")
        if folder not in self._folders:
            if len(self._folders) > _MOST_MOVES:
                self._folders.clear()
            self._folders[folder] = self.origin_of(folder)
        return self._folders[folder] + b"/" + name

    def forget_folders(self) -> None:
        self._folders.clear()


class OutsideWrites(Writes):
    """Follows writes among the user's files to their end. Any later version is someone else's, and is held."""

    def __init__(self, log: notes.NoteWriter, memory: Memory) -> None:
        super().__init__(log, b"")
        self._memory = memory
        self._before: dict[bytes, int] = {}
        # The places whose writes the run is to be told the end of, each with its origin.
        self.reported: dict[bytes, bytes] = {}

    def is_writing(self, place: bytes, status: os.stat_result) -> bool:
        """Someone else may have replaced the file that the run still has open."""
        write = self._open.get(place)
        return write is not None and (not write.last_seen or write.last_seen.st_ino == status.st_ino)

    def end_within(self, top: bytes, is_folder: bool) -> None:
        """Call before what is there is moved, replaced or removed, since a write goes by its place."""
        below = (
            [place for place in self._open if isinstance(place, bytes) and is_within(place, top)] if is_folder else []
        )
        for place in {top, *below} & self._open.keys():
            self._end(place, self._open[place], by_force=True)

    def _copy(self, name: bytes, status: os.stat_result, descriptor: int | None = None) -> bytes | None:
        return None

    def _note_before(
        self, key: bytes | int, write: OpenWrite, status: os.stat_result | None, thread: int, unlinks: bool
    ) -> None:
        self._before[write.name] = _mark(b"", status)

    def _note_unread(self, key: bytes | int) -> None:
        if isinstance(key, bytes):
            self._before.pop(key)
            self.reported.pop(key, None)

    def _note_after(
        self, key: bytes | int, write: OpenWrite, status: os.stat_result | None, content: bytes | None
    ) -> None:
        # A file that was only opened is still the user's.
        if self._before.pop(write.name) != _mark(b"", status) and status:
            self._memory.note_made(self._memory.origin_of(write.name), status)
            self._log.add(notes.MADE, write.name, notes.version_of(status))
        if origin := self.reported.pop(write.name, None):
            self._log.add(notes.LEFT, origin, notes.version_of(status))
