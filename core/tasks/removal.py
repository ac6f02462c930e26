"""Removing a task's worktree without losing anything in it, and bringing it back."""

import filecmp
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import ancestors
from sssf.core.base.protocol.events import Noticed
from sssf.core.base.system.git.user import WorkTree
from sssf.core.config.loading import Config
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.git import baseline as git_baseline
from sssf.core.tasks import blockers, creation, work
from sssf.core.tasks.task import Stage, Task, Tasks

_DAY = 86400
_SAVED_MODULES = ".git-modules"


def drop(task: Task, config: Config) -> None:
    """Uncommitted work goes onto the branch, which is kept unless it has nothing of its own."""
    if not os.path.exists(f"{task.worktree}/.git"):
        task.went_unsaved = _was_removed_by_others(task)
        remove(task, config, Stage.DROPPED)
        return
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace, workspace.exclusive("a drop"):
        blockers.require_own_branch(task, tree)
        if reason := blockers.other_user_of(task, config):
            raise RefusedError(f"nothing was dropped: {reason}")
        pending = work.uncommitted(tree, config, task.prepared)
        # Neither the branch nor the index changes yet, so a drop that fails leaves the task as it was.
        tip = tree.commit_aside_if_changed(work.tree_with(tree, work.Uncommitted()), "HEAD", task.staged_subject)
        tip = tree.commit_aside_if_changed(work.tree_with(tree, pending), tip, task.unstaged_subject)
        remove(task, config, Stage.DROPPED, tip, pending.paths)


def _was_removed_by_others(task: Task) -> bool:
    is_missing = not os.path.isdir(task.worktree) and not task.saved.exists()
    return task.went_unsaved or (task.stage is Stage.OPEN and is_missing)


def has_unmerged_commits(task: Task) -> bool:
    checkout = WorkTree(task.checkout)
    if not (tip := checkout.commit_of(f"refs/heads/{task.branch}")):
        return False
    others = filter(None, (checkout.commit_of(task.base), work.tip_of_target(task)))
    return bool(checkout.run("rev-list", "-1", tip, "--not", *others, "--"))


def remove(task: Task, config: Config, stage: Stage, tip: str = "", committed: Sequence[str] = ()) -> None:
    """`tip` is a commit to move the branch to, and `committed` are the uncommitted files that it has.

    One rename moves the folder aside whole. Before it nothing has changed, and after it `finish` can do the rest.
    """
    began = time.time_ns()
    task.tip = tip or WorkTree(task.checkout).commit_of(f"refs/heads/{task.branch}") or task.tip
    task.modules_to_save = ""
    replaceable: list[str] = []
    if os.path.exists(f"{task.worktree}/.git"):
        tree = WorkTree(task.worktree)
        if work.has_work_in_submodules(tree):
            task.modules_to_save = str(tree.git_path("modules"))
        replaceable = [*_in_git(task, tree, committed), *_replaceable_untracked(task, tree, config)]
    task.closing_as = stage
    task.save()
    if os.path.isdir(task.worktree):
        if task.saved.exists():
            task.saved.rename(f"{task.saved}.{time.time_ns()}")
        os.rename(task.worktree, task.saved)
    finish(task)
    _delete(task.saved, replaceable, unless_changed_after=began)


def finish(task: Task) -> None:
    """Close a task whose folder has been moved aside. Safe to repeat."""
    assert task.closing_as
    checkout = WorkTree(task.checkout)
    branch = f"refs/heads/{task.branch}"
    current = checkout.commit_of(branch)
    if (
        current != task.tip
        and checkout.commit_of(task.tip)
        and (not current or checkout.is_ancestor(current, task.tip))
    ):
        checkout.run("update-ref", "-m", f"sssf drop {task.id}", branch, task.tip, current)
    if task.modules_to_save and os.path.isdir(task.modules_to_save):
        shutil.copytree(task.modules_to_save, task.saved / _SAVED_MODULES, symlinks=True, dirs_exist_ok=True)
    (task.saved / ".git").unlink(missing_ok=True)
    with Tasks(checkout.root).lock("worktrees"):
        checkout.attempt("worktree", "remove", "--force", "--force", task.worktree)
    if not has_unmerged_commits(task) and not checkout.holder_of(task.branch):
        _delete_branch(task, checkout)
    task.stage = task.closing_as
    task.closing_as = None
    task.is_landing = False
    task.closed = time.time()
    task.save()


def _delete_branch(task: Task, checkout: WorkTree) -> None:
    branch = f"refs/heads/{task.branch}"
    git_baseline.agree_on_removal(task.checkout, task.worktree, str(checkout.git_path(branch).resolve()))
    checkout.attempt("update-ref", "-d", branch)


def _in_git(task: Task, tree: WorkTree, committed: Sequence[str]) -> Iterator[str]:
    """The files that the task's branch has, and the submodules that can be fetched again."""
    dirty = {each.path for each in tree.dirty()}
    # Any other tag is a flag that hides an edit from `git status`.
    tracked = {line.removeprefix("H ") for line in tree.names("ls-files", "-v") if line.startswith("H ")}
    submodules = set(tree.submodules())
    for path in (tracked - dirty).union(committed):
        place = tree.root / path
        if not _is_folder(place):
            yield path
        elif path in submodules:
            # One that was made in place has its history inside it, in a .git folder.
            is_fetched = (place / ".git").is_file() and not task.modules_to_save
            if is_fetched or not any(place.iterdir()):
                yield path


def _replaceable_untracked(task: Task, tree: WorkTree, config: Config) -> Iterator[str]:
    """What a tool certainly makes again, and copies of the checkout's files. A name such as logs/ proves nothing."""
    is_rebuilt = work.rebuilt_folder_test(config)
    pending = [path.removesuffix("/") for path in tree.names("ls-files", "--others", "--directory")]
    while pending:
        path = pending.pop()
        place = tree.root / path
        if not _is_folder(place):
            original = Path(task.checkout, path)
            is_copy = place.is_file() and original.is_file() and filecmp.cmp(place, original, shallow=False)
            # The checkout's file may be a link to this one.
            if (is_copy and original.resolve() != place) or place == config.data_dir / ".gitignore":
                yield path
        elif is_rebuilt(path):
            yield path
        elif not (place / ".git").exists():
            with suppress(OSError):
                names = os.listdir(place)
                pending += (f"{path}/{name}" for name in names)
                if not names:
                    yield path


def _is_folder(place: Path) -> bool:
    return place.is_dir() and not place.is_symlink()


def _delete(saved: Path, paths: list[str], unless_changed_after: int) -> None:
    for path in paths:
        place = saved / path
        with suppress(OSError):
            if place.parent.resolve() != place.parent or place.lstat().st_ctime_ns > unless_changed_after:
                continue
            if _is_folder(place):
                shutil.rmtree(place, ignore_errors=True)
            else:
                place.unlink()
    for folder in sorted({"", *(folder for path in paths for folder in ancestors(path))}, reverse=True):
        with suppress(OSError):
            (saved / folder).rmdir()


def discard_unused(task: Task) -> None:
    """Removes a task in which no agent was ever started."""
    checkout = WorkTree(task.checkout)
    tasks = Tasks(checkout.root)
    with tasks.lock("worktrees"):
        checkout.run("worktree", "remove", "--force", task.worktree)
    _delete_branch(task, checkout)
    tasks.forget(task)


def reopen(task: Task, config: Config, notify: creation.Notify) -> None:
    checkout = WorkTree(task.checkout)
    if os.path.isdir(task.worktree):
        raise RefusedError(f"task {task.id} still has its worktree: {task.worktree}")
    if not checkout.commit_of(f"refs/heads/{task.branch}") and not checkout.commit_of(task.tip or task.base):
        raise RefusedError(f"{task.branch} is gone, and git has pruned its commits")
    went_unsaved = _was_removed_by_others(task)
    with Tasks(checkout.root).lock("worktrees"):
        checkout.attempt("worktree", "remove", "--force", task.worktree)
        creation.add_worktree(task, task.tip or task.base)
    if went_unsaved:
        run = task.runs[-1] if task.runs else task.id
        advice = (
            f"`sssf log {run}` lists its checkpoints, and `sssf restore {run} --to N --all` brings one's files back"
        )
        text = f"The worktree was removed without `sssf drop`, so only its commits are back. {advice}."
        notify(Noticed(text, "warning"))
    task.went_unsaved = False
    task.stage = Stage.OPEN
    task.closed = 0
    task.save()
    root = Path(task.worktree)
    # A submodule's history is only of use with its checkout, which git must make anew.
    if task.saved.is_dir() and not (task.saved / _SAVED_MODULES).exists():
        shutil.copytree(task.saved, root, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(task.saved)
    creation.prepare(task, config, notify, raise_if_stopped=lambda: None, is_new=False)
    # What was unstaged or staged is so again, and will land under the user's name and the task's message.
    tree = WorkTree(root)
    for subject, mode in ((task.unstaged_subject, "--mixed"), (task.staged_subject, "--soft")):
        if tree.run("log", "-1", "--no-show-signature", "--format=%s") == subject:
            tree.run("reset", "--quiet", mode, "HEAD~")
    task.save()


def expire(tasks: Tasks, max_age_days: float) -> None:
    """What was saved of a removed worktree goes at the same age as its run's snapshots. Its branch stays."""
    for task in tasks.all():
        if task.stage is not Stage.OPEN and time.time() - task.closed > max_age_days * _DAY:
            for saved in (task.saved, *task.saved.parent.glob(f"{task.saved.name}.[0-9]*")):
                shutil.rmtree(saved, ignore_errors=True)
            tasks.forget(task)
