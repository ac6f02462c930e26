"""Queries on a long history."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.snapshots import timed
from sssf.core.api import filters
from sssf.core.history.queries import Filter, History
from sssf.core.history.writer import PathRow, Trace
from sssf.core.store.migrations.trace import script
from sssf.tui.screens.history.screen import PAGE

_EVENTS_PER_RUN = 100


def build(path: Path, events: int) -> None:
    """Every run has a breach of three paths, which is far more than any real history has."""
    call = json.dumps({"tool": "bash", "args": {"command": "pytest -q"}, "result_snippet": "passed " * 20})
    with closing(Trace(path)) as trace, trace.atomic():
        for number in range(events // _EVENTS_PER_RUN):
            run, agent = f"{number:08x}", f"agent{number % 7}"
            at = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=30 * number)).isoformat(timespec="milliseconds")
            trace.start_run(run, "adw_build", f"request number {number}", "engineer")
            phase = trace.start_phase(run, 1, "build", "agent", agent, "", 0)
            rows = ((f"evt_{run}{n:04x}", run, phase, call, at) for n in range(_EVENTS_PER_RUN - 2))
            trace.db.executemany("INSERT INTO events VALUES (?, ?, ?, '', 'tool_call', 'bash', ?, 0, ?, '')", rows)
            event = trace.breach_of(run, phase, "build", agent)
            paths = [f"src/m{number % 900}/f{n}.py" for n in range(3)]
            diff = b"@@ -1,1 +1,1 @@\n-old\n+token%d\n" % number
            trace.put_paths(run, phase, [PathRow(path, "restored", rule="writes", diff=diff) for path in paths], event)
            error = "\n".join(["breach:", *(f"  - {path} — rolled back" for path in paths)])
            trace.describe_breach(event, {"agent": agent, "error": error})


def as_sssf_s(ours: Path, theirs: Path) -> None:
    with closing(sqlite3.connect(theirs)) as database:
        database.executescript(script("sssf"))
        database.execute("ATTACH ? AS ours", [str(ours)])
        with database:
            for table in ("sessions", "phases", "events"):
                database.execute(f"INSERT INTO {table} SELECT * FROM ours.{table}")


def times(folder: Path, events: int, rounds: int) -> dict[str, float]:
    ours, theirs = folder / "history.db", folder / "theirs.db"
    build(ours, events)
    as_sssf_s(ours, theirs)

    def ask(question: Callable[[History], object], other: Path | None = None) -> None:
        with closing(History(None if other else ours, other)) as history:
            question(history)

    def page(wanted: Filter) -> Callable[[History], object]:
        return lambda history: history.breaches(wanted, PAGE)[0].paths()

    questions = {
        "open": partial(ask, page(Filter())),
        "filter": partial(ask, page(filters.parse("path:src/m17/ outcome:restored"))),
        "search": partial(ask, page(filters.parse("token42"))),
        "runs": partial(ask, lambda history: history.runs(PAGE)),
        "summary": partial(ask, History.summary),
        "foreign": partial(ask, page(Filter()), theirs),
    }
    return {name: median(timed(question) for _ in range(rounds)) for name, question in questions.items()}
