"""How much of the user's version is left in a file that is still there."""

import os
from contextlib import suppress
from functools import lru_cache

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.diff import is_binary
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.system.open_files import database_of, is_database
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.loss import databases
from sssf.core.guard.loss.databases import Database
from sssf.core.guard.loss.encodings import in_utf_8
from sssf.core.guard.loss.similarity import LARGEST_TEXT, Gone, is_lightly_edited, what_is_gone_or_undone
from sssf.core.guard.scanner import Scanner
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.hashing import hash_path


class Remains:
    """`origin` is the snapshot that has the user's work."""

    def __init__(self, scanner: Scanner, origin: Snapshot) -> None:
        self._origin = origin
        self._scope = scanner.scope
        self._differences = scanner.differences
        self._store = scanner.snapshotter.store
        self._remembered = lru_cache(4096)(self._measure)

    def gone_from(self, file: Delta, work: Entry, *committed: str | None) -> Gone:
        """Of the user's lines, from a file that is still there. What is not text is gone unless it only grew."""
        now = file.new
        assert now
        if not work.size:
            return Gone.NOTHING
        if work.is_link:
            is_kept = now.is_link or any(committed) or not self._scope.facts(file.path).ignored
            return Gone.NOTHING if is_kept else Gone.MOST
        is_comparable = max(work.size, now.size) <= LARGEST_TEXT and self._differences.is_held(work)
        # An entry without a ctime may stand for other bytes by now, unless it has an id.
        measure = self._remembered if now.oid else self._measure
        gone = measure(file.path, work.oid, file.old and file.old.oid, now, *committed) if is_comparable else None
        if gone is None:
            is_kept = self.was_added_to(file.path, work, now) or self._was_only_edited(file.path, work)
            return Gone.NOTHING if is_kept else Gone.MOST
        return gone

    def is_users_side_file(self, file: Delta) -> bool:
        """Whether it serves one of the user's SQLite files. Those come and go."""
        return self._differences.is_side_file(file) and bool(self._origin.manifest.entry(database_of(file.path)))

    def databases_at(self, path: str, old: Entry) -> tuple[Database, Database]:
        """The version that is held, with the log that lay beside it, and the one that is there now."""
        manifests = (self._scope.snapshot.manifest, self._origin.manifest)
        log = next((each.entry(f"{path}-wal") for each in manifests if same_bytes(each.entry(path), old)), None)
        held = Database(f"{self._store.blobs}/{old.oid}", f"{self._store.blobs}/{log.oid}" if log and log.oid else "")
        return held, Database.at(os.path.join(self._scope.root, path))

    def _measure(
        self, path: str, work: str, at_snapshot: str | None, now: Entry, *committed: str | None
    ) -> Gone | None:
        """None unless both versions can be read as text.

        `now` is here for the cache's sake, with its stat: the file may be rewritten as it is read, to the same bytes.
        """
        with suppress(*EXPECTED):
            text = in_utf_8(self._store.read(work))
            if is_binary(text):
                return None
            bases = [self._store.read_or_empty(oid) for oid in committed]
            gone = what_is_gone_or_undone(text, self.on_disk(path), *bases)
            # If an earlier phase took the work away, this one did not.
            if gone and at_snapshot and at_snapshot != work:
                gone_before = what_is_gone_or_undone(text, self._store.read(at_snapshot), *bases)
                return gone if gone > gone_before else Gone.NOTHING
            return gone
        return None

    def was_added_to(self, path: str, old: Entry, now: Entry) -> bool:
        place = os.path.join(self._scope.root, path)
        if now.is_link or old.is_link or now.size < old.size:
            return False
        if not old.oid:
            return now.inode == old.inode and now.size > old.size
        if not self._scope.is_full_scan and (old.size > LARGEST_TEXT or self._scope.is_ignored_output(path)):
            # Reading it at every write would stall the live view.
            return now.inode == old.inode
        if hash_path(place, old.size, self._scope.snapshot.algorithm) == old.oid:
            return True
        return is_database(place) and databases.keeps_every_row(*self.databases_at(path, old))

    def _was_only_edited(self, path: str, old: Entry) -> bool:
        place, held = os.path.join(self._scope.root, path), self._store.blobs / old.oid
        if is_database(place):
            return databases.has_only_edited_rows(*self.databases_at(path, old))
        with suppress(OSError):
            return old.size > LARGEST_TEXT and is_lightly_edited(str(held), place)
        return False

    def held(self, entry: Entry | None) -> bytes:
        return self._store.read(entry.oid if entry else "")

    def on_disk(self, path: str) -> bytes:
        return read_start(os.path.join(self._scope.root, path), LARGEST_TEXT)


def file_in(entry: Entry | None) -> Entry | None:
    return entry if entry and entry.has_bytes else None


def same_bytes(one: Entry | None, other: Entry | None) -> bool:
    if not one or not other:
        return not one and not other
    if one.oid and other.oid:
        return one.oid == other.oid
    return one.fingerprint == other.fingerprint
