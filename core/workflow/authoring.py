"""What a workflow calls. This is public: see docs/python.md."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NoReturn, TypedDict, TypeVar, Unpack, overload

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from sssf.core.config import steps
from sssf.core.config.steps import Approve, Output
from sssf.core.workflow import envelopes
from sssf.core.workflow.calls import Beginning, Call, Engine, Fields, Judge, OwnOutput, PhaseError, WorkflowError
from sssf.core.workflow.envelopes import Envelope

Reply = TypeVar("Reply", bound=Envelope)
Kind = TypeVar("Kind", bound=steps.BaseStep)
# The name of a built-in gate, or a function of the envelope that returns its complaints.
Gate = str | Callable[[Reply], Iterable[str] | str | None]


@dataclass(frozen=True)
class AgentResult(Generic[Reply]):
    """`changed` are the paths that the phase changed, and `cost` is in US dollars, or None if unknown."""

    envelope: Reply
    changed: tuple[str, ...]
    cost: float | None


@dataclass(frozen=True)
class CheckResult:
    """`output` is the end of what the failed commands printed, or of what all did if none failed."""

    passed: bool
    summary: str
    output: str


@dataclass(frozen=True)
class CommitResult:
    """`commit` is None if there was nothing to commit."""

    commit: str | None


@dataclass(frozen=True)
class ChangesResult:
    changed: tuple[str, ...]
    summary: str
    diff: Path


@dataclass(frozen=True)
class RehearsalResult:
    proposal: str


class PhaseOptions(TypedDict, total=False):
    description: str
    approve: Approve | None
    writes: Sequence[str] | None
    within: Sequence[str] | None
    env: Mapping[str, str | None] | None


class AgentOptions(PhaseOptions, total=False):
    prompt: str | None
    model: str | None
    thinking: str | None
    retries: int
    observer: bool
    outbox: bool
    fresh: bool
    previous: Envelope | Mapping[str, Any] | None


@dataclass(frozen=True)
class _OwnJudge:
    model: type[Envelope]
    gates: Sequence[Callable[[Any], Iterable[str] | str | None]]

    def parse(self, reply: Fields) -> Fields | str:
        try:
            return self.model.model_validate(reply).model_dump(mode="json")
        except ValidationError as error:
            return envelopes.problems_in(error)

    def complaints(self, gate: int, reply: Fields) -> list[str]:
        found = self.gates[gate](self.model.model_validate(reply))
        if isinstance(found, bool):
            raise WorkflowError(f"the gate {_name_of(self.gates[gate])} returned {found}. Return a list of complaints.")
        if isinstance(found, str):
            found = [found]
        return [str(complaint) for complaint in found or () if complaint]


def _name_of(gate: object) -> str:
    return str(getattr(gate, "__name__", "gate")).strip("<>")


def _step(kind: type[Kind], **fields: Any) -> Kind:
    if unknown := sorted(fields.keys() - (kind.model_fields.keys() - {"fix", "rounds", "if_changed"})):
        raise WorkflowError(f"there is no option {unknown[0]!r}")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise WorkflowError(envelopes.problems_in(error)) from None


def _as_fields(previous: object) -> Fields:
    with suppress(PydanticSerializationError):
        if previous is None or isinstance(previous, Envelope | Mapping):
            return dict(to_jsonable_python(previous or {}))
    raise WorkflowError("previous: give an envelope, such as `build.envelope`, a dict that JSON can hold, or None")


class Run:
    """One run of a workflow. Each method that takes a `name` is one phase, and returns when that has been accepted.

    On `sssf resume` the workflow runs again from its top, and a phase that has a result returns it at once.
    """

    def __init__(self, engine: Engine, beginning: Beginning) -> None:
        self._engine = engine
        self._beginning = beginning
        self._checked = beginning.checked
        self._previous = beginning.envelope
        self._is_busy = False

    @property
    def id(self) -> str:
        return self._beginning.run_id

    @property
    def request(self) -> str:
        return self._beginning.request

    @property
    def root(self) -> Path:
        return self._beginning.root

    @property
    def handoff(self) -> Path:
        """The folder that every phase may read and write."""
        return self._beginning.handoff

    @property
    def previous(self) -> dict[str, Any] | None:
        """The envelope that the next agent will be shown."""
        return self._previous

    @property
    def checked(self) -> bool:
        """Whether the last check passed, and no phase has changed a file since."""
        return self._checked

    @overload
    def agent(
        self,
        name: str,
        agent: str,
        *,
        output: type[Reply],
        gates: Sequence[Gate[Reply]] = (),
        fixing: bool = False,
        **options: Unpack[AgentOptions],
    ) -> AgentResult[Reply]: ...

    @overload
    def agent(
        self,
        name: str,
        agent: str,
        *,
        output: Output | None = None,
        gates: Sequence[Gate[Any]] = (),
        fixing: bool = False,
        **options: Unpack[AgentOptions],
    ) -> AgentResult[Any]: ...

    def agent(
        self,
        name: str,
        agent: str,
        *,
        output: type[Envelope] | Output | None = None,
        gates: Sequence[Gate[Any]] = (),
        fixing: bool = False,
        **options: Unpack[AgentOptions],
    ) -> AgentResult[Any]:
        """Ask an agent of the config. `prompt` takes the request's place. `fixing` keeps the commit message so far."""
        if isinstance(output, type) and not issubclass(output, Envelope):
            raise WorkflowError(f"{output.__name__} must be a subclass of sssf.core.api.Envelope")
        if isinstance(gates, str) or callable(gates):
            gates = [gates]
        previous = _as_fields(options.pop("previous")) if "previous" in options else None
        functions = [gate for gate in gates if callable(gate)]
        step = _step(
            steps.AgentStep,
            name=name,
            agent=agent,
            output=envelopes.kind_of(output) if isinstance(output, type) else output,
            gates=[gate for gate in gates if not callable(gate)],
            **options,
        )
        model = output if isinstance(output, type) else envelopes.model_of(step.output)
        own = None if model is envelopes.model_of(step.output) else OwnOutput(model.__name__, envelopes.contract(model))
        call = Call(step, own, tuple(map(_name_of, functions)), fixing, previous=previous)
        value = self._perform(call, _OwnJudge(model, functions))
        return AgentResult(model.model_validate(value["reply"]), tuple(value["changed"]), value["cost"])

    def check(
        self, name: str, *checks: str, command: str = "", expect_failure: bool = False, **options: Unpack[PhaseOptions]
    ) -> CheckResult:
        """Run checks of the config, a shell command, or by default the check `test`. A red one raises nothing."""
        names = [*checks, steps.COMMAND_MARK + command] if command else list(checks)
        step = _step(steps.CheckStep, name=name, check=names or ["test"], expect_failure=expect_failure, **options)
        value = self._perform(Call(step))
        return CheckResult(value["envelope"]["passed"], value["envelope"]["summary"], value["output"])

    def commit(self, name: str, message: str = "", **options: Unpack[PhaseOptions]) -> CommitResult:
        """Commit the run's work, by default with the message that its agent gave."""
        value = self._perform(Call(_step(steps.CommitStep, name=name, **options), message=str(message or "")))
        return CommitResult(value["commit"])

    def changes(self, name: str, *, since: str = "", **options: Unpack[PhaseOptions]) -> ChangesResult:
        """Write the run's diff into the hand-off folder: all of it, or what came after the phase `since` ended."""
        found = self._perform(Call(_step(steps.ChangesStep, name=name, since=since, **options)))["envelope"]
        return ChangesResult(tuple(found["changed_files"]), found["summary"], self.root / found["diff_path"])

    def rehearse(
        self,
        name: str,
        grant: str = "rehearsal",
        *,
        checks: Sequence[str] | None = None,
        approve: Approve | None = None,
        env: Mapping[str, str | None] | None = None,
    ) -> RehearsalResult:
        """Run the latest proposal's commands in the sandbox, and then `checks`: by default `test`, if it is set."""
        step = _step(steps.RehearseStep, name=name, rehearse=grant, checks=checks, approve=approve, env=env)
        return RehearsalResult(self._perform(Call(step))["proposal"])

    def land(self, name: str, *, env: Mapping[str, str | None] | None = None) -> CommitResult:
        """Land the latest proposal. With nobody to approve it the run ends here, and goes on when it is resumed."""
        return CommitResult(self._perform(Call(_step(steps.LandStep, name=name, env=env)))["commit"])

    def fail(self, reason: str, redo: str | None = None) -> NoReturn:
        """End the run as failed. A resume repeats the phases from `redo` on, or else the red checks just before."""
        self._refuse_if_busy()
        self._engine.fail(str(reason), redo)

    def needs_person(self, reason: str) -> None:
        """End the run with exit status 4. When it is resumed, this returns."""
        self._refuse_if_busy()
        self._engine.needs_person(str(reason))

    def _refuse_if_busy(self) -> None:
        if self._is_busy:
            raise WorkflowError("a phase is under way. Phases run one at a time, and not from a gate or a thread.")

    def _perform(self, call: Call, judge: Judge | None = None) -> Fields:
        self._refuse_if_busy()
        self._is_busy = True
        try:
            answer = self._engine.perform(call, judge)
        finally:
            self._is_busy = False
        self._checked = answer.checked
        self._previous = answer.value.get("envelope", self._previous)
        if answer.failure:
            raise PhaseError(answer.failure)
        return answer.value
