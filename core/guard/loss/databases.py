"""What has become of a SQLite database's rows. Each question has a second in which to be answered."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_DATABASE_SECONDS = 1.0


def keeps_every_row(before: Path, now: Path) -> bool:
    """Whether a SQLite database has only been added to. When that cannot be shown in a second, it has not."""
    try:
        with _side_by_side(before, now) as database:
            return not any(_lost_a_row(database, table) for table in _tables(database, "main"))
    except (sqlite3.Error, UnicodeError):
        return False


def lost_most_rows(before: Path, now: Path) -> bool:
    """Whether a SQLite database has under half of its rows left. When that cannot be shown in a second, it has not."""
    try:
        with _side_by_side(before, now) as database:
            return 2 * _count_rows(database, "now") < _count_rows(database, "main")
    except (sqlite3.Error, UnicodeError):
        return False


@contextmanager
def _side_by_side(before: Path, now: Path) -> Iterator[sqlite3.Connection]:
    """Neither file is locked or written, so rows that are still in a write-ahead log are not seen."""
    deadline = time.monotonic() + _DATABASE_SECONDS
    with closing(sqlite3.connect(f"{before.as_uri()}?immutable=1", uri=True)) as database:
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        database.execute("ATTACH ? AS now", [f"{now.as_uri()}?immutable=1"])
        yield database


def _tables(database: sqlite3.Connection, side: str) -> list[str]:
    query = f"SELECT name FROM {side}.sqlite_master WHERE type = 'table' AND rootpage AND name NOT GLOB 'sqlite_*'"
    return [name for (name,) in database.execute(query)]


def _count_rows(database: sqlite3.Connection, side: str) -> int:
    queries = (f"SELECT count(*) FROM {side}.{_quoted(table)}" for table in _tables(database, side))
    return sum(database.execute(query).fetchone()[0] for query in queries)


def _lost_a_row(database: sqlite3.Connection, table: str) -> bool:
    name = _quoted(table)
    if not database.execute(f"SELECT 1 FROM main.{name} LIMIT 1").fetchone():
        return False
    columns = ", ".join(f"t.{_quoted(column[1])}" for column in database.execute(f"PRAGMA main.table_info({name})"))
    gone = f"SELECT {columns} FROM main.{name} t EXCEPT SELECT {columns} FROM now.{name} t"
    return database.execute(f"SELECT 1 FROM ({gone}) LIMIT 1").fetchone() is not None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
