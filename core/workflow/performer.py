"""The engine's side of a workflow: performing each phase that it asks for, and remembering the result."""

from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from sssf.core.base.errors import UsageError
from sssf.core.base.protocol.events import Noticed
from sssf.core.config import steps as kinds
from sssf.core.config.model import Agent
from sssf.core.engine.failures import PhaseFailed, Stopped
from sssf.core.engine.run import Run, RunOver
from sssf.core.store.state.documents import SavedResult
from sssf.core.workflow.calls import Answer, Beginning, Call, Fields, Judge, PhaseError, RunEnded, WorkflowError
from sssf.core.workflow.preflight import Cast
from sssf.core.workflow.steps.agent import ask_agent
from sssf.core.workflow.steps.changes import collect_changes
from sssf.core.workflow.steps.check import run_checks
from sssf.core.workflow.steps.commit import commit_work
from sssf.core.workflow.steps.context import Staging, StepContext
from sssf.core.workflow.steps.staged import AwaitingCommitter, land_proposal, rehearse_proposal

_NOTHING_NEW = " Every phase before this has its result, so none was run again."


class Performer:
    """`record.results` are those of the step at `record.step`, in order. A workflow in Python is one such step."""

    def __init__(self, run: Run, cast: Cast, staging: Staging) -> None:
        self._run = run
        self._record = run.record
        self._cast = cast
        self._context = StepContext(run, staging)
        self._position = 0
        # A failure is a result only once the workflow has gone on from it. Otherwise a resume tries again.
        self._failure: SavedResult | None = None
        self._ending: BaseException | None = None

    def begin(self) -> Beginning:
        run, record = self._run, self._record
        if self._context.take_later_edits():
            self._forget_red_checks()
        is_replaying = bool(record.results)
        return Beginning(
            run_id=run.id,
            request=record.request,
            root=run.config.root,
            handoff=run.handoff,
            checked=record.checked and not is_replaying,
            envelope=record.envelope,
        )

    def drive(self, workflow: Callable[[], None]) -> None:
        """Run the workflow. Whatever it catches, what ended the run is raised here."""
        try:
            with suppress(RunEnded):
                workflow()
        except PhaseError as failure:
            # The phase's own report already has the reason.
            self._ending = self._ending or RunOver("" if self._failure else str(failure))
        except BaseException as error:
            self._ending = self._ending or error
        if isinstance(self._ending, PhaseFailed) and not isinstance(self._ending, Stopped):
            self._ending = RunOver(str(self._ending))
        if isinstance(self._ending, AwaitingCommitter | RunOver | None):
            # A run that needed no phase is recorded all the same.
            self._run.open(self._run.config.boundary(Agent(name="workflow")))
        if self._ending and not isinstance(self._ending, AwaitingCommitter):
            raise self._ending

    def finish_step(self) -> None:
        self._raise_if_ended()
        if unused := self._record.results[self._position :]:
            self._end(self._misfit(unused[0], "now ends before it"))
        self._record.step += 1
        self._record.results = []
        self._position = 0
        self._failure = None
        self._save()

    def perform(self, call: Call, judge: Judge | None) -> Answer:
        self._raise_if_ended()
        is_new = self._position == len(self._record.results)
        if is_new:
            try:
                self._cast.admit([self._with_chosen_agent(call.step)], bool(self._record.proposal))
            except UsageError as error:
                raise WorkflowError(str(error)) from None
            for warning in self._cast.take_warnings():
                self._run.operator.notify(Noticed(warning, "warning"))
        try:
            result = self._performed(call, judge) if is_new else self._replayed(call, judge)
        except BaseException as error:
            self._end(error)
        return Answer(result.value, result.checked, result.failure)

    def fail(self, reason: str, redo: str | None) -> NoReturn:
        self._raise_if_ended()
        results = self._record.results
        if unused := results[self._position :]:
            self._end(self._misfit(unused[0], f"now fails before it ({reason})"))
        names = [result.name for result in results]
        if redo in names:
            del results[max(position for position, name in enumerate(names) if name == redo) :]
        elif redo is None:
            self._forget_red_checks()
        elif not self._failure or self._failure.name != redo:
            raise WorkflowError(f"redo: there has been no phase named {redo!r}")
        if results and len(results) == len(names) and not self._run.report.phases:
            reason = reason.rstrip(".") + "." + _NOTHING_NEW
        self._end(RunOver(reason or "the workflow failed"))

    def _raise_if_ended(self) -> None:
        if self._ending:
            raise RunEnded

    def _end(self, ending: BaseException) -> NoReturn:
        self._ending = ending
        raise RunEnded from None

    def _forget_red_checks(self) -> None:
        results = self._record.results
        while results and results[-1].kind == "check" and not results[-1].value["envelope"]["passed"]:
            results.pop()

    def _save(self) -> None:
        if self._run.origin:
            self._run.save()

    def _misfit(self, saved: SavedResult, problem: str) -> UsageError:
        record = self._record
        return UsageError(
            f"{record.workflow_file or record.workflow} has changed since run {record.id}, and its saved phases no"
            f" longer fit: the next is the {saved.kind} phase {saved.name}, but the workflow {problem}."
            " Put it back as it was, or start a new run."
        )

    def _replayed(self, call: Call, judge: Judge | None) -> SavedResult:
        saved = self._record.results[self._position]
        kind = kinds.kind_of(call.step)
        if (saved.name, saved.kind) != (call.step.name, kind):
            raise self._misfit(saved, f"now asks for the {kind} phase {call.step.name}")
        if judge and not saved.failure and isinstance(problem := judge.parse(saved.value["reply"]), str):
            raise self._misfit(saved, f"now wants another envelope of it ({problem})")
        self._position += 1
        return saved

    def _performed(self, call: Call, judge: Judge | None) -> SavedResult:
        record = self._record
        if self._failure:
            # The workflow builds on what the failed phase left.
            record.accepted += record.provisional
            record.uncommitted += record.provisional
            record.provisional = []
            self._keep(self._failure)
        self._run.controls.check()
        name = call.step.name
        kind = kinds.kind_of(call.step)
        try:
            value = self._take(call, judge)
        except PhaseError as failure:
            self._failure = SavedResult(name, kind, {}, record.checked, str(failure))
            return self._failure
        result = SavedResult(name, kind, value, record.checked)
        self._keep(result)
        return result

    def _keep(self, result: SavedResult) -> None:
        self._record.results.append(result)
        self._position += 1
        self._failure = None
        self._save()

    def _with_chosen_agent(self, step: kinds.Step) -> kinds.Step:
        """In Python, `--agent` takes the builder's place."""
        record = self._record
        if record.workflow_file and record.agent and isinstance(step, kinds.AgentStep) and step.agent == "builder":
            return step.model_copy(update={"agent": record.agent})
        return step

    def _take(self, call: Call, judge: Judge | None) -> Fields:
        context = self._context
        match self._with_chosen_agent(call.step):
            case kinds.AgentStep() as step:
                assert judge
                return ask_agent(context, step, call, judge, self._cast)
            case kinds.CheckStep() as step:
                return run_checks(context, step)
            case kinds.CommitStep() as step:
                return commit_work(context, step, call.message)
            case kinds.ChangesStep() as step:
                return collect_changes(context, step)
            case kinds.RehearseStep() as step:
                return rehearse_proposal(context, step)
            case kinds.LandStep() as step:
                return land_proposal(context, step)
