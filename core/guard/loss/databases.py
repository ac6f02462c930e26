"""What has become of a SQLite database's rows. Each question has a second in which to be answered."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sssf.core.base.model.diff import FEWEST_IN_A_BLOCK

_DATABASE_SECONDS = 1.0


def keeps_every_row(before: Path, now: Path) -> bool:
    """Whether it has only been added to. When that cannot be shown in time, it has not."""
    try:
        with _side_by_side(before, now) as database:
            return not any(_count_changed(database, table) for table in _tables(database, "main"))
    except (sqlite3.Error, UnicodeError):
        return False


def has_only_edited_rows(before: Path, now: Path) -> bool:
    """Whether no row has gone, and no table has had most of its rows rewritten, as by an UPDATE with no WHERE.

    Where there is no time to compare the rows, their numbers have to do.
    """
    has_as_many = False
    try:
        with _side_by_side(before, now) as database:
            tables = [table for table in _tables(database, "main") if _count_in(database, "main", table)]
            has_as_many = all(_count_in(database, "main", each) <= _count_in(database, "now", each) for each in tables)
            return has_as_many and not any(_has_lost_rows(database, table) for table in tables)
    except (sqlite3.Error, UnicodeError) as error:
        return has_as_many and getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT


def lost_most_rows(before: Path, now: Path) -> bool:
    """Whether it has under half of its rows left. When that cannot be shown in time, it has not."""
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
    return sum(_count_in(database, side, table) for table in _tables(database, side))


def _count_in(database: sqlite3.Connection, side: str, table: str) -> int:
    return _number(database, f"SELECT count(*) FROM {side}.{_quoted(table)}")


def _has_lost_rows(database: sqlite3.Connection, table: str) -> bool:
    """A row that keeps its place and half of its values has been edited."""
    if not (changed := _count_changed(database, table)):
        return False
    name = _quoted(table)
    if changed >= FEWEST_IN_A_BLOCK and 2 * changed > _count_in(database, "main", table):
        return True
    columns = _columns(database, table)
    alike = " + ".join(f"(a.{old} IS b.{new})" for old, new in columns.items())
    pairs = f"main.{name} a JOIN now.{name} b ON a.rowid = b.rowid"
    is_edited = f"2 * ({alike}) BETWEEN {len(columns)} AND {2 * len(columns) - 1}"
    return _number(database, f"SELECT count(*) FROM {pairs} WHERE {is_edited}") < changed


def _count_changed(database: sqlite3.Connection, table: str) -> int:
    name = _quoted(table)
    if not database.execute(f"SELECT 1 FROM main.{name} LIMIT 1").fetchone():
        return 0
    columns = _columns(database, table)
    old, new = (", ".join(f"t.{column}" for column in side) for side in (columns.keys(), columns.values()))
    gone = f"SELECT {old} FROM main.{name} t EXCEPT SELECT {new} FROM now.{name} t"
    return _number(database, f"SELECT count(*) FROM ({gone})")


def _columns(database: sqlite3.Connection, table: str) -> dict[str, str]:
    """Each earlier column's name now, quoted. A new name in the place of an old one is a rename."""
    old, new = (
        [_quoted(column[1]) for column in database.execute(f"PRAGMA {side}.table_info({_quoted(table)})")]
        for side in ("main", "now")
    )
    renamed = {first: last for first, last in zip(old, new, strict=False) if first not in new and last not in old}
    return {column: renamed.get(column, column) for column in old}


def _number(database: sqlite3.Connection, query: str) -> int:
    return int(database.execute(query).fetchone()[0])


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
