"""Dropping and reopening a task, and what is saved of its worktree."""

import os
import time
from pathlib import Path

import pytest
from task_support import add_hook, inside, refused, worked

from sssf.core.api import worktrees
from sssf.core.tasks import removal
from sssf.core.tasks.task import Tasks
from support import Repo


def test_a_drop_saves_everything_and_can_be_reopened(repo):
    script = (
        "echo staged > lib/tax.py; git add lib; echo later >> lib/tax.py; echo new > lib/new.py; rm notes/todo.md;"
        "mkdir -p out/data node_modules/x; echo rows > out/data/results.db; touch node_modules/x/i.js"
    )
    repo.sh("printf 'node_modules/\ninner/\n' >> .gitignore; git commit -qam ignore")
    report = repo.exec(script, "anyone", "--worktree").json
    run, tree = report["run_id"], Repo(Path(report["worktree"]))
    tree.sh("echo K=1 > .env; git init -q inner; git -C inner commit -q --allow-empty -m only-here")
    status = tree.git("status", "--porcelain")
    before = {path: value for path, value in tree.files().items() if not path.startswith(("node_modules", "notes"))}
    assert repo.sssf("drop", run).status == 2 and tree.root.exists()
    dropped = repo.sssf("drop", run, "--yes", "--json").json
    assert dropped["branch_kept"] and not tree.root.exists() and len(repo.git("worktree", "list").splitlines()) == 1
    assert repo.git("show", f"sssf/{run}:lib/tax.py", f"sssf/{run}~:lib/tax.py") == "staged\nlater\nstaged\n"
    assert sorted(os.listdir(dropped["saved"])) == [".env", "inner", "out"]
    assert "+later" in repo.sssf("diff", run).out and "lib/new.py" in repo.sssf("show", run).out
    assert "sssf reopen" in repo.sssf("land", run, "--yes").err
    reopened = repo.sssf("reopen", run)
    assert reopened.status == 0 and "only its commits" not in reopened.err
    assert tree.git("status", "--porcelain") == status
    assert tree.files() == before and "only-here" in tree.sh("git -C inner log")
    assert repo.sssf("land", run, "--yes").status == 0
    assert repo.git("log", "--format=%an") == "Op\nOp\nOp\n" and repo.read("lib/new.py") == "new\n"


@pytest.mark.parametrize("is_dropped", [False, True])
def test_reopening_a_worktree_that_others_removed_says_how_to_get_its_files_back(repo, is_dropped):
    report = repo.exec("echo new > lib/new.py", "anyone", "--worktree").json
    run, tree = report["run_id"], Repo(Path(report["worktree"]))
    repo.git("worktree", "remove", "--force", str(tree.root))
    if is_dropped:
        assert repo.sssf("drop", run, "--yes").status == 0
    reopened = repo.sssf("reopen", run)
    assert "only its commits are back" in reopened.err and f"sssf restore {run} --to N --all" in reopened.err
    newest = repo.sssf("log", run, "--json").lines[0]["id"]
    assert repo.sssf("restore", run, "--to", newest, "--all", "--yes").status == 0
    assert tree.read("lib/new.py") == "new\n"


def test_a_branch_with_nothing_of_its_own_goes_and_saved_files_expire(repo):
    run = worked(repo, "mkdir out; echo rows > out/results.db").id
    assert not worktrees.drop(worktrees.find(repo.root, run)) and repo.git("branch") == "* main\n"
    dropped = worktrees.find(repo.root, run)
    tasks = Tasks(repo.root)
    removal.expire(tasks, 30)
    assert dropped.saved.exists()
    dropped.closed = time.time() - 31 * 86400
    tasks.save(dropped)
    removal.expire(tasks, 30)
    assert not dropped.saved.exists() and tasks.all() == []


def test_only_what_a_tool_certainly_rebuilds_is_deleted(repo):
    repo.write(".git/info/exclude", "*\n")
    kept = ["logs/run/model.ckpt", "bin/tool", "build/a", "train.log", ".idea/run.xml", ".ipynb_checkpoints/a.ipynb"]
    rebuilt = ["node_modules/a", "env/pyvenv.cfg", "target/CACHEDIR.TAG", "lib/__pycache__/a.pyc", "same"]
    repo.write("same", "x")
    task = worked(repo, "echo 2 > lib/tax.py")
    for path in kept + rebuilt:
        inside(task).write(path, "x")
    worktrees.land(task)
    assert sorted(path for path, (_, content) in Repo(task.saved).files().items() if content) == sorted(kept)


def test_a_submodule_with_work_is_saved_with_its_history(repo):
    repo.sh("git clone -q . $OUT/sub; git submodule -q add $OUT/sub vendor; git commit -qm vendor")
    task = worked(repo, "git submodule -q update --init; cd vendor; git commit -q --allow-empty -m own; echo x > draft")
    worktrees.drop(task)
    assert (task.saved / "vendor/draft").read_text() == "x\n"
    assert repo.sh(f"git --git-dir {task.saved}/.git-modules/vendor --work-tree . log -1 --format=%s") == "own\n"


def test_work_that_a_drop_committed_still_meets_the_user_s_hooks(repo):
    task = worked(repo, "echo SECRET > one")
    add_hook(repo, "pre-commit", "! git diff --cached | grep SECRET")
    assert refused(task).cause == "commit"
    worktrees.drop(task)
    repo.sh("git switch -q sssf/t1; touch two; git add two; git commit -qm two; git switch -q main")
    worktrees.reopen(task)
    refusal = refused(task)
    assert refusal.cause == "commit" and "+SECRET" in str(refusal) and not repo.has("one")
