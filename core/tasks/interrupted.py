"""Finishing or rolling back a landing, a drop or a hand-back that was killed or that failed half-way."""

from pathlib import Path

from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.user import WorkTree
from sssf.core.engine.recovery import crash
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.state.ledger import OPEN
from sssf.core.store.tree.git import locks
from sssf.core.tasks import fast_forward, rebase, removal, work
from sssf.core.tasks.task import CHECKS_WORKFLOW, Task


def recover(task: Task) -> None:
    """The caller holds the repository's landing lock, so whatever marked the task is no longer running."""
    if not task.is_unfinished:
        return
    for root in {work.checkout_of_target(task) or Path(task.checkout), Path(task.checkout)}:
        with Workspace(root) as workspace:
            fast_forward.recover(workspace)
    has_worktree = Path(task.worktree, ".git").exists()
    _clear_git_locks(task, has_worktree)
    if task.closing_as and not Path(task.worktree).is_dir():
        removal.finish(task)
        return
    if has_worktree:
        _recover_checks(task)
        if task.is_rebasing:
            rebase.clean_up(task, WorkTree(task.worktree), after_kill=True)
    task.is_landing = task.is_rebasing = False
    task.closing_as = None
    task.save()


def _clear_git_locks(task: Task, has_worktree: bool) -> None:
    root = task.worktree if has_worktree else task.checkout
    dirs = git.locate(root)
    shared = [Path(dirs.common_dir, f"{name}.lock") for name in (f"refs/heads/{task.branch}", "packed-refs")]
    for lock in (*shared, *(Path(dirs.git_dir).glob("*.lock") if has_worktree else ())):
        locks.wait_for(str(lock), dirs, root)


def _recover_checks(task: Task) -> None:
    with Workspace(Path(task.worktree)) as workspace:
        runs = workspace.ledger.load(RunRecord, state=OPEN)
        if runs and all(run.workflow == CHECKS_WORKFLOW for run in runs):
            crash.recover(workspace, lambda paths, breaches: True)
