"""Work that no rollback can put back on its branch is LOST, and comes back on a new one."""

import pytest
from live import executing, until
from turn_taking import by_turns

from sssf.core.base.protocol.commands import ChangeRef, Revert
from support import CONFIG, wait_for

FEATURE = "git switch -qc feat; seq 20 > lib/first; git add lib; git commit -qm first"
COMMITS = "seq 30 50 > lib/later; git add lib/later; git commit -qm later lib/later"
DRAFTS = "seq -f 'my idea %g' 20 > lib/draft"
SWEEPS = "git switch -qc its; git add -A; git commit -qm all"


def lost(rows):
    return [path.removeprefix(".git/refs/heads/") for path, row in rows.items() if row["discarded_work"]]


@pytest.mark.parametrize(
    "turns",
    [
        ["git reset -q --hard HEAD~", COMMITS, "true"],
        ["git switch -q main; git branch -D feat", "git branch feat", "git gc -q --prune=now"],
        ["git switch -q main; git branch -M feat", f"{COMMITS} --amend", "git branch -M main"],
    ],
)
def test_commits_that_were_dropped_from_a_branch_which_the_user_then_used(repo, turns):
    repo.sh(FEATURE)
    tip = repo.git("rev-parse", "feat")
    status, rows = by_turns(repo, turns, "author")
    assert status in (3, 4) and "feat-before-reset" in lost(rows)
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.git("rev-parse", "feat-before-reset") == tip


def test_not_those_that_the_user_dropped_after_the_agent_had_rebased_them(repo):
    repo.sh(f"git commit -qm ahead --allow-empty; git switch -q --detach HEAD~; {FEATURE}")
    assert not lost(by_turns(repo, ["git rebase -q main", "git reset -q --hard main", "true"], "author")[1])


def test_a_rollback_leaves_the_commit_that_has_the_only_copy_of_a_draft(repo):
    repo.sh(DRAFTS)
    status, rows = by_turns(repo, [SWEEPS, "git switch -q main", "true"], "coder")
    assert (status, rows[".git/refs/heads/its"]["outcome"]) == (3, "not_restored")
    assert "lib/draft has left the files" in repo.sssf("show", "last").out
    assert "my idea 20" in repo.git("show", "its:lib/draft")


@pytest.mark.parametrize(("before", "meanwhile"), [(DRAFTS, "true"), ("true", DRAFTS)])
def test_a_draft_is_lost_with_that_commit(repo, before, meanwhile):
    repo.sh(before)
    _, rows = by_turns(repo, ["true", meanwhile, SWEEPS, "git switch -q main", "git branch -D its"], "author")
    (branch,) = lost(rows)
    repo.sh("git reflog expire --expire-unreachable=now --all; git gc -q --prune=now")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert "my idea 20" in repo.git("show", f"{branch}:lib/draft")


@pytest.mark.parametrize(
    "then",
    [
        "git switch -q main",
        "git switch -q main; git merge -q --squash its; git commit -qm all; git branch -D its",
        "git reset -q HEAD~",
        "git rm -q lib/draft; git commit -qm tidy --amend --allow-empty",
    ],
)
def test_it_is_not_while_it_lives_on_or_if_the_user_removes_it(repo, then):
    repo.sh(DRAFTS)
    status, rows = by_turns(repo, [SWEEPS, then, "true"], "author")
    assert (status, lost(rows)) == (0, [])


def test_the_agent_s_own_files_are_no_drafts(repo):
    status, rows = by_turns(repo, [f"{DRAFTS}; {SWEEPS}", "git switch -q main; git branch -D its", "true"], "author")
    assert (status, lost(rows)) == (0, [])


def test_a_switch_is_not_rolled_back_from_under_the_commit_that_the_user_has_since_taken_apart(repo):
    repo.sh(f"{FEATURE}; git switch -q main")
    assert by_turns(repo, ["git switch -q feat", "git reset -q HEAD~", "true"], "coder")[0] == 3
    assert repo.has("lib/first")


def test_nor_is_a_draft_lost_that_the_user_has_added_to_and_that_a_rollback_left_in_its_file(repo):
    repo.sh("seq -f 'my idea %g' 20 >> lib/cart.py")
    status, rows = by_turns(repo, ["git commit -qam all", "seq 9 >> lib/cart.py", "true"], "coder")
    assert (status, lost(rows)) == (3, []) and "my idea 20" in repo.read("lib/cart.py")


def test_a_draft_counts_by_itself_in_a_commit_that_adds_its_whole_file(repo):
    repo.sh("git branch other; seq -f 'my idea %g' 6 >> lib/cart.py")
    amends = "sed -i 1s/^/its/ lib/cart.py; git commit -qa --amend -m all"
    by_turns(repo, [amends, "git switch -q other", "true"], "coder")
    assert "my idea 6" in repo.git("show", "main:lib/cart.py")


def test_dropped_stashes_are_lost_if_the_agent_s_own_must_stay_on_the_list(repo):
    repo.sh(f"{DRAFTS}; git stash -qu; seq 40 > lib/other; git stash -qu; seq 9 >> lib/cart.py")
    _, rows = by_turns(repo, ["git stash clear; git stash -q", "seq 20 29 >> lib/cart.py", "true"], "author")
    assert rows[".git/refs/stash"]["outcome"] == "not_restored"
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    for branch in lost(rows):
        repo.git("stash", "apply", branch)
    assert "my idea 20" in repo.read("lib/draft") and repo.has("lib/other")


def test_a_branch_that_a_live_revert_has_made_is_not_the_agent_s(repo):
    repo.sh(DRAFTS)
    turn = "touch $OUT/its; until [ -e $OUT/mine ]; do sleep 0.02; done"
    with executing(repo, f"{SWEEPS}; {turn}; git branch -D its", "coder") as run:
        wait_for((repo.root.parent / "its").exists)
        repo.sh("git switch -q main; touch $OUT/mine")
        until(run, lambda state: state.due and state.tally.losses)
        run.send(Revert(tuple(ChangeRef.of(change) for change in run.state.changes if change.lost)))
        until(run, lambda state: not state.tally.losses)
        assert [change.outcome for change in run.state.changes if "rescued" in change.path] == ["restored"]
    assert "my idea 20" in repo.sh("git show $(git branch --list 'rescued-*'):lib/draft")


@pytest.mark.parametrize(("before", "meanwhile"), [(DRAFTS, "true"), ("true", DRAFTS)])
def test_a_commit_of_a_draft_does_not_become_a_breach_when_the_user_switches_away(repo, before, meanwhile):
    repo.configure(CONFIG + "  - {name: noter, may_commit: true, writes: [notes/]}\n")
    repo.sh(before)
    assert by_turns(repo, ["true", meanwhile, SWEEPS, "git switch -q main", "true"], "noter")[0] == 0


@pytest.mark.parametrize("path", ["lib/draft", "lib/cart.py"])
@pytest.mark.parametrize("agent", ["author", "coder", "reader"])
@pytest.mark.parametrize("then", ["true", "echo its own >> {}"])
def test_a_draft_that_the_agent_checks_out_again_is_still_the_user_s(repo, path, agent, then):
    repo.sh(f"seq -f 'my idea %g' 20 >> {path}")
    draft = repo.read(path)
    _, rows = by_turns(repo, [SWEEPS, "git switch -q main", f"git switch -q its; {then.format(path)}"], agent)
    assert not lost(rows) and repo.read(path).startswith(draft)
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.read(path) == draft
