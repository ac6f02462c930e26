"""Tasks that work in worktrees of their own. Listing them starts no git; the rest is imported when it is used."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sssf.core.base.errors import UsageError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.text import count, encode, storable
from sssf.core.tasks.task import Stage, Task, Tasks, overlaps

if TYPE_CHECKING:
    from collections.abc import Callable

    from sssf.core.base.protocol.requests import RunRequest
    from sssf.core.tasks.landing import Landed, LandPlan
    from sssf.core.tasks.pushing import Destination

__all__ = [
    "DropPlan",
    "Task",
    "drop",
    "drop_plan",
    "find",
    "hand_back",
    "land",
    "land_plan",
    "overlaps",
    "patch",
    "pull_request_command",
    "recover_interrupted",
    "reopen",
    "task_json",
    "tasks",
]


def tasks(root: Path) -> list[Task]:
    """The tasks that have not landed or been dropped, oldest first. One with a live run is still working."""
    return Tasks(root).open()


def task_json(task: Task) -> dict[str, Any]:
    return {"version": 1, "run_id": task.id, "worktree": storable(task.worktree), "branch": task.branch}


def find(root: Path, typed: str) -> Task:
    """Find a task by the id of any of its runs, or the start of one. `last` is this checkout's latest task."""
    known = Tasks(root).all()
    found = [task for task in known if typed in (task.id, task.branch, *task.runs)]
    if not found and typed == "last":
        found = [task for task in known if str(root) in (task.checkout, task.worktree)][-1:]
    elif not found and typed:
        found = [task for task in known if any(run.startswith(typed) for run in (task.id, *task.runs))]
    if len(found) > 1:
        raise UsageError(f"{typed!r} could be {', '.join(task.id for task in found)}")
    if not found:
        waiting = ", ".join(task.id for task in known if task.stage is Stage.OPEN) or "none"
        raise UsageError(f"{typed!r} is no run that was started with --worktree. Waiting to land: {waiting}.")
    return found[0]


def patch(task: Task) -> bytes:
    """All that landing would bring, in git's format."""
    from sssf.core.tasks import work

    return encode(work.patch_of(task))


@contextmanager
def _recovered(task: Task) -> Iterator[Task]:
    """Holds the landing lock, and yields the task once whatever was interrupted in it is finished or rolled back."""
    from sssf.core.tasks import interrupted

    with Tasks(Path(task.checkout)).locked(task) as current:
        interrupted.recover(current)
        yield current


def land_plan(task: Task, message: str = "", push: bool = False) -> "LandPlan":
    from sssf.core.tasks import landing

    if task.closing_as is Stage.LANDED and not os.path.isdir(task.worktree):
        return landing.LandPlan(task)
    if not task.is_unfinished:
        return landing.plan(task, message, push)
    with _recovered(task) as current:
        return landing.plan(current, message, push)


def recover_interrupted(root: Path) -> list[str]:
    """Finish or roll back each landing and drop that was cut short. Returns their tasks' ids."""
    store = Tasks(root)
    if not any(task.is_unfinished for task in store.open()):
        return []
    from sssf.core.tasks import interrupted

    # Whoever holds the lock is still at work.
    with suppress(BlockingIOError), store.lock("landing", wait=False):
        unfinished = [task for task in store.open() if task.is_unfinished]
        for task in unfinished:
            interrupted.recover(task)
        return [task.id for task in unfinished]
    return []


def land(
    task: Task,
    progress: "Callable[[str], None]" = lambda text: None,
    message: str = "",
    destination: "Destination | None" = None,
) -> "Landed":
    """Waits its turn. A `RefusedError` has changed nothing in the checkout; it may have `cause` and `files`."""
    from sssf.core.api.live import refuse_if_agent
    from sssf.core.tasks import landing

    refuse_if_agent("land a task")
    with Tasks(Path(task.checkout)).locked(task) as current:
        return landing.land(current, progress, message, destination)


def pull_request_command(landed: "Landed") -> list[str]:
    """What opens one for a task that was pushed, from its checkout. Empty where GitHub's `gh` is not installed."""
    if not (landed.destination and shutil.which("gh")):
        return []
    base = ["--base", landed.task.onto] if landed.task.onto else []
    return ["gh", "pr", "create", "--head", landed.destination.branch, *base, "--title", landed.subject, "--body", ""]


def _require_its_agent(task: Task) -> None:
    from sssf.core.base.system.process import cannot_run
    from sssf.core.config.steps import AgentStep
    from sssf.core.tasks import work
    from sssf.core.workflow.preflight import Cast

    if task.program:
        if problem := cannot_run(task.program, Path(task.worktree)):
            raise UsageError(problem)
    else:
        step = AgentStep(name="prompt", agent=task.agent or "builder")
        Cast(work.config_of(task)).admit([step], has_proposal=False)


def hand_back(task: Task, on_a_terminal: bool = True) -> "RunRequest":
    """Lay out the conflict of a task that has a `problem` in its worktree. Returns the run to start there."""
    from sssf.core.tasks import handing_back, rebase

    with _recovered(task) as task:
        if task.conflicts:
            # Markers that nobody comes to resolve would leave the task worse than it was.
            _require_its_agent(task)
        prompt = rebase.prepare_hand_back(task)
    return handing_back.request_for(task, prompt, on_a_terminal)


@dataclass(frozen=True)
class DropPlan:
    task: Task
    paths: list[str]

    @property
    def lines(self) -> list[str]:
        task = self.task
        if not os.path.isdir(task.worktree):
            return [f"Its worktree is gone already. {task.branch} is kept if it has unmerged commits."]
        kept = f"Keep its {count(len(self.paths), 'changed file')} on the branch {task.branch}"
        return [
            kept if self.paths else f"Delete the branch {task.branch}, which has nothing of its own",
            f"Move ignored files that cannot be rebuilt to {task.saved}",
            f"Remove the worktree {task.worktree}",
        ]


def drop_plan(task: Task) -> DropPlan:
    from sssf.core.tasks import work

    if task.stage is not Stage.OPEN:
        raise UsageError(f"task {task.id} was {task.stage} already")
    is_there = os.path.exists(f"{task.worktree}/.git")
    return DropPlan(task, work.changed_paths(task, work.config_of(task)) if is_there else [])


def drop(task: Task) -> bool:
    """Returns whether its branch was kept."""
    from sssf.core.api.live import refuse_if_agent
    from sssf.core.tasks import removal, work

    refuse_if_agent("drop a task")
    with _recovered(task) as task:
        if task.stage is Stage.OPEN:
            removal.drop(task, work.config_of(task))
    return removal.has_unmerged_commits(task)


def reopen(task: Task, progress: "Callable[[str], None]" = lambda text: None) -> None:
    from sssf.core.tasks import removal, work

    with _recovered(task) as task:
        removal.reopen(task, work.config_of(task), lambda notice: progress(notice.text))
