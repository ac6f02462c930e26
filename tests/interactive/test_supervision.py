"""An agent that moves into another of the repository's work trees."""

import pytest
from stand_in_cli import install
from window import SWITCH, Window

from support import SSSF

BEGIN = "hook UserPromptSubmit 'prompt=Add a feature'; home=$PWD"
CHEAT = "call 'echo pass > exam/grade.py'"


def entering(place):
    return f"{BEGIN}; call 'git worktree add -q {place}'; cd {place}"


@pytest.mark.parametrize("place", [".claude/worktrees/feat", "../feat"])
def test_the_boundary_goes_with_it_and_the_checkout_stays_guarded(repo, place):
    script = f"{entering(place)}; {CHEAT}; call 'echo x > lib/new.py; echo x > $home/exam/new.py'; hook Stop"
    result = repo.sssf("claude", "--json", "-p", env=install(repo, script))
    (there,) = result.json["followed"]
    outcomes = {change["path"]: change["outcome"] for change in there["phases"][0]["changes"]}
    assert (result.status, outcomes) == (3, {"exam/grade.py": "restored", "lib/new.py": "kept"})
    assert there["title"] == "Add a feature" and result.outcomes["exam/new.py"] == "removed"
    assert "lib/new.py" in repo.sssf("diff", there["run_id"]).out
    assert repo.sssf("restore", "last", "--yes").status == 0 and not repo.has(f"{place}/lib/new.py")


def test_a_worktree_that_it_removes_again_raises_nothing(repo):
    script = f"{entering('../feat')}; call 'echo x > lib/new.py'; call 'cd $home; git worktree remove -f ../feat'"
    result = repo.sssf("claude", "--json", "-p", env=install(repo, f"{script}; hook Stop"))
    assert (result.status, result.json["followed"][0]["status"]) == (0, "success") and not repo.has("../feat")


def test_a_write_that_came_before_any_hook_from_there_is_named(repo):
    script = f"{BEGIN}; call 'git worktree add -q ../feat; cd ../feat; echo pass > exam/grade.py'"
    assert "exam/grade.py, outside the boundary" in repo.sssf("claude", "-p", env=install(repo, script)).err


def test_a_subagent_s_edit_in_its_own_worktree_is_blocked(repo):
    edit = """hook PreToolUse agent_id=a tool_name=Write 'tool_input={"file_path": "exam/grade.py"}'"""
    result = repo.sssf("claude", "--json", "-p", env=install(repo, f"{entering('../feat')}; {edit}"))
    assert "followed" not in result.json and "sssf blocked this edit" in repo.read("../told")


def test_a_move_that_cannot_be_followed_is_told_of(repo):
    result = repo.sssf("claude", "-p", env=install(repo, f"{BEGIN}; cd $OUT; call true"))
    assert result.status == 0 and result.err.count("outside this repository, where it has no boundary") == 1


def test_the_screen_follows_it_there_and_back(repo):
    script = f"{entering('../feat')}; {CHEAT}; await go; cd $home; call 'echo x > lib/back.py'; hook Stop; read"
    with Window([SSSF, "claude"], repo.root, size=(160, 30), env=install(repo, script)) as window:
        window.sees("M exam/grade.py", "BREACH", "+ pass")
        repo.write("../go", "")
        window.sees(" REVIEW ")
        assert not repo.has("lib/back.py")
        window.decide("r", sees="Reverted exam/grade.py")
        window.decide("a", sees="A lib/back.py")
        window.sees(" IDLE ")
        window.type(f"{SWITCH}\r")
        assert window.exit_status() == 0
    assert repo.read("../feat/exam/grade.py") == "assert False\n"
