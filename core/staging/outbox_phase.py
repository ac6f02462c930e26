"""A phase whose agent works in a throwaway copy, and whose writes become outbox records."""

from pathlib import Path

from sssf.core.base.model.change import Change
from sssf.core.config.model import Agent
from sssf.core.engine import scratch_copy
from sssf.core.engine.phase import Phase
from sssf.core.staging.outbox import Outbox, permit_boundary


def into_outbox(phase: Phase, agent: Agent) -> Path:
    """Returns the copy."""
    run = phase.run
    boundary = permit_boundary(run.config, agent)

    def settle(changes: list[Change]) -> list[Change]:
        return Outbox(run.workspace, run.config).take_from_copy(scratch_copy.files_only(changes), boundary, run.id)

    return scratch_copy.work_in_copy(phase, boundary, settle)
