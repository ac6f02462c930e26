"""What a later process needs in order to recover, undo or go on: small JSON documents in SQLite."""

import json
import time
from pathlib import Path
from typing import Any, NamedTuple

from sssf.core.tree.archive import open_database

FORMAT = 1
_SCHEMA = """
CREATE TABLE documents (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, id TEXT, run TEXT, state TEXT, at REAL, body TEXT,
    UNIQUE (kind, id)
);
"""
# A document in this state was being worked on. With no live run, it means that one was killed.
OPEN = "open"
CLOSED = "closed"


class Stored(NamedTuple):
    kind: str
    id: str
    run: str
    state: str
    at: float
    text: str

    @property
    def body(self) -> Any:
        return json.loads(self.text)


class Ledger:
    def __init__(self, path: Path) -> None:
        self._database = open_database(path, FORMAT, _SCHEMA)

    def put(self, kind: str, key: str, run: str, state: str, body: Any) -> None:
        self.put_all(kind, [(key, run, state, body)])

    def put_all(self, kind: str, documents: list[tuple[str, str, str, Any]]) -> None:
        with self._database as database:
            database.executemany(
                "INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?, ?) ON CONFLICT (kind, id)"
                " DO UPDATE SET state = excluded.state, at = excluded.at, body = excluded.body",
                [(kind, key, run, state, time.time(), json.dumps(body)) for key, run, state, body in documents],
            )

    def find(self, **equal: str) -> list[Stored]:
        """Documents with these values of kind, id, run and state, oldest first."""
        conditions = " AND ".join(f"{column} = ?" for column in equal) or "1"
        query = f"SELECT kind, id, run, state, at, body FROM documents WHERE {conditions} ORDER BY seq"
        return [Stored(*row) for row in self._database.execute(query, list(equal.values()))]

    def drop(self, documents: list[Stored]) -> None:
        with self._database as database:
            database.executemany("DELETE FROM documents WHERE kind = ? AND id = ?", [d[:2] for d in documents])

    def close(self) -> None:
        self._database.close()
