"""Opening one of our SQLite databases, and bringing an older one up to date.

sqlite-utils migrates, mirrors and converts them. A run's own rows are written directly, since loading it would add a
tenth to a small run, and its work on each value shows at tens of thousands.
"""

import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sssf.core.base.errors import StoreError, explain
from sssf.core.base.state_home import is_state_disk_full

if TYPE_CHECKING:
    from sqlite_utils import Database

# The first to have upserts.
OLDEST_SQLITE = (3, 24)
Row = dict[str, Any]
Migration = Callable[["Database"], None]


class Schema:
    """A database's migrations, in order. Its format, which `user_version` records, is how many it has had.

    The first is the release's schema, and must leave a database that has it as it is.
    """

    def __init__(self, name: str, *migrations: Migration, wal: bool = False) -> None:
        self.name = name
        self.format = len(migrations)
        self._migrations = migrations
        self._wal = wal

    def connect(self, path: Path | None) -> sqlite3.Connection:
        """With no path, the database lives in memory. Use a connection from one thread at a time."""
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            needed = ".".join(map(str, OLDEST_SQLITE))
            raise StoreError(f"sssf needs SQLite {needed} or later, and this Python has {sqlite3.sqlite_version}")
        try:
            connection = sqlite3.connect(path or ":memory:", timeout=30, check_same_thread=False)
            try:
                self.upgrade(connection, path)
            except BaseException:
                connection.close()
                raise
        except sqlite3.DatabaseError as error:
            raise StoreError(explain(error) if is_state_disk_full() else f"{path} cannot be used: {error}") from error
        return connection

    def upgrade(self, connection: sqlite3.Connection, path: Path | None) -> None:
        """All migrations are one transaction: a kill leaves the old format whole, and a second process waits."""
        if self._format_of(connection, path) == self.format:
            return
        from sqlite_utils import Migrations

        migrations = Migrations(self.name)
        for migration in self._migrations:
            migrations()(migration)
        if self._wal:
            _use_wal(connection)
        database = tables(connection)
        with writing(connection):
            if self._format_of(connection, path) < self.format:
                migrations.apply(database)
                connection.execute(f"PRAGMA user_version = {self.format}")

    def _format_of(self, connection: sqlite3.Connection, path: Path | None) -> int:
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if found > self.format:
            raise StoreError(
                f"{path} was written by a newer sssf (format {found}; this one reads {self.format}). Upgrade."
            )
        return found


def _use_wal(connection: sqlite3.Connection) -> None:
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        # SQLite does not wait for this lock. Whoever has it is making the same change.
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise


def tables(connection: sqlite3.Connection) -> "Database":
    from sqlite_utils import Database

    return Database(connection, execute_plugins=False)


def _insertion(table: str, columns: Collection[str]) -> str:
    return f"INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _values(rows: Sequence[Row]) -> list[list[Any]]:
    """SQLite binds by position much faster than by name."""
    return [list(map(row.__getitem__, rows[0])) for row in rows]


def insert(connection: sqlite3.Connection, table: str, rows: Sequence[Row], skip_known: bool = False) -> None:
    """The rows must have the same keys."""
    if rows:
        statement = f"INSERT {'OR IGNORE' if skip_known else ''} {_insertion(table, rows[0])}"
        connection.executemany(statement, _values(rows))


def upsert(connection: sqlite3.Connection, table: str, rows: Sequence[Row], key: str) -> None:
    """`key` is the unique column, or several with commas between them."""
    if rows:
        updates = ", ".join(f"{column} = excluded.{column}" for column in rows[0])
        statement = f"INSERT {_insertion(table, rows[0])} ON CONFLICT ({key}) DO UPDATE SET {updates}"
        connection.executemany(statement, _values(rows))


@contextmanager
def writing(connection: sqlite3.Connection) -> Iterator[None]:
    """A transaction that waits for the write lock at once. One that read first would fail if another run wrote."""
    is_inner = connection.in_transaction
    connection.execute("SAVEPOINT nested" if is_inner else "BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("RELEASE nested" if is_inner else "COMMIT")
    except BaseException:
        # After some errors, such as a full disk, SQLite has rolled all of it back already.
        if is_inner and connection.in_transaction:
            connection.execute("ROLLBACK TO nested")
            connection.execute("RELEASE nested")
        else:
            connection.rollback()
        raise
