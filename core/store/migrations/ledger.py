"""The formats of ledger.db."""

from typing import TYPE_CHECKING, Any

from sssf.core.base.model.entry import Delta
from sssf.core.base.model.needs import Needs
from sssf.core.store.database import Schema

if TYPE_CHECKING:
    from sqlite_utils import Database


def make_documents(database: "Database") -> None:
    database.execute(
        "CREATE TABLE IF NOT EXISTS documents (seq INTEGER PRIMARY KEY AUTOINCREMENT,"
        " kind TEXT, id TEXT, run TEXT, state TEXT, at REAL, body TEXT, UNIQUE (kind, id))"
    )


def add_needs(database: "Database") -> None:
    documents = database.table("documents")
    documents.add_column("needs", str)
    documents.create_index(["run"])
    documents.create_index(["state"])


def allow_held_files(database: "Database") -> None:
    """No table changes. An older release cannot read documents that name held files, and must not drop them."""


SCHEMA = Schema("ledger", make_documents, add_needs, allow_held_files)


def _deltas(kind: str, body: Any) -> list[Any]:
    match kind:
        case "run":
            lists = [body["accepted"], body["uncommitted"], body["provisional"]]
        case "phase":
            lists = [body["left"], *body["adopted"].values(), *(waived for waived, _ in body["waived"].values())]
        case "action":
            lists = [body["steps"], body["pending"]]
        case "outbox":
            lists = [[body["delta"]]]
        case "proposal":
            lists = [body["edits"], body["produced"]]
        case "flush" | "collected":
            lists = []
        case _:
            raise ValueError("its kind is unknown")
    return [delta for deltas in lists for delta in deltas]


def needs_in_format_1(kind: str, body: Any) -> Needs:
    """That format did not store what a document needs, so it is read from the body."""
    needs = Needs().add([Delta.load(fields) for fields in _deltas(kind, body)])
    if kind == "phase":
        needs.snapshots = {int(body["snapshot"]), int(body["origin"])}
    return needs
