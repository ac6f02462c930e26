"""What a document of the ledger's first format needs. That format did not store it, so it is read from the body."""

from typing import Any

from sssf.core.base.model.entry import Delta
from sssf.core.base.model.needs import Needs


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


def needs_of(kind: str, body: Any) -> Needs:
    needs = Needs().add([Delta.load(fields) for fields in _deltas(kind, body)])
    if kind == "phase":
        needs.snapshots = {int(body["snapshot"]), int(body["origin"])}
    return needs
