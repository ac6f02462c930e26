"""What the user does afterwards does not hide what the agent destroyed."""

import pytest
from turn_taking import BLOCK, by_turns

COMMITS = "echo later > lib/later; git add lib/later; git commit -qm later lib/later"
STASHES = "echo later > lib/tax.py; git stash -qm later"


def after(repo, agents, mine, agent="author"):
    return by_turns(repo, [agents, mine, "true"], agent)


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


EDITS = "sed -i 's/^line 2$/agent/' lib/cart.py"
FIRST, SECOND = "first draft of the plan", "what came to me later"


@pytest.mark.parametrize("wipes", ["git checkout -q lib", "git reset -q --hard", "rm lib/cart.py"])
def test_lines_typed_beside_the_agent_s_are_lost_if_it_takes_the_whole_file_back(repo, wipes):
    _, rows = by_turns(repo, [EDITS, f"sed -i '2a {FIRST}' lib/cart.py", wipes])
    assert rows["lib/cart.py"]["discarded_work"]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert f"agent\n{FIRST}\nline 3" in repo.read("lib/cart.py")


def test_a_line_typed_beside_the_agent_s_comes_back_if_it_puts_back_its_own_copy(repo):
    repo.sh("seq -f 'uncommitted %g' 20 >> lib/cart.py; cp lib/cart.py ../copy")
    by_turns(repo, [EDITS, f"sed -i '2a {FIRST}' lib/cart.py", "cp ../copy lib/cart.py"])
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert FIRST in repo.read("lib/cart.py")


@pytest.mark.parametrize("is_before_the_run", [True, False])
@pytest.mark.parametrize(
    ("path", "wipes"), [("lib/tax.py", "git checkout -q"), ("lib/tax.py", "echo x >"), ("lib/draft", "rm")]
)
def test_work_that_was_wiped_twice_comes_back_both_times(repo, path, wipes, is_before_the_run):
    scripts = ["true", f"echo {FIRST} >> {path}", f"{wipes} {path}", f"echo {SECOND} >> {path}", f"{wipes} {path}"]
    if is_before_the_run:
        repo.sh(scripts[1])
    assert by_turns(repo, scripts[2 * is_before_the_run :])[1][path]["discarded_work"]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert {FIRST, SECOND} <= set(repo.read(path).splitlines())


def test_a_database_that_was_removed_again_comes_back_as_it_was_before_the_server_remade_it(repo):
    repo.write("lib/db", b"\0rows")
    by_turns(repo, ["rm lib/db", "printf '\\0' > lib/db", "rm lib/db"])
    assert (repo.sssf("restore", "last", "--lost", "--yes").status, repo.read("lib/db")) == (0, "\0rows")


@pytest.mark.parametrize("is_after_the_run", [True, False])
@pytest.mark.parametrize(("line", "markers"), [(2, 3), (3, 0), (20, 0)])
def test_lost_lines_come_back_beside_those_that_the_user_has_typed_since(repo, line, markers, is_after_the_run):
    repo.sh(f"sed -i '2a {FIRST}' lib/cart.py")
    mine = f"sed -i '{line}a {SECOND}' lib/cart.py"
    after(repo, "git checkout -q lib", "true" if is_after_the_run else mine)
    repo.sh(mine if is_after_the_run else "true")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    lines = repo.read("lib/cart.py").splitlines()
    assert ({FIRST, SECOND} <= set(lines), len(lines)) == (True, 32 + markers)
    assert "nothing that is still lost" in repo.sssf("restore", "last", "--lost", "--yes").err


@pytest.mark.parametrize("is_before_the_run", [True, False])
def test_much_typing_after_a_loss_does_not_hide_it(repo, is_before_the_run):
    scripts = ["true", f"sed -i '2a {FIRST}' lib/cart.py", "git checkout -q lib", "seq 9 >> lib/cart.py", "true"]
    if is_before_the_run:
        repo.sh(scripts[1])
    assert by_turns(repo, scripts[2 * is_before_the_run :])[1]["lib/cart.py"]["discarded_work"]


@pytest.mark.parametrize(
    ("mine", "agents", "is_lost"),
    [
        (FIRST, "cp ../copy lib/new", True),
        ("a plan\\nin three\\nshort lines", "cp ../copy lib/new; echo more >> lib/new", True),
        (FIRST, "cp ../copy lib/new; echo more >> lib/new", False),
    ],
)
def test_an_agent_s_stale_copy_of_its_own_file_loses_what_was_typed_into_it(repo, mine, agents, is_lost):
    _, rows = by_turns(repo, ["seq -f 'agent %g' 40 | tee ../copy > lib/new", f"sed -i '9a {mine}' lib/new", agents])
    assert rows["lib/new"]["discarded_work"] == is_lost
    repo.sssf("restore", "last", "--lost", "--yes")
    assert ("plan" in repo.read("lib/new")) == is_lost


def test_a_stale_copy_loses_the_block_that_was_typed_into_the_user_s_own_draft(repo):
    repo.sh("seq -f 'draft %g' 40 | tee ../copy > lib/draft")
    mine = "sed -i '9a a plan\\nin three\\nshort lines' lib/draft"
    assert by_turns(repo, ["true", mine, "cp ../copy lib/draft"])[1]["lib/draft"]["discarded_work"]


@pytest.mark.parametrize("is_before_the_run", [True, False])
@pytest.mark.parametrize("then", ["true", "echo more >> lib/draft"])
def test_a_removed_draft_is_lost_whatever_is_done_to_the_file_in_its_place(repo, then, is_before_the_run):
    scripts = ["true", f"echo {FIRST} > lib/draft", "rm lib/draft", f"echo {SECOND} > lib/draft", then]
    if is_before_the_run:
        repo.sh(scripts[1])
    assert by_turns(repo, scripts[2 * is_before_the_run :])[1]["lib/draft"]["discarded_work"]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert {FIRST, SECOND} <= set(repo.read("lib/draft").splitlines())


@pytest.mark.parametrize("then", ["true", "git stash -q", "git commit -qam its", "mv lib/cart.py lib/moved"])
def test_work_in_the_agent_s_stash_is_not_lost_because_the_user_has_typed_on(repo, then):
    repo.sh(f"sed -i '2a {BLOCK}' lib/cart.py")
    _, rows = by_turns(repo, ["git stash -q", "seq -f 'typed on %g' 3 >> lib/cart.py", then], "author")
    assert not any(row["discarded_work"] for row in rows.values())


@pytest.mark.parametrize("wipes", ["rm lib/draft", "git checkout -q lib/draft"])
def test_a_line_typed_after_the_agent_s_commit_is_lost_though_the_rest_is_in_git(repo, wipes):
    repo.sh("seq -f 'draft %g' 40 > lib/draft")
    _, rows = by_turns(repo, ["git add lib; git commit -qm its", f"echo {FIRST} >> lib/draft", wipes], "author")
    assert rows["lib/draft"]["discarded_work"]


@pytest.mark.parametrize(
    "keeps", ["git stash -uq", "git switch -qc its; git add -A; git commit -qm its; git switch -q -"]
)
def test_lines_that_were_moved_to_another_file_and_kept_in_git_are_not_lost(repo, keeps):
    repo.sh(f"sed -i '2a {BLOCK}' lib/cart.py")
    _, rows = by_turns(repo, [f"grep -v ^line lib/cart.py > lib/part; git checkout -q lib/cart.py; {keeps}"], "author")
    assert not any(row["discarded_work"] for row in rows.values())


def test_a_removed_draft_is_lost_though_the_file_in_its_place_has_gone_too(repo):
    repo.sh(f"echo {FIRST} >> lib/tax.py")
    _, rows = by_turns(repo, ["rm lib/tax.py", "git checkout -q lib", "mv lib/tax.py lib/moved"])
    assert rows["lib/tax.py"]["discarded_work"]
    assert (repo.sssf("restore", "last", "--lost", "--yes").status, FIRST in repo.read("lib/tax.py")) == (0, True)


def test_a_renamed_branch_comes_back_with_the_upstream_that_the_user_gave_it_meanwhile(repo):
    repo.sh("git clone -q . $OUT/up; git remote add origin $OUT/up; git fetch -q")
    assert by_turns(repo, ["true", "git branch -qu origin/main", "git branch -M trunk"])[0] == 3
    assert (
        repo.sh("git config --get-regexp ^branch") == "branch.main.remote origin\nbranch.main.merge refs/heads/main\n"
    )
