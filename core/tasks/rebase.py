"""Putting a task's work on top of newer commits, and cleaning up when git stops half-way."""

import os
from collections.abc import Iterable
from contextlib import suppress

from sssf.core.base.errors import EXPECTED, RefusedError
from sssf.core.base.model.entry import ancestors
from sssf.core.base.system.git.user import WorkTree
from sssf.core.engine.commit.committer import listed
from sssf.core.engine.workspace import Workspace
from sssf.core.tasks import blockers, work
from sssf.core.tasks.blockers import LandingRefused, RefusalCause
from sssf.core.tasks.task import Task

_REBASE_OPTIONS = ("--quiet", "--merge", "--no-autostash", "--no-autosquash", "--empty=drop")


def rebase(task: Task, tree: WorkTree, tip: str) -> None:
    """All of the task's work is committed. If this raises, the task is on its branch as it was."""
    fork = work.fork_point(task, tree, tip)
    if fork == tip:
        return
    _begin(task, tree, tip)
    try:
        # With rebase.updateRefs, a branch of the user's that points into the task would be moved as well.
        result = tree.attempt("-c", "rebase.updateRefs=false", "rebase", *_REBASE_OPTIONS, "--onto", tip, fork)
        conflicts = _conflicted(tree) if result.status else []
    finally:
        # If this fails too, the task stays marked, and the next command tries again.
        with suppress(*EXPECTED):
            clean_up(task, tree)
    if not result.status:
        return
    if not conflicts:
        raise LandingRefused(RefusalCause.GIT, f"the rebase failed.\n{result.error}")
    message = f"the task conflicts with {task.target_name} in {listed(conflicts)}."
    if not set(conflicts).isdisjoint(tree.differing(task.start, task.base)):
        message += " It builds on your uncommitted work, so commit that first."
    raise LandingRefused(RefusalCause.CONFLICT, message, conflicts)


def prepare_hand_back(task: Task) -> str:
    """Returns the prompt for the agent that is to mend a failed landing.

    The agent may be one that may not rebase. So the branch is moved to where it must land, and the task's work is put
    on top of that as uncommitted changes, with git's markers where they conflict.
    """
    if not task.problem:
        raise RefusedError(f"task {task.id} has no failed landing to hand back. Try `sssf land {task.id}` first.")
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace, workspace.exclusive("handing a task back"):
        blockers.require_own_branch(task, tree)
        tip = work.tip_of_target(task)
        if task.conflicts and tip and (fork := work.fork_point(task, tree, tip)) != tip:
            _write_conflicts(task, tree, fork, tip)
    asked = f"You were asked: {task.title}\n\nThat work is in this folder, but it could not be landed."
    if task.conflicts:
        names = "".join(f"- {path}\n" for path in task.unresolved or task.conflicts)
        advice = "Resolve each conflict so that both sides' intent survives, and remove the markers."
        return f"{asked} It conflicts with newer commits in:\n{names}\n{advice} Do not commit, stash or rebase."
    return f"{asked}\n\n{task.problem}\n\nMend that. Do not commit, stash or rebase."


def _write_conflicts(task: Task, tree: WorkTree, fork: str, tip: str) -> None:
    tree.stage(work.uncommitted(tree, work.config_of(task), task.prepared).unstaged)
    head = tree.commit_index(task.unstaged_subject)
    squashed = tree.commit_aside(f"{head}^{{tree}}", fork, f"task {task.id}")
    _begin(task, tree, tip)
    try:
        # On a detached HEAD, so that the branch has all the work until the last step.
        tree.run("update-ref", "--no-deref", "HEAD", head)
        tree.run("checkout", "--quiet", "--detach", tip)
        result = tree.attempt("cherry-pick", "--no-commit", squashed)
        task.unresolved = _conflicted(tree)
        if result.status and not task.unresolved:
            raise RefusedError(f"the conflict could not be written out: {result.error}")
        written = [path for path in tree.differing("--cached") if os.path.lexists(tree.root / path)]
        task.replayed = {path: work.stat_of(tree.root / path) for path in written}
        task.save()
        tree.run("reset", "--quiet")
        tree.run("checkout", "--quiet", "-B", task.branch)
    finally:
        clean_up(task, tree)


def _conflicted(tree: WorkTree) -> list[str]:
    return sorted(set(tree.names("diff", "--name-only", "--diff-filter=U")))


def _begin(task: Task, tree: WorkTree, tip: str) -> None:
    task.is_rebasing = True
    task.rebase_onto = tip
    task.save()
    # Git would overwrite an ignored file that is in its way, and would stop at any other untracked one.
    versions = _versions(task, tree)
    _remove(task, tree, blockers.files_in_the_way(tree, list(versions)), versions)


def clean_up(task: Task, tree: WorkTree, after_kill: bool = False) -> None:
    """Return to the task's branch after a rebase that may have stopped at any point. Safe to repeat.

    `git rebase --abort` would keep the files that git wrote but had not yet staged, and would discard what someone
    has edited since.
    """
    is_half_done = tree.operation in ("rebase", "cherry-pick") or not tree.branch
    versions = _versions(task, tree)
    if is_half_done:
        # HEAD stays detached until the files are right, which is how a repeat knows that they may not be.
        tree.run("update-ref", "--no-deref", "HEAD", f"refs/heads/{task.branch}")
        tree.attempt("rebase", "--quit")
        tree.run("reset", "--quiet")
        written = blockers.files_in_the_way(tree, list(versions))
        # Only after a kill has anyone had the time to edit one of them.
        _remove(task, tree, written, versions if after_kill else None)
        missing = set(tree.names("ls-files", "--deleted")) & versions.keys()
        tree.run("checkout-index", "--force", "--index", "-z", "--stdin", stdin="".join(f"{p}\0" for p in missing))
        tree.run("symbolic-ref", "HEAD", f"refs/heads/{task.branch}")
    else:
        # The rebase finished, or someone aborted it by hand, which leaves git's unstaged files behind.
        untracked = [each.path for each in tree.dirty() if each.is_untracked and each.path in versions]
        _remove(task, tree, [path for path in untracked if tree.blob_id(path) in versions[path]], versions)
    task.is_rebasing = False
    task.save()


def _versions(task: Task, tree: WorkTree) -> dict[str, set[str]]:
    """For each path that the rebase may write, the ids of its committed versions."""
    branch = f"refs/heads/{task.branch}"
    tip = task.rebase_onto or work.tip_of_target(task)
    options = ("--raw", "--no-abbrev", "--no-renames", "--no-relative")
    fields = tree.names("diff", *options, branch, tip, "--")
    fields += tree.names("log", *options, "--format=", "--no-show-signature", f"{tip}..{branch}", "--")
    versions: dict[str, set[str]] = {}
    for change, path in zip(fields[::2], fields[1::2], strict=True):
        _, _, old, new, _ = change.split()
        versions.setdefault(path, set()).update((old, new))
    return versions


def _remove(task: Task, tree: WorkTree, paths: Iterable[str], versions: dict[str, set[str]] | None) -> None:
    """Given `versions`, a file that is none of them may be someone's edit, so it is moved aside, not deleted."""
    for path in paths:
        place = tree.root / path
        if not place.is_symlink() and not place.is_file():
            continue
        if versions is None or not place.lstat().st_size or tree.blob_id(path) in versions.get(path, ()):
            place.unlink()
        else:
            place.rename(task.place_aside(path))
        for folder in ancestors(path):
            with suppress(OSError):
                (tree.root / folder).rmdir()
