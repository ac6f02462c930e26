"""Landing a task: all of it or none, with the user's own work left as it is."""

import json
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from git_support import breaches, guarding, lost, roll_back

from sssf.core.api import worktrees
from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.config.loading import Config
from sssf.core.tasks import making
from sssf.core.tasks.task import Tasks
from support import CONFIG, SSSF, Repo, reply, scripted, wait_for

EDIT = "sed -i 's/^line 1$/task/' lib/cart.py; mkdir -p lib/new; echo n > lib/new/n.py; rm -r notes"
MOVE = "sed -i 's/^line 30$/user/' lib/cart.py; git commit -qm moved lib/cart.py"


def worked(repo, script, run="t1", with_changes=False):
    """A task as a run would leave it."""
    task = making.make(Config.load(repo.root), run, with_changes, None, lambda notice: None)
    Repo(Path(task.worktree)).sh(script)
    return task


def refused(task):
    with pytest.raises(RefusedError) as caught:
        worktrees.land(task)
    return caught.value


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


def test_checks_run_only_if_the_branch_has_moved_and_a_red_one_lands_nothing(repo):
    repo.configure(CONFIG + "checks: {test: 'echo tested >> lib/tax.py; echo broken; false'}")
    first = worked(repo, "touch one")
    second = worked(repo, "touch two", "t2")
    assert worktrees.land(first).paths == ["one"]
    before = repo.files(), repo.git("rev-parse", "HEAD")
    for _ in range(2):
        refusal = refused(second)
        assert (refusal.cause, refusal.files) == ("check", ["two"]) and "broken" in str(refusal)
    assert (repo.files(), repo.git("rev-parse", "HEAD")) == before
    assert "broken" in worktrees.hand_back(second).request


@pytest.mark.parametrize(
    ("does", "mine", "files"),
    [
        (EDIT, "echo mine >> lib/cart.py", ["lib/cart.py"]),
        (EDIT, "echo mine >> notes/todo.md; git add notes", ["notes/todo.md"]),
        (EDIT, "mkdir lib/new; echo mine > lib/new/n.py", ["lib/new/n.py"]),
        (EDIT, "echo mine > lib/new", ["lib/new"]),
        ("echo t > .env; git add -f .env", "echo mine > .env", [".env"]),
        ("echo t > out; git add -f out", "mkdir out; echo mine > out/data", ["out/data"]),
    ],
)
def test_an_overlap_with_the_user_s_files_changes_nothing(repo, does, mine, files):
    task = worked(repo, does)
    repo.sh(mine)
    before = repo.files(), repo.git("rev-parse", "HEAD"), repo.git("ls-files", "-s")
    assert worktrees.land_plan(task).overlap == files == refused(task).files
    assert (repo.files(), repo.git("rev-parse", "HEAD"), repo.git("ls-files", "-s")) == before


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


def test_a_submodule_is_saved_only_if_it_has_work_of_its_own(repo):
    repo.sh("git clone -q . $OUT/sub; git submodule -q add $OUT/sub vendor; git commit -qm vendor")
    clean = worked(repo, "git submodule -q update --init; touch one")
    busy = worked(repo, "git submodule -q update --init; echo x > vendor/draft; touch two", "t2")
    assert worktrees.land_plan(busy).left_out == ["vendor"]
    worktrees.land(clean)
    worktrees.land(busy)
    assert not clean.saved.exists() and (busy.saved / "vendor/draft").read_text() == "x\n"


def test_a_hook_that_refuses_the_commit_stops_the_landing(repo):
    task = worked(repo, EDIT)
    repo.sh("printf '#!/bin/sh\\necho lint; false' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    assert "lint" in str(refused(task)) and repo.has("notes/todo.md")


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


STOP_ONCE = "test -e $OUT/stopped && exit; echo $PPID > $OUT/stopped; sleep 60"
IN_CHECKOUT = 'test "$PWD" = $OUT/repo || exit 0; '
MOMENTS = {
    "commit": ("pre-commit", STOP_ONCE),
    "rebase": ("post-checkout", STOP_ONCE),
    "check": ("check", STOP_ONCE),
    "files written": ("reference-transaction", IN_CHECKOUT + f"grep -q heads/main || exit 0; {STOP_ONCE}"),
    "branch moved": ("post-merge", STOP_ONCE),
}


@pytest.mark.parametrize(("hook", "script"), MOMENTS.values(), ids=MOMENTS)
def test_a_landing_survives_a_kill(repo, tmp_path, hook, script):
    repo.configure(
        CONFIG + f"checks: {{test: 'test ! -e {repo.root}/.git/hooks/check || {repo.root}/.git/hooks/check'}}"
    )
    worked(repo, EDIT)
    repo.sh(f"{MOVE}; echo mine >> lib/tax.py")
    before = repo.files()
    repo.write(f".git/hooks/{hook}", f"#!/bin/sh\n{script}\n")
    repo.sh(f"chmod +x .git/hooks/{hook}")
    with subprocess.Popen([SSSF, "land", "t1", "--yes"], cwd=repo.root, stderr=subprocess.DEVNULL) as landing:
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


@pytest.mark.timeout(600)
def test_eight_tasks_beside_a_user_who_keeps_working(repo, tmp_path):
    repo.sh("echo old >> notes/todo.md; git stash -q")
    processes = []
    for number in range(8):
        # The last two cannot both land.
        edit = f"echo {number} > lib/tax.py" if number >= 6 else f"sed -i 's/^line {number * 4 + 1}$/task/' lib/cart.py"
        commit = "git add -A; git commit -qm own;" if number % 2 else ""
        script = f"touch $OUT/up{number}; {edit}; {commit} until [ -e $OUT/go ]; do sleep .3; done; touch new{number}"
        command = [
            SSSF,
            "exec",
            "--json",
            "--worktree",
            "--agent",
            "author",
            "--on-breach",
            "stop",
            "--",
            "sh",
            "-c",
            script,
        ]
        processes.append(subprocess.Popen(command, cwd=repo.root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE))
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
        wait_for(lambda: len(list(tmp_path.glob("up?"))) == 8 and len(rounds) > 2, 400)
        assert user.is_alive()
    finally:
        done.set()
        user.join()
        repo.sh("git stash -q; git stash pop -q stash@{1}; git commit -qam old; touch $OUT/go")
        reports = [json.loads(process.communicate()[0]) for process in processes]
    changes = [change for report in reports for change in report["phases"][0]["changes"]]
    assert [report["status"] for report in reports] == ["success"] * 8
    assert not [change for change in changes if change["breach"] or change["discarded_work"]]
    repo.sh("git checkout -q stash -- notes; git stash drop -q")
    landings = [
        subprocess.Popen([SSSF, "land", report["run_id"], "--yes", "--json"], cwd=repo.root, stdout=subprocess.PIPE)
        for report in reports
    ]
    results = [json.loads(process.communicate()[0]) for process in landings]
    (conflict,) = (result for result in results if result["status"] != "success")
    assert (conflict["cause"], conflict["files"]) == ("conflict", ["lib/tax.py"])
    assert repo.read("lib/cart.py").count("task") == 6 and len(list(repo.root.glob("new?"))) == 7
    numbers = [str(number) for number in rounds]
    assert repo.read("diary").split() == numbers == repo.read("notes/todo.md").splitlines()[1:]
    assert repo.git("status", "--porcelain") == "M  notes/todo.md\n"
    assert [task.id for task in worktrees.tasks(repo.root)] == [conflict["run_id"]]
