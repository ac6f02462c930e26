"""What has become of a SQLite database's rows. Each question has a second in which to be answered."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sssf.core.base.model.diff import FEWEST_IN_A_BLOCK
from sssf.core.base.system.open_files import is_database

_DATABASE_SECONDS = 1.0
# Full-text search rewrites these tables as rows are added.
_OF_A_SEARCH_INDEX = ("_data", "_idx", "_docsize", "_segdir", "_segments", "_stat")
# A database is copied in order to be read with its log. Of a larger one, only the file itself is read.
_LARGEST_COPIED = 64 << 20
_UNREADABLE = (sqlite3.Error, UnicodeError, OSError)


class Database(NamedTuple):
    """The latest rows are in the write-ahead `log` while a program has it open, or after one was killed."""

    file: str
    log: str = ""

    @classmethod
    def at(cls, place: str) -> "Database":
        return cls(place, f"{place}-wal")

    @property
    def is_read_with_log(self) -> bool:
        with suppress(OSError):
            logged = os.path.getsize(self.log)
            return logged > 0 and logged + os.path.getsize(self.file) <= _LARGEST_COPIED
        return False


class _Table(NamedTuple):
    """Its names as a query gives them, and for each earlier column, its name now."""

    before: str
    now: str
    columns: dict[str, str]


def keeps_every_row(before: Database, now: Database) -> bool:
    """Whether it has only been added to. When that cannot be shown in time, it has not."""
    try:
        with _side_by_side(before, now) as database:
            return not any(_count_changed(database, table) for table in _tables_with_rows(database))
    except _UNREADABLE:
        return False


def has_only_edited_rows(before: Database, now: Database) -> bool:
    """Whether no row has gone, and no table has had most of its rows rewritten, as by an UPDATE with no WHERE.

    Where there is no time to compare the rows, their numbers have to do.
    """
    has_as_many = False
    try:
        with _side_by_side(before, now) as database:
            tables = _tables_with_rows(database)
            has_as_many = all(_count(database, each.before) <= _count(database, each.now) for each in tables)
            return has_as_many and not any(_has_lost_rows(database, each) for each in tables)
    except _UNREADABLE as error:
        return has_as_many and getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT


def has_lost_rows_in_log(place: str, earlier_log: str, earlier_size: int) -> bool:
    """For a database whose own file is as it was. An earlier log that cannot be read counts only if it has gone."""
    now = Database.at(place)
    before = now._replace(log=earlier_log)
    if earlier_size and not before.is_read_with_log:
        return not os.path.lexists(now.log)
    can_tell = is_database(place) and (before.is_read_with_log or now.is_read_with_log)
    return can_tell and not has_only_edited_rows(before, now)


def lost_most_rows(before: Database, now: Database) -> bool:
    """Whether it has under half of its rows left. When that cannot be shown in time, it has not."""
    try:
        with _side_by_side(before, now) as database:
            return 2 * _count_rows(database, "now") < _count_rows(database, "main")
    except _UNREADABLE:
        return False


@contextmanager
def _side_by_side(before: Database, now: Database) -> Iterator[sqlite3.Connection]:
    """No file of either is locked or written."""
    with _as_one_file(before) as old, _as_one_file(now) as new:
        deadline = time.monotonic() + _DATABASE_SECONDS
        with closing(sqlite3.connect(f"{old.as_uri()}?immutable=1", uri=True)) as database:
            database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            database.execute("ATTACH ? AS now", [f"{new.as_uri()}?immutable=1"])
            yield database


@contextmanager
def _as_one_file(database: Database) -> Iterator[Path]:
    if not database.is_read_with_log:
        yield Path(database.file)
        return
    with TemporaryDirectory() as folder:
        copy = Database.at(f"{folder}/copy")
        shutil.copyfile(database.file, copy.file)
        shutil.copyfile(database.log, copy.log)
        with closing(sqlite3.connect(copy.file)) as connection:
            connection.executescript("PRAGMA synchronous = OFF; PRAGMA wal_checkpoint")
        yield Path(copy.file)


def _tables(database: sqlite3.Connection, side: str) -> list[str]:
    """Those with the user's rows. A virtual table has no root page."""
    query = f"SELECT name, rootpage FROM {side}.sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    pages = dict(database.execute(query).fetchall())
    indexes = {name + suffix for name, page in pages.items() if not page for suffix in _OF_A_SEARCH_INDEX}
    return [_quoted(name) for name, page in pages.items() if page and name not in indexes]


def _tables_with_rows(database: sqlite3.Connection) -> list[_Table]:
    """A new table with the columns of one that has gone is that one, renamed."""
    old, new = _tables(database, "main"), _tables(database, "now")
    added = {_columns(database, "now", name): name for name in new if name not in old}
    found = []
    for name in (name for name in old if database.execute(f"SELECT 1 FROM main.{name} LIMIT 1").fetchone()):
        columns = _columns(database, "main", name)
        name_now = name if name in new else added.get(columns, name)
        columns_now = _columns(database, "now", name_now)
        pairs = zip(columns, columns_now, strict=False)
        renamed = {first: last for first, last in pairs if first not in columns_now and last not in columns}
        found.append(_Table(f"main.{name}", f"now.{name_now}", {each: renamed.get(each, each) for each in columns}))
    return found


def _columns(database: sqlite3.Connection, side: str, table: str) -> tuple[str, ...]:
    return tuple(_quoted(column[1]) for column in database.execute(f"PRAGMA {side}.table_info({table})"))


def _count_rows(database: sqlite3.Connection, side: str) -> int:
    return sum(_count(database, f"{side}.{table}") for table in _tables(database, side))


def _has_lost_rows(database: sqlite3.Connection, table: _Table) -> bool:
    """A row that keeps its place and half of its values has been edited."""
    if not (changed := _count_changed(database, table)):
        return False
    if changed >= FEWEST_IN_A_BLOCK and 2 * changed > _count(database, table.before):
        return True
    alike = " + ".join(f"(a.{old} IS b.{new})" for old, new in table.columns.items())
    is_edited = f"2 * ({alike}) BETWEEN {len(table.columns)} AND {2 * len(table.columns) - 1}"
    return _count(database, f"{table.before} a JOIN {table.now} b ON a.rowid = b.rowid WHERE {is_edited}") < changed


def _count_changed(database: sqlite3.Connection, table: _Table) -> int:
    old, new = (", ".join(f"t.{column}" for column in side) for side in (table.columns, table.columns.values()))
    return _count(database, f"(SELECT {old} FROM {table.before} t EXCEPT SELECT {new} FROM {table.now} t)")


def _count(database: sqlite3.Connection, rows: str) -> int:
    return int(database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
