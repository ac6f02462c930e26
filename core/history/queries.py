"""Questions about the past, asked of our trace and of any SSSF database together."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.text import decode, encode, storable
from sssf.core.history.rows import STILL_LOST, PathRow, writes_from
from sssf.core.store.database import tables
from sssf.core.store.migrations.trace import SCHEMA

if TYPE_CHECKING:
    from sssf.core.history.writer import Trace

Row = dict[str, Any]
_PATH_COLUMNS = (
    "outcome, change, rule, reason, event_id IS NOT NULL AS breach, in_copy, discarded_work, note, added, removed,"
    " tool_call, decided_by, brought_back, author, command, prompt, writes, weakened, raw_path"
)
_IS_LOST = f"discarded_work AND NOT brought_back AND NOT in_copy AND outcome IN {STILL_LOST}"
# A run with no checkout is from the time when each work tree had a trace of its own, and is that work tree's.
_IS_HERE = "(:here = '' OR :here IN (started_in, coalesce(worked_in, :owner)))"
# No agent works for nothing: SSSF, and our earlier releases, store 0 for a cost that they do not know.
_COST = (
    "CASE WHEN total_cost OR NOT EXISTS (SELECT 1 FROM phases p WHERE p.adw_id = s.adw_id AND kind = 'agent')"
    " THEN total_cost END"
)
_MODEL = "CASE WHEN json_valid(payload_json) THEN json_extract(payload_json, '$.model') END"
_MODELS = (
    f"SELECT json_group_array({_MODEL}) FROM phases p CROSS JOIN events e ON e.adw_id = p.adw_id"
    " AND e.phase_id = p.phase_id AND type = 'agent_start' WHERE p.adw_id = s.adw_id"
)


@dataclass(frozen=True)
class Filter:
    """`since` and `until` are UTC times in ISO form; `until` is left out of the range."""

    agent: str = ""
    path: Callable[[str], bool] | None = None
    rule: str = ""
    outcome: str = ""
    since: str = ""
    until: str = ""
    text: str = ""


@dataclass(frozen=True)
class Breach:
    """One phase's breaches or, where `event_id` is empty, its losses."""

    event_id: str
    run_id: str
    phase_id: str
    phase: str
    agent: str
    at: str
    first_path: str
    path_count: int
    lost_count: int
    source: sqlite3.Connection = field(compare=False, repr=False)

    def paths(self) -> list[PathRow]:
        if self.event_id:
            return _paths(self.source, "event_id = ?", self.event_id)
        return _paths(self.source, "phase_id = ? AND discarded_work", self.phase_id)

    def context(self) -> Row:
        """The event's payload, with the run's request."""
        event = self.source.execute("SELECT payload_json FROM events WHERE event_id = ?", [self.event_id]).fetchone()
        run = self.source.execute("SELECT request FROM sessions WHERE adw_id = ?", [self.run_id]).fetchone()
        return _payload(event[0] if event else None) | {"request": str(run[0] or "") if run else ""}


@dataclass(frozen=True)
class Summary:
    by_day: Counter[str]
    by_agent: Counter[str]
    by_path: Counter[str]
    waived: Counter[tuple[str, str]]


def _payload(text: str | None) -> Row:
    """An empty one for whatever is not a JSON object, since SSSF's forks write these too."""
    try:
        payload = json.loads(text or "{}")
    except ValueError:
        return {}
    return payload if isinstance(payload, dict) else {}


def _query(source: sqlite3.Connection, query: str, values: Any) -> Iterator[Row]:
    cursor = source.execute(query, values)
    names = [column[0] for column in cursor.description]
    return (dict(zip(names, row, strict=True)) for row in cursor)


def _paths(source: sqlite3.Connection, where: str, value: str, diffs: bool = False) -> list[PathRow]:
    columns = f"{_PATH_COLUMNS}, diff" if diffs else _PATH_COLUMNS
    rows = _query(source, f"SELECT {columns} FROM changes WHERE {where} ORDER BY path", [value])
    return [PathRow(decode(row.pop("raw_path")), writes=writes_from(row.pop("writes")), **row) for row in rows]


class History:
    """`here` is a checkout's key. A question with `everywhere` off is about the runs that it started or hosted."""

    def __init__(self, own: Path | None, other: Path | None = None, here: str = "") -> None:
        self._sources = [SCHEMA.connect(own if own.exists() else None)] if own else []
        self._awaited = own if own and not own.exists() else None
        self._scope = {"here": here, "owner": own.parent.name if own else ""}
        self._unindexed: Trace | None = None
        if other:
            from sssf.core.history import foreign

            # Our runs are in the other file too, but only our trace has their diffs.
            ours = self._rows("SELECT adw_id AS id FROM sessions UNION ALL SELECT event_id FROM breaches")
            self._unindexed = foreign.load(other, {row["id"] for row in ours})
            self._sources.append(self._unindexed.db)

    def _scope_in(self, source: sqlite3.Connection, everywhere: bool) -> dict[str, str]:
        """Another program's database is named by this checkout's config, so all of it is from here."""
        if everywhere or source is not self._sources[0]:
            return {"here": "", "owner": ""}
        return self._scope

    def version(self) -> int:
        """Changes when another connection has written."""
        if self._awaited and self._awaited.exists():
            self._sources[0].close()
            self._sources[0] = SCHEMA.connect(self._awaited)
            self._awaited = None
        if self._awaited:
            return 0
        return int(self._sources[0].execute("PRAGMA data_version").fetchone()[0])

    def breaches(self, wanted: Filter, limit: int = -1, everywhere: bool = True) -> list[Breach]:
        """Newest first."""
        if wanted.text and self._unindexed:
            # Another program's database is indexed only once somebody searches it.
            self._unindexed.index_breaches()
            self._unindexed = None
        return self._newest(_breaches, wanted, limit, everywhere)

    def losses(self, wanted: Filter, limit: int = -1, everywhere: bool = True) -> list[Breach]:
        """Each phase that destroyed the user's only copy of something, whether or not it is back. Newest first."""
        return self._newest(_losses, wanted, limit, everywhere)

    def still_lost(self) -> int:
        """How many paths are."""
        return sum(row["n"] for row in self._rows(f"SELECT count(*) AS n FROM changes WHERE {_IS_LOST}"))

    def _newest(self, ask: "_Question", wanted: Filter, limit: int, everywhere: bool) -> list[Breach]:
        found = []
        for source in self._sources:
            if wanted.path:
                source.create_function("wanted", 1, lru_cache(None)(wanted.path), deterministic=True)
            values = {key: storable(getattr(wanted, key)) for key in ("agent", "rule", "outcome", "since", "until")}
            found += ask(source, wanted, {**values, **self._scope_in(source, everywhere), "limit": limit})
        found.sort(key=lambda breach: breach.at, reverse=True)
        return found if limit < 0 else found[:limit]

    def _rows(self, query: str, *values: Any) -> Iterator[Row]:
        for source in self._sources:
            yield from _query(source, query, [storable(v) if isinstance(v, str) else v for v in values])

    def runs(
        self, limit: int = -1, run: str | None = None, text: str = "", everywhere: bool = True, lost: bool = False
    ) -> list[Row]:
        """Newest first. `checkout` is the key of the work tree in which each worked, and `root` where that was."""
        conditions = [
            _IS_HERE,
            "instr(lower(printf('%s %s %s %s %s', adw_id, adw_name, status, request, title)), lower(:text))",
        ]
        if run is not None:
            conditions.append("adw_id = :run")
        if lost:
            conditions.append("lost")
        query = (
            "SELECT adw_id AS run_id, adw_name AS workflow, title, request, status, engineer, started_at, ended_at,"
            f" total_tokens AS tokens, {_COST} AS cost, ({_MODELS}) AS models,"
            " coalesce(worked_in, :owner) AS checkout, root,"
            f" (SELECT count(*) FROM changes c WHERE c.adw_id = s.adw_id AND {_IS_LOST}) AS lost"
            f" FROM sessions s LEFT JOIN checkouts USING (adw_id) WHERE {' AND '.join(conditions)}"
            " ORDER BY started_at DESC, s.rowid DESC LIMIT :limit"
        )
        values = {"run": storable(run or ""), "text": storable(text), "limit": limit}
        found: list[Row] = []
        for source in self._sources:
            owner = {"owner": self._scope["owner"]} if source is self._sources[0] else {}
            found += _query(source, query, {**values, **self._scope_in(source, everywhere), **owner})
        found.sort(key=lambda row: str(row["started_at"]), reverse=True)
        for row in found:
            row["title"] = row["title"] or str(row["request"] or "").strip().partition("\n")[0]
            row["models"] = list(dict.fromkeys(str(model) for model in json.loads(row["models"]) if model))
        counts = Counter[str]()
        for row in self._rows("SELECT adw_id, count(*) AS n FROM breaches GROUP BY adw_id"):
            counts[row["adw_id"]] += row["n"]
        return [row | {"breaches": counts[row["run_id"]]} for row in (found if limit < 0 else found[:limit])]

    def run_ids(self, prefix: str) -> list[str]:
        query = "SELECT adw_id FROM sessions WHERE substr(adw_id, 1, length(?)) = ? ORDER BY adw_id != ? LIMIT 20"
        return [row["adw_id"] for row in self._rows(query, prefix, prefix, prefix)]

    def phases(self, run: str) -> list[Row]:
        query = (
            "SELECT phase_id, seq, name, kind, owner AS agent, status, error, started_at, ended_at,"
            " (SELECT payload_json FROM events e WHERE e.adw_id = p.adw_id AND e.phase_id = p.phase_id"
            " AND type = 'phase_end') AS ending,"
            f" (SELECT nullif({_MODEL}, '') FROM events e WHERE e.adw_id = p.adw_id AND e.phase_id = p.phase_id"
            " AND type = 'agent_start') AS model FROM phases p WHERE adw_id = ?"
        )
        phases: dict[str, Row] = {}
        for row in self._rows(query, run):
            ending = _payload(row.pop("ending"))
            cost = ending.get("cost") or (None if row["kind"] == "agent" else 0)
            phases.setdefault(row["phase_id"], row | {"denial": ending.get("denial"), "cost": cost})
        return sorted(phases.values(), key=lambda row: row["seq"] or 0)

    def changes(self, phase: str, diffs: bool = False) -> list[PathRow]:
        return next(filter(None, (_paths(source, "phase_id = ?", phase, diffs) for source in self._sources)), [])

    def diff(self, phase: str, path: str) -> bytes:
        query = "SELECT diff FROM changes WHERE phase_id = ? AND raw_path = ?"
        return next((row["diff"] for row in self._rows(query, phase, encode(path)) if row["diff"]), b"")

    def decisions(self, phase: str) -> list[Row]:
        return list(self._rows("SELECT action, path, actor, at FROM decisions WHERE phase_id = ?", phase))

    def events(self, run: str, phase: str, *types: str) -> list[tuple[str, str, Row]]:
        """The type, name and payload of each of the phase's events of these types, oldest first."""
        query = (
            "SELECT type, name, payload_json FROM events WHERE adw_id = ? AND phase_id = ?"
            f" AND type IN ({', '.join('?' for _ in types)}) ORDER BY rowid"
        )
        rows = self._rows(query, run, phase, *types)
        return [(row["type"], row["name"], _payload(row["payload_json"])) for row in rows]

    def check_standings(self, run: str) -> list[Row]:
        """Each check's last result, with the files that had changed since by the time that the run ended."""
        query = (
            "SELECT name, payload_json FROM events WHERE adw_id = ? AND type = 'log'"
            " AND name IN ('checks', 'own_writes') ORDER BY rowid"
        )
        standings: list[Row] = []
        for row in self._rows(query, run):
            payload = _payload(row["payload_json"])
            standings = payload.get("checks", standings)
            for standing in standings:
                later = [path for path in payload.get("paths", ()) if path not in standing["changed"]]
                standing["changed"] += later
                standing["changed_count"] += len(later)
        return standings

    def envelopes(self, run: str) -> dict[str, list[Row]]:
        """What each phase's agent answered, where that was valid, oldest first."""
        found: dict[str, list[Row]] = {}
        query = "SELECT phase_id, payload_json FROM envelopes WHERE adw_id = ? AND valid ORDER BY rowid"
        for row in self._rows(query, run):
            found.setdefault(row["phase_id"], []).append(_payload(row["payload_json"]))
        return found

    def touching(self, path: str) -> list[Row]:
        """Each phase that changed this file, anything in this folder, or a lost folder above it. Newest first."""
        query = (
            "SELECT c.adw_id AS run_id, name AS phase, owner AS agent, path, change, outcome,"
            f" event_id IS NOT NULL AS breach, discarded_work, {_IS_LOST} AS lost, at, request, decided_by, root,"
            " iif(outcome = 'mine', 'other', author) AS author, nullif(prompt, '') AS prompt,"
            " nullif(tool_call, '') AS tool_call, nullif(command, '') AS command, writes,"
            " (SELECT actor FROM decisions d WHERE d.phase_id = c.phase_id AND action = 'approve') AS approver"
            " FROM changes c LEFT JOIN phases USING (phase_id) LEFT JOIN sessions s ON s.adw_id = c.adw_id"
            " LEFT JOIN checkouts k ON k.adw_id = c.adw_id WHERE "
        )
        if path == ".":
            rows = list(self._rows(query + "1"))
        else:
            rows = list(self._rows(query + "path = ? OR (path > ? AND path < ?)", path, f"{path}/", f"{path}0"))
            for folder in Path(path).parents[:-1]:
                rows += self._rows(query + "path = ? AND discarded_work", str(folder))
        for row in rows:
            row.update({mark: bool(row[mark]) for mark in ("breach", "discarded_work", "lost")})
            row["writes"] = [vars(write) for write in writes_from(row["writes"])]
        return sorted(rows, key=lambda row: row["at"], reverse=True)

    def patches_of(self, path: str) -> list[Row]:
        """Each phase's patch of this file, where that was the agent's work and was not taken back at once."""
        query = (
            "SELECT c.adw_id AS run_id, phase_id, p.started_at, change, diff, author, tool_call, command, writes,"
            # A release that noted no prompts still has a workflow's request.
            " iif(prompt = '' AND kind = 'agent' AND adw_name LIKE 'adw%', request, prompt) AS prompt,"
            f" (SELECT {_MODEL} FROM events e WHERE e.adw_id = c.adw_id AND e.phase_id = c.phase_id"
            " AND type = 'agent_start') AS model,"
            " in_copy OR (coalesce(worked_in, ?) != ? AND c.adw_id NOT IN (SELECT adw_id FROM decisions"
            " WHERE phase_id = '' AND action = 'land')) OR EXISTS (SELECT 1 FROM decisions d"
            " WHERE d.phase_id = c.phase_id AND action = 'restore' AND d.path = c.path) AS in_doubt"
            " FROM changes c JOIN phases p USING (phase_id) JOIN sessions s ON s.adw_id = c.adw_id"
            " LEFT JOIN checkouts k ON k.adw_id = c.adw_id WHERE path = ? AND length(diff) AND author != 'other'"
            " AND outcome IN ('kept', 'waived', 'queued', 'not_restored')"
        )
        return list(self._rows(query, self._scope["owner"], self._scope["here"], path))

    def deleted_in(self, phase: str) -> list[tuple[str, bytes]]:
        """The files that the phase deleted, each with its patch."""
        query = "SELECT raw_path, diff FROM changes WHERE phase_id = ? AND change = 'deleted' AND length(diff)"
        return [(decode(row["raw_path"]), row["diff"]) for row in self._rows(query, phase)]

    def summary(self) -> Summary:
        result = Summary(Counter(), Counter(), Counter(), Counter())
        queries = (
            (result.by_day, "SELECT date(at, 'localtime'), count(*) FROM breaches GROUP BY 1"),
            (result.by_agent, "SELECT agent, count(*) FROM breaches GROUP BY 1"),
            (result.by_path, "SELECT path, count(*) FROM changes WHERE event_id IS NOT NULL GROUP BY 1"),
        )
        waivers = (
            "SELECT agent, path, count(*) FROM changes JOIN breaches USING (event_id)"
            " WHERE event_id IS NOT NULL AND outcome = 'waived' AND rule != 'git' GROUP BY 1, 2"
        )
        for source in self._sources:
            for counter, query in queries:
                counter.update({key: number for key, number in source.execute(query) if key})
            result.waived.update({(agent, path): number for agent, path, number in source.execute(waivers)})
        return result

    def close(self) -> None:
        for source in self._sources:
            source.close()


_Question = Callable[[sqlite3.Connection, Filter, Row], list[Breach]]


def _path_conditions(wanted: Filter) -> list[str]:
    asked = {
        "wanted(path)": wanted.path,
        "rule = :rule": wanted.rule,
        "instr(outcome, :outcome) = 1": wanted.outcome,
    }
    return [condition for condition, value in asked.items() if value]


def _phase_conditions(wanted: Filter) -> list[str]:
    asked = {"agent = :agent": wanted.agent, "at >= :since": wanted.since, "at < :until": wanted.until}
    return [_IS_HERE, *(condition for condition, value in asked.items() if value)]


def _breaches(source: sqlite3.Connection, wanted: Filter, values: Row) -> list[Breach]:
    of_breach = "FROM changes c WHERE c.event_id = b.event_id"
    conditions = _phase_conditions(wanted)
    if of_paths := _path_conditions(wanted):
        conditions.append(f"EXISTS (SELECT 1 {of_breach} AND {' AND '.join(of_paths)})")
    if wanted.text.strip():
        if not (words := re.findall(r'[^\s"\0]*\w[^\s"\0]*', storable(wanted.text))):
            return []
        database = tables(source)
        values = values | {"query": " ".join(f"{database.quote_fts(word)}*" for word in words)}
        conditions.append(f"id IN ({database.table('breach_words').search_sql(columns=['id'], order_by='id')})")
    query = (
        f"SELECT event_id, adw_id, phase_id, phase, agent, at, coalesce((SELECT min(path) {of_breach}), ''),"
        f" (SELECT count(*) {of_breach}),"
        f" (SELECT count(*) FROM changes c WHERE c.adw_id = b.adw_id AND c.phase_id = b.phase_id AND {_IS_LOST}"
        " AND c.event_id IS NOT NULL)"
        f" FROM breaches b LEFT JOIN checkouts USING (adw_id) WHERE {' AND '.join(conditions)}"
        " ORDER BY at DESC, id DESC LIMIT :limit"
    )
    return [Breach(*row, source=source) for row in source.execute(query, values)]  # type: ignore[misc]


def _losses(source: sqlite3.Connection, wanted: Filter, values: Row) -> list[Breach]:
    conditions = ["discarded_work", "NOT in_copy", *_phase_conditions(wanted), *_path_conditions(wanted)]
    for number, word in enumerate(storable(wanted.text).split()):
        values = values | {f"word{number}": word}
        text = "printf('%s %s %s %s %s', c.adw_id, path, tool_call, request, agent)"
        conditions.append(f"instr(lower({text}), lower(:word{number}))")
    query = (
        "SELECT '', c.adw_id, c.phase_id, name, agent, max(at) AS latest,"
        f" coalesce(min(CASE WHEN {_IS_LOST} THEN path END), min(path)), count(*), sum({_IS_LOST})"
        " FROM changes c JOIN (SELECT phase_id, name, owner AS agent FROM phases) USING (phase_id)"
        " LEFT JOIN sessions s ON s.adw_id = c.adw_id LEFT JOIN checkouts k ON k.adw_id = c.adw_id"
        f" WHERE {' AND '.join(conditions)} GROUP BY c.adw_id, c.phase_id ORDER BY latest DESC LIMIT :limit"
    )
    return [Breach(*row, source=source) for row in source.execute(query, values)]  # type: ignore[misc]
