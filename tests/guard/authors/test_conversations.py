"""Who wrote what in a conversation, with the witness and with only the hooks."""

import pytest
import stand_in
from stand_in import talking
from window import SWITCH

both_ways = pytest.mark.parametrize("way", ["--witness", "--no-witness"])


def authors(repo):
    return dict(repo.query("SELECT path, author FROM changes"))


def fail(window):
    window.press(f"{SWITCH}f", sees="Fail this phase?")
    window.type("y")
    window.exit_status()


@both_ways
def test_what_the_user_does_between_turns_survives_a_revert_of_everything(repo, way):
    repo.sh("seq 9 > lib/old.py; git add lib; git commit -qm old")
    with talking(repo, way, "--writes", "lib/") as window:
        work = "sed -i 's/^line 2$/agent/' lib/cart.py; mkdir lib/x; echo agent | tee lib/x/a top lib/tax.py"
        window.press(f"{work}\r", sees="done 1.")
        window.sees("BREACH  A top", "idle", "unfenced witness" if way == "--witness" else "no witness")
        repo.sh(
            "sed -i 's/^line 29$/mine/' lib/cart.py; echo mine | tee lib/x/b .env notes/todo.md; rm lib/old.py;"
            "touch notes/.todo.swp; rm notes/.todo.swp; git add lib/tax.py; git config some.key mine;"
            "git switch -qc mine; git commit -qm mine notes"
        )
        window.sees("M .git/HEAD")
        window.press(f"{SWITCH}X", sees="Revert the whole phase?")
        window.press("y", sees="Reverted")
    cart = repo.read("lib/cart.py")
    assert "mine" in cart and "agent" not in cart
    assert [path for path in ("top", "lib/x/a", "lib/old.py", "lib/x/b", ".env") if repo.has(path)] == [
        "lib/x/b",
        ".env",
    ]
    assert repo.read("lib/tax.py") == "RATE = 1\n"
    assert repo.sh("git log -1 --format=%s%d; git config some.key") == "mine (HEAD -> mine)\nmine\n"


@both_ways
def test_the_policy_takes_only_the_agent_s_line_from_the_user_s_edit(repo, way):
    with talking(repo, way, "--on-breach", "revert", "--writes", "lib/") as window:
        # A helper that it keeps on a pipe, as it would a language server, raises no doubt.
        window.press("=echo agent > lib/new.py; coproc cat\r", sees="done 1.")
        repo.sh("echo mine > exam/grade.py")
        window.sees("M exam/grade.py", "not the agent's")
        window.press("echo agent >> exam/grade.py; while grep -q agent exam/*; do sleep 0.1; done\r", sees="done 2.")
        repo.sh("echo mine > notes/todo.md")
        fail(window)
    assert (repo.read("exam/grade.py"), repo.read("notes/todo.md")) == ("mine\n", "mine\n")
    assert authors(repo)["notes/todo.md"] == "other"


@both_ways
def test_the_person_s_own_command_in_the_cli_is_theirs(repo, way):
    repo.sh("seq 9 > ~/mine")
    with talking(repo, way, "--writes", "lib/") as window:
        window.press("!echo mine > top; rm ~/mine\r", sees="done 1.")
        window.press("echo agent > other\r", sees="done 2.")
        window.sees("1 breach")
        fail(window)
    assert (repo.has("top"), repo.has("other"), authors(repo).keys()) == (True, False, {"top", "other"})


@pytest.mark.parametrize(("way", "author"), [("--witness", "agent"), ("--no-witness", "unsure")])
def test_a_server_that_the_agent_left_running(repo, way, author):
    """Only the witness can tell its writes from the user's."""
    with talking(repo, way, "--writes", "lib/") as window:
        window.press(
            "(until [ -e $OUT/go ]; do sleep 0.1; done; touch late; sleep 100) < /dev/null &\r", sees="done 1."
        )
        if way == "--no-witness":
            window.sees("which it started, is still running")
        repo.sh("touch lib/mine ../go")
        window.sees("BREACH  A late", "A lib/mine")
        fail(window)
    assert authors(repo) == {"late": author, "lib/mine": "other" if way == "--witness" else "unsure"}


def test_a_tool_call_whose_hook_fails_is_not_taken_for_the_person_s_command(repo, monkeypatch):
    monkeypatch.setattr(stand_in, "STAND_IN", stand_in.STAND_IN.replace(" hook PreToolUse;", ""))
    with talking(repo) as window:
        window.press("touch top\r", sees="BREACH  A top")
