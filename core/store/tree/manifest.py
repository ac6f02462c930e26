"""Every path of a tree, kept folder by folder so that an unchanged folder costs one comparison."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import StrEnum

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Entry, join
from sssf.core.store.tree.hashing import STAT


class Closed(StrEnum):
    """Why a folder is not entered."""

    NO = ""
    IGNORED = "ignored"
    NOISE = "noise"
    GIT = "git"
    WORKTREE = "worktree"
    MOVED = "moved"
    UNREADABLE = "unreadable"


@dataclass(slots=True, eq=False)
class Folder:
    """`stats` and `oids` hold one fixed-width item for each of the sorted `names`. An unread id is all zeros.

    `has_unsure_stats` says that some file here was too new, or too large, for its stat to vouch for its bytes.
    `row` is set once the folder is archived,
    which happens only after its files are held.
    """

    entry: Entry
    closed: Closed = Closed.NO
    names: tuple[str, ...] = ()
    subfolders: tuple[str, ...] = ()
    stats: bytes = b""
    oids: bytes = b""
    has_unsure_stats: bool = False
    largest: int = 0
    row: int = 0

    def at(self, position: int) -> Entry:
        mode, size, mtime, ctime, inode = STAT.unpack_from(self.stats, position * STAT.size)
        width = len(self.oids) // len(self.names)
        oid = self.oids[position * width : (position + 1) * width]
        return Entry(mode, oid.hex() if any(oid) else "", size, mtime, ctime, inode)

    def get(self, name: str) -> Entry | None:
        position = bisect_left(self.names, name)
        return self.at(position) if self.names[position : position + 1] == (name,) else None

    def files(self) -> dict[str, Entry]:
        return {name: self.at(position) for position, name in enumerate(self.names)}

    def ids(self) -> list[str]:
        width = len(self.oids) // (len(self.names) or 1)
        return self.oids.hex(" ", width).split() if width else []

    def fill(self, files: Mapping[str, Entry], width: int) -> None:
        self.names = tuple(sorted(files))
        entries = [files[name] for name in self.names]
        self.stats = b"".join(STAT.pack(e.mode, e.size, e.mtime, e.ctime, e.inode) for e in entries)
        self.oids = b"".join(bytes.fromhex(entry.oid).ljust(width, b"\0") for entry in entries)
        self.largest = max((entry.size for entry in entries), default=0)
        self.has_unsure_stats = not all(entry.ctime for entry in (self.entry, *entries))

    @property
    def size(self) -> int:
        return sum(fields[1] for fields in STAT.iter_unpack(self.stats))

    @property
    def has_unread(self) -> bool:
        """Whether any file here lacks an id."""
        return bool(self.names) and bytes(len(self.oids) // len(self.names)) in self.oids

    @property
    def is_empty(self) -> bool:
        return not self.names and not self.subfolders


class Manifest(dict[str, Folder]):
    """Folders by their path. The root's is the empty string."""

    @property
    def file_count(self) -> int:
        return sum(len(folder.names) for folder in self.values())

    def entry(self, path: str) -> Entry | None:
        if folder := self.get(path):
            return folder.entry
        above, _, name = path.rpartition("/")
        return self[above].get(name) if above in self else None

    def amend(self, files: Mapping[str, Entry], width: int) -> None:
        """Give these files new entries. Folders are shared between manifests, so each is replaced."""
        by_folder: dict[str, dict[str, Entry]] = defaultdict(dict)
        for path, entry in files.items():
            above, _, name = path.rpartition("/")
            by_folder[above][name] = entry
        for path, entries in by_folder.items():
            self[path] = folder = replace(self[path], row=0)
            folder.fill(folder.files() | entries, width)

    def below(self, path: str) -> Iterator[tuple[str, Entry]]:
        """This path and everything under it, each folder before its content."""
        if path not in self and (entry := self.entry(path)):
            yield path, entry
        for above, folder in self.folders_below(path):
            yield above, folder.entry
            yield from ((join(above, name), file) for name, file in folder.files().items())

    def folders_below(self, path: str) -> Iterator[tuple[str, Folder]]:
        """This folder and every one under it."""
        pending = [path]
        while pending:
            path = pending.pop()
            if folder := self.get(path):
                yield path, folder
                pending += (join(path, name) for name in folder.subfolders)
