"""Writing the trace, as things happen."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from sssf.core.errors import StoreError
from sssf.core.text import encode, now, storable

FORMAT = 1
BREACH = "permission_breach"
_SEARCHED_PER_DIFF = 4000


def script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text()


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(6)}"


@dataclass(frozen=True)
class PathRow:
    path: str
    outcome: str
    change: str = ""
    rule: str = ""
    reason: str = ""
    breach: bool = True
    in_copy: bool = False
    discarded_work: bool = False
    note: str = ""
    added: int | None = None
    removed: int | None = None
    diff: bytes = b""
    tool_call: str = ""
    decided_by: str = ""


def _clean(values: Iterable[Any]) -> list[Any]:
    return [storable(value) if isinstance(value, str) else value for value in values]


class Trace:
    """Use one from one thread at a time. With no path, it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        try:
            self.db = Database(sqlite3.connect(path or ":memory:", timeout=30, check_same_thread=False))
            if not self.db.execute("PRAGMA user_version").fetchone()[0]:
                self.db.enable_wal()
                tables = script("sssf") + script("additions")
                self.db.conn.executescript(f"BEGIN IMMEDIATE; {tables} PRAGMA user_version = {FORMAT}; COMMIT;")
            found = self.db.execute("PRAGMA user_version").fetchone()[0]
            self.db.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.DatabaseError as error:
            raise StoreError(f"the trace {path} cannot be used: {error}") from error
        if found > FORMAT:
            raise StoreError(f"{path} was written by a newer sssf (format {found}; this one reads {FORMAT}). Upgrade.")

    @contextmanager
    def atomic(self) -> Iterator[None]:
        with self.db.atomic():
            yield

    def run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        with self.db.atomic():
            return self.db.conn.execute(statement, _clean(values))

    def insert(self, table: str, **row: Any) -> int:
        marks = ", ".join("?" * len(row))
        return self.run(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", *row.values()).lastrowid or 0

    def update(self, table: str, key: str, value: Any, **row: Any) -> None:
        self.run(f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in row)} WHERE {key} = ?", *row.values(), value)

    def start_run(self, run: str, name: str, request: str, engineer: str) -> int:
        """Opens or rejoins a run, and returns the number of its last phase."""
        self.run(
            "INSERT INTO sessions (adw_id, adw_name, request, status, engineer, started_at)"
            " VALUES (?1, ?2, ?3, 'running', ?4, ?5) ON CONFLICT DO UPDATE SET status = 'running', ended_at = NULL,"
            " request = ?3, adw_name = iif(instr(' + ' || adw_name || ' + ', ' + ' || ?2 || ' + '), adw_name,"
            " adw_name || ' + ' || ?2)",
            *(run, name, request[:500], engineer, now()),
        )
        return int(self.db.execute("SELECT coalesce(max(seq), 0) FROM phases WHERE adw_id = ?", [run]).fetchone()[0])

    def end_run(self, run: str, status: str) -> None:
        with self.atomic():
            self.update("sessions", "adw_id", run, status=status, ended_at=now())
            unfinished = "adw_id = ? AND ended_at IS NULL"
            self.run(f"UPDATE phases SET status = 'interrupted', ended_at = ? WHERE {unfinished}", now(), run)
            self.run(f"UPDATE processes SET ended_at = ? WHERE {unfinished}", now(), run)

    def spend(self, run: str, tokens: int, cost: float) -> None:
        totals = "total_tokens = total_tokens + ?, total_cost = total_cost + ?"
        self.run(f"UPDATE sessions SET {totals} WHERE adw_id = ?", tokens, cost, run)

    def event(self, run: str, phase: str, kind: str, name: str, payload: Any, **columns: Any) -> str:
        event_id = new_id("evt")
        fixed = {"event_id": event_id, "adw_id": run, "phase_id": phase, "parent_id": "", "type": kind, "name": name}
        self.insert("events", **fixed | {"payload_json": json.dumps(payload), "started_at": now()} | columns)
        return event_id

    def start_phase(self, run: str, seq: int, name: str, kind: str, owner: str, description: str, retries: int) -> str:
        phase, about = f"{run}_{seq:02d}_{name}", {"kind": kind, "owner": owner, "description": description}
        with self.atomic():
            place = {"phase_id": phase, "adw_id": run, "seq": seq, "name": name}
            self.insert("phases", **place, **about, status="running", retries=retries, started_at=now())
            self.event(run, phase, "phase_start", name, about)
        return phase

    def end_phase(self, run: str, phase: str, name: str, status: str, error: str | None, **more: Any) -> None:
        with self.atomic():
            if error:
                self.event(run, phase, "error", name, {"error": error[:1000]})
            self.event(run, phase, "phase_end", name, {"status": status, **more})
            self.update("phases", "phase_id", phase, status=status, error=error and error[:1000], ended_at=now())

    def decision(self, run: str, phase: str, action: str, actor: str, paths: Iterable[str] = ("",)) -> None:
        with self.atomic():
            named = list(paths)
            rows = (_clean((run, phase, action, path, actor, now())) for path in named)
            self.db.conn.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", rows)
            self.event(run, phase, "log", "decision", {"action": action, "actor": actor, "paths": named[:100]})

    def put_paths(self, run: str, phase: str, rows: Iterable[PathRow], event_id: str | None) -> None:
        with self.atomic():
            for row in rows:
                self.drop_path(phase, row.path, row.in_copy)
                self._add_path(run, phase, row, event_id if row.breach else None)

    def _add_path(self, run: str, phase: str, row: PathRow, event_id: str | None) -> None:
        place = (run, phase, event_id, row.path, encode(row.path), row.in_copy)
        verdict = (row.change, row.rule, row.reason, row.outcome, row.discarded_work, row.note)
        detail = (row.added, row.removed, row.diff, row.tool_call, row.decided_by, now())
        self.db.conn.execute(f"INSERT INTO changes VALUES ({', '.join('?' * 18)})", _clean(place + verdict + detail))

    def drop_path(self, phase: str, path: str, in_copy: bool) -> None:
        where = "phase_id = ? AND raw_path = ? AND in_copy = ?"
        self.db.conn.execute(f"DELETE FROM changes WHERE {where}", (phase, encode(path), in_copy))

    def breach_of(self, run: str, phase: str, name: str, agent: str) -> str:
        """The phase's one breach event, which is made on first use and kept up to date by `describe_breach`."""
        query = "SELECT event_id FROM events WHERE adw_id = ? AND phase_id = ? AND type = 'error' AND name = ?"
        if found := self.db.execute(query, [run, phase, BREACH]).fetchone():
            return str(found[0])
        with self.atomic():
            event_id = self.event(run, phase, "error", BREACH, {"agent": agent, "error": ""})
            self.insert("breaches", event_id=event_id, adw_id=run, phase_id=phase, phase=name, agent=agent, at=now())
        return event_id

    def describe_breach(self, event_id: str, payload: dict[str, Any]) -> None:
        with self.atomic():
            self.update("events", "event_id", event_id, payload_json=json.dumps(payload))
            self.index_breach(event_id, str(payload.get("error", "")))

    def index_breach(self, event_id: str, error: str) -> None:
        rowid, *about = self.db.execute(
            "SELECT id, agent, phase, adw_id, request FROM breaches LEFT JOIN sessions USING (adw_id)"
            " WHERE event_id = ?",
            [event_id],
        ).fetchone()
        words = [*map(str, filter(None, about)), error]
        query = "SELECT path, tool_call, substr(diff, 1, ?) FROM changes WHERE event_id = ? LIMIT 200"
        for path, tool_call, diff in self.db.execute(query, [_SEARCHED_PER_DIFF, event_id]).fetchall():
            words += (path, tool_call, (diff or b"").decode(errors="replace"))
        self.run("INSERT OR REPLACE INTO breach_search (rowid, text) VALUES (?, ?)", rowid, "\n".join(words))

    def drop_breach(self, event_id: str) -> None:
        """For one that proved to be a temporary file."""
        with self.atomic():
            self.run("DELETE FROM breach_search WHERE rowid = (SELECT id FROM breaches WHERE event_id = ?)", event_id)
            for table in ("breaches", "events", "changes"):
                self.run(f"DELETE FROM {table} WHERE event_id = ?", event_id)

    def close(self) -> None:
        self.db.close()
