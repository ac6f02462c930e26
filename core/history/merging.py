"""Taking a linked worktree's own trace, as the first release kept it, into the repository's."""

from contextlib import closing
from pathlib import Path
from typing import Any

from sssf.core.history.rows import Checkout
from sssf.core.history.writer import Trace

_TABLES = (
    "sessions",
    "phases",
    "events",
    "envelopes",
    "gate_results",
    "processes",
    "agent_sessions",
    "changes",
    "decisions",
    "breaches",
)


def merge(own: Path, shared: Path, checkout: Checkout) -> None:
    """It is copied in one transaction and removed afterwards, so this can be repeated after a kill."""
    with closing(Trace(shared)) as target:
        with target.atomic():
            # Another process may have done it while this one waited for the lock.
            if not own.exists():
                return
            if not target.db.table("checkouts").count_where("worked_in = ?", [checkout.key]):
                with closing(Trace(own)) as source:
                    _copy(source, target, checkout)
        target.db.execute("PRAGMA wal_checkpoint(FULL)")
    for ending in ("", "-wal", "-shm"):
        Path(f"{own}{ending}").unlink(missing_ok=True)


def _copy(source: Trace, target: Trace, checkout: Checkout) -> None:
    taken = {run for (run,) in target.db.execute("SELECT adw_id FROM sessions")}
    runs = [run for (run,) in source.db.execute("SELECT adw_id FROM sessions")]
    # `--id` may have given two work trees' runs one name.
    renamed = {run: f"{run}.{checkout.key[-6:]}" for run in runs if run in taken}
    for table in _TABLES:
        rows = source.db.table(table).rows_where(order_by="rowid")
        target.db.table(table).insert_all(_moved(row, renamed) for row in rows)
    homes = ({"adw_id": renamed.get(run, run), "worked_in": checkout.key, "root": checkout.root} for run in runs)
    target.db.table("checkouts").upsert_all(homes, pk="adw_id")
    for event_id, text in source.db.execute("SELECT event_id, text FROM breaches JOIN breach_words USING (id)"):
        target.db.execute("INSERT INTO breach_words SELECT id, ? FROM breaches WHERE event_id = ?", [text, event_id])


def _moved(row: dict[str, Any], renamed: dict[str, str]) -> dict[str, Any]:
    row.pop("id", None)
    if name := renamed.get(row["adw_id"]):
        if row.get("phase_id"):
            row["phase_id"] = name + row["phase_id"].removeprefix(row["adw_id"])
        row["adw_id"] = name
    return row
