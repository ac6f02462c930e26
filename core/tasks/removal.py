"""Removing a task's worktree without losing anything in it, and bringing it back."""

import filecmp
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import ancestors
from sssf.core.base.protocol.events import Noticed
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.git import baseline as git_baseline
from sssf.core.tasks import making, work
from sssf.core.tasks.task import Stage, Task, Tasks
from sssf.core.tasks.work_tree import WorkTree

_DAY = 86400


def drop(task: Task, config: Config) -> None:
    """Uncommitted work goes onto the branch, which is kept unless it has nothing of its own."""
    if not os.path.exists(f"{task.worktree}/.git"):
        task.went_unsaved = _went_unsaved(task)
        remove(task, config, Stage.DROPPED)
        return
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace, workspace.exclusive("a drop"):
        require_own_branch(task, tree)
        staged, unstaged = _keeping_messages(task)
        tree.commit_index(staged)
        tree.stage(work.uncommitted(tree, config, task.prepared).unstaged)
        tree.commit_index(unstaged)
        remove(task, config, Stage.DROPPED)


def _went_unsaved(task: Task) -> bool:
    """Our own removal closes the task, and first moves its folder aside."""
    is_missing = not os.path.isdir(task.worktree) and not task.saved.exists()
    return task.went_unsaved or (task.stage is Stage.OPEN and is_missing)


def _keeping_messages(task: Task) -> tuple[str, str]:
    return f"Staged work of task {task.id}", f"Uncommitted work of task {task.id}"


def require_own_branch(task: Task, tree: WorkTree) -> None:
    if operation := tree.operation:
        raise RefusedError(f"a {operation} is in progress in {tree.root}. Finish it there, or abort it.")
    if tree.branch != task.branch:
        raise RefusedError(f"{tree.root} is no longer on {task.branch}. Go there, and `git switch {task.branch}`.")


def has_unmerged_commits(task: Task) -> bool:
    checkout = WorkTree(task.checkout)
    others = filter(None, (checkout.commit_of(task.base), work.tip_of_target(task)))
    return bool(checkout.attempt("rev-list", "-1", f"refs/heads/{task.branch}", "--not", *others, "--").out)


def remove(task: Task, config: Config, stage: Stage) -> None:
    """Safe to repeat after a kill. The folder is moved aside whole, and only then thinned of what can be had again."""
    checkout = WorkTree(task.checkout)
    tasks = Tasks(checkout.root)
    branch = f"refs/heads/{task.branch}"
    task.tip = checkout.commit_of(branch) or task.tip
    tasks.save(task)
    replaceable: list[str] = []
    if os.path.isdir(task.worktree):
        if os.path.exists(f"{task.worktree}/.git"):
            tree = WorkTree(task.worktree)
            keeps_submodules = bool(work.submodules_with_work(tree))
            replaceable = _replaceable(task, config, keeps_submodules)
            if keeps_submodules and (modules := tree.git_path("modules")).is_dir():
                shutil.move(modules, f"{task.worktree}/.git-modules")
        if task.saved.exists():
            task.saved.rename(f"{task.saved}.{time.time_ns()}")
        os.rename(task.worktree, task.saved)
    with tasks.turn("worktrees"):
        checkout.attempt("worktree", "remove", "--force", "--force", task.worktree)
    if not has_unmerged_commits(task) and not checkout.holder_of(task.branch):
        git_baseline.agree_on_removal(task.checkout, task.worktree, str(checkout.git_path(branch).resolve()))
        checkout.attempt("update-ref", "-d", branch, task.tip)
    task.stage = stage
    task.is_landing = False
    task.closed = time.time()
    tasks.save(task)
    _thin(task.saved, [".git", *replaceable])


def _replaceable(task: Task, config: Config, keeps_submodules: bool) -> list[str]:
    """What git has, what a tool can rebuild, and copies of the checkout's files."""
    tree = WorkTree(task.worktree)
    boundary = config.boundary(Agent(name="git"))
    dirty = {each.path for each in tree.dirty()}
    # Any other tag is a flag that hides an edit from `git status`.
    tracked = (line.removeprefix("H ") for line in tree.names("ls-files", "-v") if line.startswith("H "))
    found = [path for path in tracked if path not in dirty]
    # A tracked folder is a submodule. One that was made in place has its history inside it.
    folders = {path for path in found if _is_folder(tree.root / path)}
    kept = {path for path in folders if keeps_submodules or not (tree.root / path / ".git").is_file()}
    found = [path for path in found if path not in kept or not any((tree.root / path).iterdir())]
    pending = [path.removesuffix("/") for path in tree.names("ls-files", "--others", "--directory")]
    while pending:
        path = pending.pop()
        place = tree.root / path
        if not _is_folder(place):
            original = Path(task.checkout, path)
            is_copy = place.is_file() and original.is_file() and filecmp.cmp(place, original, shallow=False)
            if is_copy or boundary.is_rebuildable_file(path) or place == config.data_dir / ".gitignore":
                found.append(path)
        elif boundary.is_noise(path) or boundary.is_rebuildable_folder(path) or (place / "pyvenv.cfg").exists():
            found.append(path)
        elif not (place / ".git").exists():
            with suppress(OSError):
                names = os.listdir(place)
                pending += (f"{path}/{name}" for name in names)
                if not names:
                    found.append(path)
    return found


def _is_folder(place: Path) -> bool:
    return place.is_dir() and not place.is_symlink()


def _thin(saved: Path, paths: list[str]) -> None:
    for path in paths:
        if _is_folder(saved / path):
            shutil.rmtree(saved / path, ignore_errors=True)
        else:
            with suppress(OSError):
                (saved / path).unlink()
    for folder in sorted({"", *(folder for path in paths for folder in ancestors(path))}, reverse=True):
        with suppress(OSError):
            (saved / folder).rmdir()


def discard_unused(task: Task) -> None:
    """For a worktree in which no agent was ever started."""
    checkout = WorkTree(task.checkout)
    tasks = Tasks(checkout.root)
    branch = f"refs/heads/{task.branch}"
    git_baseline.agree_on_removal(task.checkout, task.worktree, str(checkout.git_path(branch).resolve()))
    with tasks.turn("worktrees"):
        checkout.run("worktree", "remove", "--force", task.worktree)
    checkout.run("update-ref", "-d", branch)
    tasks.forget(task)


def reopen(task: Task, config: Config, tell: making.Tell) -> None:
    checkout = WorkTree(task.checkout)
    tasks = Tasks(checkout.root)
    if os.path.isdir(task.worktree):
        raise RefusedError(f"task {task.id} still has its worktree: {task.worktree}")
    if not checkout.commit_of(f"refs/heads/{task.branch}") and not checkout.commit_of(task.tip or task.base):
        raise RefusedError(f"{task.branch} is gone, and git has pruned its commits")
    went_unsaved = _went_unsaved(task)
    with tasks.turn("worktrees"):
        checkout.attempt("worktree", "remove", "--force", task.worktree)
        making.add_worktree(task, task.tip or task.base)
    if went_unsaved:
        run = task.runs[-1] if task.runs else task.id
        advice = f"`sssf log {run}` lists its checkpoints, and `sssf restore {run} --to N` brings back the files of one"
        tell(
            Noticed(f"The worktree was removed without `sssf drop`, so only its commits are back. {advice}.", "warning")
        )
    task.went_unsaved = False
    task.stage = Stage.OPEN
    task.closed = 0
    tasks.save(task)
    root = Path(task.worktree)
    # A submodule's history is only of use with its checkout, which git must make anew.
    if task.saved.is_dir() and not (task.saved / ".git-modules").exists():
        shutil.copytree(task.saved, root, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(task.saved)
    making.prepare(task, config, tell, check=lambda: None, is_new=False)
    # What was uncommitted is so again, and will land under the user's name and the task's message.
    tree = WorkTree(root)
    while tree.run("log", "-1", "--no-show-signature", "--format=%s") in _keeping_messages(task):
        tree.run("reset", "--quiet", "HEAD~")
    tasks.save(task)


def expire(tasks: Tasks, max_age_days: float) -> None:
    """What was saved of a removed worktree goes at the age at which its run's snapshots do. Its branch stays."""
    for task in tasks.all():
        if task.stage is not Stage.OPEN and time.time() - task.closed > max_age_days * _DAY:
            for saved in (task.saved, *task.saved.parent.glob(f"{task.saved.name}.[0-9]*")):
                shutil.rmtree(saved, ignore_errors=True)
            tasks.forget(task)
