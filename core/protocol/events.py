"""What the engine tells its operator."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal, Protocol

from sssf.core.guard.change import Change, Tally
from sssf.core.policy.boundary import Boundary
from sssf.core.protocol.activity import AgentActivity
from sssf.core.protocol.report import PhaseReport, RunReport
from sssf.core.tree.entry import Delta
from sssf.core.tree.store import Store

if TYPE_CHECKING:
    from sssf.core.config.loading import Config


@dataclass(frozen=True)
class RunStarted:
    run_id: str
    title: str
    steps: tuple[str, ...]
    store: Store
    config: "Config"


@dataclass(frozen=True)
class SnapshotAdvanced:
    done: int
    total: int
    unit: str


@dataclass(frozen=True)
class PhaseStarted:
    name: str
    step: str
    boundary: Boundary
    in_copy: bool
    watching: bool
    fenced: bool = False


@dataclass(frozen=True)
class CopyMade:
    """The throwaway copy is ready, and this is the boundary within it."""

    boundary: Boundary


class State(StrEnum):
    WORKING = "working"
    RUNNING = "running"
    PAUSED = "paused"
    REVIEW = "review"


@dataclass(frozen=True)
class StateChanged:
    state: State


@dataclass(frozen=True)
class ChangesUpdated:
    changes: list[Change]
    tally: Tally


@dataclass(frozen=True)
class BreachDetected:
    changes: list[Change]


@dataclass(frozen=True)
class OutputArrived:
    """Raw text, which may end in the middle of a line."""

    text: str
    is_error: bool


@dataclass(frozen=True)
class AgentActed:
    kind: Literal["text", "tool", "failed", "error", "command"]
    text: str


@dataclass(frozen=True)
class RoundBegan:
    """The agent was given a prompt or comments. `before` is how the tree then differed from the phase's snapshot."""

    before: tuple[Delta, ...]


@dataclass(frozen=True)
class CostChanged:
    phase_cost: float


@dataclass(frozen=True)
class GateResult:
    gate: str
    violations: tuple[str, ...]
    checked: tuple[str, ...] = ()


@dataclass(frozen=True)
class DecisionDue:
    """A phase with a `problem` cannot be approved. `facts` are further lines to show."""

    problem: str = ""
    envelope: dict[str, Any] | None = None
    gates: tuple[GateResult, ...] = ()
    can_send_back: bool = False
    facts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Noticed:
    text: str
    level: Literal["info", "warning", "refusal"] = "info"


@dataclass(frozen=True)
class PhaseEnded:
    report: PhaseReport


@dataclass(frozen=True)
class RunEnded:
    report: RunReport


Event = (
    RunStarted
    | SnapshotAdvanced
    | PhaseStarted
    | CopyMade
    | StateChanged
    | ChangesUpdated
    | BreachDetected
    | OutputArrived
    | AgentActed
    | AgentActivity
    | RoundBegan
    | CostChanged
    | DecisionDue
    | Noticed
    | PhaseEnded
    | RunEnded
)


class Operator(Protocol):
    """An attended operator answers `DecisionDue` through the controls. For any other, the policy decides."""

    attended: bool

    def notify(self, event: Event) -> None:
        """Called on the engine's thread. It must not raise."""
