"""Writing the trace, as things happen."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from sssf.core.base.secrets import Secrets
from sssf.core.base.text import decode, encode, now, storable
from sssf.core.history.rows import BREACH, UNDECIDED, Checkout
from sssf.core.history.rows import PathRow as PathRow
from sssf.core.store.database import insert, upsert, writing
from sssf.core.store.migrations.trace import SCHEMA

_SEARCHED_PER_DIFF = 4000
_SEARCHED_PATHS = 200
_FREE_TEXT = ("path", "reason", "note", "tool_call", "decided_by", "weakened")
_ONE_PATH = "phase_id = ? AND raw_path = ? AND in_copy = ?"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(6)}"


def _clean(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


def _cleaned(row: dict[str, Any]) -> dict[str, Any]:
    return {column: _clean(value) for column, value in row.items()}


class Trace:
    """Use one from one thread at a time. With no path, it lives in memory. Runs are noted as `checkout`'s."""

    def __init__(self, path: Path | None, checkout: Checkout | None = None) -> None:
        self.db = SCHEMA.connect(path)
        self.db.execute("PRAGMA synchronous = NORMAL")
        self.checkout = checkout
        # They are hidden as the trace is written, since it outlasts the run's record and is copied to other places.
        self.secrets = Secrets().add_environment(os.environ)
        self._owner = path.parent.name if path else ""

    @contextmanager
    def atomic(self) -> Iterator[None]:
        with writing(self.db):
            yield

    def _run(self, statement: str, *values: Any) -> int:
        """Returns how many rows it changed."""
        with self.atomic():
            return self.db.execute(statement, list(map(_clean, values))).rowcount

    def _insert(self, table: str, **row: Any) -> None:
        self._insert_all(table, [row])

    def _insert_all(self, table: str, rows: Iterable[dict[str, Any]]) -> None:
        with self.atomic():
            insert(self.db, table, list(map(_cleaned, rows)))

    def _upsert(self, table: str, key: str, **row: Any) -> None:
        with self.atomic():
            upsert(self.db, table, [_cleaned(row)], key)

    def _json(self, data: object) -> str:
        return json.dumps(self.secrets.hide_within(data))

    def _one(self, query: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.db.execute(query, list(map(_clean, values))).fetchone()
        return row[0] if row else None

    def start_run(self, run: str, name: str, request: str, engineer: str) -> int:
        """Opens or rejoins a run, and returns the number of its last phase."""
        request = self.secrets.hide_with_lookalikes(request)
        with self.atomic():
            names = self._one("SELECT adw_name FROM sessions WHERE adw_id = ?", run)
            if names is None:
                self._insert("sessions", adw_id=run, adw_name=name, engineer=engineer, started_at=now())
            elif f" + {name} + " not in f" + {names} + ":
                self._upsert("sessions", "adw_id", adw_id=run, adw_name=f"{names} + {name}")
            self._upsert("sessions", "adw_id", adw_id=run, request=request[:500], status="running", ended_at=None)
            if self.checkout and not self._one("SELECT worked_in FROM checkouts WHERE adw_id = ?", run):
                self._upsert("checkouts", "adw_id", adw_id=run, worked_in=self.checkout.key, root=self.checkout.root)
            return int(self._one("SELECT coalesce(max(seq), 0) FROM phases WHERE adw_id = ?", run))

    def name_run(self, run: str, title: str) -> None:
        self._upsert("checkouts", "adw_id", adw_id=run, title=title)

    def started_from(self, run: str, checkout: Checkout) -> None:
        """Note which checkout started a run that has its own worktree, for that checkout's `runs` and `last`."""
        self._upsert("checkouts", "adw_id", adw_id=run, started_in=checkout.key)

    def own_runs(self) -> list[str]:
        """The runs that worked in this checkout, oldest first."""
        query = (
            "SELECT adw_id FROM sessions s LEFT JOIN checkouts USING (adw_id)"
            " WHERE coalesce(worked_in, ?) = ? ORDER BY s.rowid"
        )
        key = self.checkout.key if self.checkout else self._owner
        return [run for (run,) in self.db.execute(query, [self._owner, key])]

    def end_run(self, run: str, status: str) -> None:
        unfinished = "adw_id = ? AND ended_at IS NULL"
        with self.atomic():
            self._run("UPDATE sessions SET status = ?, ended_at = ? WHERE adw_id = ?", status, now(), run)
            self._run(f"UPDATE phases SET status = 'interrupted', ended_at = ? WHERE {unfinished}", now(), run)
            self._run(f"UPDATE processes SET ended_at = ? WHERE {unfinished}", now(), run)

    def spend(self, run: str, tokens: int, cost: float) -> None:
        totals = "total_tokens = total_tokens + ?, total_cost = total_cost + ?"
        self._run(f"UPDATE sessions SET {totals} WHERE adw_id = ?", tokens, cost, run)

    def event(self, run: str, phase: str, kind: str, name: str, payload: Any, **columns: Any) -> str:
        event_id = new_id("evt")
        row = {"event_id": event_id, "adw_id": run, "phase_id": phase, "parent_id": "", "type": kind}
        row["name"] = self.secrets.hide(name)
        self._insert("events", **row | {"payload_json": self._json(payload), "started_at": now()} | columns)
        return event_id

    def start_phase(self, run: str, seq: int, name: str, kind: str, owner: str, description: str, retries: int) -> str:
        phase = f"{run}_{seq:02d}_{name}"
        place = {"phase_id": phase, "adw_id": run, "seq": seq, "name": name}
        about = {"kind": kind, "owner": owner, "description": description}
        with self.atomic():
            self._insert("phases", **place, **about, status="running", retries=retries, started_at=now())
            self.event(run, phase, "phase_start", name, about)
        return phase

    def note_model(self, run: str, phase: str, model: str) -> None:
        """Record the model that a CLI chose, where the config left that to it."""
        start = "adw_id = ? AND phase_id = ? AND type = 'agent_start'"
        self._run(
            f"UPDATE events SET payload_json = json_set(payload_json, '$.model', ?) WHERE {start}", model, run, phase
        )

    def note_attempt(self, phase: str, attempt: int) -> None:
        self._run("UPDATE phases SET attempt = ? WHERE phase_id = ?", attempt, phase)

    def end_phase(self, run: str, phase: str, name: str, status: str, error: str | None, **more: Any) -> None:
        error = self.secrets.hide(error)[:1000] if error else None
        with self.atomic():
            if error:
                self.event(run, phase, "error", name, {"error": error})
            self.event(run, phase, "phase_end", name, {"status": status, **more})
            if more.get("cost", 0) is None:
                # Whatever is added to it later, the sum stays unknown.
                self._run("UPDATE sessions SET total_cost = NULL WHERE adw_id = ?", run)
            ending = "status = ?, error = ?, ended_at = ?"
            self._run(f"UPDATE phases SET {ending} WHERE phase_id = ?", status, error, now(), phase)

    def start_process(self, run: str, kind: str, name: str, pid: int, command: str) -> None:
        """`kind` is "adw" for the supervisor, and "agent" for a command that it starts."""
        command = self.secrets.hide_with_lookalikes(command)
        self._insert("processes", adw_id=run, kind=kind, name=name, pid=pid, command=command[:1000], started_at=now())

    def end_process(self, run: str, pid: int) -> None:
        self._run("UPDATE processes SET ended_at = ? WHERE adw_id = ? AND pid = ?", now(), run, pid)

    def conversation(self, run: str, agent: str, coding_agent: str, model: str, color: str, conversation: str) -> None:
        """Note which of its CLI's conversations an agent is in."""
        about = {"coding_agent": coding_agent, "model": model, "color": color, "session_id": conversation}
        with self.atomic():
            began = self._one("SELECT created_at FROM agent_sessions WHERE adw_id = ? AND agent = ?", run, agent)
            times = {"created_at": began or now(), "last_used_at": now()}
            self._upsert("agent_sessions", "adw_id, agent", adw_id=run, agent=agent, **about, **times)

    def envelope(
        self, run: str, phase: str, agent: str, output_type: str, payload: object, valid: bool, attempt: int
    ) -> None:
        place = {"envelope_id": new_id("env"), "adw_id": run, "phase_id": phase, "agent": agent, "attempt": attempt}
        content = {"output_type": output_type, "payload_json": self._json(payload), "valid": valid}
        self._insert("envelopes", **place, **content, created_at=now())

    def gate_result(
        self, run: str, phase: str, attempt: int, gate: str, checked: Sequence[str], violations: Sequence[str]
    ) -> None:
        """The gate's row, and its gate_pass or gate_fail event."""
        checks = [{"item": item, "ok": True, "note": ""} for item in checked]
        checks += [{"item": violation, "ok": False, "note": ""} for violation in violations]
        place = {"adw_id": run, "phase_id": phase, "attempt": attempt, "gate": gate}
        found = {"violations_json": self._json(violations), "checks_json": self._json(checks)}
        payload = {"attempt": attempt, "violations": violations, "checks": checks}
        with self.atomic():
            self._insert("gate_results", **place, passed=not violations, **found, created_at=now())
            self.event(run, phase, "gate_fail" if violations else "gate_pass", gate, payload)

    def decision(self, run: str, phase: str, action: str, actor: str, paths: Iterable[str] = ("",)) -> None:
        named = list(paths)
        row = {"adw_id": run, "phase_id": phase, "action": action, "actor": actor, "at": now()}
        with self.atomic():
            self._insert_all("decisions", (row | {"path": path} for path in named))
            self.event(run, phase, "log", "decision", {"action": action, "actor": actor, "paths": named[:100]})

    def put_paths(self, run: str, phase: str, rows: Iterable[PathRow], event_id: str | None) -> None:
        """Each takes the place of the phase's earlier row for its path. `event_id` is the phase's breach event."""
        place = _cleaned({"adw_id": run, "phase_id": phase, "at": now()})
        added: list[dict[str, Any]] = []
        keys = []
        hide = cache(self.secrets.hide_with_lookalikes)
        for row in rows:
            keys.append((row.path, row.in_copy))
            columns: dict[str, Any] = vars(row) | place | {"raw_path": encode(row.path)}
            columns.update((name, storable(columns[name])) for name in _FREE_TEXT if not columns[name].isascii())
            columns.update((name, self.secrets.hide(columns[name])) for name in ("note", "weakened") if columns[name])
            columns.update((name, hide(columns[name])) for name in ("prompt", "tool_call", "command") if columns[name])
            columns["writes"] = json.dumps([vars(write) for write in row.writes]) if row.writes else ""
            if row.diff:
                columns["diff"] = encode(self.secrets.hide(decode(row.diff)))
            columns["event_id"] = event_id if columns.pop("breach") else None
            added.append(columns)
        with self.atomic():
            self.drop_paths(phase, keys)
            insert(self.db, "changes", added, skip_known=True)

    def drop_paths(self, phase: str, paths: Iterable[tuple[str, bool]]) -> None:
        """Each is a path, and whether it is in a throwaway copy."""
        keys = [(phase, encode(path), in_copy) for path, in_copy in paths]
        with self.atomic():
            self.db.executemany(f"DELETE FROM changes WHERE {_ONE_PATH}", keys)

    def decide_open_paths(self, phase: str, added: str, others: str) -> bool:
        """Give an outcome to each path that a killed phase left without one. Returns whether there were any."""
        outcome = "CASE change WHEN 'added' THEN ? ELSE ? END"
        statement = f"UPDATE changes SET outcome = {outcome} WHERE phase_id = ? AND outcome = ?"
        return self._run(statement, added, others, phase, UNDECIDED) > 0

    def lost_paths(self, phase: str) -> set[str]:
        """The paths that the phase marked as lost, whatever became of them."""
        query = "SELECT raw_path FROM changes WHERE phase_id = ? AND discarded_work"
        return {decode(path) for (path,) in self.db.execute(query, [phase])}

    def note_brought_back(self, phase: str, paths: Iterable[str], is_back: bool) -> None:
        keys = [(is_back, phase, encode(path), False) for path in paths]
        with self.atomic():
            self.db.executemany(f"UPDATE changes SET brought_back = ? WHERE {_ONE_PATH} AND discarded_work", keys)

    def note_meant(self, phase: str, paths: Iterable[str], actor: str) -> None:
        """The losses of these paths were intended."""
        keys = [(storable(actor), phase, encode(path), False) for path in paths]
        statement = f"UPDATE changes SET outcome = 'waived', decided_by = ? WHERE {_ONE_PATH} AND discarded_work"
        with self.atomic():
            self.db.executemany(statement, keys)

    def breach_of(self, run: str, phase: str, name: str, agent: str) -> str:
        """The phase's one breach event, which is made on first use and kept up to date by `describe_breach`."""
        query = "SELECT event_id FROM events WHERE adw_id = ? AND phase_id = ? AND type = 'error' AND name = ?"
        with self.atomic():
            if found := self._one(query, run, phase, BREACH):
                return str(found)
            event_id = self.event(run, phase, "error", BREACH, {"agent": agent, "error": ""})
            self._insert("breaches", event_id=event_id, adw_id=run, phase_id=phase, phase=name, agent=agent, at=now())
        return event_id

    def breach_paths(self, event_id: str) -> list[PathRow]:
        query = "SELECT raw_path, outcome, discarded_work, note FROM changes WHERE event_id = ?"
        rows = self.db.execute(query, [event_id])
        return [PathRow(decode(path), outcome, discarded_work=lost, note=note) for path, outcome, lost, note in rows]

    def describe_breach(self, event_id: str, payload: dict[str, Any]) -> None:
        with self.atomic():
            self._run("UPDATE events SET payload_json = ? WHERE event_id = ?", self._json(payload), event_id)
            self._index_breach(event_id, self.secrets.hide(str(payload.get("error", ""))))

    def index_breaches(self) -> None:
        """Make every breach searchable, in a trace that was filled from another program's database."""
        query = "SELECT event_id, payload_json FROM breaches JOIN events USING (event_id)"
        with self.atomic():
            for event_id, payload in self.db.execute(query).fetchall():
                self._index_breach(event_id, str(json.loads(payload).get("error", "")))

    def _index_breach(self, event_id: str, error: str) -> None:
        number, *about = self.db.execute(
            "SELECT id, agent, phase, adw_id, request FROM breaches LEFT JOIN sessions USING (adw_id)"
            " WHERE event_id = ?",
            [event_id],
        ).fetchone()
        words = [*map(str, filter(None, about)), error]
        query = "SELECT path, tool_call, substr(diff, 1, ?) FROM changes WHERE event_id = ? LIMIT ?"
        for path, tool_call, diff in self.db.execute(query, [_SEARCHED_PER_DIFF, event_id, _SEARCHED_PATHS]).fetchall():
            words += (path, tool_call, (diff or b"").decode(errors="replace"))
        self._upsert("breach_words", "id", id=number, text="\n".join(words))

    def drop_breach(self, event_id: str) -> None:
        """Forget a breach that proved to be a temporary file."""
        with self.atomic():
            self._run("DELETE FROM breach_words WHERE id = (SELECT id FROM breaches WHERE event_id = ?)", event_id)
            for table in ("breaches", "events", "changes"):
                self._run(f"DELETE FROM {table} WHERE event_id = ?", event_id)

    def close(self) -> None:
        self.db.close()
