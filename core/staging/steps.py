"""What a workflow's steps need of staging. The API hands this module to the workflow, which may not import it."""

from sssf.core.config.steps import LandStep
from sssf.core.engine.run import ActiveRun
from sssf.core.staging import landing
from sssf.core.staging.outbox import into_outbox
from sssf.core.staging.proposal_records import ProposalStatus, find
from sssf.core.staging.proposals import begin_draft, end_draft, rehearse

__all__ = ["begin_draft", "end_draft", "into_outbox", "is_landed", "land", "rehearse"]


def is_landed(run: ActiveRun) -> bool:
    return find(run.workspace.ledger, run.record.proposal).status is ProposalStatus.LANDED


def land(run: ActiveRun, asked: LandStep, step: str) -> str | None:
    """Lands the run's proposal unless that has been done, and returns its commit."""
    if is_landed(run):
        return find(run.workspace.ledger, run.record.proposal).commit or None
    return landing.land(run, asked, step)
