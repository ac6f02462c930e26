"""What a run tells whoever follows it."""

import traceback
from dataclasses import field
from enum import Enum, StrEnum, auto
from typing import Any, ClassVar, Literal, Protocol, Self

from sssf.core.base.errors import EXPECTED, BusyError, Denial, DeniedError, SssfError, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change, Tally
from sssf.core.base.model.entry import Delta
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol.report import PhaseReport, RunReport


class Keep(Enum):
    """Which events of a kind a client is given when it attaches late, or falls behind."""

    ALWAYS = auto()
    RECENT = auto()
    LATEST = auto()


class Event:
    """A frozen dataclass of plain data, in any module of this package."""

    KEEP: ClassVar[Keep] = Keep.ALWAYS


@dataclass(frozen=True)
class RunStarted(Event):
    """`store` is the folder from which diffs are read, and `records` the one that holds the repository's history."""

    run_id: str
    title: str
    steps: tuple[str, ...]
    root: str
    config_file: str | None
    store: str
    records: str


@dataclass(frozen=True)
class RunNamed(Event):
    title: str


@dataclass(frozen=True)
class SnapshotAdvanced(Event):
    KEEP = Keep.LATEST
    done: int
    total: int
    unit: str


@dataclass(frozen=True)
class PhaseStarted(Event):
    name: str
    step: str
    boundary: Boundary
    in_copy: bool
    watching: bool
    fenced: bool = False


@dataclass(frozen=True)
class CopyMade(Event):
    """The throwaway copy is ready, and this is the boundary within it."""

    boundary: Boundary


class State(StrEnum):
    WORKING = "working"
    RUNNING = "running"
    PAUSED = "paused"
    REVIEW = "review"


@dataclass(frozen=True)
class StateChanged(Event):
    state: State


@dataclass(frozen=True)
class ChangesUpdated(Event):
    KEEP = Keep.LATEST
    changes: list[Change]
    tally: Tally


@dataclass(frozen=True)
class BreachDetected(Event):
    KEEP = Keep.RECENT
    changes: list[Change]


@dataclass(frozen=True)
class OutputArrived(Event):
    """Raw text, which may end in the middle of a line."""

    KEEP = Keep.RECENT
    text: str
    is_error: bool


@dataclass(frozen=True)
class AgentActed(Event):
    KEEP = Keep.RECENT
    kind: Literal["text", "tool", "failed", "error", "command"]
    text: str


@dataclass(frozen=True)
class CheckEnded(Event):
    KEEP = Keep.RECENT
    command: str
    passed: bool


@dataclass(frozen=True)
class RoundBegan(Event):
    """The agent was given a prompt or comments. `before` is how the tree then differed from the phase's snapshot."""

    KEEP = Keep.LATEST
    before: tuple[Delta, ...]


@dataclass(frozen=True)
class CostChanged(Event):
    KEEP = Keep.LATEST
    phase_cost: float


@dataclass(frozen=True)
class GateResult:
    gate: str
    violations: tuple[str, ...]
    checked: tuple[str, ...] = ()


@dataclass(frozen=True)
class DecisionDue(Event):
    """A phase with a `problem` cannot be approved. `facts` are further lines to show."""

    problem: str = ""
    envelope: dict[str, Any] | None = None
    gates: tuple[GateResult, ...] = ()
    can_send_back: bool = False
    facts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HarmKnown(Event):
    """Why a person must look before they decide. It is empty again once they have mended or waived it."""

    KEEP = Keep.LATEST
    text: str


@dataclass(frozen=True)
class Noticed(Event):
    KEEP = Keep.RECENT
    text: str
    level: Literal["info", "warning", "refusal"] = "info"


@dataclass(frozen=True)
class PhaseEnded(Event):
    report: PhaseReport


@dataclass(frozen=True)
class RunEnded(Event):
    report: RunReport


@dataclass(frozen=True)
class RunAborted(Event):
    """The run could not start, or cannot be followed any further. No report will come."""

    message: str
    exit_status: int = 2
    denial: Denial | None = None
    is_busy: bool = False

    @classmethod
    def by(cls, error: BaseException) -> Self:
        if isinstance(error, DeniedError):
            return cls(str(error).removeprefix(f"{error.code}: "), error.exit_status, error.code)
        if isinstance(error, SssfError):
            return cls(str(error), error.exit_status, is_busy=isinstance(error, BusyError))
        if isinstance(error, EXPECTED):
            return cls(explain(error))
        if isinstance(error, ModuleNotFoundError):
            return cls(
                f"part of its own installation is gone ({error.name}). Install it again, then run `sssf recover`."
            )
        return cls("the run's process failed:\n" + "".join(traceback.format_exception(error)), 1)

    @property
    def error(self) -> SssfError:
        if self.denial:
            return DeniedError(self.denial, self.message)
        error = BusyError(self.message) if self.is_busy else SssfError(self.message)
        error.exit_status = self.exit_status
        return error


class Operator(Protocol):
    """An attended operator answers `DecisionDue` through the controls. For any other, the policy decides."""

    attended: bool

    def notify(self, event: Event) -> None:
        """Called on the engine's thread. It must not raise."""


NO_WITNESS = "there is no witness"
CALL_IS_OPEN = "a tool call is open"


@dataclass(frozen=True)
class AuthorsKnown(Event):
    """How the run knows who wrote a file. `doubt` says why a change that it did not hear counts as the agent's.

    `by_witness` is None before any command has started.
    """

    KEEP = Keep.LATEST
    by_witness: bool | None
    doubt: str
