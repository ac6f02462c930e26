"""The `commit` step. What it commits is in the tree, and the run's checks have seen it."""

from dataclasses import replace

from sssf.core.base.model.entry import Delta, compose
from sssf.core.base.protocol.events import DecisionDue, Noticed
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.config.steps import COMMAND_MARK, CheckStep, CommitStep
from sssf.core.engine.commit.committer import CommitRefused, Committer, Message, listed
from sssf.core.engine.commit.landings import latest_commit_of
from sssf.core.engine.commit.work import changed_by_others
from sssf.core.engine.failures import NeedsPerson
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import RunOver
from sssf.core.workflow.calls import Fields, PhaseError
from sssf.core.workflow.steps.check import run_checks
from sssf.core.workflow.steps.context import StepContext


def commit_work(context: StepContext, step: CommitStep, message: str) -> Fields:
    run = context.run
    record = run.record
    # All that can be provisional here is what the hooks of a commit that did not finish have left.
    record.provisional = []
    if tangled := list(dict.fromkeys(record.tangled)):
        record.tangled = []
        advice = f"Look at it. `sssf resume {run.id}` commits it as it then stands."
        raise NeedsPerson(f"in {listed(tangled)}, someone else's edit overlaps the run's. {advice}")
    context.take_later_edits(trust_stats=False)
    _check_again(context, step)
    work = list(record.uncommitted)
    subject = Message.subject_from(record.request, run.secrets, 60)
    titled = f"{record.title}\n\n{record.commit_message}".strip()
    message = message or titled or f"sssf({run.id}): {subject}"
    spec = context.code_spec(step, "git")
    boundary = replace(spec.boundary, may_commit=True, accepted=tuple({delta.path for delta in work}))
    refusals: list[str] = []

    def body(phase: Phase) -> str | None:
        if spec.always_ask and run.operator.attended:
            phase.review(DecisionDue(facts={"commit": message}))
        try:
            made = _commit(phase, work, message)
        except CommitRefused as refusal:
            refusals.append(str(refusal))
            raise
        record.uncommitted = []
        record.others_versions = {}
        record.commit_message = ""
        record.passed_checks = []
        phase.conclude(DecisionDue())
        return made

    try:
        closed = context.phase(replace(spec, boundary=boundary, always_ask=False, commits=True), body)
    except RunOver:
        if refusals and not context.was_breached:
            raise PhaseError(refusals[0]) from None
        raise
    finally:
        record.provisional = []
    # What a hook reformatted is in that commit already.
    record.uncommitted = []
    return {"commit": closed.result}


def _check_again(context: StepContext, step: CommitStep) -> None:
    record = context.run.record
    known = context.run.config.checks
    stale = [name for name in dict.fromkeys(record.stale_checks) if name in known or name.startswith(COMMAND_MARK)]
    if stale and compose(record.uncommitted):
        earlier = record.envelope
        result = run_checks(context, CheckStep(name="recheck", check=tuple(stale), env=step.env))["envelope"]
        if not result["passed"]:
            record.stale_checks = [name for name in stale if name not in record.passed_checks]
            raise RunOver(f"nothing was committed, since the files were edited after their check: {result['summary']}")
        record.envelope = earlier
    record.stale_checks = []


def _commit(phase: Phase, work: list[Delta], message: str) -> str | None:
    committer = Committer(phase, work)
    if not committer.plan.goals:
        return _made_already(phase, work)
    if phase.run.record.passed_checks:
        left_out = [
            *committer.plan.shared,
            *phase.run.record.others_versions,
            *changed_by_others(phase.run, phase.real.snapshot),
        ]
        if left_out:
            phase.warn(f"the checks ran with changes of yours that stay out of the commit: {listed(left_out)}")
    made = committer.commit(Message(message))
    phase.notify(Noticed(f"Committed {str(made)[:10]}."))
    return made


def _made_already(phase: Phase, work: list[Delta]) -> str | None:
    """The run may have been interrupted just after its commit."""
    run = phase.run
    paths = {delta.path for delta in compose(work)}
    if paths and (commit := latest_commit_of(run.workspace, run.id, "HEAD^!")):
        options = ("-r", "--root", "--no-commit-id", "--name-only", "-z")
        if paths & set(decode(git.git("diff-tree", *options, commit, cwd=run.config.root)).split("\0")):
            phase.describe(commit=commit)
            phase.notify(Noticed(f"The run's work is already committed, as {commit[:10]}."))
            return commit
    phase.notify(Noticed("The run has changed nothing to commit."))
    return None
