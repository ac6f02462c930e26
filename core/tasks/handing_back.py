"""Giving a task that would not land back to an agent."""

import os
from pathlib import Path

from sssf.core.base.errors import RefusedError
from sssf.core.engine.workspace import Workspace
from sssf.core.tasks import removal, work
from sssf.core.tasks.task import Task, Tasks
from sssf.core.tasks.work_tree import WorkTree


def prepare(task: Task) -> str:
    """Returns what to tell the agent.

    An agent may not rebase. So the branch is moved to where it must land, and the task's work is put on top of that
    as uncommitted changes, with git's markers where they conflict.
    """
    if not task.problem:
        raise RefusedError(f"task {task.id} has no failed landing to hand back. Try `sssf land {task.id}` first.")
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace, workspace.exclusive("handing a task back"):
        removal.require_own_branch(task, tree)
        tip = work.tip_of_target(task)
        if task.conflicts and tip and (fork := work.fork_point(task, tree, tip)) != tip:
            _replay(task, tree, fork, tip)
    asked = f"You were asked: {task.title}\n\nThat work is in this folder, but it could not be landed."
    if task.conflicts:
        names = "".join(f"- {path}\n" for path in task.unresolved or task.conflicts)
        advice = "Resolve each conflict so that both sides' intent survives, and remove the markers."
        return f"{asked} It conflicts with newer commits in:\n{names}\n{advice} Do not commit, stash or rebase."
    return f"{asked}\n\n{task.problem}\n\nMend that. Do not commit, stash or rebase."


def _replay(task: Task, tree: WorkTree, fork: str, tip: str) -> None:
    tasks = Tasks(Path(task.checkout))
    tree.stage(work.uncommitted(tree, work.config_of(task), task.prepared).unstaged)
    head = tree.commit_index(f"Uncommitted work of task {task.id}")
    whole = tree.commit_aside(f"{head}^{{tree}}", fork, f"task {task.id}")
    # On a detached HEAD, so that until the last step the branch has all the work, and a kill costs nothing.
    task.is_rebasing = task.is_landing = True
    tasks.save(task)
    tree.run("checkout", "--quiet", "--detach", tip)
    answer = tree.attempt("cherry-pick", "--no-commit", whole)
    task.unresolved = sorted(set(tree.names("diff", "--name-only", "--diff-filter=U")))
    if answer.status and not task.unresolved:
        tree.run("checkout", "--quiet", "--force", task.branch, "--")
        raise RefusedError(f"the conflict could not be laid out: {answer.complaint}")
    written = [path for path in tree.differing("--cached") if os.path.lexists(tree.root / path)]
    task.replayed = {path: work.stat_of(tree.root / path) for path in written}
    tree.run("reset", "--quiet")
    task.is_rebasing = task.is_landing = False
    tasks.save(task)
    tree.run("checkout", "--quiet", "-B", task.branch)
