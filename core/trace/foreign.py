"""Reading a database that SSSF or one of its forks wrote, without changing it or the folder it is in."""

import codecs
import json
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sssf.core.errors import UsageError
from sssf.core.text import decode, encode, storable
from sssf.core.trace.writer import BREACH, FORMAT, PathRow, Trace

_OUTCOME = r"rolled back|deleted|REVERTED-BY-AGENT|left as-is|could not|restored|removed"
_PATH_LINE = (
    re.compile(rf"\s+[-*] (.+?) [—-] ((?:{_OUTCOME}).*)"),
    re.compile(r"\s+[-*] (.+?) — (.*)"),
    re.compile(r"\s+[-*] (.+) - (.*)"),
)
_QUOTED = re.compile(r'"((?:[^"\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*)"')


def breach_paths(error: str) -> list[tuple[str, str]]:
    """The paths and outcomes in SSSF's error text. Lines that do not parse are left to the text itself."""
    found = (next(filter(None, (form.fullmatch(line) for form in _PATH_LINE)), None) for line in error.split("\n"))
    return [(_unquote(match[1]), match[2].rstrip()) for match in found if match]


def _unquote(path: str) -> str:
    if quoted := _QUOTED.fullmatch(path):
        return decode(codecs.decode(encode(quoted[1]), "unicode_escape").encode("latin-1"))
    return path


@contextmanager
def _untouched(path: Path) -> Iterator[sqlite3.Connection]:
    """Even a read-only open leaves -wal and -shm files, so read it as immutable, or a copy if it is in use."""
    log = Path(f"{path}-wal")
    with tempfile.TemporaryDirectory() as folder:
        address = f"{path.absolute().as_uri()}?immutable=1"
        if log.exists() and log.stat().st_size:
            shutil.copyfile(path, f"{folder}/db")
            shutil.copyfile(log, f"{folder}/db-wal")
            address = Path(folder, "db").as_uri()
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = decode
            yield database


def load(path: Path) -> Trace:
    """Its runs, phases and breaches, as a trace of ours in memory."""
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    trace = Trace(None)
    try:
        with _untouched(path) as source:
            tables = {row[0] for row in source.execute("SELECT name FROM sqlite_master")}
            if "events" not in tables:
                raise UsageError(f"{path} is not an SSSF database: it has no events table")
            if "breach_search" in tables:
                if source.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                    raise UsageError(f"{path} was written by a newer sssf. Upgrade.")
                source.backup(trace.db.conn)
                return trace
            with trace.atomic():
                for table in tables & {"sessions", "phases"}:
                    _copy(source, table, trace)
                for event in source.execute("SELECT rowid AS position, * FROM events WHERE name = ?", [BREACH]):
                    _add_breach(trace, dict(event))
    except sqlite3.DatabaseError as error:
        raise UsageError(f"{path} is not an SSSF database: {error}") from error
    return trace


def _copy(source: sqlite3.Connection, table: str, trace: Trace) -> None:
    theirs = {row["name"] for row in source.execute(f"PRAGMA table_info({table})")}
    if columns := [column for column in trace.db[table].columns_dict if column in theirs]:
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        rows = source.execute(f"SELECT {names} FROM {table}")
        clean = ([storable(value) if isinstance(value, str) else value for value in row] for row in rows)
        trace.db.conn.executemany(f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})", clean)


def _add_breach(trace: Trace, event: dict[str, Any]) -> None:
    text = event.get("payload_json") or ""
    text = decode(text) if isinstance(text, bytes) else str(text)
    try:
        payload = json.loads(text)
    except ValueError:
        payload = None
    payload = payload if isinstance(payload, dict) else {}
    payload["error"] = error = str(payload.get("error") or text)
    run, phase, at = (str(event.get(key) or "") for key in ("adw_id", "phase_id", "started_at"))
    event_id = str(event.get("event_id") or f"row_{event['position']}")
    if trace.db.execute("SELECT 1 FROM events WHERE event_id = ?", [storable(event_id)]).fetchone():
        event_id += f"_{event['position']}"
    known = trace.db.execute("SELECT name, owner FROM phases WHERE phase_id = ?", [storable(phase)]).fetchone()
    name, owner = known or (re.sub(r"^.*?_\d\d_", "", phase), "")
    place = {"event_id": event_id, "adw_id": run, "phase_id": phase}
    trace.insert("events", **place, type="error", name=BREACH, payload_json=json.dumps(payload), started_at=at)
    trace.insert("breaches", **place, phase=name or "", agent=str(payload.get("agent") or owner or ""), at=at)
    for path, outcome in breach_paths(storable(error)):
        trace.add_path(run, phase, PathRow(path, outcome), event_id, at)
    trace.index_breach(event_id, error)
