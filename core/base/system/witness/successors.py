"""Telling a repository from one that the run has made in its place.

Files are held by their paths, so the successor's refs would otherwise displace the only copies of the first one's.
"""

from .held_files import HeldFiles
from .memory import Memory
from .writes import status_of


def git_folder_of(origin: bytes) -> bytes:
    """The `.git` that this is or lies in, if any."""
    checkout, found, _ = (origin + b"/").partition(b"/.git/")
    return checkout + b"/.git" if found else b""


class Successors:
    """A successor is remembered by marks that no longer fit once the first repository has been brought back."""

    def __init__(self, held: HeldFiles, memory: Memory) -> None:
        self._held = held
        self._memory = memory

    def has_predecessor(self, git_folder: bytes) -> bool:
        return bool(self._held.status(git_folder + b"/HEAD")) or self._memory.was_moved(git_folder)

    def note(self, git_folder: bytes) -> None:
        """Call as a repository gets its first HEAD. Git never removes one."""
        mark = self._mark_by_held_head(git_folder)
        if not mark and self._memory.was_moved(git_folder):
            mark = _mark_by_inode(git_folder)
        if mark:
            self._memory.note_made(mark)

    def includes(self, place: bytes, origin: bytes) -> bool:
        if not (git_folder := git_folder_of(origin)):
            return False
        marks = (self._mark_by_held_head(git_folder), _mark_by_inode(git_folder_of(place)))
        return any(mark and self._memory.was_made(mark) for mark in marks)

    def _mark_by_held_head(self, git_folder: bytes) -> bytes:
        head = self._held.status(git_folder + b"/HEAD")
        return b"%s since %d" % (git_folder, head.st_ctime_ns) if head else b""


def _mark_by_inode(git_folder: bytes) -> bytes:
    status = status_of(git_folder)
    return b"%s at %d" % (git_folder, status.st_ino) if status else b""
