"""A run's checkpoints. Each holds only what changed since the one before, so together they are its timeline."""

from collections.abc import Sequence
from dataclasses import field
from enum import StrEnum

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, compose
from sssf.core.base.model.needs import Needs
from sssf.core.base.model.origin import Origin
from sssf.core.base.model.packages import Changed
from sssf.core.store.state.ledger import Document, Ledger


class Moment(StrEnum):
    """Why a checkpoint was taken. One of a prompt or a tool call is the tree just before it."""

    START = "start"
    PROMPT = "prompt"
    TOOL = "tool"
    TURN = "turn"
    SETTLED = "settled"
    END = "end"


@dataclass
class Writer:
    """What made the steps of one checkpoint in these `paths`. `calls` are the checkpoints of its tool calls."""

    origin: Origin
    calls: list[int]
    paths: list[str]
    # Those of them whose step also has an edit of someone else's, which cannot be separated.
    shared: list[str] = field(default_factory=list)


@dataclass
class Checkpoint(Document):
    """The tree at a checkpoint is its phase's `snapshot` with the `steps` of that phase so far.

    A start's own steps are what changed between two phases, which its snapshot has already. Among the steps' paths,
    `secret` ones are not shown and `ignored` ones are nobody's work. `thinned` paths differed too, but change so often
    that an earlier version stands for them. `adopted` is what the phase has taken as the user's own edits since the
    checkpoint before. `writers` cover the steps in which the agent had a part, and are None in release 0.1's.
    """

    KIND = "checkpoint"

    run: str
    number: int
    phase_id: str
    phase: str
    snapshot: int
    at: str
    moment: Moment
    label: str = ""
    steps: list[Delta] = field(default_factory=list)
    secret: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    thinned: list[str] = field(default_factory=list)
    adopted: list[Delta] = field(default_factory=list)
    writers: list[Writer] | None = None
    # What the agent did to installed packages since the checkpoint before.
    packages: Changed = field(default_factory=dict)

    def identity(self) -> tuple[str, str]:
        return f"{self.run}:{self.number}", self.run

    def needs(self) -> Needs:
        return Needs(snapshots={self.snapshot}).add(self)

    @property
    def paths(self) -> list[str]:
        """The files that it changed, or its folders if it has nothing else."""
        files = [step.path for step in self.steps if not step.is_folder]
        return sorted(files or (step.path or "." for step in self.steps))


def checkpoints_of(ledger: Ledger, run: str) -> list[Checkpoint]:
    """Oldest first. The one numbered n is at index n - 1."""
    return ledger.load(Checkpoint, run=run)


def between(timeline: Sequence[Checkpoint], first: int, last: int) -> list[Delta]:
    """What turns the tree of one checkpoint into that of another, forwards or backwards."""
    if first > last:
        return [delta.inverse() for delta in between(timeline, last, first)]
    return compose(step for checkpoint in timeline[first:last] for step in checkpoint.steps)


def since_snapshot(timeline: Sequence[Checkpoint], number: int) -> list[Delta]:
    """How the tree of a checkpoint differs from its phase's snapshot."""
    start = next(each for each in reversed(timeline[:number]) if each.moment is Moment.START)
    return between(timeline, start.number, number)
