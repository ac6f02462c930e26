"""Landing a task: all of it or none, with the user's own work left as it is."""

import json
import subprocess
import threading
from pathlib import Path

import pytest
from git_support import breaches, guarding, lost, roll_back
from task_support import EDIT, MOVE, worked

from sssf.core.api import worktrees
from support import CONFIG, Repo, wait_for


def test_a_landing_leaves_the_user_s_work_and_can_be_undone(repo):
    repo.configure(
        CONFIG + "checks: {test: 'grep -q user lib/cart.py && grep -q task lib/cart.py && touch $OUT/ran x'}"
    )
    run = repo.exec(EDIT, "anyone", "--worktree").json["run_id"]
    repo.sh(f"{MOVE}; echo s >> lib/tax.py; git add lib; echo u >> lib/tax.py; echo A=1 > .env; echo d > draft")
    status = repo.git("status", "--porcelain", "--ignored")
    before = repo.files(), repo.git("rev-parse", "HEAD"), repo.git("ls-files", "-s")
    shown = repo.sssf("land", run)
    assert shown.status == 2 and "1 new commit" in shown.err and "Run the check" in shown.err
    assert repo.sssf("land", run, "--yes").status == 0 and repo.has("../ran")
    assert repo.git("status", "--porcelain", "--ignored") == status and repo.git("branch") == "* main\n"
    assert repo.git("log", "-1", "--format=%(trailers)").split() == ["Sssf-Run:", run, "Sssf-Actor:", "op@example.com"]
    assert repo.git("show", "--format=", "--name-only").split() == ["lib/cart.py", "lib/new/n.py", "notes/todo.md"]
    assert len(repo.git("worktree", "list").splitlines()) == 1 and "+task" in repo.sssf("diff", run).out
    assert "landed already" in repo.sssf("land", run, "--yes").err
    after = repo.everything()
    assert repo.sssf("undo", "--yes").status == 0
    assert (repo.files(), repo.git("rev-parse", "HEAD"), repo.git("ls-files", "-s")) == before
    assert "sssf reopen" in repo.sssf("land", run, "--yes").err
    repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    assert repo.sssf("undo", "--yes").status == 0 and repo.everything() == after


def test_work_that_was_brought_along_does_not_land(repo):
    repo.sh("echo mine >> lib/tax.py; echo draft > draft")
    task = worked(
        repo, "cat lib/tax.py draft > seen; touch .bashrc; mkdir __pycache__; touch __pycache__/a", with_changes=True
    )
    assert worktrees.land(task).paths == ["seen"]
    assert (
        repo.read("seen") == "RATE = 1\nmine\ndraft\n"
        and repo.git("status", "--porcelain") == " M lib/tax.py\n?? draft\n"
    )


def test_it_lands_on_its_own_branch_whatever_is_checked_out_and_revives_no_dropped_commit(repo):
    repo.sh("touch regretted; git add -A; git commit -qm regretted")
    task = worked(repo, "touch one; git add one; git commit -qm one; touch two")
    repo.sh("git reset -q --hard HEAD~; git switch -qc other")
    assert worktrees.land(task).paths == ["one", "two"]
    assert not repo.has("one") and "regretted" not in repo.git("log", "main")
    assert repo.git("rev-list", "--count", "main") == "3\n"
    assert repo.sssf("undo", "--yes").status == 0 and repo.git("rev-list", "--count", "main") == "1\n"


def test_it_lands_after_the_repository_is_renamed_and_from_inside_its_worktree(repo, tmp_path):
    task = worked(repo, EDIT)
    repo.sssf("exec", "--", "true")
    moved = Repo(repo.root.rename(tmp_path / "moved"))
    assert worktrees.patch(worktrees.find(moved.root, "t1"))
    assert Repo(Path(task.worktree)).sssf("land", "t1", "--yes").status == 0
    assert moved.has("lib/new/n.py")


def test_sha256_and_awkward_names(tmp_path):
    repo = Repo.create(tmp_path / "repo", "--object-format=sha256")
    task = worked(repo, r"touch $'caf\xe9' '*' ' a' $'b\n'; ln -s lib link")
    repo.sh(MOVE)
    assert worktrees.land(task).paths == [" a", "*", "b\n", "caf\udce9", "link"] and repo.has("caf\udce9")


def test_another_run_sees_no_loss_in_a_landing(repo):
    repo.sh("echo mine >> lib/tax.py")
    task = worked(repo, "touch one; git add one; git commit -qm one", with_changes=True)
    with guarding(Repo(Path(worked(repo, "", "t2").worktree))) as guard:
        worktrees.land(task)
        changes = roll_back(guard)
    assert not breaches(changes) and not lost(changes)


@pytest.mark.timeout(600)
def test_four_tasks_beside_a_user_who_keeps_working(repo, tmp_path):
    repo.sh("echo old >> notes/todo.md; git stash -q")
    processes = []
    for number in range(4):
        # The last two cannot both land.
        edit = f"echo {number} > lib/tax.py" if number >= 2 else f"sed -i 's/^line {number * 4 + 1}$/task/' lib/cart.py"
        commit = "git add -A; git commit -qm own;" if number % 2 else ""
        script = f"touch $OUT/up{number}; {edit}; {commit} until [ -e $OUT/go ]; do sleep .3; done; touch new{number}"
        options = ("--json", "--worktree", "--agent", "author", "--on-breach", "stop")
        processes.append(repo.spawn("exec", *options, "--", "sh", "-c", script, stdout=subprocess.PIPE))
    rounds = []
    done = threading.Event()

    def work():
        while not done.wait(0.3):
            number = len(rounds)
            repo.sh(
                f"echo {number} >> diary; git add diary; git commit -qm diary diary; echo {number} >> notes/todo.md"
            )
            repo.sh(
                f"git stash -q; git stash pop -q; git branch b{number}; git branch -qd b{number}; git config my.n {number}"
            )
            rounds.append(number)

    user = threading.Thread(target=work)
    user.start()
    try:
        wait_for(lambda: len(list(tmp_path.glob("up?"))) == 4 and len(rounds) > 2, 400)
        assert user.is_alive()
    finally:
        done.set()
        user.join()
        repo.sh("git stash -q; git stash pop -q stash@{1}; git commit -qam old; touch $OUT/go")
        reports = [json.loads(process.communicate()[0]) for process in processes]
    changes = [change for report in reports for change in report["phases"][0]["changes"]]
    assert [report["status"] for report in reports] == ["success"] * 4
    assert not [change for change in changes if change["breach"] or change["discarded_work"]]
    repo.sh("git checkout -q stash -- notes; git stash drop -q")
    landings = [repo.spawn("land", report["run_id"], "--yes", "--json", stdout=subprocess.PIPE) for report in reports]
    results = [json.loads(process.communicate()[0]) for process in landings]
    (conflict,) = (result for result in results if result["status"] != "success")
    assert (conflict["cause"], conflict["files"]) == ("conflict", ["lib/tax.py"])
    assert repo.read("lib/cart.py").count("task") == 2 and len(list(repo.root.glob("new?"))) == 3
    numbers = [str(number) for number in rounds]
    assert repo.read("diary").split() == numbers == repo.read("notes/todo.md").splitlines()[1:]
    assert repo.git("status", "--porcelain") == "M  notes/todo.md\n"
    assert [task.id for task in worktrees.tasks(repo.root)] == [conflict["run_id"]]
