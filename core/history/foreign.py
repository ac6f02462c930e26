"""Reading a database that SSSF or one of its forks wrote, without changing it or the folder it is in."""

import codecs
import json
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sssf.core.base.errors import UsageError
from sssf.core.base.text import decode, encode, storable
from sssf.core.history.rows import BREACH
from sssf.core.history.writer import Trace
from sssf.core.store.database import insert, tables
from sssf.core.store.migrations.trace import SCHEMA

_OUTCOME = r"rolled back|deleted|REVERTED-BY-AGENT|left as-is|could not|restored|removed"
_USUAL = re.compile(rf"\s+[-*] (.+?) [—-] ((?:{_OUTCOME}).*)")
_DASHED = re.compile(r"\s+[-*] (.+?) — (.*)")
_PLAIN = re.compile(r"\s+[-*] (.+) - (.*)")
_QUOTED = re.compile(r'"((?:[^"\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*)"')


def breach_paths(error: str) -> list[tuple[str, str]]:
    """The paths and outcomes in SSSF's error text. Lines that do not parse are left to the text itself."""
    found = (_USUAL.fullmatch(line) or _DASHED.fullmatch(line) or _PLAIN.fullmatch(line) for line in error.split("\n"))
    return [(_unquote(match[1]), match[2].rstrip()) for match in found if match]


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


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
            database.text_factory = _text
            yield database


def load(path: Path, known: Container[str] = ()) -> Trace:
    """Read SSSF's runs, phases and breaches into a trace in memory, less the runs and events that are `known`."""
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    trace = Trace(None)
    try:
        with _untouched(path) as source:
            tables = {row[0] for row in source.execute("SELECT name FROM sqlite_master")}
            if "events" not in tables:
                raise UsageError(f"{path} is not an SSSF database: it has no events table")
            if tables & {"breach_search", "breach_words"}:
                source.backup(trace.db)
                SCHEMA.upgrade(trace.db, path)
                return trace
            with trace.atomic():
                for table in tables & {"sessions", "phases", "envelopes"}:
                    _copy(source, table, trace, () if table == "phases" else known)
                _copy(source, "events", trace, known, "type = 'agent_start'")
                events = map(dict, source.execute("SELECT rowid AS position, * FROM events WHERE name = ?", [BREACH]))
                _add_breaches(trace, (event for event in events if event.get("event_id") not in known))
    except sqlite3.DatabaseError as error:
        raise UsageError(f"{path} is not an SSSF database: {error}") from error
    return trace


def _copy(source: sqlite3.Connection, table: str, trace: Trace, known: Container[str], where: str = "1") -> None:
    theirs = {row["name"] for row in source.execute(f"PRAGMA table_info({table})")}
    if columns := [column for column in tables(trace.db)[table].columns_dict if column in theirs]:
        rows = map(dict, source.execute(f"SELECT {', '.join(columns)} FROM {table} WHERE {where}"))
        insert(trace.db, table, [row for row in rows if row.get("adw_id") not in known], skip_known=True)


def _payload(stored: object) -> dict[str, Any]:
    text = _text(stored) if isinstance(stored, bytes) else str(stored or "")
    try:
        payload = json.loads(text)
    except (ValueError, RecursionError):
        payload = None
    payload = payload if isinstance(payload, dict) else {}
    return payload | {"error": storable(str(payload.get("error") or text))}


def _add_breaches(trace: Trace, events: Iterator[dict[str, Any]]) -> None:
    phases = {key: (name, owner) for key, name, owner in trace.db.execute("SELECT phase_id, name, owner FROM phases")}
    stored = []
    breaches = []
    paths = []
    for event in events:
        payload = _payload(event.get("payload_json"))
        run, phase, at = (str(event.get(key) or "") for key in ("adw_id", "phase_id", "started_at"))
        name, owner = phases.get(phase) or (re.sub(r"^.*?_\d\d_", "", phase), "")
        agent = storable(str(payload.get("agent") or owner or ""))
        place = {"event_id": f"row_{event['position']}", "adw_id": run, "phase_id": phase}
        stored.append(place | {"payload_json": json.dumps(payload)})
        breaches.append(place | {"phase": name or "", "agent": agent, "at": at})
        for path, outcome in breach_paths(payload["error"]):
            paths.append({**place, "path": storable(path), "raw_path": encode(path), "outcome": outcome, "at": at})
    insert(trace.db, "events", stored, skip_known=True)
    insert(trace.db, "breaches", breaches, skip_known=True)
    insert(trace.db, "changes", paths, skip_known=True)
