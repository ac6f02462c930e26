"""What keeps a task from landing, or its worktree from being removed."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import ancestors
from sssf.core.base.system import open_files
from sssf.core.base.system.git.user import WorkTree
from sssf.core.base.system.lazy_psutil import psutil
from sssf.core.config.loading import Config
from sssf.core.engine.commit.committer import listed
from sssf.core.tasks import work
from sssf.core.tasks.task import Task

_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
# These may sit in a folder without working in it. Whatever a shell runs there is seen by itself.
_IDLE_PROGRAMS = re.compile(r"(ba|da|z|k|t?c|fi)?sh|nu|pwsh|tmux.*|screen|gitstatusd.*|sssf")
_EXIT_WAIT_SECONDS = 1


class RefusalCause(StrEnum):
    CONFLICT = "conflict"
    CHECK = "check"
    COMMIT = "commit"
    LINK = "link"
    SUBMODULE = "submodule"
    OVERLAP = "overlap"
    IN_USE = "in_use"
    GIT = "git"

    @property
    def agent_can_mend(self) -> bool:
        return self in (RefusalCause.CONFLICT, RefusalCause.CHECK, RefusalCause.COMMIT, RefusalCause.LINK)


class LandingRefused(RefusedError):
    """Nothing in the checkout has changed."""

    def __init__(self, cause: RefusalCause, reason: str, files: Sequence[str] = ()) -> None:
        super().__init__(f"nothing was landed: {reason}")
        self.cause = cause
        self.reason = reason
        self.files = list(files)


def require_own_branch(task: Task, tree: WorkTree) -> None:
    """If the agent went on to a branch of its own, the task's is moved there and checked out. The agent's stays."""
    if operation := tree.operation:
        raise RefusedError(f"a {operation} is in progress in {tree.root}. Finish it there, or abort it.")
    if tree.branch == task.branch:
        return
    if not _continues_the_task(task, tree):
        raise RefusedError(f"{tree.root} is no longer on {task.branch}. Go there, and `git switch {task.branch}`.")
    tree.run("update-ref", "-m", f"sssf: take over {tree.branch}", f"refs/heads/{task.branch}", "HEAD")
    tree.run("symbolic-ref", "HEAD", f"refs/heads/{task.branch}")


def _continues_the_task(task: Task, tree: WorkTree) -> bool:
    """Whether the worktree is on a branch that was made during the task, and has all that the task's own has."""
    if not tree.branch or not tree.commit_of("HEAD"):
        return False
    log = tree.attempt(
        "log", "-g", "--date=unix", "--no-show-signature", "--format=%gd", f"refs/heads/{tree.branch}", "--"
    )
    dates = re.findall(r"@\{(\d+)\}$", log.out, re.MULTILINE)
    own_tip = tree.commit_of(f"refs/heads/{task.branch}")
    if not own_tip:
        # The task's branch was renamed.
        return tree.branch != task.onto
    if tree.branch == task.onto or (dates and int(dates[-1]) < int(task.created)):
        return False
    return "+" not in tree.run("cherry", "HEAD", own_tip, task.base)


def check_work(task: Task, config: Config, paths: list[str], nested_repositories: list[str]) -> None:
    """Raises if landing these paths as they are in the worktree would break the branch."""
    tree = WorkTree(task.worktree)
    unresolved = (path for path in task.unresolved if (tree.root / path).is_file())
    if marked := [path for path in unresolved if _CONFLICT_MARKER.search((tree.root / path).read_bytes())]:
        raise LandingRefused(RefusalCause.CONFLICT, f"conflict markers remain in {listed(marked)}", marked)
    if links := [path for path in paths if work.link_into(tree.root, path, task.checkout, task.worktree)]:
        reason = f"{listed(links)} would land as a link to this machine's checkout or to the worktree."
        raise LandingRefused(
            RefusalCause.LINK, f"{reason} Make it a relative link within the project, or remove it.", links
        )
    if submodules := list(_submodules_with_unshared_work(task, config, paths)):
        reason = f"the task has work in the submodule {listed(submodules)} that nobody else could get."
        raise LandingRefused(RefusalCause.SUBMODULE, f"{reason} Commit and push it there, or discard it.", submodules)
    if nested_repositories:
        reason = f"{listed(nested_repositories)} is a repository of its own, so its files cannot land."
        advice = "Remove its .git to land them, or have git ignore the folder."
        raise LandingRefused(RefusalCause.SUBMODULE, f"{reason} {advice}", nested_repositories)


def _submodules_with_unshared_work(task: Task, config: Config, paths: list[str]) -> Iterator[str]:
    tree = WorkTree(task.worktree)
    if not (folders := tree.submodules()):
        return
    changes = work.changes_in_submodules(tree, config)
    with_changes = {top for path, stat in changes.items() if task.prepared.get(path) != stat for top in ancestors(path)}
    for folder in folders:
        if folder in with_changes or (folder in paths and _has_unshared_commit(task, folder)):
            yield folder


def _has_unshared_commit(task: Task, folder: str) -> bool:
    """Whether the submodule is at a commit that neither a remote nor the checkout has."""
    submodule = WorkTree(Path(task.worktree, folder))
    if not (submodule.root / ".git").exists():
        return False
    commit = submodule.run("rev-list", "-1", "HEAD", "--not", "--remotes", "--tags")
    original = WorkTree(Path(task.checkout, folder))
    return bool(commit) and not ((original.root / ".git").exists() and original.commit_of(commit))


def check_overlap(where: Path | None, paths: list[str]) -> None:
    """`where` is the work tree that has the target branch checked out."""
    if where and (overlap := files_in_the_way(WorkTree(where), paths)):
        reason = f"it would overwrite your own {listed(overlap)} in {where}."
        raise LandingRefused(RefusalCause.OVERLAP, f"{reason} Commit, stash or move that, and land again.", overlap)


def files_in_the_way(tree: WorkTree, paths: list[str]) -> list[str]:
    """The uncommitted and ignored files that writing these paths would overwrite."""
    incoming = set(paths)
    folders = {folder for path in paths for folder in ancestors(path)}
    tracked = set(tree.names("ls-files"))
    found = {each.path for each in tree.dirty() if each.path in incoming or each.path in folders}
    for path in (incoming | folders) - tracked:
        place = tree.root / path
        if place.parent.resolve() != place.parent:
            continue
        if place.is_symlink() or place.is_file():
            found.add(path)
        elif path in incoming and place.is_dir():
            found.update(tree.names("ls-files", "--others", "--", f":(literal){path}"))
    return sorted(found)


def other_user_of(task: Task, config: Config) -> str:
    """Says which other program is working in the worktree, if any. One that is just exiting gets a moment."""
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    while (found := _writer(task, config) or _program_running_in(task.worktree)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return found and f"{found} in {task.worktree}. Wait for it, or end it."


def _writer(task: Task, config: Config) -> str:
    is_rebuilt = work.rebuilt_folder_test(config)
    for path, program in open_files.writers_below(task.worktree).items():
        if program != "sssf" and not any(map(is_rebuilt, ancestors(path))):
            return f"{program} is writing {path}"
    return ""


def _program_running_in(folder: str) -> str:
    """Such a program may write at any moment, with no file open now."""
    this = psutil.Process()
    ours = {this, *this.parents()}
    with suppress(OSError):
        if Path.cwd().is_relative_to(folder):
            # The rest of our own pipeline was started there too.
            ours.update(this.parent().children())  # type: ignore[union-attr]
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_inside = f"{process.cwd()}{os.sep}".startswith(f"{folder}{os.sep}")
            if is_inside and process not in ours and not _IDLE_PROGRAMS.fullmatch(process.name()):
                return f"{process.name()} (process {process.pid}) is running"
    return ""
