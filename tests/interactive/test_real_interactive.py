"""Each real CLI's own interactive screen, through sssf, against the scripted model. Run with `make test-agents`."""

import shlex
import time

import pytest
from real_clis import Clis, OrdinaryClis
from window import SWITCH, Window

from support import SSSF, Repo

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(400)]
each_cli = pytest.mark.parametrize("cli", ["claude", "codex", "pi"])
ARGUMENTS = {"claude": ["--allowedTools", "Bash", "--permission-mode", "default"], "codex": [], "pi": []}
READY = {"claude": "❯", "codex": "Ask Codex", "pi": "mock-1"}
SHIFT_ENTER = "\x1b[13;2u"
ESCAPE = "\x1b[27u"


class Talk(Window):
    """Once it has been detached, Enter attaches again."""

    def __init__(self, repo, cli, *flags, more=(), clis=Clis):
        self.cli, self.model = cli, clis(repo)
        start = shlex.join([SSSF, cli, "--writes", "lib/", *flags, "--", *ARGUMENTS[cli], *more])
        script = f"{start} && read && {SSSF} attach"
        super().__init__([*self.model.prefix([]), "bash", "-c", script], repo.root, size=(200, 50))

    def begin(self, prompt, *steps):
        self.sees(READY[self.cli], f"keys → {self.cli}")
        self.model.script(steps)
        self.press(prompt, sees=prompt.split(SHIFT_ENTER)[-1])
        # Codex takes an Enter that comes hard on the heels of other keys for part of a paste.
        self.press("\x1b[200~ please\x1b[201~", sees=f"{prompt.split(SHIFT_ENTER)[-1]} please")
        self.type("\r")

    def permit_a_write(self):
        if self.cli == "claude":
            self.sees("Do you want to create", "asking you")
            asked = len(self.model.requests())
            # It takes no key in the first moments of a question, and Enter at an empty prompt does nothing.
            self.until(lambda: len(self.model.requests()) > asked or self.type("\r") or time.sleep(0.5))

    def ends_turn(self, words):
        self.sees(words)
        self.until(lambda: "idle · hooks live" in self.lines[-1])

    @property
    def selected_line(self):
        return next((y for y, line in enumerate(self.lines) if line.startswith("▌")), 0)

    @property
    def last_request(self):
        return self.model.requests()[-1]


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
            talk.press("\r", sees="REVIEW")
            talk.decide("a", sees="SUCCESS")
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
