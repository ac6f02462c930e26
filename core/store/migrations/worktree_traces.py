"""The first release kept a trace for each linked worktree. These are moved into the repository's one trace."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sssf.core.store.database import tables, writing
from sssf.core.store.migrations.trace import SCHEMA

if TYPE_CHECKING:
    from sqlite_utils import Database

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


def move_into_shared(folder: Path, root: str, shared: Path) -> None:
    """`folder` is the state folder of the work tree at `root`.

    Its trace, if it has one, is copied in one transaction and removed afterwards, so this can be repeated after a kill.
    """
    own = folder / "trace.db"
    if not own.exists():
        return
    with closing(tables(SCHEMA.connect(shared))) as target:
        with writing(target.conn):
            # Another process may have done it while this one waited for the lock.
            if not own.exists():
                return
            if not target.table("checkouts").count_where("worked_in = ?", [folder.name]):
                with closing(tables(SCHEMA.connect(own))) as source:
                    _copy(source, target, folder.name, root)
        target.execute("PRAGMA wal_checkpoint(FULL)")
    for ending in ("", "-wal", "-shm"):
        Path(f"{own}{ending}").unlink(missing_ok=True)


def _copy(source: "Database", target: "Database", key: str, root: str) -> None:
    taken = {run for (run,) in target.execute("SELECT adw_id FROM sessions")}
    runs = [run for (run,) in source.execute("SELECT adw_id FROM sessions")]
    # `--id` may have given two work trees' runs one name.
    renamed = {run: f"{run}.{key[-6:]}" for run in runs if run in taken}
    for table in _TABLES:
        rows = source.table(table).rows_where(order_by="rowid")
        target.table(table).insert_all(_moved(row, renamed) for row in rows)
    homes = ({"adw_id": renamed.get(run, run), "worked_in": key, "root": root} for run in runs)
    target.table("checkouts").upsert_all(homes, pk="adw_id")
    for event_id, text in source.execute("SELECT event_id, text FROM breaches JOIN breach_words USING (id)"):
        target.execute("INSERT INTO breach_words SELECT id, ? FROM breaches WHERE event_id = ?", [text, event_id])


def _moved(row: dict[str, Any], renamed: dict[str, str]) -> dict[str, Any]:
    row.pop("id", None)
    if name := renamed.get(row["adw_id"]):
        if row.get("phase_id"):
            row["phase_id"] = name + row["phase_id"].removeprefix(row["adw_id"])
        row["adw_id"] = name
    return row
