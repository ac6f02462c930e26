"""What passes between a workflow and the engine. It is plain data, since the workflow may be another process."""

from dataclasses import field
from pathlib import Path
from typing import Any, NoReturn, Protocol

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.config.steps import AgentStep, Step

Fields = dict[str, Any]


class PhaseError(Exception):
    """A phase failed within its boundary: the agent gave up, a gate or a hook refused, or time ran out.

    A workflow may catch it and go on.
    """


class WorkflowError(Exception):
    """The workflow asked for something that cannot be done, such as an agent that the config lacks."""


class NoMoreCalls(BaseException):
    """The run is over. Catching this changes nothing: the run keeps its verdict, and starts no further phase."""


@dataclass(frozen=True)
class Beginning:
    """`checked` says that no file has changed since a green check, and `envelope` is the last phase's."""

    run_id: str
    request: str
    root: Path
    handoff: Path
    checked: bool
    envelope: Fields | None


@dataclass(frozen=True)
class OwnOutput:
    """An envelope class of the author's: its name, and how it is described to the agent."""

    name: str
    contract: str


@dataclass(frozen=True)
class Call:
    """One phase to perform. `message` is for a commit, and the rest for an agent."""

    step: Step
    output: OwnOutput | None = None
    own_gates: tuple[str, ...] = ()
    fixing: bool = False
    message: str = ""
    # The envelope to show in place of the last phase's. An empty one is none.
    previous: Fields | None = None

    @property
    def is_for_an_agent(self) -> bool:
        return isinstance(self.step, AgentStep)


@dataclass(frozen=True)
class Answer:
    value: Fields = field(default_factory=dict)
    checked: bool = False
    failure: str = ""


class Judge(Protocol):
    """The author's part in an agent's phase. Each is given the JSON object that the agent replied with."""

    def parse(self, reply: Fields) -> Fields | str:
        """The envelope with its defaults filled in, or else what is wrong with it."""

    def complaints(self, gate: int, reply: Fields) -> list[str]: ...


class Engine(Protocol):
    def perform(self, call: Call, judge: Judge | None) -> Answer: ...

    def fail(self, reason: str, redo: str | None) -> NoReturn: ...

    def needs_person(self, reason: str) -> None: ...
