"""A landing or a drop is whole or absent, at whichever step it is killed or fails."""

import errno
import itertools
import os
import subprocess
from contextlib import suppress

import psutil
import pytest
from task_support import EDIT, MOVE, inside, refused, worked

from sssf.core.api import worktrees
from sssf.core.base.system.git.user import WorkTree
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import actions
from sssf.core.store.state.ledger import Ledger
from sssf.core.tasks import rebase
from sssf.core.tasks.task import Tasks
from support import CONFIG, wait_for

WRITING_COMMANDS = {"update-index", "commit", "rebase", "merge", "update-ref", "checkout", "cherry-pick", "reset"}
KILLED = 9


def cut_short(action, step, failure):
    """Runs the action in a child, which dies or meets a full disk at its `step`th write. False if it had fewer."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == KILLED
    writes = 0

    def before(owner, name, is_write=lambda *arguments: True):
        original = getattr(owner, name)

        def counted(*arguments, **named):
            nonlocal writes
            if is_write(*arguments) and (writes := writes + 1) == step:
                if failure == "kill":
                    os._exit(KILLED)
                raise OSError(errno.ENOSPC, "No space left on device")
            return original(*arguments, **named)

        setattr(owner, name, counted)

    try:
        before(WorkTree, "attempt", lambda _, *words: bool(WRITING_COMMANDS & {*words}) or "remove" in words)
        before(Tasks, "save")
        before(Ledger, "save_all")
        before(os, "rename")
        action()
    finally:
        os._exit(KILLED if writes >= step else 0)


def each_step(tmp_path, action, failure):
    """Yields once for each step at which the action can be cut short, starting from the same files each time."""
    subprocess.run("mkdir first; cp -a repo state first", shell=True, cwd=tmp_path, check=True)
    for step in itertools.count(1):
        if not cut_short(action, step, failure):
            assert step > 6
            return
        yield step
        subprocess.run("rm -rf repo state; cp -a first/* .", shell=True, cwd=tmp_path, check=True)


@pytest.mark.parametrize("failure", ["kill", "full disk"])
def test_a_landing_at_every_step(repo, tmp_path, failure):
    task = worked(repo, f"{EDIT}; echo only copy > .env")
    repo.sh(f"{MOVE}; echo mine >> lib/tax.py")
    before = repo.files()
    outcomes = []
    for step in each_step(tmp_path, lambda: worktrees.land(task), failure):
        found = repo.files()
        if Tasks(repo.root).open():
            worktrees.land(task)
        assert found in (before, repo.files()), step
        outcomes.append(found == before)
        assert repo.sh("git status -s; git branch; git worktree list | wc -l; git show --format= --name-status") == (
            " M lib/tax.py\n* main\n1\nM\tlib/cart.py\nA\tlib/new/n.py\nD\tnotes/todo.md\n"
        ), step
        assert (task.saved / ".env").read_text() == "only copy\n"
        with Workspace(repo.root) as workspace:
            assert [action.verb for action in actions(workspace.ledger)] == ["land"], step
    assert set(outcomes) == {True, False}


@pytest.mark.parametrize("failure", ["kill", "full disk"])
def test_a_drop_at_every_step(repo, tmp_path, failure):
    task = worked(repo, f"{EDIT}; git add lib; echo later >> lib/cart.py; echo only copy > .env")
    tree = inside(task)
    before = tree.git("status", "-sb", "--ignored"), tree.read("lib/cart.py")
    for step in each_step(tmp_path, lambda: worktrees.drop(task), failure):
        if not tree.root.exists():
            worktrees.reopen(task)
        assert (tree.git("status", "-sb", "--ignored"), tree.read("lib/cart.py")) == before, step


def test_a_hand_back_at_every_step(repo, tmp_path):
    task = worked(repo, "echo task > lib/tax.py; rm -r notes")
    repo.sh("echo user > lib/tax.py; git commit -qam user")
    refused(task)
    task = worktrees.find(repo.root, "t1")
    for step in each_step(tmp_path, lambda: rebase.prepare_hand_back(task), "kill"):
        assert refused(task).files == ["lib/tax.py"], step
        assert "task" in inside(task).read("lib/tax.py") and not inside(task).has("notes/todo.md")


STOP_ONCE = "test -e $OUT/stopped && exit; echo $PPID > $OUT/stopped; sleep 60"


IN_CHECKOUT = 'test "$PWD" = $OUT/repo || exit 0; '


MOMENTS = {
    "commit": ("pre-commit", STOP_ONCE),
    "check": ("check", STOP_ONCE),
    "files written": ("reference-transaction", IN_CHECKOUT + f"grep -q heads/main || exit 0; {STOP_ONCE}"),
    "branch moved": ("post-merge", STOP_ONCE),
}


@pytest.mark.parametrize(("hook", "script"), MOMENTS.values(), ids=MOMENTS)
def test_a_landing_that_is_killed_together_with_git(repo, tmp_path, hook, script):
    repo.configure(
        CONFIG + f"checks: {{test: 'test ! -e {repo.root}/.git/hooks/check || {repo.root}/.git/hooks/check'}}"
    )
    worked(repo, EDIT)
    repo.sh(f"{MOVE}; echo mine >> lib/tax.py")
    before = repo.files()
    repo.write(f".git/hooks/{hook}", f"#!/bin/sh\n{script}\n")
    repo.sh(f"chmod +x .git/hooks/{hook}")
    with repo.spawn("land", "t1", "--yes", stderr=subprocess.DEVNULL) as landing:
        wait_for((tmp_path / "stopped").exists)
        family = [psutil.Process(landing.pid), *psutil.Process(landing.pid).children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    repo.sh(f"rm .git/hooks/{hook}")
    if hook == "reference-transaction":
        repo.sssf("recover", "--yes")
        assert repo.files() == before and repo.git("status", "--porcelain") == " M lib/tax.py\n"
    again = repo.sssf("land", "t1", "--yes")
    assert again.status == 0, again.err
    assert repo.git("status", "--porcelain") == " M lib/tax.py\n" and repo.git("rev-list", "--count", "HEAD") == "4\n"
    assert "task" in repo.read("lib/cart.py") and repo.git("branch") == "* main\n"
    assert repo.sssf("undo", "--yes").status == 0 and repo.files() == before
