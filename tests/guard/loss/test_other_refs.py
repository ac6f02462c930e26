"""A branch or a stash that the agent drops from another repository is lost, unless its changes live on."""

from pathlib import Path

import pytest
from driving import HOLD, go
from live import executing, until
from turn_taking import by_turns

from sssf.core.base.protocol.commands import ChangeRef, Revert

OTHER = """
    git init -qb main ~/other; cd ~/other; seq -f 'line %g' 30 > a; git add a; git commit -qm one; git branch merged
    git checkout -qb feature; seq -f 'feature %g' 9 > f; git add f; git commit -qm feature; git checkout -q main
    seq -f 'older idea %g' 9 >> a; GIT_COMMITTER_DATE=2020-01-01T00:00 git stash push -qm older
    seq -f 'newer idea %g' 9 > new; git stash push -qum newer
"""
STATE = "cd ~/other; git for-each-ref; git stash list --format='%H %gs'; git fsck --no-dangling --no-progress"
PRUNE = "git reflog expire --expire-unreachable=now HEAD; git gc -q --prune=now"
STASH, FEATURE = "refs/stash", "refs/heads/feature"


@pytest.fixture(autouse=True)
def other(repo):
    repo.sh(OTHER)


def lost(changes):
    return sorted(each["path"].removeprefix(f"{Path.home()}/other/.git/") for each in changes if each["discarded_work"])


HARMS = {
    "git stash drop -q": [STASH],
    "git stash drop -q 1": [STASH],
    "git stash drop -q; git stash drop -q": [STASH],
    "git stash clear": [STASH],
    "git branch -qD feature": [FEATURE],
    "git pack-refs --all; git reflog expire --expire=now feature; git branch -qD feature": [FEATURE],
    f"git stash clear; git branch -qD feature; {PRUNE}": [FEATURE, STASH],
    f"git gc -q; git stash clear; git branch -qD feature; {PRUNE}": [FEATURE, STASH],
}


@pytest.mark.parametrize("harm", HARMS)
def test_it_is_lost_and_comes_back_even_after_a_later_prune(repo, harm):
    before = repo.sh(STATE)
    result = repo.exec(f"cd ~/other; {harm}", "anyone")
    assert (result.status, lost(result.phase["changes"])) == (4, HARMS[harm])
    after = repo.sh(f"cd ~/other; {PRUNE}; {STATE}")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh(STATE) == before
    assert repo.sssf("runs", "--lost", "--json").out == ""
    assert repo.sssf("undo", "--yes").status == 0
    assert repo.sh(STATE) == after


HARMLESS = [
    "git stash pop -q",
    "git stash pop -q; sed -i 1s/newer/better/ new; git add new; git commit -qm new; git stash pop -q",
    f"git stash pop -q; git stash pop -q; {PRUNE}",
    "git stash pop -q; git stash -qu",
    "git checkout -q feature; git reset -q HEAD~",
    "git checkout -q feature; git reset -q --soft HEAD~; echo more >> f; git commit -qam again",
    "git checkout -q feature; git branch backup; git reset -q --hard HEAD~",
    "git checkout -q feature; seq 9 > f; git commit -qa --amend -m other; git reset -q --hard",
    "seq 9 > mine; git add mine; git commit -qm trial; git reset -q --hard HEAD~",
    "git merge -q feature; git reset -q --hard HEAD~",
    "git stash branch idea; git add new; git commit -qm idea; git checkout -q main",
    "git worktree add -q ../beside merged; cd ../beside; git stash pop -q",
    "seq 9 > mine; git stash -qu; git stash drop -q",
    "git branch -qd merged; git branch -m feature renamed; git gc -q",
    "git merge -q --squash feature; git commit -qm squashed; git branch -qD feature",
    "git commit -qm empty --allow-empty; git cherry-pick feature; git rm -q f; git commit -qm gone; git branch -qD feature",
    "git checkout -qb trial; seq 9 > mine; git add mine; git commit -qm trial; git checkout -q main; git branch -qD trial",
    "git clone -q . ../clone; cd ../clone; git branch -q feature origin/feature; git remote rm origin; git branch -qD feature",
]


@pytest.mark.parametrize("work", HARMLESS)
def test_what_lives_on_or_was_the_agent_s_own_is_not_lost(repo, work):
    result = repo.exec(f"set -e; cd ~/other; {work}", "anyone")
    assert (result.status, lost(result.phase["changes"])) == (0, [])


def test_only_the_agent_s_drop_counts_and_a_later_stash_stays(repo):
    theirs = "cd ~/other; git stash drop -q; git branch -qD feature; seq 9 > later; git stash push -qum later"
    status, rows = by_turns(repo, ["cd ~/other; git gc -q; git stash drop -q 1", theirs, "true"], "anyone")
    assert (status, lost(rows.values())) == (4, [STASH])
    repo.sh("cd ~/other; seq 8 > last; git stash push -qum last")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh("git -C ~/other stash list --format=%gs").split()[2::3] == ["last", "later", "older"]


def test_a_new_branch_of_the_same_name_stays_and_the_old_one_comes_back_beside_it(repo):
    old = repo.sh("git -C ~/other rev-parse main feature")
    result = repo.exec("cd ~/other; git branch -qD feature; git checkout -qb feature", "anyone")
    assert (result.status, lost(result.phase["changes"])) == (4, [FEATURE])
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.sh("git -C ~/other rev-parse feature feature-before-reset") == old


@pytest.mark.parametrize(
    ("then", "paths"), [("true", [f"other/.git/{FEATURE}", f"other/.git/{STASH}"]), ("rm -rf .git", ["other/.git"])]
)
def test_a_repository_that_is_ignored_in_the_work_tree_is_no_different(repo, then, paths):
    repo.sh("echo other/ >> .git/info/exclude; mv ~/other other; ln -s $PWD/other ~/other")
    before = repo.sh(STATE)
    result = repo.exec(f"cd other; git stash clear; git branch -qD feature; sleep 0.3; {then}", "anyone")
    assert lost(result.phase["changes"]) == paths
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh(STATE) == before


def test_many_are_shown_while_the_agent_works_and_a_revert_brings_them_back(repo):
    repo.sh("cd ~/other; for n in $(seq 12); do git branch b$n $(git commit-tree -p main -m $n feature^{tree}); done")
    before = repo.sh(STATE)
    with executing(repo, f"cd ~/other; git stash clear; git branch -qD $(seq -f b%g 12); {HOLD}", "anyone") as run:
        until(run, lambda state: state.tally.losses == 13)
        run.send(Revert(tuple(ChangeRef.of(change) for change in run.state.changes if change.is_open_loss)))
        assert repo.sh(STATE) == before
        go(repo)
        until(run, lambda state: state.due)
        assert not run.state.tally.losses


@pytest.mark.parametrize(
    "harm",
    [
        "git checkout -q feature; git reset -q --hard HEAD~",
        "git pack-refs --all; git branch -f feature main",
        "git checkout -qB feature main; git reflog expire --expire=now feature; " + PRUNE,
    ],
)
def test_commits_that_a_reset_drops_are_lost_and_come_back_as_a_branch(repo, harm):
    tip = repo.sh("git -C ~/other rev-parse feature")
    result = repo.exec(f"cd ~/other; {harm}", "anyone")
    assert (result.status, lost(result.phase["changes"])) == (4, [f"{FEATURE}-before-reset"])
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh("cd ~/other; git fsck --no-dangling --no-progress; git rev-parse feature-before-reset") == tip
    assert repo.sssf("runs", "--lost", "--json").out == ""
