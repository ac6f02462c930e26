"""The `land` step, which takes a person."""

from sssf.core.config.steps import LandStep
from sssf.core.protocol.events import Noticed
from sssf.core.staging import landing
from sssf.core.staging.proposal_records import ProposalStatus, find
from sssf.core.workflow.calls import Fields
from sssf.core.workflow.steps.context import StepContext


class AwaitingCommitter(Exception):
    """The run has gone as far as it can by itself, which is no failure."""


def land_proposal(context: StepContext, step: LandStep) -> Fields:
    run = context.run
    proposal = find(run.workspace.ledger, run.record.proposal)
    run.report.proposal = proposal.id
    if proposal.status is ProposalStatus.LANDED:
        return {"commit": proposal.commit or None}
    if not run.operator.attended:
        run.operator.notify(Noticed(f"Proposal {proposal.id} waits. Land it with: sssf proposal commit {proposal.id}"))
        raise AwaitingCommitter
    return {"commit": landing.land(run, step.name, step=context.step_name)}
