"""What the ledger keeps about a run and its phases, for `recover`, `resume` and `restore`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from sssf.core.agents.base import Conversation
from sssf.core.policy.boundary import Boundary
from sssf.core.process import Family
from sssf.core.state.ledger import Ledger
from sssf.core.tree.entry import Delta


def deltas(saved: list[Any]) -> list[Delta]:
    return [Delta.load(fields) for fields in saved]


@dataclass
class RunRecord:
    """`step` is the first of `steps` that has not succeeded.

    `accepted` is all that the run changed, and `uncommitted` the part that no commit has taken. `provisional`
    is permitted work of a phase that failed, which counts as the run's once a later try at the step succeeds.
    """

    id: str
    workflow: str = ""
    request: str = ""
    agent: str = ""
    base: str = ""
    steps: list[str] = field(default_factory=list)
    step: int = 0
    envelope: dict[str, Any] | None = None
    commit_message: str = ""
    cost: float = 0
    checked: bool = False
    proposal: str = ""
    mirror: str = ""
    conversations: dict[str, Conversation] = field(default_factory=dict)
    accepted: list[Delta] = field(default_factory=list)
    uncommitted: list[Delta] = field(default_factory=list)
    provisional: list[Delta] = field(default_factory=list)

    def save(self, ledger: Ledger, state: str) -> None:
        conversations = {name: vars(conversation) for name, conversation in self.conversations.items()}
        ledger.put("run", self.id, self.id, state, vars(self) | {"conversations": conversations})

    @classmethod
    def load(cls, ledger: Ledger, run: str) -> "RunRecord | None":
        if not (found := ledger.find(kind="run", id=run)):
            return None
        body = found[0].body
        conversations = {name: Conversation(**fields) for name, fields in body["conversations"].items()}
        lists = {key: deltas(body[key]) for key in ("accepted", "uncommitted", "provisional")}
        return cls(**body | lists | {"conversations": conversations})


@dataclass
class PhaseRecord:
    """`left` is what still differed from the snapshot at the end, and `discarded` the user's work among that."""

    id: str
    run: str
    name: str
    snapshot: int
    origin: int
    boundary: Boundary
    watching: bool = False
    family: Family | None = None
    adopted: dict[str, list[Delta]] = field(default_factory=dict)
    waived: dict[str, tuple[list[Delta], str]] = field(default_factory=dict)
    left: list[Delta] = field(default_factory=list)
    discarded: list[str] = field(default_factory=list)

    def save(self, ledger: Ledger, state: str) -> None:
        ledger.put("phase", self.id, self.run, state, vars(self) | {"boundary": asdict(self.boundary)})

    @classmethod
    def find(cls, ledger: Ledger, **equal: str) -> list["PhaseRecord"]:
        return [cls._revive(stored.body) for stored in ledger.find(kind="phase", **equal)]

    @classmethod
    def _revive(cls, body: dict[str, Any]) -> "PhaseRecord":
        revived: dict[str, Any] = {
            "boundary": Boundary.load(body["boundary"]),
            "family": Family(*body["family"]) if body["family"] else None,
            "adopted": {path: deltas(saved) for path, saved in body["adopted"].items()},
            "waived": {path: (deltas(saved), by) for path, (saved, by) in body["waived"].items()},
            "left": deltas(body["left"]),
        }
        return cls(**body | revived)
