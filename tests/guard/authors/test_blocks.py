"""Several blocks of the user's in one file, which the agent edits too."""

import pytest
from turn_taking import BLOCK, by_turns

SECOND = r"the other idea\nwith its own words\nwhich nothing shares"
WIPES_FIRST = "sed -i '/plan of\\|three parts\\|one line each/d' lib/cart.py"
WIPES_SECOND = "sed -i '/other idea\\|own words\\|nothing shares/d' lib/cart.py"
TOUCHES_FIRST = "sed -i '/three parts/s/$/ at least/' lib/cart.py"


@pytest.mark.parametrize(
    ("later", "is_lost"),
    [
        ([f"sed -i '2a {SECOND}' lib/cart.py", WIPES_FIRST], True),
        ([f"sed -i '3a {SECOND}' lib/cart.py", WIPES_FIRST, "sed -i '20a more' lib/cart.py", WIPES_SECOND], True),
        ([f"{WIPES_FIRST}; sed -i '2a {SECOND}' lib/cart.py", "echo its >> lib/cart.py"], False),
    ],
    ids=["one block", "one after the other", "removed by the user"],
)
def test_a_block_is_missed_though_the_user_has_written_another_beside_it_since(repo, later, is_lost):
    _, rows = by_turns(repo, ["true", f"sed -i '2a {BLOCK}' lib/cart.py", TOUCHES_FIRST, *later])
    assert rows["lib/cart.py"]["discarded_work"] == is_lost
    repo.sssf("restore", "last", "--lost", "--yes")
    text = repo.read("lib/cart.py")
    assert ("a plan of work" in text, "with its own words" in text) == (is_lost, True)


@pytest.mark.parametrize("meanwhile", ["true", "sed -i '12a typed' lib/cart.py"], ids=["alone", "among other edits"])
@pytest.mark.parametrize(
    ("last", "is_lost"),
    [("echo its >> lib/cart.py", False), (WIPES_SECOND, True), ("git checkout -q lib/cart.py", True)],
    ids=["writes on", "wipes the other", "checks out"],
)
def test_after_the_user_has_removed_a_block_that_the_agent_edited_only_the_other_can_be_lost(
    repo, meanwhile, last, is_lost
):
    repo.sh(f"sed -i -e '2a {BLOCK}' -e '20a {SECOND}' lib/cart.py")
    _, rows = by_turns(repo, ["true", meanwhile, TOUCHES_FIRST, f"{WIPES_FIRST}; {meanwhile}", last])
    assert rows["lib/cart.py"]["discarded_work"] == is_lost
    repo.sssf("restore", "last", "--lost", "--yes")
    assert "with its own words" in repo.read("lib/cart.py")


def adds(name, line):
    return (
        f"sed -i '{line}a "
        + r"\n".join(f"{name}_{word} = {word}_of_{name}" for word in ("a", "b", "c"))
        + "' lib/cart.py"
    )


def drops(name):
    return f"sed -i '/^{name}_/d' lib/cart.py"


def edits(line):
    return f"sed -i '{line}s/$/ its/' lib/cart.py"


REMOVED_AGAIN = {
    "beside its edit": [adds("its", 10), adds("one", 2), edits(2), drops("one"), edits("/old_b/")],
    "before a checkout": [
        edits(2),
        adds("one", 2),
        edits(10),
        f"{drops('one')}; {drops('old')}",
        "git checkout -q lib",
    ],
    "for another": [
        edits(2),
        f"{drops('old')}; {adds('one', 2)}",
        drops("old"),
        f"{drops('one')}; {adds('two', 10)}",
        edits("/two_b/"),
    ],
    "around a write of the same bytes": [
        edits(3),
        adds("one", 3),
        edits("/one_b/"),
        adds("two", 18),
        drops("none"),
        f"{drops('two')}; {adds('three', 3)}",
        edits("/one_b/"),
    ],
}


@pytest.mark.parametrize("scripts", REMOVED_AGAIN.values(), ids=REMOVED_AGAIN)
def test_a_block_that_the_user_wrote_and_removed_again_is_not_lost(repo, scripts):
    repo.sh(adds("old", 24))
    _, rows = by_turns(repo, scripts)
    assert not rows.get("lib/cart.py", {}).get("discarded_work")


@pytest.mark.parametrize(("typed", "is_lost"), [("seq -f 'second thought %g' 4 >> lib/cart.py", True), ("true", False)])
def test_what_is_typed_after_applying_a_stash_counts_by_itself(repo, typed, is_lost):
    repo.sh("seq -f 'my idea number %g' 20 >> lib/cart.py")
    _, rows = by_turns(repo, ["git stash -q", f"git stash apply -q; {typed}", "git checkout lib/cart.py"], "author")
    assert rows["lib/cart.py"]["discarded_work"] == is_lost
