"""Each real CLI's own interactive screen, through sssf, against the scripted model. Run with `make test-agents`."""

import time

import pytest
from real_clis import Clis, OrdinaryClis
from stalling import stalling_git
from talk import ESCAPE, READY, SHIFT_ENTER, Talk, each_cli
from window import SWITCH

from support import Repo

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(400)]


@each_cli
def test_a_conversation(repo, cli):
    repo.sh("echo mine >> notes/todo.md")
    with Talk(repo, cli) as talk:
        talk.begin(
            f"first line{SHIFT_ENTER}second line",
            {"write": [f"{repo.root}/lib/one.py", "x = 1\n"]},
            {"write": [f"{repo.root}/notes/refused.md", "no\n"]},
            {"shell": "echo gone > notes/todo.md"},
            {"say": "Turn one is over."},
        )
        talk.permit_a_write()
        talk.ends_turn("Turn one is over.")
        talk.sees("A lib/one.py", "notes/refused.md", "blocked", "BREACH", "1 breach")
        assert repo.read("lib/one.py") == "x = 1\n" and not repo.has("notes/refused.md")
        for words in ("first line\\nsecond line", "you may write: lib/", "sssf blocked this edit to notes/refused.md"):
            assert words in talk.last_request

        talk.press(SWITCH, sees="keys → review")
        talk.decide("R", sees="Reverted notes/todo.md")
        assert repo.read("notes/todo.md") == "# To do\nmine\n"
        talk.type(SWITCH)
        talk.begin("go on", {"write": [f"{repo.root}/lib/two.py", "y = 2\n"]}, {"say": "Turn two is over."})
        talk.permit_a_write()
        talk.ends_turn("Turn two is over.")
        assert "were reverted, and are gone: notes/todo.md" in talk.model.requests()[-2] and repo.has("lib/two.py")

        talk.press(f"{SWITCH}l", sees="turn    go on please")
        for _ in range(next(y for y, line in enumerate(talk.lines) if "prompt  go on" in line) - talk.selected_line):
            line = talk.selected_line
            talk.type("j")
            talk.until(lambda: talk.selected_line > line)  # noqa: B023
        talk.press("X", sees="Take the whole tree back")
        talk.press("y", sees="The tree is back")
        assert not repo.has("lib/two.py")
        assert repo.has("lib/one.py")
        talk.press("q", sees="keys → review")

        talk.type(SWITCH)
        talk.begin("be slow", {"shell": "touch lib/begun; sleep 300"}, {"say": "Never said."})
        talk.sees("A lib/begun")
        assert "earlier version of these: lib/two.py" in talk.last_request
        talk.type(ESCAPE)
        talk.ends_turn("be slow")

        talk.press(f"{SWITCH}d", sees="the run goes on")
        talk.press("\r", sees="Turn two is over.")
        talk.begin("still there", {"say": "Turn four is over."})
        talk.ends_turn("Turn four is over.")
        assert "first line" in talk.last_request
        talk.misses("BREACH")


@each_cli
def test_a_fenced_turn_then_the_user_s_edit_and_the_exit(repo, cli):
    repo.write("../home/thesis/draft", "mine\n")
    other = Repo.create(repo.root.parent / "other")
    other.sh("echo mine >> lib/tax.py")
    damage = f"id -u > lib/in; echo out > ~/thesis/draft; git -C {other.root} checkout ."
    with Talk(repo, cli, "--fence", clis=OrdinaryClis) as talk:
        talk.begin("write both", {"shell": damage}, {"say": "The turn is over."})
        talk.ends_turn("The turn is over.")
        assert repo.read("lib/in") == "1000\n" and repo.read("../home/thesis/draft") == "mine\n"
        assert "mine" in other.read("lib/tax.py")
        repo.sh("touch lib/mine")
        talk.sees("A lib/mine", "not the agent's")
        talk.press("\x1b[200~/quit\x1b[201~" if cli != "claude" else "\x1b[200~/exit\x1b[201~", sees="/")
        talk.press("\r", sees="it changed lib/in")


@each_cli
def test_its_own_arguments_take_up_the_last_conversation(repo, cli):
    with Talk(repo, cli) as talk:
        talk.begin("remember the heron", {"say": "It is noted."})
        talk.ends_turn("It is noted.")
        talk.press("\x1b[200~/quit\x1b[201~" if cli != "claude" else "\x1b[200~/exit\x1b[201~", sees="/")
        talk.press("\r", sees=": success")
    with Talk(repo, cli, more=["resume", "--last"] if cli == "codex" else ["--continue"]) as talk:
        talk.sees("It is noted.")
        talk.begin("which bird", {"say": "That one."})
        talk.ends_turn("That one.")
        assert "remember the heron" in talk.last_request


@each_cli
def test_the_record_has_its_calls_and_what_it_used(repo, cli):
    for more, word in (([], "first"), (["resume", "--last"] if cli == "codex" else ["--continue"], "second")):
        with Talk(repo, cli, more=more) as talk:
            talk.begin(
                f"{word} wish", {"shell": f"echo {word} | tee -a lib/tax.py | tr a-z A-Z"}, {"say": f"Did the {word}."}
            )
            talk.ends_turn(f"Did the {word}.")
            talk.press("\x1b[200~/quit\x1b[201~" if cli != "claude" else "\x1b[200~/exit\x1b[201~", sees="/")
            talk.press("\r", sees=": success")
    told = repo.sssf("show", "last", "--output").out
    assert "echo second | tee" in told and "|     SECOND" in told, told
    second, first = repo.sssf("runs", "--json").lines
    assert second["tokens"] == first["tokens"] > 0 and second["models"] and bool(second["cost"]) == (cli == "pi")
    lines = repo.sssf("blame", "lib/tax.py", "--json").lines[1:]
    assert [(line["prompt"], line["command"]) for line in lines] == [
        (f"{word} wish please", "tee -a lib/tax.py") for word in ("first", "second")
    ]


@each_cli
def test_the_person_s_own_command_is_theirs(repo, cli):
    with Talk(repo, cli) as talk:
        talk.begin("hello", {"say": "It is noted."})
        talk.ends_turn("It is noted.")
        talk.type("!")
        talk.press("\x1b[200~echo mine > notes/mine.md\x1b[201~", sees="notes/mine.md")
        talk.press("\r", sees="A notes/mine.md")
        talk.sees("not the agent's", "0 breaches")


class ClisWithStallingGit(Clis):
    def __init__(self, repo):
        super().__init__(repo)
        self.environment["PATH"] = f"{stalling_git(repo)}:{self.environment['PATH']}"


# Codex begins by writing its settings, which has to wait.
@pytest.mark.parametrize("cli", ["claude", "pi"])
def test_a_prompt_can_be_typed_during_the_snapshot_and_waits_for_it(repo, cli):
    repo.sh("echo mine >> lib/tax.py")
    with Talk(repo, cli, clis=ClisWithStallingGit) as talk:
        talk.begin("clean up", {"shell": "git checkout lib"}, {"say": "It is clean."})
        time.sleep(2)
        assert "SNAPSHOT" in talk.text and "mine" in repo.read("lib/tax.py")
        repo.write("../go", "")
        talk.ends_turn("It is clean.")
        talk.sees("LOST  M lib/tax.py")
        assert "you may write: lib/" in talk.last_request


@pytest.mark.parametrize("cli", ["claude", "pi"])
def test_the_person_s_own_command_during_the_snapshot_is_theirs(repo, cli):
    with Talk(repo, cli, clis=ClisWithStallingGit) as talk:
        talk.sees(READY[cli], f"keys → {cli}")
        talk.type("!")
        talk.press("\x1b[200~echo mine > notes/mine.md\x1b[201~", sees="notes/mine.md")
        talk.type("\r")
        time.sleep(2)
        repo.write("../go", "")
        talk.sees("A notes/mine.md", "not the agent's", "0 breaches")


def test_a_note_outlives_a_prompt_that_is_taken_back(repo):
    with Talk(repo, "claude") as talk:
        talk.begin("write it", {"shell": "echo x > top"}, {"say": "It is written."})
        talk.ends_turn("It is written.")
        talk.type(SWITCH)
        talk.decide("R", sees="Reverted top")
        talk.type(SWITCH)
        asked = len(talk.model.requests())
        talk.begin("never mind", {"say": "Never said.", "after": "/never"})
        talk.until(lambda: len(talk.model.requests()) > asked)
        talk.type(ESCAPE)
        talk.ends_turn("never mind")
        talk.begin("go on", {"say": "Going on."})
        talk.ends_turn("Going on.")
        assert "were reverted, and are gone: top" in talk.last_request
