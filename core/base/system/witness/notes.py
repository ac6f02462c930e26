"""The file in which the witness notes what it hears, and the run what it learns in other ways.

A note is a tuple: its kind, its time in nanoseconds, and the fields that are listed below. A file's bytes may follow
it. Each is appended by one write, so several processes can share the file.
"""

import marshal
import os
import struct
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

FORMAT = 1
# The folder beside the notes that has the tables of a repository which keeps its refs in a reftable.
TABLES = b"tables"

# The first note: FORMAT, the kernel's id for this boot, and the work tree's path.
HEADER = "header"
# A thread, its command line, and when it and each of its ancestors began, if they lead to the command itself.
COMMAND = "command"
# A write begins: the place, the thread, and the version that was there. A number for a place is an inode.
BEGAN = "began"
# A write is over: the place, and the version that it left.
ENDED = "ended"
# A write is over, and what it left cannot be seen, as behind a locked folder: the place.
ENDED_UNREAD = "ended unread"
# A write that is not followed to its end: the place and the thread. It stands for a moment of that folder's writes.
TOUCHED = "touched"
# A thread may have caused writes that are not heard: the thread, and the server that it called, if that is why.
UNHEARD = "unheard"
# The witness does not work here, and the command starts without it.
ABSENT = "absent"
# A thread starts a program that needs the privileges which the filter denies: the thread and the program.
PRIVILEGED = "privileged"
# A file or folder that no snapshot has is about to go or be written: its path when the run began, the thread, the kind
# of place, its version, the errno for which it is not held or 0, and whether a LEFT will follow.
TAKEN = "taken"
# That write is over: the same path, and the version that it left.
LEFT = "left"
# Such a thing is about to be renamed: its first path, the thread, the kind of place, old and new paths, its version.
MOVED = "moved"
# A file that the run wrote among the user's own outside the work tree, or moved out of that: its place and version.
MADE = "made"
# Anything there is about to be written, removed or renamed: its place, and whether all below it goes too.
CHANGING = "changing"
# A folder that may have such files in it is about to be renamed: its old and new places.
RENAMED = "renamed"
# A held file has made way for a later version of the user's: its first path, and where it is kept.
SET_ASIDE = "set aside"
# An environment is about to change: its folder, the thread, and the first time, each package's version.
PACKAGES = "packages"
# A branch or stashes are about to go from a repository that no snapshot has: the ref's path, the thread, and the
# branch's tip or those lines of the stash's log.
DROPPED = "dropped"
# A call was refused, since it would have destroyed this place in sssf's own state.
REFUSED = "refused"

# A file's mode, size, times of writing and of change, and inode; whether its bytes follow the note; and the name
# under which it is held beside the notes. None stands for no file.
Version = tuple[int, int, int, int, int, bool, bytes] | None

_LENGTHS = struct.Struct("<II")
_CHUNK = 1 << 16


def version_of(status: os.stat_result | None, is_copied: bool = False, link: bytes = b"") -> Version:
    if not status:
        return None
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, is_copied, link


class NoteWriter:
    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def add(self, kind: str, *fields: "Any", content: bytes = b"") -> None:
        note = marshal.dumps((kind, time.time_ns(), *fields))
        whole = _LENGTHS.pack(len(note), len(content)) + note + content
        try:
            if os.write(self._descriptor, whole) == len(whole):
                return
        except OSError:
            pass
        # A full disk takes no note, but it does take a change of mode.
        os.fchmod(self._descriptor, 0o400)

    def close(self) -> None:
        os.close(self._descriptor)


class NoteReader:
    def __init__(self, path: str, offset: int = 0) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._offset = offset
        self.has_gaps = False

    def new_notes(self) -> "Iterator[tuple[tuple[Any, ...], int]]":
        """Each note since the last call, with the offset of the bytes that follow it."""
        status = os.fstat(self._descriptor)
        self.has_gaps |= not status.st_mode & 0o200
        chunk, chunk_at = b"", self._offset
        while not self.has_gaps and self._offset + _LENGTHS.size <= status.st_size:
            if self._offset + _LENGTHS.size > chunk_at + len(chunk):
                chunk, chunk_at = os.pread(self._descriptor, _CHUNK, self._offset), self._offset
            length, content_length = _LENGTHS.unpack_from(chunk, self._offset - chunk_at)
            start = self._offset + _LENGTHS.size
            if start + length + content_length > status.st_size:
                return
            if start + length > chunk_at + len(chunk):
                chunk, chunk_at = os.pread(self._descriptor, max(length, _CHUNK), start), start
            try:
                note = marshal.loads(chunk[start - chunk_at : start - chunk_at + length])
            except (ValueError, EOFError, TypeError):
                self.has_gaps = True
                return
            self._offset = start + length + content_length
            yield note, start + length

    def content(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def close(self) -> None:
        os.close(self._descriptor)
