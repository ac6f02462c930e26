"""All that a front end or a workflow author may call. The names here are for workflows: see docs/python.md.

Each is imported when it is first asked for, since every command imports this package.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sssf.core.workflow.authoring import AgentResult, ChangesResult, CheckResult, CommitResult, RehearsalResult, Run
    from sssf.core.workflow.calls import PhaseError
    from sssf.core.workflow.envelopes import (
        BuildOutput,
        DocumentOutput,
        Envelope,
        PlanOutput,
        ProposalOutput,
        ReviewOutput,
        ScoutOutput,
    )
else:

    def __getattr__(name: str) -> object:
        for module in ("envelopes", "authoring") if name in __all__ else ():
            if found := vars(import_module(f"sssf.core.workflow.{module}")).get(name):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "AgentResult",
    "BuildOutput",
    "ChangesResult",
    "CheckResult",
    "CommitResult",
    "DocumentOutput",
    "Envelope",
    "PhaseError",
    "PlanOutput",
    "ProposalOutput",
    "RehearsalResult",
    "ReviewOutput",
    "Run",
    "ScoutOutput",
]
