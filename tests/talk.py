"""A real CLI's own interactive screen, through sssf, against the scripted model."""

import shlex
import time

import pytest
from real_clis import Clis
from window import Window

from support import SSSF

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
