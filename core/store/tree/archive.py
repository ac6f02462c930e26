"""Snapshots on disk. A folder that has not changed is stored once, however many snapshots have it."""

import json
import sqlite3
import stat
import struct
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import Any

from sssf.core.base.errors import StoreError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Entry, ancestors
from sssf.core.base.policy.patterns import PatternSet
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.text import decode, encode
from sssf.core.store.migrations.snapshots import SCHEMA
from sssf.core.store.tree.git.state import GitState
from sssf.core.store.tree.hashing import STAT
from sssf.core.store.tree.manifest import Closed, Folder, Manifest
from sssf.core.store.tree.store import Store

# Whether the folder has unsure stats, its largest file, and the length of its names. Then its stat, names,
# stats and ids.
_HEAD = struct.Struct("<?QI")
_CLOSED = {reason.value: reason for reason in Closed}


@dataclass
class Snapshot:
    """`rules` holds each .gitignore by its folder, and `repos` each repository by its prefix.

    `data` has the ignored folders and other worktrees that are entered only to hold them, each with its identity.
    `crowded` are those that have too many files to enter.
    `home` has the user's start-up files by their absolute paths. `in_use` names the process that had each of some
    files open for writing. `taken` is in nanoseconds, and is 0 in a snapshot that has none of these.
    """

    manifest: Manifest
    algorithm: str
    rules: dict[str, str] = field(default_factory=dict)
    repos: dict[str, GitState] = field(default_factory=dict)
    id: int = 0
    data: dict[str, str] = field(default_factory=dict)
    home: dict[str, Entry] = field(default_factory=dict)
    in_use: dict[str, str] = field(default_factory=dict)
    taken: int = 0
    crowded: list[str] = field(default_factory=list)

    def repo_of(self, path: str) -> tuple[GitState, str]:
        """The repository in which a path lies, and its path there."""
        repos = self.repos
        prefix = next((f"{f}/" for f in ancestors(path) if f"{f}/" in repos), "") if len(repos) > 1 else ""
        return repos[prefix], path[len(prefix) :]

    def committed(self, path: str) -> Entry | None:
        """The file that HEAD had at this path. Only its id is known."""
        repo, inner = self.repo_of(path) if self.repos else (None, "")
        return Entry(stat.S_IFREG, oid, 0) if repo and (oid := repo.committed(inner)) else None

    def matching(self, patterns: PatternSet) -> list[str]:
        """The files that match. Ask once the walk is over, since the answer is kept."""
        if patterns not in self._matching:
            folders = self.manifest.items() if patterns.positive else ()
            self._matching[patterns] = [path for above, each in folders for path in patterns.among(above, each.names)]
        return self._matching[patterns]

    @cached_property
    def _matching(self) -> dict[PatternSet, list[str]]:
        return {}

    def in_data(self, path: str) -> bool:
        """Whether this is one of the `data` folders, or lies in one."""
        return bool(self.data) and (path in self.data or any(folder in self.data for folder in ancestors(path)))


class Archive:
    def __init__(self, path: Path, store: Store) -> None:
        self._path = path
        self._store = store
        self._database = SCHEMA.connect(path)

    def save(self, snapshot: Snapshot) -> None:
        details = {
            "algorithm": snapshot.algorithm,
            "rules": snapshot.rules,
            "repos": [_describe(state) for state in snapshot.repos.values()],
            "data": snapshot.data,
            "crowded": snapshot.crowded,
            "home": snapshot.home,
            "in_use": snapshot.in_use,
            "taken": snapshot.taken,
        }
        rows = {}
        with self._database as database:
            for path, folder in snapshot.manifest.items():
                rows[folder] = folder.row or self._add(path, folder)
            packed_rows = zlib.compress(struct.pack(f"<{len(rows)}Q", *rows.values()), 1)
            packed_details = zlib.compress(json.dumps(details).encode(), 1)
            added = database.execute("INSERT INTO snapshots VALUES (NULL, ?, ?)", [packed_rows, packed_details])
        for folder, row in rows.items():
            folder.row = row
        snapshot.id = added.lastrowid or 0

    def _add(self, path: str, folder: Folder) -> int:
        entry = folder.entry
        text = encode("\0".join((path, folder.closed, entry.oid, "/".join(folder.names), "/".join(folder.subfolders))))
        own = STAT.pack(entry.mode, entry.size, entry.mtime, entry.ctime, entry.inode)
        record = b"".join(
            (_HEAD.pack(folder.has_unsure_stats, folder.largest, len(text)), own, text, folder.stats, folder.oids)
        )
        added = self._database.execute("INSERT INTO folders VALUES (NULL, ?, ?)", (zlib.crc32(record), record))
        return added.lastrowid or 0

    def ids(self) -> list[int]:
        return [row[0] for row in self._database.execute("SELECT id FROM snapshots ORDER BY id")]

    def load(self, snapshot_id: int) -> Snapshot:
        snapshot, rows = self.outline(snapshot_id)
        with self._reading(snapshot_id):
            snapshot.manifest.update(self.folders(rows))
        if len(snapshot.manifest) != len(rows):
            raise StoreError(f"snapshot {snapshot_id} in {self._path} is damaged: some of its folders are missing")
        return snapshot

    def outline(self, snapshot_id: int) -> tuple[Snapshot, tuple[int, ...]]:
        """The snapshot with an empty manifest, and the rows of its folders."""
        with self._reading(snapshot_id):
            rows, text = self._header(snapshot_id)
            return self._described(snapshot_id, json.loads(text)), rows

    @contextmanager
    def _reading(self, snapshot_id: int) -> Iterator[None]:
        try:
            yield
        except (zlib.error, sqlite3.DatabaseError, struct.error) as error:
            raise StoreError(f"snapshot {snapshot_id} in {self._path} is damaged: {error}") from error

    def _described(self, snapshot_id: int, details: dict[str, Any]) -> Snapshot:
        repos = [_revive(fields, self._store) for fields in details["repos"]]
        by_prefix = {state.dirs.prefix: state for state in repos}
        return Snapshot(
            Manifest(),
            details["algorithm"],
            details["rules"],
            by_prefix,
            snapshot_id,
            data=details.get("data", {}),
            home={place: Entry(*entry) for place, entry in details.get("home", {}).items()},
            in_use=details.get("in_use", {}),
            taken=details.get("taken", 0),
            crowded=details.get("crowded", []),
        )

    def _header(self, snapshot_id: int) -> tuple[tuple[int, ...], str]:
        found = self._database.execute("SELECT folders, details FROM snapshots WHERE id = ?", (snapshot_id,)).fetchone()
        if not found:
            raise StoreError(f"snapshot {snapshot_id} is missing from {self._path}")
        rows = zlib.decompress(found[0])
        return struct.unpack(f"<{len(rows) // 8}Q", rows), zlib.decompress(found[1]).decode()

    def folders(self, rows: Collection[int]) -> Iterator[tuple[str, Folder]]:
        query = "SELECT id, crc, record FROM folders WHERE id IN (SELECT value FROM json_each(?))"
        start = _HEAD.size + STAT.size
        for row, crc, record in self._database.execute(query, (json.dumps(list(rows)),)):
            if zlib.crc32(record) != crc:
                continue
            has_unsure_stats, largest, length = _HEAD.unpack_from(record)
            mode, size, mtime, ctime, inode = STAT.unpack_from(record, _HEAD.size)
            path, closed, oid, files, below = decode(record[start : start + length]).split("\0")
            names = tuple(files.split("/")) if files else ()
            subfolders = tuple(below.split("/")) if below else ()
            end = start + length + len(names) * STAT.size
            entry = Entry(mode, oid, size, mtime, ctime, inode)
            stats = record[start + length : end]
            oids = record[end:]
            yield path, Folder(entry, _CLOSED[closed], names, subfolders, stats, oids, has_unsure_stats, largest, row)

    def keep_only(self, snapshots: Collection[int], rows: Collection[int]) -> None:
        """Drop every other snapshot and folder."""
        with self._database as database:
            for table, kept in (("snapshots", snapshots), ("folders", rows)):
                others = "id NOT IN (SELECT value FROM json_each(?))"
                database.execute(f"DELETE FROM {table} WHERE {others}", (json.dumps(list(kept)),))
        if self._database.execute("PRAGMA freelist_count").fetchone()[0] > 256:
            # It needs room for a second copy. Without that, the free pages are used again later.
            with suppress(sqlite3.OperationalError):
                self._database.execute("VACUUM")

    def rewrite_details(self, rewrite: Callable[[Any], Any]) -> None:
        """Change what each snapshot keeps beside its folders, as plain JSON. A damaged one is left as it is."""
        with self._database as database:
            for snapshot_id in self.ids():
                with suppress(zlib.error):
                    details = json.dumps(rewrite(json.loads(self._header(snapshot_id)[1])))
                    packed = zlib.compress(details.encode(), 1)
                    database.execute("UPDATE snapshots SET details = ? WHERE id = ?", (packed, snapshot_id))

    def close(self) -> None:
        self._database.close()


_PLAIN_FIELDS = (
    "dirs",
    "files",
    "refs",
    "elsewhere",
    "identity",
    "objects",
    "excludes",
    "fold_case",
    "held_at",
    "is_shared",
)


def _describe(state: GitState) -> dict[str, Any]:
    return {name: getattr(state, name) for name in _PLAIN_FIELDS}


def _revive(fields: dict[str, Any], store: Store) -> GitState:
    files = {place: Entry(*entry) for place, entry in fields["files"].items()}
    return GitState(**{**fields, "dirs": GitDirs(*fields["dirs"]), "files": files}, store=store)
