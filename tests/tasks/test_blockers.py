"""What keeps a task from landing."""

import subprocess

import pytest
from task_support import EDIT, inside, refused, worked

from sssf.core.api import worktrees
from sssf.core.base.errors import RefusedError
from sssf.core.base.system import open_files
from support import wait_for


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
    assert refused(task).files == files
    assert f"overwrite your own {files[0]}" in worktrees.land_plan(task).lines[-1]
    assert (repo.files(), repo.git("rev-parse", "HEAD"), repo.git("ls-files", "-s")) == before


@pytest.mark.parametrize(
    "script",
    [
        "ln -s $OUT/repo/lib/tax.py link",
        'ln -s "$PWD/lib" link',
        "ln -sr $OUT/repo/lib link",
        "ln -s $OUT/repo/link link; git add link; git commit -qm link",
    ],
)
def test_a_link_into_the_checkout_or_the_worktree_is_refused(repo, script):
    refusal = refused(worked(repo, script))
    assert (refusal.cause, refusal.files) == ("link", ["link"]) and not repo.has("link")


def test_a_link_that_stands_in_for_the_checkout_s_folder_is_left_out(repo):
    repo.sh("echo node_modules/ >> .gitignore; git commit -qam ignore; mkdir node_modules; touch node_modules/x")
    task = worked(repo, "ln -s $OUT/repo/node_modules; ln -s ../node_modules/x lib/x; ln -s /etc/hosts")
    assert worktrees.land(task).paths == ["hosts", "lib/x"] and repo.has("node_modules/x")


def test_work_in_a_submodule_must_be_pushed_first(repo):
    repo.sh("git clone -q --bare . $OUT/sub; git submodule -q add $OUT/sub vendor; git commit -qm vendor")
    task = worked(repo, "touch one")
    for step in (
        "touch vendor/unseen",
        "rm vendor/unseen; git submodule -q update --init; echo x > vendor/draft",
        "cd vendor; git add draft; git commit -qm draft",
    ):
        inside(task).sh(step)
        refusal = refused(task)
        assert (refusal.cause, refusal.files) == ("submodule", ["vendor"])
    inside(task).sh("git -C vendor push -q origin HEAD:main")
    assert worktrees.land(task).paths == ["one", "vendor"] and not task.saved.exists()


def test_a_new_folder_that_is_a_repository_of_its_own_is_refused(repo):
    task = worked(repo, "git init -q app; touch app/main.rs one")
    assert refused(task).files == ["app/"]
    inside(task).sh("cd app; git add -A; git commit -qm app; cd ..; git add -A")
    assert refused(task).files == ["app"]


def test_a_worktree_that_another_program_works_in_is_neither_landed_nor_dropped(repo):
    task = worked(repo, "touch one")
    # The shell exits at once, so that the writer is no child of ours.
    script = f"exec 3<&0; cat <&3 >> {task.worktree}/one &"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE) as shell:
        shell.wait()
        wait_for(lambda: open_files.writers_below(task.worktree) == {"one": "cat"})
        refusal = refused(task)
        assert refusal.cause == "in_use" and "cat is writing one" in str(refusal)
    running = subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=task.worktree)
    with running, pytest.raises(RefusedError, match=f"process {running.pid}"):
        worktrees.drop(task)
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, cwd=task.worktree):
        assert worktrees.land(task).paths == ["one"]
