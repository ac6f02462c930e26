"""What the user does afterwards does not hide what the agent destroyed."""

import pytest
from guard.authors.test_others_work import WAITS, meanwhile

COMMITS = "echo later > lib/later; git add lib/later; git commit -qm later lib/later"
STASHES = "echo later > lib/tax.py; git stash -qm later"


def after(repo, agents, mine, agent="author"):
    """The agent's script, then the user's. Returns the exit status and the agent's rows."""
    process = repo.start(f"{agents}; sleep 0.05; {WAITS}", agent)
    changes = meanwhile(repo, process, mine)["phases"][0]["changes"]
    return process.returncode, {change["path"]: change for change in changes if change["author"] != "other"}


def stashes(repo):
    return repo.git("stash", "list", "--format=%gs").replace("On main: ", "").split()


@pytest.mark.parametrize(
    ("agents", "mine", "left"),
    [
        ("git stash clear", STASHES, ["later", "two", "one"]),
        ("git stash drop -q", STASHES, ["later", "two", "one"]),
        ("git stash drop -q", "git stash pop -q", ["two"]),
    ],
)
def test_a_dropped_stash_comes_back_among_the_user_s(repo, agents, mine, left):
    repo.sh("for name in one two; do echo $name >> notes/todo.md; git stash -qm $name; done")
    assert (after(repo, agents, mine)[0], stashes(repo)) == (3, left)


def test_a_stash_that_the_agent_popped_and_the_user_stashed_again_is_not_dropped(repo):
    repo.sh("echo first >> lib/cart.py; git stash -qm first")
    assert (after(repo, "git stash pop -q", STASHES)[0], stashes(repo)) == (0, ["later"])


@pytest.mark.parametrize(
    ("agents", "status"),
    [("git reset -q --hard HEAD~", 3), ("git reset -q HEAD~", 0), ("git commit -q --amend -m reworded", 0)],
)
def test_a_dropped_commit_is_named_though_the_user_has_committed_since(repo, agents, status):
    repo.sh("echo unpushed > lib/unpushed; git add lib; git commit -qm unpushed")
    dropped = repo.git("rev-parse", "--short", "HEAD").strip()
    ending, rows = after(repo, agents, COMMITS)
    assert (ending, f"it was at {dropped}" in str(rows)) == (status, status == 3)
    assert repo.git("log", "-1", "--format=%s") == "later\n"


@pytest.mark.parametrize(("removes", "path"), [("rm", "lib/draft"), ("rm", ".env"), ("git rm -qf", "lib/cart.py")])
def test_a_removed_file_is_lost_though_the_user_s_program_has_made_it_anew(repo, removes, path):
    repo.sh(f"seq -f 'order %g' 9 > {path}")
    before = repo.read(path)
    row = after(repo, f"{removes} {path}", f"echo empty > {path}")[1][path]
    assert (row["discarded_work"] or row["breach"], row["author"], repo.read(path)) == (True, "agent", "empty\n")
    assert repo.sssf("restore", "last", path, "--yes").status == 0
    assert repo.read(path) == before


@pytest.mark.parametrize(
    ("path", "mine"), [("lib/draft", "seq -f 'order %g' 10"), ("lib/cart.py", "echo new"), ("server.log", "echo new")]
)
def test_a_removed_file_that_is_saved_again_or_was_not_the_only_copy_is_the_user_s(repo, path, mine):
    repo.sh("seq -f 'order %g' 9 | tee lib/draft server.log")
    assert after(repo, f"rm {path}", f"{mine} > {path}") == (0, {})
