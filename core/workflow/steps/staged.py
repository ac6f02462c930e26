"""The `rehearse` step, and the `land` step, which takes a person."""

from sssf.core.base.protocol.events import Noticed
from sssf.core.config.steps import LandStep, RehearseStep
from sssf.core.workflow.calls import Fields, PhaseError
from sssf.core.workflow.steps.context import StepContext


class AwaitingCommitter(Exception):
    """The run has gone as far as it can by itself, which is no failure."""


def rehearse_proposal(context: StepContext, step: RehearseStep) -> Fields:
    if told := context.staging.rehearse(context.run, step):
        context.run.record.envelope = told
        raise PhaseError("\n".join(told["failures"]).strip())
    return {"proposal": context.run.record.proposal}


def land_proposal(context: StepContext, step: LandStep) -> Fields:
    run = context.run
    proposal = run.report.proposal = run.record.proposal
    if not context.staging.is_landed(run) and not run.operator.attended:
        run.operator.notify(Noticed(f"Proposal {proposal} waits. Land it with: sssf proposal commit {proposal}"))
        raise AwaitingCommitter
    return {"commit": context.staging.land(run, step, context.step_name)}
