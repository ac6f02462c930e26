"""What a later process needs in order to recover, undo or go on: small typed documents in SQLite."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from sssf.core.base.errors import StoreError
from sssf.core.base.model.needs import Needs
from sssf.core.base.plain_data import to_json
from sssf.core.store.database import upsert, writing
from sssf.core.store.migrations import ledger as migrations

if TYPE_CHECKING:
    from pydantic import TypeAdapter

# The states of a document. An open one is being worked on; with no live run, that means that a run was killed.
OPEN = "open"
CLOSED = "closed"
# It holds the only copy of work that an agent destroyed.
HOLDS_WORK = "holds_work"
# Somebody has yet to decide on it.
WAITING = "waiting"


class Document:
    """The base of each dataclass that the ledger keeps. pydantic checks its fields when it is read.

    A field that is added later needs a default. Retention keeps or drops a run's documents together, and one that
    belongs to no run by itself.
    """

    KIND: ClassVar[str]

    def identity(self) -> tuple[str, str]:
        """Its id, which is unique within its kind, and its run's."""
        fields = vars(self)
        return fields["id"], fields.get("run", "")

    def needs(self) -> Needs:
        """The content of each delta and entry in its fields. A kind that names more in another way adds to this."""
        return Needs().add(self)


Kept = TypeVar("Kept", bound=Document)


class Stored(NamedTuple):
    """A document's row, without its body."""

    kind: str
    id: str
    run: str
    state: str
    at: float


class DamagedError(StoreError):
    """A row of the ledger does not read as its kind."""


_adapters: dict[type, "TypeAdapter[Any]"] = {}


def _adapter(kind: type[Kept]) -> "TypeAdapter[Kept]":
    from pydantic import TypeAdapter

    if kind not in _adapters:
        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]


def _row(document: Document, state: str) -> dict[str, Any]:
    key, run = document.identity()
    body = to_json(document)
    needs = to_json(document.needs())
    return {"kind": document.KIND, "id": key, "run": run, "state": state, "body": body, "needs": needs}


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = migrations.SCHEMA.connect(path)

    def save(self, document: Document, state: str = CLOSED) -> None:
        self.save_all([(document, state)])

    def save_all(self, documents: Iterable[tuple[Document, str]]) -> None:
        """Each with its state: all of them, or none."""
        rows = [_row(document, state) | {"at": time.time()} for document, state in documents]
        with self.atomic():
            upsert(self._database, "documents", rows, "kind, id")

    @contextmanager
    def atomic(self) -> Iterator[None]:
        with writing(self._database):
            yield

    def _select(self, columns: str, equal: dict[str, str]) -> list[Any]:
        conditions = " AND ".join(f"{column} = ?" for column in equal) or "1"
        query = f"SELECT {columns} FROM documents WHERE {conditions} ORDER BY seq"
        return self._database.execute(query, list(equal.values())).fetchall()

    def find(self, **equal: str) -> list[Stored]:
        """The rows with these values of kind, id, run and state, oldest first."""
        return [Stored._make(row) for row in self._select("kind, id, run, state, at", equal)]

    def load(self, kind: type[Kept], **equal: str) -> list[Kept]:
        """The documents of one kind with these values of id, run and state, oldest first."""
        found = []
        for key, body in self._select("id, CAST(body AS BLOB)", {"kind": kind.KIND, **equal}):
            with self._reading(kind.KIND, key):
                found.append(_adapter(kind).validate_python(json.loads(body)))
        return found

    def get(self, kind: type[Kept], key: str) -> Kept | None:
        return next(iter(self.load(kind, id=key)), None)

    def body(self, stored: Stored) -> Any:
        """The document as plain JSON."""
        [(body,)] = self._select("CAST(body AS BLOB)", {"kind": stored.kind, "id": stored.id})
        with self._reading(stored.kind, stored.id):
            return json.loads(body)

    def needs(self, stored: Stored) -> Needs:
        """The stored content that a document refers to. It is known even if the body is damaged."""
        [(text,)] = self._select("CAST(needs AS BLOB)", {"kind": stored.kind, "id": stored.id})
        with self._reading(stored.kind, stored.id):
            if text is None:
                return migrations.needs_in_format_1(stored.kind, self.body(stored))
            saved = json.loads(text)
            return Needs(**{name: set(ids) for name, ids in saved.items()})

    @contextmanager
    def _reading(self, kind: str, key: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise DamagedError(
                f"the record of {kind} {key} in {self._path} is damaged. `sssf gc --damaged` drops it."
            ) from error

    def rewrite_bodies(self, rewrite: Callable[[Any], Any]) -> None:
        """Change each document as plain JSON, in a way that leaves its needs as they are. A damaged one stays."""
        with self.atomic():
            for seq, body in self._select("seq, CAST(body AS BLOB)", {}):
                with suppress(ValueError):
                    text = json.dumps(rewrite(json.loads(body)))
                    self._database.execute("UPDATE documents SET body = ? WHERE seq = ?", [text, seq])

    def drop(self, documents: Iterable[Stored]) -> None:
        with self.atomic():
            for stored in documents:
                self._database.execute("DELETE FROM documents WHERE kind = ? AND id = ?", [stored.kind, stored.id])

    def close(self) -> None:
        self._database.close()


def drop_damaged(ledger: Ledger) -> list[str]:
    """Drops unreadable records, and names them. A kind whose module is not loaded need only be JSON."""
    kinds = {kind.KIND: kind for kind in Document.__subclasses__()}
    damaged = []
    for stored in ledger.find():
        try:
            ledger.needs(stored)
            # The first format's flushes have no body.
            if stored.kind in kinds and stored.kind != "flush":
                ledger.get(kinds[stored.kind], stored.id)
            else:
                ledger.body(stored)
        except DamagedError:
            damaged.append(stored)
    ledger.drop(damaged)
    return [f"{stored.kind} {stored.id}" for stored in damaged]
