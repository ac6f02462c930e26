"""When git cannot finish the move, the checkout is as it was."""

import errno
import os
import shutil

import pytest
from task_support import EDIT, checkout_state, refused, worked

from sssf.core.api import worktrees
from sssf.core.base.errors import StoreError
from sssf.core.store.tree.steps import Steps

SHAPES = f"{EDIT}; rm lib/tax.py; mkdir lib/tax.py; touch lib/tax.py/a; rm -r exam; ln -s lib exam; echo new > z.bin"


def with_filter(repo, smudge):
    repo.sh(
        "echo '*.bin filter=big' > .gitattributes; echo old > z.bin; git add -A; git commit -qm bin; chmod 700 notes"
    )
    task = worked(repo, SHAPES)
    for key, value in {"required": "true", "clean": "cat", "smudge": smudge}.items():
        repo.git("config", f"filter.big.{key}", value)
    return task


def test_a_filter_that_fails_leaves_nothing_half_written_and_nothing_to_undo(repo):
    task = with_filter(repo, "test -e $OUT/online && cat")
    before = checkout_state(repo)
    refusal = refused(task)
    assert refusal.cause == "git" and "smudge" in str(refusal) and checkout_state(repo) == before
    assert "nothing to undo" in repo.sssf("undo", "--yes").err
    repo.sh("touch $OUT/online")
    worktrees.land(task)
    assert repo.read("z.bin") == "new\n" and not repo.git("status", "--porcelain")


def test_what_the_user_writes_while_git_fails_stays(repo):
    task = with_filter(repo, "echo mine >> lib/cart.py; echo mine > lib/new/mine; false")
    refused(task)
    assert repo.read("lib/cart.py").endswith("mine\n")
    assert repo.git("status", "--porcelain", "-uall") == " M lib/cart.py\n?? lib/new/mine\n"


def test_a_file_that_a_full_disk_cuts_short_is_put_back(repo, tmp_path, monkeypatch):
    task = worked(repo, "seq 100000 | tee lib/tax.py > new")
    git = tmp_path / "bin/git"
    git.parent.mkdir()
    git.write_text(
        f'#!/bin/sh\ncase "$*" in *--ff-only*) trap "" XFSZ; ulimit -f 64; esac\nexec {shutil.which("git")} "$@"'
    )
    git.chmod(0o755)
    monkeypatch.setenv("PATH", str(git.parent), prepend=os.pathsep)
    before = checkout_state(repo)
    assert "unable to write" in str(refused(task)) and checkout_state(repo) == before


def test_a_rollback_that_fails_says_so_and_can_be_finished(repo, monkeypatch):
    task = with_filter(repo, "false")
    before = checkout_state(repo)

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"some of its files may be in.*sssf recover"):
        patch.setattr(Steps, "write", full)
        worktrees.land(task)
    assert worktrees.recover_interrupted(repo.root) == ["t1"] and checkout_state(repo) == before


def test_a_stale_lock_is_named_and_left(repo, monkeypatch):
    monkeypatch.setattr("sssf.core.tasks.fast_forward._LOCK_WAIT_SECONDS", 0)
    task = worked(repo, EDIT)
    before = checkout_state(repo)
    for name in ("index.lock", "refs/heads/main.lock"):
        lock = repo.root / ".git" / name
        lock.touch()
        assert f"locked by {lock}" in str(refused(task)) and checkout_state(repo) == before
        lock.unlink()
