"""The `rehearse` step."""

from sssf.core.config.steps import RehearseStep
from sssf.core.staging import proposals
from sssf.core.workflow.calls import Fields
from sssf.core.workflow.steps.context import StepContext


def rehearse_proposal(context: StepContext, step: RehearseStep) -> Fields:
    proposals.rehearse(context.run, step.name, step.rehearse, always_ask=step.approve == "always")
    return {"proposal": context.run.record.proposal}
