"""The formats of snapshots.db."""

from typing import TYPE_CHECKING

from sssf.core.store.database import Schema

if TYPE_CHECKING:
    from sqlite_utils import Database


def make_tables(database: "Database") -> None:
    key = "id INTEGER PRIMARY KEY AUTOINCREMENT"
    database.execute(f"CREATE TABLE IF NOT EXISTS folders ({key}, crc INTEGER, record BLOB)")
    database.execute(f"CREATE TABLE IF NOT EXISTS snapshots ({key}, folders BLOB, details BLOB)")


def hold_more(database: "Database") -> None:
    """The tables stay. Snapshots now hold ignored data, which a reader of the first format would take for changes."""


SCHEMA = Schema("snapshots", make_tables, hold_more)
