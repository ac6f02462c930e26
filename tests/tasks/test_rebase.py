"""Rebasing a task, cleaning up after a rebase that stopped, and handing a conflict back."""

import os
import signal
from pathlib import Path

import pytest
from task_support import EDIT, MOVE, inside, refused, worked

from sssf.core.api import worktrees
from sssf.core.base.errors import UsageError
from sssf.core.tasks.task import Tasks
from support import Repo, reply, scripted, wait_for


def test_a_conflict_is_named_and_handed_back(repo):
    mend = f'echo "$PROMPT" > $OUT/prompt; echo both > lib/tax.py\n{reply(summary="merged")}'
    repo.configure({"agents": [{"name": "builder", **scripted(mend)}]})
    run = repo.exec("echo task > lib/tax.py; touch also", "builder", "--worktree").json["run_id"]
    repo.sh("echo user > lib/tax.py; git commit -qam user")
    before = repo.files(), repo.git("rev-parse", "HEAD")
    result = repo.sssf("land", run, "--yes", "--json")
    assert (result.status, result.json["cause"], result.json["files"]) == (1, "conflict", ["lib/tax.py"])
    assert (repo.files(), repo.git("rev-parse", "HEAD")) == before
    worktrees.hand_back(worktrees.find(repo.root, run))
    assert "markers remain in lib/tax.py" in str(refused(worktrees.find(repo.root, run)))
    mended = repo.sssf("hand-back", run)
    assert mended.status == 0 and "LOST" not in mended.err and "lib/tax.py" in repo.read("../prompt")
    assert repo.sssf("land", "last", "--yes").status == 0
    assert repo.read("lib/tax.py") == "both\n" and repo.has("also")


@pytest.mark.parametrize("program", ["", "no-such-cli"])
def test_no_conflict_is_laid_out_for_an_agent_that_cannot_start(repo, program):
    repo.configure({"agents": [{"name": "builder", "command": ["no-such-agent"]}]})
    task = worked(repo, "echo task > lib/tax.py")
    repo.sh("echo user > lib/tax.py; git commit -qam user")
    assert refused(task).cause == "conflict"
    task = worktrees.find(repo.root, task.id)
    task.program = program
    Tasks(repo.root).save(task)
    worktree = Repo(Path(task.worktree))
    before = worktree.files(), worktree.git("rev-parse", "HEAD")
    with pytest.raises(UsageError, match=program or "no-such-agent"):
        worktrees.hand_back(task)
    assert (worktree.files(), worktree.git("rev-parse", "HEAD")) == before


def stopped_in_rebase(repo, number):
    """Git has put back the file that the task deleted, and has not yet staged it."""
    repo.sh("echo '*.bin filter=slow' > .gitattributes; echo old > z.bin; git add -A; git commit -qm bin")
    task = worked(repo, f"{EDIT}; echo new > z.bin")
    repo.sh(MOVE)
    repo.git("config", "filter.slow.smudge", "test -e $OUT/in || { touch $OUT/in; sleep 60; }; cat")
    with repo.spawn("land", "t1", "--yes", start_new_session=True) as landing:
        # A shell may pass over a signal that comes between two commands.
        wait_for(lambda: "sleep" in repo.sh(f"pgrep -l -s {landing.pid}"))
        os.killpg(landing.pid, number)
    return task


def test_ctrl_c_in_the_rebase_leaves_the_task_on_its_branch(repo):
    task = stopped_in_rebase(repo, signal.SIGINT)
    assert inside(task).git("status", "--porcelain", "--branch") == "## sssf/t1\n"
    assert worktrees.land(task).paths == ["lib/cart.py", "lib/new/n.py", "notes/todo.md", "z.bin"]


def test_edits_after_a_killed_rebase_are_not_lost(repo):
    task = stopped_in_rebase(repo, signal.SIGKILL)
    inside(task).sh("echo mine >> lib/tax.py; echo on the wrong base >> lib/cart.py")
    landed = worktrees.land(task)
    assert repo.read("lib/tax.py").endswith("mine\n") and "task" in repo.read("lib/cart.py") and not repo.has("notes")
    aside = Repo(Path(landed.task.moved_aside))
    assert list(aside.files()) == ["lib", "lib/cart.py"] and "wrong base" in aside.read("lib/cart.py")
    assert str(aside.root) in landed.warning


def test_a_killed_rebase_that_the_user_aborts_lands_their_edit_and_no_leftovers(repo):
    task = stopped_in_rebase(repo, signal.SIGKILL)
    inside(task).sh("rm $(git rev-parse --git-path index.lock); git rebase --abort; sed -i 9imine lib/cart.py")
    assert inside(task).has("notes/todo.md")
    worktrees.land(task)
    assert "mine" in repo.read("lib/cart.py") and not repo.has("notes")


def test_an_ignored_file_that_the_rebase_would_overwrite_is_kept(repo):
    task = worked(repo, "touch one; echo only copy > .env")
    repo.sh("echo theirs > .env; git add -f .env; git commit -qm env")
    assert Path(worktrees.land(task).task.moved_aside, ".env").read_text() == "only copy\n"
