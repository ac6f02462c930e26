"""The config: writing a first one, checking it, and asking what it means."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.boundary import Verdict
from sssf.core.config import scaffold
from sssf.core.config.loading import Config, installed_agents
from sssf.core.config.steps import (
    AgentStep,
    ChangesStep,
    CheckStep,
    CommitStep,
    JudgingStep,
    LandStep,
    RehearseStep,
    Step,
)
from sssf.core.engine.workspace import Workspace

if TYPE_CHECKING:
    from sssf.core.workflow.checkup import Checkup

__all__ = [
    "Explained",
    "Survey",
    "WorkflowOutline",
    "check",
    "explain",
    "init",
    "survey",
    "unheld_data",
    "workflow_outlines",
]


@dataclass(frozen=True)
class Survey:
    """What `init` has to go on. `fence_problem` is empty where the fence works."""

    root: Path
    coding_agents: list[str]
    test_command: str | None
    fence_problem: str
    grant: dict[str, Any] | None


def survey(root: Path) -> Survey:
    from sssf.core.sandbox.availability import fence_problem
    from sssf.core.sandbox.starter_grant import starter_grant

    scaffold.refuse_if_configured(root)
    return Survey(root, installed_agents(), scaffold.find_test_command(root), fence_problem(), starter_grant(root))


def init(found: Survey, coding_agent: str, with_grant: bool) -> Path:
    with Workspace(found.root) as workspace:
        choices = scaffold.Choices(
            coding_agent=coding_agent,
            fence=not found.fence_problem,
            grant=found.grant if with_grant else None,
            committer=workspace.actor,
        )
    return scaffold.write_config(found.root, choices)


def unheld_data(root: Path) -> list[str]:
    """A line for each place that a snapshot will not hold."""
    from sssf.core.workflow import checkup

    return checkup.unheld_data(Config.load(root))


def check(config: Config) -> "Checkup":
    from sssf.core.workflow.checkup import check_config

    return check_config(config)


@dataclass(frozen=True)
class Explained:
    path: str
    verdict: Verdict

    def json(self) -> dict[str, Any]:
        from sssf.core.base.protocol.report import path_fields

        verdict = self.verdict
        return {**path_fields(self.path), "allowed": not verdict.breach, "rule": verdict.rule, "reason": verdict.reason}


def explain(config: Config, agent: str, writes: tuple[str, ...], paths: Iterable[tuple[str, bool]]) -> list[Explained]:
    """Each path is from the root, and comes with whether it is meant as a folder."""
    from sssf.core.engine.explaining import verdict_on

    boundary = config.boundary(config.chosen_agent(agent, writes))
    with Workspace(config.root) as workspace:
        return [Explained(path, verdict_on(workspace, boundary, path, is_folder)) for path, is_folder in paths]


@dataclass(frozen=True)
class WorkflowOutline:
    """`steps` are each step's name, and what it does in a few words."""

    name: str
    is_own: bool
    steps: tuple[tuple[str, str], ...]


def workflow_outlines(config: Config) -> list[WorkflowOutline]:
    outlines = []
    for name, steps in config.workflows.items():
        jobs: tuple[tuple[str, str], ...]
        if isinstance(steps, str):
            jobs = ((steps, "a workflow in Python, which chooses its phases as it runs"),)
        else:
            jobs = tuple((step.name, _job_of(config, step) + _fixes_of(step)) for step in steps)
        outlines.append(WorkflowOutline(name, name in config.settings.workflows, jobs))
    return outlines


def _job_of(config: Config, step: Step) -> str:
    match step:
        case AgentStep():
            return f"{step.agent} writes {config.boundary(config.agent(step.agent)).summary}"
        case CheckStep():
            commands = [check.text for name, check in config.checks.items() if {name, "all"} & set(step.check)]
            lacking = "test" if step.check[0] == "all" else step.check[0]
            return ", ".join(commands) or f"needs `checks: {{{lacking}: …}}`"
        case CommitStep():
            return "commits the run's work"
        case ChangesStep():
            return "collects the diff"
        case RehearseStep():
            return "runs in the sandbox"
        case LandStep():
            return "a committer lands it"


def _fixes_of(step: Step) -> str:
    return f"; {step.fix} fixes, up to {step.rounds}×" if isinstance(step, JudgingStep) and step.fix else ""
