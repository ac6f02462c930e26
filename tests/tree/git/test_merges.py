"""An agent is asked to resolve the conflicts of a merge that the user began."""

import pytest
from git_support import breaches, guarding, lost, roll_back

SIDE = (
    "git switch -qc side; sed -i '1s/.*/theirs/' lib/cart.py; git commit -qam side;"
    "git switch -q main; sed -i '1s/.*/ours/' lib/cart.py; git commit -qam main"
)
MERGE = "git merge -q side || true"
RESOLVE = "sed -i '/^<<<<<<</,/^>>>>>>>/c both' lib/cart.py"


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
