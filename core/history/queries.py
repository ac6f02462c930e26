"""Questions about the past, asked of our trace and of any SSSF database together."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from sssf.core.history import foreign
from sssf.core.history.writer import PathRow, Trace
from sssf.core.text import decode, encode, storable

Row = dict[str, Any]
_PATH_COLUMNS = (
    "raw_path, outcome, change, rule, reason, event_id IS NOT NULL, in_copy, discarded_work, note, added, removed"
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
    event_id: str
    run_id: str
    phase_id: str
    phase: str
    agent: str
    at: str
    first_path: str
    path_count: int
    source: Trace = field(compare=False, repr=False)

    def paths(self) -> list[PathRow]:
        return _paths(self.source, "event_id = ?", self.event_id, False)

    def context(self) -> Row:
        """The event's payload, with the run's request."""
        query = "SELECT payload_json, request FROM events LEFT JOIN sessions USING (adw_id) WHERE event_id = ?"
        payload, request = self.source.db.execute(query, [self.event_id]).fetchone() or ("{}", "")
        return {**json.loads(payload), "request": str(request or "")}


@dataclass(frozen=True)
class Summary:
    by_day: Counter[str]
    by_agent: Counter[str]
    by_path: Counter[str]
    waived: Counter[tuple[str, str]]


def _paths(source: Trace, where: str, value: str, diffs: bool) -> list[PathRow]:
    diff = "diff" if diffs else "x''"
    query = f"SELECT {_PATH_COLUMNS}, {diff}, tool_call, decided_by FROM changes WHERE {where} ORDER BY path"
    return [PathRow(decode(row[0]), *row[1:]) for row in source.db.execute(query, [value])]


class History:
    def __init__(self, own: Path | None, other: Path | None = None) -> None:
        self._sources = [Trace(own)] if own else []
        self._unindexed: Trace | None = None
        if other:
            # Our runs are in the other file too, but only our trace has their diffs.
            ours = self._rows("SELECT adw_id AS id FROM sessions UNION ALL SELECT event_id FROM breaches")
            self._unindexed = foreign.load(other, {row["id"] for row in ours})
            self._sources.append(self._unindexed)

    def _index_for_search(self) -> None:
        """Another program's database is indexed only once somebody searches it."""
        source, self._unindexed = self._unindexed, None
        if source:
            source.index_breaches()

    def version(self) -> int:
        """Changes when another connection has written."""
        return int(self._sources[0].db.execute("PRAGMA data_version").fetchone()[0])

    def breaches(self, wanted: Filter, limit: int = -1) -> list[Breach]:
        """Newest first."""
        if wanted.text:
            self._index_for_search()
        found = [breach for source in self._sources for breach in _breaches(source, wanted, limit)]
        return sorted(found, key=lambda breach: breach.at, reverse=True)[: limit if limit >= 0 else None]

    def _rows(self, query: str, *values: Any) -> Iterator[Row]:
        for source in self._sources:
            yield from source.db.query(query, [storable(v) if isinstance(v, str) else v for v in values])

    def runs(self, limit: int = -1, run: str | None = None, text: str = "") -> list[Row]:
        query = (
            "SELECT adw_id AS run_id, adw_name AS workflow, request, status, engineer, started_at, ended_at,"
            " total_tokens AS tokens, total_cost AS cost FROM sessions"
            f" WHERE {'1' if run is None else 'adw_id'} = ?"
            " AND instr(lower(printf('%s %s %s %s', adw_id, adw_name, status, request)), lower(?))"
            " ORDER BY started_at DESC, rowid DESC LIMIT ?"
        )
        found = sorted(
            self._rows(query, 1 if run is None else run, text, limit), key=lambda row: str(row["started_at"])
        )
        counts = Counter[str]()
        for row in self._rows("SELECT adw_id, count(*) AS n FROM breaches GROUP BY adw_id"):
            counts[row["adw_id"]] += row["n"]
        return [row | {"breaches": counts[row["run_id"]]} for row in found[::-1][: limit if limit >= 0 else None]]

    def run_ids(self, prefix: str) -> list[str]:
        query = "SELECT adw_id FROM sessions WHERE substr(adw_id, 1, length(?1)) = ?1 ORDER BY adw_id != ?1 LIMIT 20"
        return [row["adw_id"] for row in self._rows(query, prefix)]

    def phases(self, run: str) -> list[Row]:
        query = (
            "SELECT phase_id, seq, name, kind, owner AS agent, status, error, started_at, ended_at,"
            " (SELECT payload_json FROM events e WHERE e.adw_id = p.adw_id AND e.phase_id = p.phase_id"
            " AND type = 'phase_end') AS ending FROM phases p WHERE adw_id = ?"
        )
        phases: dict[str, Row] = {}
        for row in self._rows(query, run):
            ending = json.loads(row.pop("ending") or "{}")
            phases.setdefault(row["phase_id"], row | {"denial": ending.get("denial"), "cost": ending.get("cost")})
        return sorted(phases.values(), key=lambda row: row["seq"] or 0)

    def changes(self, phase: str, diffs: bool = False) -> list[PathRow]:
        return next(filter(None, (_paths(source, "phase_id = ?", phase, diffs) for source in self._sources)), [])

    def diff(self, phase: str, path: str) -> bytes:
        query = "SELECT diff FROM changes WHERE phase_id = ? AND raw_path = ?"
        return next((row["diff"] for row in self._rows(query, phase, encode(path)) if row["diff"]), b"")

    def decisions(self, phase: str) -> list[Row]:
        return list(self._rows("SELECT action, path, actor, at FROM decisions WHERE phase_id = ?", phase))

    def notes(self, run: str, phase: str) -> list[tuple[str, Row]]:
        """The phase's warnings, commits and other log entries, by name."""
        query = "SELECT name, payload_json FROM events WHERE adw_id = ? AND phase_id = ? AND type = 'log'"
        return [(row["name"], json.loads(row["payload_json"])) for row in self._rows(query, run, phase)]

    def touching(self, path: str) -> list[Row]:
        """Each phase that changed this file, or anything in this folder, newest first."""
        query = (
            "SELECT c.adw_id AS run_id, name AS phase, owner AS agent, path, change, outcome,"
            " event_id IS NOT NULL AS breach, at, request, decided_by, (SELECT actor FROM decisions d"
            " WHERE d.phase_id = c.phase_id AND action = 'approve') AS approver"
            " FROM changes c LEFT JOIN phases USING (phase_id) LEFT JOIN sessions s ON s.adw_id = c.adw_id"
            " WHERE path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0') OR ?1 = '.'"
        )
        rows = [row | {"breach": bool(row["breach"])} for row in self._rows(query, path)]
        return sorted(rows, key=lambda row: row["at"], reverse=True)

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
                counter.update({key: number for key, number in source.db.execute(query) if key})
            result.waived.update({(agent, path): number for agent, path, number in source.db.execute(waivers)})
        return result

    def close(self) -> None:
        for source in self._sources:
            source.close()


def _breaches(source: Trace, wanted: Filter, limit: int) -> list[Breach]:
    if wanted.path:
        source.db.conn.create_function("wanted", 1, lru_cache(None)(wanted.path), deterministic=True)
    words = " ".join(f'"{word}"*' for word in re.findall(r'[^\s"\0]*\w[^\s"\0]*', storable(wanted.text)))
    of_paths = {
        "wanted(path)": wanted.path,
        "rule = :rule": wanted.rule,
        "instr(outcome, :outcome) = 1": wanted.outcome,
    }
    inner = " AND ".join(condition for condition, value in of_paths.items() if value)
    conditions = {
        "agent = :agent": wanted.agent,
        "at >= :since": wanted.since,
        "at < :until": wanted.until,
        "id IN (SELECT rowid FROM breach_words_fts(:words))": words,
        "0": wanted.text.strip() and not words,
        f"EXISTS (SELECT 1 FROM changes c WHERE c.event_id = b.event_id AND {inner})": inner,
    }
    of_breach = "FROM changes c WHERE c.event_id = b.event_id"
    query = (
        f"SELECT event_id, adw_id, phase_id, phase, agent, at, coalesce((SELECT min(path) {of_breach}), ''),"
        f" (SELECT count(*) {of_breach}) FROM breaches b"
        f" WHERE {' AND '.join(condition for condition, value in conditions.items() if value) or '1'}"
        " ORDER BY at DESC, id DESC LIMIT :limit"
    )
    named = {key: storable(getattr(wanted, key)) for key in ("agent", "rule", "outcome", "since", "until")}
    rows = source.db.conn.execute(query, {**named, "words": words, "limit": limit})
    return [Breach(*row, source=source) for row in rows]  # type: ignore[misc]
