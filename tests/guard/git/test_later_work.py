"""A restore or an undo leaves what the user has committed or stashed since."""

import pytest
from driving import HOLD, go
from live import executing, until

from sssf.core.base.protocol.commands import ChangeRef, Order, Revert

FEATURE = "git switch -qc feat; seq 20 > lib/first; git add lib; git commit -qm first; git switch -q main"
LATER = "seq 30 50 > lib/later; git add lib/later; git commit -qm later lib/later"


def subject(repo, name):
    return repo.git("log", "-1", "--format=%s", name).strip()


@pytest.mark.parametrize(
    ("harm", "goes_there"),
    [("git branch -D feat", "git switch -qc feat"), ("git branch -f feat", "git switch -q feat")],
)
def test_a_lost_branch_comes_back_beside_the_one_that_has_its_name_now(repo, harm, goes_there):
    repo.sh(f"{FEATURE}; git worktree add -q --detach ../beside")
    assert repo.exec(harm, "author").status == 4
    repo.sh(f"{goes_there}; {LATER}")
    restore = repo.sssf("restore", "last", ".git/refs/heads/feat", "--yes")
    assert restore.status == 0 and "feat has moved since, so it stays" in restore.err
    assert (subject(repo, "feat"), subject(repo, "feat-before-reset")) == ("later", "first")
    assert repo.git("status", "-s") == "" and "LOST" not in repo.sssf("runs").out
    repo.sssf("undo", "--yes")
    assert not repo.git("branch", "--list", "feat-*") and "1 LOST" in repo.sssf("runs").out


def test_an_undo_of_a_reverted_commit_leaves_the_user_s_later_one(repo):
    assert repo.exec("echo 1 > lib/its; git add lib; git commit -qm its", "coder").status == 3
    repo.sh(LATER)
    assert repo.sssf("undo", "--yes").status == 0
    assert (subject(repo, "main"), subject(repo, "main-before-reset")) == ("later", "its")


def test_so_does_an_undo_in_a_live_run(repo):
    with executing(repo, f"echo 1 > lib/its; git add lib; git commit -qm its; {HOLD}", "coder") as run:
        until(run, lambda state: state.tally.open_breaches)
        run.send(Revert(tuple(ChangeRef.of(change) for change in run.state.changes if change.breach)))
        repo.sh(LATER)
        run.send(Order.UNDO)
        assert (subject(repo, "main"), subject(repo, "main-before-reset")) == ("later", "its")
        go(repo)


def test_an_undo_leaves_a_later_stash(repo):
    repo.sh("seq 20 >> lib/tax.py; git stash push -qm older")
    assert repo.exec("git stash drop", "author").status == 3
    repo.sh("seq 20 >> lib/cart.py; git stash push -qm later")
    repo.sssf("undo", "--yes")
    assert repo.git("stash", "list", "--format=%s") == "On main: later\n"


def test_an_undo_leaves_a_restored_branch_that_is_now_checked_out(repo):
    repo.sh(f"{FEATURE}; git worktree add -q --detach ../beside")
    repo.exec("git branch -D feat", "author")
    repo.sssf("restore", "last", "--lost", "--yes")
    repo.git("switch", "-q", "feat")
    assert "feat is checked out, so it stays" in repo.sssf("undo", "--yes").err
    assert subject(repo, "HEAD") == "first"
