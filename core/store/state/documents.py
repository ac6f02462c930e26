"""What the ledger keeps about a run and its phases, for `recover`, `resume` and `restore`."""

from dataclasses import field
from typing import Any

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.model.needs import Needs
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.system.process import ProcessTree
from sssf.core.store.state.ledger import CLOSED, HOLDS_WORK, Document, Ledger


@dataclass
class Conversation:
    """What a later phase needs to go on with an agent's conversation.

    `id` is empty until the CLI has begun it. The totals are the last that the CLI reported.
    """

    key: str
    id: str = ""
    tokens: int = 0
    cost: float = 0
    usage: dict[str, int] = field(default_factory=dict)


@dataclass
class SavedResult:
    """What a phase of a workflow in Python gave, which a resumed run takes in place of repeating it."""

    name: str
    kind: str
    value: dict[str, Any]
    checked: bool = False
    failure: str = ""


@dataclass
class LastResult:
    """How a check last went, on the tree of that `checkpoint`. `output` has the id of each file that it added."""

    passed: bool
    checkpoint: int
    output: dict[str, str] = field(default_factory=dict)


@dataclass
class RunRecord(Document):
    """`step` is the first of `steps` that has not succeeded.

    `accepted` is all that the run changed, and `uncommitted` the part that no commit has taken. `provisional`
    is permitted work of a phase that failed, which counts as the run's once a later try at the step succeeds.
    `allowed` are paths that the operator allowed after a blocked edit, and `notes` what each agent has yet to be told.
    """

    KIND = "run"

    id: str
    workflow: str = ""
    request: str = ""
    # `--title`, or a conversation's first prompt.
    title: str = ""
    agent: str = ""
    base: str = ""
    steps: list[str] = field(default_factory=list)
    step: int = 0
    envelope: dict[str, Any] | None = None
    commit_message: str = ""
    # What the agents reported. A model with no price adds only tokens.
    cost: float = 0
    tokens: int = 0
    # `--model`.
    model: str = ""
    checked: bool = False
    proposal: str = ""
    mirror: str = ""
    # `--fence` or `--no-fence`, which holds for a resume and a landing too.
    fence: bool | None = None
    # Likewise `--witness` or `--no-witness`.
    witness: bool | None = None
    conversations: dict[str, Conversation] = field(default_factory=dict)
    accepted: list[Delta] = field(default_factory=list)
    uncommitted: list[Delta] = field(default_factory=list)
    provisional: list[Delta] = field(default_factory=list)
    results: list[SavedResult] = field(default_factory=list)
    workflow_file: str = ""
    # Of the workflow's files, when the last of the `results` was saved.
    workflow_digest: str = ""
    # The latest build's envelope, with the files of its fixes too.
    built: dict[str, Any] | None = None
    # The paths that the workflow's own code wrote.
    own_paths: list[str] = field(default_factory=list)
    # How long `accepted` was when each phase or step ended.
    marks: dict[str, int] = field(default_factory=dict)
    passed_checks: list[str] = field(default_factory=list)
    check_results: dict[str, LastResult] = field(default_factory=dict)
    stale_checks: list[str] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)
    # The run's files as others last left them, and those in which others' edits overlap the run's.
    others_versions: dict[str, Entry | None] = field(default_factory=dict)
    tangled: list[str] = field(default_factory=list)
    # Fingerprints of the secrets that the run knew of: see base/secrets.py.
    secrets: list[str] = field(default_factory=list)

    def identity(self) -> tuple[str, str]:
        return self.id, self.id

    def save(self, ledger: Ledger, state: str) -> None:
        ledger.save(self, state)

    @classmethod
    def load(cls, ledger: Ledger, run: str) -> "RunRecord | None":
        return ledger.get(cls, run)


@dataclass
class PhaseRecord(Document):
    """`left` is what still differed from the snapshot at the end, and `lost` the paths among that which are lost.

    `unheld` are the paths that the phase changed, and whose earlier content we do not have.
    """

    KIND = "phase"

    id: str
    run: str
    name: str
    snapshot: int
    origin: int
    boundary: Boundary
    watching: bool = False
    processes: ProcessTree | None = field(default=None, metadata={"alias": "family"})
    adopted: dict[str, list[Delta]] = field(default_factory=dict)
    waived: dict[str, tuple[list[Delta], str]] = field(default_factory=dict)
    # What others changed in files during the phase, and where that overlaps the agent's work.
    others: list[Delta] = field(default_factory=list)
    tangled: list[str] = field(default_factory=list)
    left: list[Delta] = field(default_factory=list)
    lost: list[str] = field(default_factory=list, metadata={"alias": "discarded"})
    unheld: list[str] = field(default_factory=list)
    # Where the user's only copies went, by the paths that they had as the phase began.
    moved: dict[str, str] = field(default_factory=dict)
    # The ids of the stashes that the agent made and left.
    stashed: list[str] = field(default_factory=list)
    # Those that were on the list, if the agent applied one.
    applied: list[str] = field(default_factory=list)
    # Those that the agent moved or deleted.
    branches: list[Delta] = field(default_factory=list)

    @property
    def closed_state(self) -> str:
        return HOLDS_WORK if self.lost_and_held else CLOSED

    @property
    def lost_and_held(self) -> set[str]:
        """The lost paths of which the store has the only copy."""
        return set(self.lost).difference(self.unheld)

    def needs(self) -> Needs:
        return Needs(snapshots={self.snapshot, self.origin}, held={self.run}).add(self)

    def save(self, ledger: Ledger, state: str) -> None:
        ledger.save(self, state)

    @classmethod
    def find(cls, ledger: Ledger, **equal: str) -> list["PhaseRecord"]:
        return ledger.load(cls, **equal)
