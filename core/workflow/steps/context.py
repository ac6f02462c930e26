"""What every kind of step needs of its run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from sssf.core.config.fields import composed
from sssf.core.config.model import Agent
from sssf.core.config.steps import AgentStep, BaseStep, CheckStep, LandStep, RehearseStep, Step
from sssf.core.engine.commit.committer import listed
from sssf.core.engine.commit.work import take_later_edits
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import ActiveRun
from sssf.core.engine.spec import ClosedPhase, PhaseSpec, Result
from sssf.core.workflow.gates import check_of


class Staging(Protocol):
    """The outbox and proposals. They lie on the same floor as workflows, so the API hands them in."""

    def into_outbox(self, phase: Phase, agent: Agent) -> Path: ...

    def begin_draft(self, phase: Phase, agent: Agent) -> None: ...

    def end_draft(self, run: ActiveRun, closed: ClosedPhase[Any], message: str, commands: list[list[str]]) -> None: ...

    def rehearse(self, run: ActiveRun, step: RehearseStep) -> dict[str, Any] | None:
        """Returns what to tell an agent, if a command or a check failed."""

    def is_landed(self, run: ActiveRun) -> bool: ...

    def land(self, run: ActiveRun, asked: LandStep, step: str) -> str | None: ...


class StepContext:
    def __init__(self, run: ActiveRun, staging: Staging) -> None:
        self.run = run
        self.staging = staging
        self._edited: list[str] = []
        # For running a check again as it last ran. They may be secret, so they are not stored.
        self.variables_of_checks: dict[str, Mapping[str, str | None]] = {}

    @property
    def step_name(self) -> str:
        """That of the configured step, which may take several phases."""
        return self.run.record.steps[self.run.record.step]

    @property
    def was_breached(self) -> bool:
        return self.run.report.phases[-1].failed_by_breach

    def code_spec(self, step: BaseStep, owner: str) -> PhaseSpec:
        config = self.run.config
        return PhaseSpec(
            name=step.name,
            boundary=config.boundary(Agent(name=owner, writes=step.writes, within=step.within)),
            kind="code",
            step=self.step_name,
            description=step.description,
            on_breach=config.settings.defaults.on_breach,
            always_ask=step.approve == "always",
            env=step.env,
        )

    def take_later_edits(self, trust_stats: bool = True) -> bool:
        """The checks that have passed did not see such an edit, so a commit runs them again."""
        if paths := take_later_edits(self.run, trust_stats):
            self.outdate_checks()
            self._edited += paths
        return bool(paths)

    def outdate_checks(self) -> None:
        record = self.run.record
        record.checked = False
        record.stale_checks += record.passed_checks
        record.passed_checks = []

    def note_variables(self, step: Step) -> None:
        names: list[str] = []
        if isinstance(step, CheckStep):
            names = [*step.check, *(self.run.config.checks if "all" in step.check else ())]
        elif isinstance(step, AgentStep):
            names = [name for name in map(check_of, step.gates) if name]
        self.variables_of_checks |= dict.fromkeys(map(composed, names), step.env)

    def note_check(self, name: str, passed: bool) -> None:
        record = self.run.record
        record.stale_checks = [other for other in record.stale_checks if other != name]
        record.passed_checks = [other for other in record.passed_checks if other != name]
        if passed:
            record.passed_checks.append(name)

    def phase(self, spec: PhaseSpec, body: Callable[[Phase], Result]) -> ClosedPhase[Result]:
        def announced(phase: Phase) -> Result:
            if self._edited:
                paths = listed(list(dict.fromkeys(self._edited)))
                phase.warn(f"changed after the run left it, and now part of the run's work as it stands: {paths}")
                self._edited = []
            return body(phase)

        return self.run.phase(spec, announced)
