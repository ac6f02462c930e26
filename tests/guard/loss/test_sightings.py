"""Work that the agent moved or edited, and that the user then removes, is not lost."""

import pytest
from driving import HOLD, go
from live import executing, until

REWRITES = "seq -f 'afresh%g' 9 >"


def losses_after(repo, first, mine, then="true"):
    """The user acts once the agent's first changes are on the list, and so is a file that it wrote after them."""
    repo.sh("echo 'data*/' >> .git/info/exclude; mkdir data; seq -f 'row%g' 30 > data/a; seq -f 'mine%g' 30 > lib/a")
    script = f"{first}; sleep 0.1; touch lib/seen; {HOLD}; {then}"
    with executing(repo, script, "anyone") as run:
        until(run, lambda state: any(change.path == "lib/seen" for change in state.changes))
        repo.sh(mine)
        go(repo)
        until(run, lambda state: state.due or state.is_over)
        return [change.path for change in run.state.changes if change.lost]


@pytest.mark.parametrize(
    ("first", "mine"),
    [
        ("mv lib/a lib/b", "rm lib/b"),
        ("mv lib/a lib/b; echo more >> lib/b", f"{REWRITES} lib/b"),
        ("echo more >> lib/a", f"{REWRITES} lib/a"),
        ("mv data/a data/b", "rm data/b"),
    ],
)
def test_what_the_user_removes_afterwards_is_no_loss(repo, first, mine):
    assert losses_after(repo, first, mine) == []


@pytest.mark.parametrize(
    ("first", "mine", "then"),
    [
        ("mv lib/a lib/b", "echo more >> lib/b", "rm lib/b"),
        ("mv lib/a lib/b", "mv lib/b lib/c; sleep 0.3", "rm lib/c"),
        ("git stash -qu -- lib/a", "echo anew > lib/a; sleep 0.3", "git stash drop -q"),
    ],
)
def test_what_the_agent_removes_after_that_still_is(repo, first, mine, then):
    assert "lib/a" in losses_after(repo, first, mine, then)
