"""What one path is, and how two states of it differ."""

import os
import stat
from collections.abc import Container, Iterable, Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from sssf.core.base.system.git.isolated import GitDirs


class Entry(NamedTuple):
    """`oid` is the git blob id of the raw bytes, or empty when they were not read.

    For a folder that we do not enter, it identifies the folder instead.
    A `ctime` of 0 means that the stat cannot vouch for the bytes.
    """

    mode: int
    oid: str = ""
    size: int = 0
    mtime: int = 0
    ctime: int = 0
    inode: int = 0

    @classmethod
    def of(cls, status: os.stat_result, oid: str = "") -> "Entry":
        return cls(status.st_mode, oid, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    @property
    def fingerprint(self) -> tuple[int, int, int]:
        """What a rename leaves as it was."""
        return self.inode, self.size, self.mtime

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def has_bytes(self) -> bool:
        return stat.S_ISREG(self.mode) or stat.S_ISLNK(self.mode)


class Kind(StrEnum):
    FILE = "file"
    INDEX = "index"
    REF = "ref"
    OBJECTS = "objects"
    MOVE = "move"
    # What the witness holds at or below a path. It becomes moves before it reaches the journal.
    HELD = "held"


Value = Entry | str | None


def same(one: Value, other: Value) -> bool:
    if not isinstance(one, Entry) or not isinstance(other, Entry):
        return one == other
    if one.mode != other.mode:
        return False
    if one.oid and other.oid:
        return one.oid == other.oid
    return not one.has_bytes or (one.size, one.mtime, one.inode) == (other.size, other.mtime, other.inode)


class Delta(NamedTuple):
    """One difference: found by a scan, wanted by a revert, or written in the journal.

    A file's values are entries. The others are text: index records, a ref's target, the id of a list of
    object files, or where a moved thing is. A `lasting` delta rebuilds history, and no undo takes it back.
    """

    kind: Kind
    path: str
    before: Value
    after: Value
    repo: GitDirs | None = None
    lasting: bool = False

    @property
    def key(self) -> str:
        return self.kind + ":" + self.path

    @property
    def old(self) -> Entry | None:
        return self.before if isinstance(self.before, Entry) else None

    @property
    def new(self) -> Entry | None:
        return self.after if isinstance(self.after, Entry) else None

    @property
    def is_folder(self) -> bool:
        """Whether it is about a folder and nothing else."""
        old = self.old
        new = self.new
        is_either = bool(old or new)
        return self.kind is Kind.FILE and is_either and (not old or old.is_folder) and (not new or new.is_folder)

    def inverse(self) -> "Delta":
        return Delta(self.kind, self.path, self.after, self.before, self.repo, self.lasting)

    @classmethod
    def load(cls, fields: list[Any]) -> "Delta":
        kind, path, before, after, repo, lasting = fields
        before, after = (Entry(*value) if isinstance(value, list) else value for value in (before, after))
        return cls(Kind(kind), path, before, after, GitDirs(*repo) if repo else None, lasting)


def held_delta(path: str, run: str, now: str | None) -> Delta:
    """`now` describes what the agent left there, if anything."""
    return Delta(Kind.HELD, path, f"@{run}", now)


def moved_delta(path: str, run: str, inode: int, place: str) -> Delta:
    """A `held_delta` for something that the agent moved. It is moved back only while that inode is at `place`."""
    return held_delta(path, run, f"{inode}>{place}")


def moved_to(want: Delta) -> tuple[int, str]:
    """The inode and the place of a `moved_delta`'s inverse. Any other has neither."""
    inode, mark, place = str(want.before).partition(">")
    return (int(inode), place) if mark else (0, "")


def held_by(delta: Delta) -> str:
    """The run of a `held_delta`, or of its inverse."""
    return next(side[1:] for side in map(str, (delta.before, delta.after)) if side.startswith("@"))


def compose(deltas: Iterable[Delta]) -> list[Delta]:
    """The net effect of deltas that happened in this order."""
    net: dict[str, Delta] = {}
    for delta in deltas:
        earlier = net.get(key := delta.key)
        net[key] = delta._replace(before=earlier.before) if earlier else delta
    return [delta for delta in net.values() if delta.kind is Kind.OBJECTS or not same(delta.before, delta.after)]


def file_among(deltas: Iterable[Delta]) -> Delta | None:
    """The first that is about a file or a folder, as opposed to git's state or a move."""
    for delta in deltas:
        if delta.kind is Kind.FILE:
            return delta
    return None


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, nearest first, without the root."""
    while path := parent(path):
        yield path


def is_within(path: str, folder: str) -> bool:
    """Whether the path is that folder, or lies in it."""
    return f"{path}/".startswith(f"{folder}/")


def is_within_any(path: str, places: Container[str]) -> bool:
    """The same for several places. Among those a dot stands for the work tree's root."""
    if path in places or ("." in places and not path.startswith("/")):
        return True
    return any(folder in places for folder in ancestors(path))


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
