"""Taking a request through a workflow's steps. Code owns the order, the retries and the acceptance."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sssf.core.config.loading import Config
from sssf.core.config.model import Agent, Step
from sssf.core.engine import scratch_copy
from sssf.core.engine.committer import commit_phase
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import Job, Run, RunOver, conduct, run_id_from
from sssf.core.engine.spec import PhaseSpec
from sssf.core.errors import UsageError
from sssf.core.policy.boundary import Boundary
from sssf.core.protocol.events import DecisionDue, Noticed
from sssf.core.staging import landing, proposals
from sssf.core.staging.outbox_phase import into_outbox
from sssf.core.state.documents import RunRecord
from sssf.core.state.workspace import Workspace
from sssf.core.workflow import preflight
from sssf.core.workflow.envelopes import GenericOutput, ProposalOutput, ReviewOutput
from sssf.core.workflow.steps.agent import Asking
from sssf.core.workflow.steps.changes import changes_phase
from sssf.core.workflow.steps.check import check_phase


class Workflow:
    def __init__(self, run: Run, steps: Sequence[Step], cast: preflight.Cast) -> None:
        self._run, self._steps, self._cast = run, steps, cast
        self._config, self._record = run.config, run.record

    def go(self) -> None:
        run, record = self._run, self._record
        for warning in self._cast.warnings:
            run.operator.notify(Noticed(warning, "warning"))
        if refusal := preflight.sandbox_refusal(self._config, self._steps[record.step :]):
            step, denial = refusal

            def refuse(phase: Phase) -> None:
                raise denial

            run.phase(self._code_spec(step, step.name, "sandbox"), refuse)
        run.handoff.mkdir(exist_ok=True)
        while record.step < len(self._steps):
            position, step = record.step, self._steps[record.step]
            if step.land and not run.operator.attended:
                waiting = f"Proposal {record.proposal} waits. Land it with: sssf proposal commit {record.proposal}"
                run.report.proposal = record.proposal
                run.operator.notify(Noticed(waiting))
                return
            if not (step.if_changed and record.checked):
                self._take(step)
            record.step = position + 1
            if run.origin:
                run.save()

    def _take(self, step: Step) -> None:
        if step.check:
            self._until_accepted(step, "fix", self._check)
        elif step.output == "review":
            self._until_accepted(step, "revise", self._review)
        elif step.agent:
            self._ask(step, step.name)
        elif step.commit:
            self._commit(step)
        elif step.rehearse:
            proposals.rehearse(self._run, step)
        elif step.land:
            landing.land(self._run, step.name)
        else:
            self._run.phase(self._code_spec(step, step.name, "git"), changes_phase)

    def _until_accepted(self, step: Step, verb: str, judge: Callable[[Step, str], str]) -> None:
        """Up to `rounds` fixes, and every one of them is judged, the last too."""
        rounds = step.rounds if step.fix else 0
        for number in range(1, rounds + 2):
            if not (complaint := judge(step, f"{step.name}_{number}" if step.fix else step.name)):
                return
            if number <= rounds:
                fix = Step(name=step.name, agent=step.fix, output="build", gates=("diff_matches_claims",), retries=1)
                self._ask(fix.model_copy(update={"approve": step.approve}), f"{verb}_{number}", is_fix=True)
        raise RunOver(f"{step.name} was not accepted: {complaint}")

    def _boundary(self, step: Step, owner: str) -> Boundary:
        return self._config.boundary(Agent(name=owner, writes=step.writes))

    def _code_spec(self, step: Step, name: str, owner: str) -> PhaseSpec:
        policy, ask = self._config.settings.defaults.on_breach, step.approve == "always"
        return PhaseSpec(
            name=name,
            boundary=self._boundary(step, owner),
            kind="code",
            step=step.name,
            description=step.description,
            on_breach=policy,
            always_ask=ask,
        )

    def _check(self, step: Step, name: str) -> str:
        checks = self._config.checks_named(step.check)
        red = self._run.phase(self._code_spec(step, name, "checks"), partial(check_phase, checks=checks)).result
        self._record.checked = not red
        return red.reason if red else ""

    def _review(self, step: Step, name: str) -> str:
        review = self._ask(step, name)
        assert isinstance(review, ReviewOutput)
        objections = review.blocking + [finding.requirement for finding in review.findings if not finding.met]
        return "" if review.approved else "; ".join(objections) or review.summary or "the reviewer did not approve"

    def _ask(self, step: Step, name: str, is_fix: bool = False) -> GenericOutput:
        run, record, agent = self._run, self._record, self._cast.agents[step.agent]
        if step.observer or step.writes is not None:
            agent = agent.model_copy(update={"writes": () if step.observer else step.writes})
        drafting, outbox = step.output == "proposal", step.outbox or agent.outbox
        boundary = self._config.boundary(agent)
        real = scratch_copy.read_only(boundary) if drafting or outbox or step.observer else boundary
        spec = PhaseSpec(
            name=name,
            boundary=real,
            step=step.name,
            description=step.description or agent.purpose,
            retries=step.retries,
            on_breach=agent.on_breach,
            always_ask=step.approve != "on_breach",
            in_copy=drafting or outbox,
        )

        def ask(phase: Phase) -> GenericOutput:
            if drafting:
                proposals.begin_draft(phase, agent)
            elif outbox:
                into_outbox(phase, agent)
            return Asking(phase, step, agent, self._cast.templates[step.agent]).ask()

        closed = run.phase(spec, ask)
        envelope = closed.result
        record.envelope = envelope.model_dump()
        # A commit is named for the work, not for a fix to it or a review of it.
        if any(change.stands for change in closed.report.changes) and not (is_fix and record.commit_message):
            summary = envelope.summary.strip().partition("\n")[0][:100] or record.request.partition("\n")[0][:60]
            record.commit_message = getattr(envelope, "commit_message", "") or f"sssf({run.id}): {summary}"
        if isinstance(envelope, ProposalOutput):
            proposals.end_draft(run, closed, envelope)
        return envelope

    def _commit(self, step: Step) -> None:
        run, record = self._run, self._record
        work = list(record.uncommitted)
        spec = self._code_spec(step, step.name, "git")
        boundary = replace(spec.boundary, may_commit=True, accepted=tuple({delta.path for delta in work}))

        def commit(phase: Phase) -> None:
            message = record.commit_message or f"sssf({run.id}): {record.request.strip().splitlines()[0][:60]}"
            if spec.always_ask and run.operator.attended:
                phase.review(DecisionDue(facts={"commit": message}))
            made = commit_phase(phase, work, message)
            record.uncommitted, record.commit_message = [], ""
            phase.notify(Noticed(f"Committed {made[:10]}." if made else "The run has changed nothing to commit."))
            phase.conclude(DecisionDue())

        run.phase(replace(spec, boundary=boundary, always_ask=False, commits=True), commit)
        # What a hook reformatted is in that commit already.
        record.uncommitted = []


def _with_agent(steps: Sequence[Step], name: str) -> list[Step]:
    """`--agent` takes the place of a workflow's only agent, or else of its builder."""
    roles = {role for step in steps for role in (step.agent, step.fix) if role}
    role = next(iter(roles)) if len(roles) == 1 else "builder"
    if name and role not in roles:
        raise UsageError("--agent does not apply: this workflow has neither one agent nor a builder")
    swaps = ({key: name for key in ("agent", "fix") if name and getattr(step, key) == role} for step in steps)
    return [step.model_copy(update=swap) for step, swap in zip(steps, swaps, strict=True)]


def _job(config: Config, record: RunRecord, steps: Sequence[Step]) -> Job:
    steps = _with_agent(steps, record.agent)
    cast = preflight.prepare(config, steps[record.step :], bool(record.proposal))
    return partial(conduct, config, record, lambda run: Workflow(run, steps, cast).go())


def run_job(config: Config, workflow: str, request: str, agent: str = "", run_id: str = "", base: str = "") -> Job:
    name, steps = config.workflow(workflow)
    if not request.strip():
        raise UsageError("the request is empty")
    with Workspace(config.root) as workspace:
        record = RunRecord.load(workspace.ledger, run_id_from(run_id)) or RunRecord(run_id_from(run_id))
    record = replace(record, workflow=name, request=request, agent=agent, base=base, provisional=[], checked=False)
    return _job(config, replace(record, steps=[step.name for step in steps], step=0), steps)


def resume_job(config: Config, run_id: str) -> Job:
    with Workspace(config.root) as workspace:
        record = RunRecord.load(workspace.ledger, run_id)
    if not record:
        raise UsageError(f"run {run_id} cannot be resumed: it is unknown, or retention has dropped it")
    if not record.steps:
        raise UsageError(f"run {run_id} was `sssf {record.workflow}`, not a workflow. Run the command again.")
    if record.step >= len(record.steps):
        raise UsageError(f"run {run_id} has finished, so there is nothing to resume")
    steps = config.workflow(record.workflow)[1]
    if [step.name for step in steps[: record.step]] != record.steps[: record.step]:
        raise UsageError(f"the finished phases of {record.workflow} have changed in the config since run {run_id}")
    record.steps = [step.name for step in steps]
    return _job(config, record, steps)
