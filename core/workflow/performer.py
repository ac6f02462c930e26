"""The engine's side of a workflow: performing each phase that it asks for, and remembering the result."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from sssf.core.base.errors import EXPECTED, UsageError
from sssf.core.base.protocol.events import Noticed
from sssf.core.config import steps as kinds
from sssf.core.config.model import Agent
from sssf.core.engine.failures import NeedsPerson, PhaseFailed, Stopped
from sssf.core.engine.run import ActiveRun, RunOver
from sssf.core.store.state.documents import SavedResult
from sssf.core.workflow.calls import Answer, Beginning, Call, Fields, Judge, NoMoreCalls, PhaseError, WorkflowError
from sssf.core.workflow.own_writes import OwnWrites
from sssf.core.workflow.preflight import Cast
from sssf.core.workflow.steps.agent import ask_agent
from sssf.core.workflow.steps.changes import collect_changes
from sssf.core.workflow.steps.check import run_checks
from sssf.core.workflow.steps.commit import commit_work
from sssf.core.workflow.steps.context import Staging, StepContext
from sssf.core.workflow.steps.staged import AwaitingCommitter, land_proposal, rehearse_proposal

_NOTHING_NEW = " Every phase before this has its result, so none was run again."
_PERSON = "needs_person"


class Performer:
    """`record.results` are those of the step at `record.step`, in order. A workflow in Python is one such step."""

    def __init__(self, run: ActiveRun, cast: Cast, staging: Staging, own_writes: OwnWrites | None = None) -> None:
        self._run = run
        self._record = run.record
        self._cast = cast
        self._context = StepContext(run, staging)
        self._own_writes = own_writes
        sources = (file.read_bytes() for file in sorted(set(run.config.workflow_files)))
        self._digest = hashlib.sha256(b"".join(sources)).hexdigest()
        self._position = 0
        # A failure is a result only once the workflow has gone on from it. Otherwise a resume tries again.
        self._failure: SavedResult | None = None
        self._ending: BaseException | None = None

    def begin(self, finished: Sequence[kinds.Step] = ()) -> Beginning:
        """`finished` are the steps that an earlier process of the run took."""
        run, record = self._run, self._record
        for step in finished:
            self._context.note_variables(step)
        if self._own_writes:
            self._own_writes.start()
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
            with suppress(NoMoreCalls):
                workflow()
        except PhaseError as failure:
            # The phase's own report already has the reason.
            self._ending = self._ending or RunOver("" if self._failure else str(failure))
        except BaseException as error:
            self._ending = self._ending or error
        if isinstance(self._ending, PhaseFailed) and not isinstance(self._ending, Stopped | NeedsPerson):
            self._ending = RunOver(str(self._ending))
        # On a resume the code would write the same again, and that would be no change.
        with suppress(*EXPECTED):
            self._take_own_writes()
        if isinstance(self._ending, AwaitingCommitter | RunOver | NeedsPerson | None):
            # A run that needed no phase is recorded all the same.
            self._run.open(self._run.config.boundary(Agent(name="workflow")))
        if self._ending and not isinstance(self._ending, AwaitingCommitter):
            raise self._ending

    def finish_step(self) -> None:
        self._raise_if_ended()
        if unused := self._record.results[self._position :]:
            self._end(self._misfit(unused[0], "now ends before it"))
        self._record.marks[self._context.step_name] = len(self._record.accepted)
        self._record.step += 1
        self._record.results = []
        self._position = 0
        self._failure = None
        self._save()

    def perform(self, call: Call, judge: Judge | None) -> Answer:
        self._raise_if_ended()
        is_new = self._position == len(self._record.results)
        self._context.note_variables(call.step)
        if is_new:
            self._check_since(call.step)
            try:
                self._cast.admit([self._with_chosen_agent(call.step)], bool(self._record.proposal))
            except UsageError as error:
                raise WorkflowError(str(error)) from None
            for warning in self._cast.take_warnings():
                self._run.operator.notify(Noticed(warning, "warning"))
        try:
            result = self._performed(call, judge) if is_new else self._replayed(call, judge)
            if is_new and self._own_writes:
                self._own_writes.start()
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

    def needs_person(self, reason: str) -> None:
        self._raise_if_ended()
        if self._position < len(self._record.results):
            if (saved := self._record.results[self._position]).kind != _PERSON:
                self._end(self._misfit(saved, "now asks for a person"))
            self._position += 1
            return
        self._go_on_from_failure()
        self._keep(SavedResult(_PERSON, _PERSON, {}, self._record.checked))
        self._end(NeedsPerson(f"{reason.strip().rstrip('.')}. Then go on with `sssf resume {self._run.id}`."))

    def _check_since(self, step: kinds.Step) -> None:
        known = ["", *self._record.marks, *([self._failure.name] if self._failure else [])]
        if isinstance(step, kinds.ChangesStep) and step.since not in known:
            raise WorkflowError(f"since: there has been no phase named {step.since!r}")

    def _take_own_writes(self) -> None:
        if self._own_writes and self._own_writes.take():
            self._context.outdate_checks()

    def _raise_if_ended(self) -> None:
        if self._ending:
            raise NoMoreCalls

    def _end(self, ending: BaseException) -> NoReturn:
        self._ending = ending
        raise NoMoreCalls from None

    def _forget_red_checks(self) -> None:
        results = self._record.results
        while results and results[-1].kind == "check" and not results[-1].value["envelope"]["passed"]:
            results.pop()

    def _save(self) -> None:
        if self._run.origin:
            self._run.save()

    def _misfit(self, saved: SavedResult, problem: str) -> UsageError:
        record = self._record
        name = record.workflow_file or record.workflow
        if record.workflow_file and record.workflow_digest in ("", self._digest):
            cause = f"{name} takes another way than it did in run {record.id}"
            advice = "Its own code goes by something that has changed, such as a file or a variable. Put that back"
        else:
            cause = f"{name} has changed since run {record.id}"
            advice = "Put it back as it was"
        expected = "`needs_person`" if saved.kind == _PERSON else f"the {saved.kind} phase {saved.name}"
        return UsageError(
            f"{cause}, and its saved phases no longer fit: the next is {expected}, but the workflow {problem}."
            f" {advice}, or start a new run."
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

    def _go_on_from_failure(self) -> None:
        record = self._record
        if self._failure:
            # The workflow builds on what the failed phase left.
            record.accepted += record.provisional
            record.uncommitted += record.provisional
            record.provisional = []
            self._keep(self._failure)

    def _performed(self, call: Call, judge: Judge | None) -> SavedResult:
        record = self._record
        self._go_on_from_failure()
        self._take_own_writes()
        self._run.controls.check()
        name = call.step.name
        kind = kinds.kind_of(call.step)
        try:
            value = self._take(call, judge)
        except PhaseError as failure:
            self._failure = SavedResult(name, kind, {"envelope": record.envelope}, record.checked, str(failure))
            return self._failure
        result = SavedResult(name, kind, value, record.checked)
        self._keep(result)
        return result

    def _keep(self, result: SavedResult) -> None:
        self._record.results.append(result)
        self._record.marks[result.name] = len(self._record.accepted)
        self._record.workflow_digest = self._digest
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
