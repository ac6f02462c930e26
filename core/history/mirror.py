"""Copying our runs into the database that `observability.db` names, for the queries that users already have."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sssf.core.base.errors import StoreError, explain
from sssf.core.base.system import own_files
from sssf.core.history.writer import Trace
from sssf.core.store.database import tables, writing
from sssf.core.store.migrations.trace import script

if TYPE_CHECKING:
    from sqlite_utils import Database

# What tells one row from another, since the numbered ids of two databases have nothing in common.
_KEYS = {
    "sessions": ("adw_id",),
    "phases": ("phase_id",),
    "events": ("event_id",),
    "envelopes": ("envelope_id",),
    "gate_results": ("phase_id", "attempt", "gate", "created_at"),
    "processes": ("adw_id", "pid", "started_at"),
    "agent_sessions": ("adw_id", "agent"),
}
# The tables whose rows change after they are written.
_CHANGING = ("sessions", "phases", "processes", "agent_sessions")
_PATIENCE = 5


def _check_links(path: Path) -> None:
    """The file may lie where an agent can write, and SQLite would follow a link to any database."""
    for ending in ("", "-wal", "-shm", "-journal"):
        own_files.check_plain(Path(f"{path}{ending}"))


def last_phase(path: Path | None, run: str) -> int:
    """A run that SSSF began may be joined, and its phases' numbers must not be used again."""
    with suppress(sqlite3.Error, OSError, StoreError):
        if path and path.exists():
            _check_links(path)
            with closing(sqlite3.connect(path, timeout=_PATIENCE)) as mirror:
                query = "SELECT coalesce(max(seq), 0) FROM phases WHERE adw_id = ?"
                return int(mirror.execute(query, [run]).fetchone()[0])
    return 0


def update(trace: Trace, path: Path, run: str) -> None:
    """Add this run, and any of this checkout's that the file lacks. A row that we did not write is never changed."""
    path = Path(os.path.normpath(path))
    root = Path(trace.checkout.root) if trace.checkout else path.parent
    try:
        own_files.make_folder(own_files.trusted_base(root, path), path.parent)
        _check_links(path)
        if is_new := not path.exists():
            # It holds the requests.
            path.touch(0o600)
        with tables(sqlite3.connect(path, timeout=_PATIENCE)) as mirror:
            if is_new:
                mirror.enable_wal()
            mirror.executescript(script("sssf"))
            with writing(mirror.conn):
                present = {row[0] for row in mirror.execute("SELECT adw_id FROM sessions")}
                for each in dict.fromkeys([*trace.own_runs(), run]):
                    if each == run or each not in present:
                        _copy_run(trace, mirror, each)
    except (sqlite3.Error, OSError, StoreError) as error:
        reason = str(error) if isinstance(error, sqlite3.Error) else explain(error)
        raise StoreError(f"observability.db ({path}) was not updated: {reason}") from error


def _copy_run(trace: Trace, mirror: "Database", run: str) -> None:
    for name, keys in _KEYS.items():
        ours = tables(trace.db).table(name)
        theirs = mirror.table(name)
        shared = theirs.columns_dict.keys() - {"id", "archived"}
        columns = [column for column in ours.columns_dict if column in shared]
        born = "started_at" if "started_at" in columns else "created_at"
        query = f"SELECT rowid, {born}, {', '.join(keys)} FROM {name} WHERE adw_id = ?"
        known = {tuple(key): (rowid, began) for rowid, began, *key in mirror.execute(query, [run])}
        new = []
        for row in ours.rows_where("adw_id = ?", [run], order_by="rowid", select=", ".join(columns)):
            rowid, began = known.get(tuple(row[column] for column in keys), (None, None))
            if rowid is None:
                new.append(row)
            elif name in _CHANGING and began == row[born]:
                values = ", ".join(f"{column} = ?" for column in columns)
                mirror.execute(f"UPDATE {name} SET {values} WHERE rowid = ?", [*row.values(), rowid])
        theirs.insert_all(new)
