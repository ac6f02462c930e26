"""Copying our runs into the database that `observability.db` names, for the queries that users already have."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sssf.core.errors import StoreError
from sssf.core.history.schema import script
from sssf.core.history.writer import Trace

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


def last_phase(path: Path | None, run: str) -> int:
    """A run that SSSF began may be joined, and its phases' numbers must not be used again."""
    if not path or not path.exists():
        return 0
    try:
        with closing(sqlite3.connect(path, timeout=5)) as mirror:
            return int(mirror.execute("SELECT coalesce(max(seq), 0) FROM phases WHERE adw_id = ?", [run]).fetchone()[0])
    except sqlite3.Error:
        return 0


def update(trace: Trace, path: Path, run: str) -> None:
    """Add this run, and any of ours that the file lacks. A row that we did not write is never changed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        is_new = not path.exists()
        with closing(sqlite3.connect(path, timeout=5)) as mirror:
            if is_new:
                mirror.execute("PRAGMA journal_mode = WAL")
            mirror.executescript(script("sssf"))
            present = {row[0] for row in mirror.execute("SELECT adw_id FROM sessions")}
            ours = [row[0] for row in trace.db.execute("SELECT adw_id FROM sessions ORDER BY rowid")]
            with mirror:
                for each in ours:
                    if each == run or each not in present:
                        _copy_run(trace, mirror, each)
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"observability.db ({path}) was not updated: {error}") from error


def _copy_run(trace: Trace, mirror: sqlite3.Connection, run: str) -> None:
    for table, keys in _KEYS.items():
        theirs = {row[1] for row in mirror.execute(f"PRAGMA table_info({table})")} - {"id", "archived"}
        columns = [column for column in trace.db[table].columns_dict if column in theirs]
        born = "started_at" if "started_at" in columns else "created_at"
        query = f"SELECT {', '.join(keys)}, {born} FROM {table} WHERE adw_id = ?"
        known = {row[:-1]: row[-1] for row in mirror.execute(query, [run])}
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        for row in trace.db.query(f"SELECT {names} FROM {table} WHERE adw_id = ? ORDER BY rowid", [run]):
            key = tuple(row[name] for name in keys)
            if key not in known:
                mirror.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", list(row.values()))
            elif known[key] == row[born] and table in ("sessions", "phases", "processes", "agent_sessions"):
                where = " AND ".join(f"{name} = ?" for name in keys)
                mirror.execute(f"UPDATE {table} SET ({names}) = ({marks}) WHERE {where}", [*row.values(), *key])
