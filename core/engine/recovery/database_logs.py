"""SQLite applies whatever log it finds beside a database. So a restore puts the two back together, or neither."""

import filecmp
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache

from sssf.core.base.model.entry import Delta, Kind, held_delta, same
from sssf.core.base.system.open_files import database_of, is_database, is_log, with_companions
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.held import Mirror, entry_at


class DatabaseLogs:
    """`records` are the run's phases, and `first` is its first snapshot."""

    def __init__(self, workspace: Workspace, records: list[PhaseRecord], first: Snapshot) -> None:
        self._root = workspace.root
        self._blobs = workspace.store.blobs
        self._run = records[0].run
        self._mirror = Mirror(workspace.store, self._run, str(workspace.root))
        self._first = first
        self._load = cache(workspace.archive.load)
        self._changed_in = {delta.path: record.snapshot for record in reversed(records) for delta in record.left}

    def overtaken(self, wants: Collection[Delta]) -> set[str]:
        """The databases that are to get only an old log back, and have been written since."""
        wanted = {want.path for want in wants}
        alone = {database_of(path) for path in wanted if path.endswith("-wal")} - wanted
        return {path for path in alone if is_database(str(self._root / path)) and not self._is_as_it_was(path)}

    def going_with(self, wants: Collection[Delta]) -> Iterator[Delta]:
        """For the databases among these: each one's own log comes back, and a later one goes."""
        goals = {want.path: want.new for want in wants if want.kind is Kind.HELD or (want.new and want.new.has_bytes)}
        # `expand` sees to the later logs of these.
        held = {want.path for want in wants if want.kind is Kind.HELD and self._mirror.entry(want.path)}
        logs = {log for path in goals if database_of(path) == path for log in with_companions(path)}
        for log in logs.difference(want.path for want in wants):
            path, place = database_of(log), str(self._root / log)
            snapshot = self._snapshot_before(path)
            old = snapshot.manifest.entry(log) if same(snapshot.manifest.entry(path), goals[path]) else None
            now = entry_at(place)
            is_later = now and now.mtime > snapshot.taken and is_log(place) and path not in held
            if is_log(self._mirror.place(log)):
                yield held_delta(log, self._run, None).inverse()
            elif is_later or (old and is_log(f"{self._blobs}/{old.oid}")):
                yield Delta(Kind.FILE, log, None if is_later else now, old)

    def _snapshot_before(self, path: str) -> Snapshot:
        number = self._changed_in.get(path, self._first.id)
        return self._first if number == self._first.id else self._load(number)

    def _is_as_it_was(self, database: str) -> bool:
        snapshot = self._snapshot_before(f"{database}-wal")
        old = snapshot.manifest.entry(database)
        held = self._blobs / old.oid if old and old.oid else self._mirror.place(database)
        with suppress(OSError):
            place = self._root / database
            return place.stat().st_mtime_ns <= snapshot.taken or filecmp.cmp(place, held, shallow=False)
        return False
