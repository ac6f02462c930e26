"""The formats of trace.db. It begins with SSSF's own tables."""

from pathlib import Path
from typing import TYPE_CHECKING

from sssf.core.store.database import Schema

if TYPE_CHECKING:
    from sqlite_utils import Database


def script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text()


def make_tables(database: "Database") -> None:
    database.executescript(script("sssf") + script("additions"))


def index_words_and_note_checkouts(database: "Database") -> None:
    words = database.table("breach_words").create({"id": int, "text": str}, pk="id")
    database.execute("INSERT INTO breach_words SELECT rowid, text FROM breach_search")
    words.enable_fts(["text"], create_triggers=True)
    database.table("breach_search").drop()
    columns = {"adw_id": str, "started_in": str, "worked_in": str, "root": str}
    database.table("checkouts").create(columns, pk="adw_id")
    database.execute("CREATE INDEX changes_lost ON changes (adw_id, phase_id, outcome) WHERE discarded_work")
    database.table("changes").add_column("brought_back", int, not_null_default=0)


def note_authors(database: "Database") -> None:
    database.table("changes").add_column("author", str, not_null_default="unsure")
    for column in ("command", "prompt", "writes", "weakened"):
        database.execute(f"ALTER TABLE changes ADD COLUMN {column} TEXT NOT NULL DEFAULT ''")
    database.table("checkouts").add_column("title", str)


SCHEMA = Schema("trace", make_tables, index_words_and_note_checkouts, note_authors, wal=True)
