"""Running the project's checks on a rebased task. They run an agent's code, so they are a guarded run of their own."""

import shutil
from collections.abc import Callable
from pathlib import Path

from sssf.core.base.protocol.events import DecisionDue, Event
from sssf.core.base.protocol.report import Status
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine.checks import Checked, run_check
from sssf.core.engine.controls import Controls
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import ActiveRun, conduct, run_id_from
from sssf.core.engine.spec import PhaseSpec
from sssf.core.guard import reverting
from sssf.core.guard.journal import Action
from sssf.core.store.state.documents import RunRecord
from sssf.core.tasks import creation
from sssf.core.tasks.task import CHECKS_WORKFLOW, Task


class _Nobody:
    attended = False

    def notify(self, event: Event) -> None:
        pass


def failures(task: Task, config: Config, progress: Callable[[str], None]) -> str:
    """What went wrong, with the end of the output. Empty if every check passed."""
    results: list[Checked] = []

    def check(phase: Phase) -> None:
        try:
            for name, each in config.checks.items():
                progress(f"Checking: {each.text}")
                results.append(run_check(phase, name, each))
        finally:
            _revert_changes(task, phase)
        phase.conclude(DecisionDue("; ".join(result.problem for result in results if result.problem)))

    def body(run: ActiveRun) -> None:
        boundary = config.boundary(Agent(name="checks"))
        run.phase(PhaseSpec(name="checks", boundary=boundary, kind="code", always_ask=False), check)

    record = RunRecord(run_id_from(), CHECKS_WORKFLOW, f"checks before landing {task.id}")
    with creation.inheriting_variables(task):
        report = conduct(config, record, body, _Nobody(), Controls())
    if report.status is Status.SUCCESS:
        return ""
    red = [f"{result.problem}\n{result.output[-1500:].rstrip()}" for result in results if result.problem]
    return "\n".join(red).strip() or (report.phases[-1].error if report.phases else report.error) or "a check failed"


def _revert_changes(task: Task, phase: Phase) -> None:
    """What changed while the checks ran was not tested, so it must not land. A copy is kept: it may be the user's."""
    phase.real.rescan()
    for change in phase.real.changes:
        place = Path(task.worktree, change.path)
        if change.stands and not change.breach and place.is_file():
            shutil.copy2(place, task.place_aside(change.path), follow_symlinks=False)
    action = Action("revert", phase.run.id, phase.record.id)
    reverting.revert(phase.real, lambda change: change.stands and not change.breach, action, "sssf")
