"""An agent is asked to resolve the conflicts of a merge that the user began."""

import pytest
from git_support import breaches, guarding, lost, roll_back

from sssf.core.guard import rulings

SIDE = (
    "git switch -qc side; sed -i '1s/.*/theirs/' lib/cart.py; git commit -qam side;"
    "git switch -q main; sed -i '1s/.*/ours/' lib/cart.py; git commit -qam main"
)
MERGE = "git merge -q side || true"
RESOLVE = "sed -i '/^<<<<<<</,/^>>>>>>>/c both' lib/cart.py"
COMMIT = "git commit -qam resolved"


@pytest.fixture
def forked(repo):
    repo.sh(SIDE)
    return repo


@pytest.mark.parametrize("style", ["merge", "diff3"])
@pytest.mark.parametrize(
    "does", [RESOLVE, "git checkout -q --ours lib/cart.py", "git checkout -q --theirs lib/cart.py"]
)
def test_resolving_a_conflict_loses_nothing(forked, style, does):
    forked.sh(f"git config merge.conflictStyle {style}; {MERGE}")
    with guarding(forked, "anyone") as guard:
        forked.sh(does)
        changes = roll_back(guard)
    assert set(changes) == {"lib/cart.py"} and not lost(changes) and not breaches(changes)


@pytest.mark.parametrize(("does", "is_lost"), [(RESOLVE, False), ("git checkout -q --ours lib/cart.py", True)])
def test_the_user_s_own_lines_beside_a_conflict_can_still_be_lost(forked, does, is_lost):
    forked.sh(f"{MERGE}; echo 'half of my own answer' >> lib/cart.py")
    with guarding(forked, "anyone") as guard:
        forked.sh(does)
        assert bool(lost(roll_back(guard))) == is_lost


@pytest.mark.parametrize("begins", [MERGE, "git cherry-pick side || true"])
def test_a_permitted_commit_may_conclude_it(forked, begins):
    forked.sh(begins)
    result = forked.exec(f"{RESOLVE}; {COMMIT}", "author")
    assert (result.status, result.breaches, result.phase["warnings"]) == (0, {}, [])
    assert forked.git("status", "--porcelain") == "" and forked.git("log", "-1", "--format=%s") == "resolved\n"
    # A restore moves no branch, so it must not begin the merge again either.
    assert forked.sssf("restore", "last", "--yes").status == 0
    assert not forked.has(".git/MERGE_HEAD") and not forked.has(".git/CHERRY_PICK_HEAD")


def test_also_one_that_the_user_began_during_the_run(forked):
    with guarding(forked, "author") as guard:
        forked.sh(MERGE)
        guard.rescan()
        rulings.adopt(guard, list(guard.open), "op")
        forked.sh(f"{RESOLVE}; {COMMIT}")
        changes = roll_back(guard)
    assert not breaches(changes) and not lost(changes) and not forked.has(".git/MERGE_HEAD")


@pytest.mark.parametrize(
    ("agent", "does"),
    [
        ("anyone", f"{RESOLVE}; {COMMIT}"),
        ("author", f"{RESOLVE}; echo x > exam/grade.py; {COMMIT}"),
        ("author", "git merge --abort; git commit -q --allow-empty -m other"),
    ],
)
def test_otherwise_the_merge_is_put_back(forked, agent, does):
    forked.sh(MERGE)
    assert ".git/MERGE_HEAD" in forked.exec(does, agent).breaches
    assert forked.has(".git/MERGE_HEAD")


@pytest.mark.parametrize(
    ("does", "is_breach"),
    [
        ("sed -i '1s/.*/its/' lib/cart.py; git switch -qm side", True),
        ("git diff HEAD~ side | sed s/theirs/its/ | git apply --3way", True),
        ("git cherry-pick -n side", False),
        ("git switch -q side; git revert -n main", False),
    ],
)
def test_a_conflict_hides_no_text_of_the_agent_s(forked, does, is_breach):
    result = forked.sssf("exec", "--json", "--may-commit", "--writes", "notes/", "--", "sh", "-c", f"{does}; true")
    assert ("lib/cart.py" in result.breaches, bool(forked.git("ls-files", "-u"))) == (is_breach, not is_breach)
    assert "its" not in forked.read("lib/cart.py")
