"""The installed command on a real pseudo-terminal."""

import fcntl
import os
import re
import signal
import struct
import subprocess
import sys
import sysconfig
import termios
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from sssf.core.api import live
from support import SSSF, is_running, wait_for

WRECKS = "echo $$ > $OUT/pid; echo pass > exam/grade.py; sleep 100"


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self.descriptor, self.output, self.reading = process, descriptor, b"", True
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        while self.reading:
            with suppress(OSError):
                self.output += os.read(self.descriptor, 65536)
                continue
            threading.Event().wait(0.01)

    def shows(self, data):
        wait_for(lambda: data in self.output)

    def type(self, keys):
        os.write(self.descriptor, keys)

    def close(self):
        if self.reading:
            self.reading = False
            self.reader.join()
            os.close(self.descriptor)


@contextmanager
def terminal(repo, command, **env):
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    variables = {**os.environ, "TERM": "xterm-256color", "SSSF": SSSF, "VTE_VERSION": "", **env}
    del variables["VTE_VERSION"]
    argv = ["setsid", "--ctty", "bash", "-c", command]
    with subprocess.Popen(argv, cwd=repo.root, env=variables, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = Terminal(process, ours)
        try:
            yield screen
        finally:
            screen.close()
            process.terminate()


def test_a_breach_rings_notifies_and_sets_the_title(repo):
    with terminal(repo, "echo piped | $SSSF exec --agent coder -- sh -c 'cat > lib/in; touch top'") as screen:
        for sequence in (b"\x1b]9;sssf: Breach: top\x07", b"\x1b]2;sssf: exec: 1 breach\x07", b"needs your decision"):
            screen.shows(sequence)
        assert b"\x07" in re.sub(rb"\x1b\].*?\x07", b"", screen.output)
        screen.type(b"R")
        screen.shows(b"Reverted top")
        screen.type(b"a")
        screen.shows(b"Summary")
        screen.type(b"q")
        assert screen.process.wait(30) == 0
    assert repo.read("lib/in") == "piped\n" and not repo.has("top")


@pytest.mark.parametrize("how", ["close", "terminate", "d", "qd"])
def test_a_run_outlives_its_terminal_and_another_terminal_takes_it_up(repo, how):
    with terminal(repo, f"exec $SSSF exec --agent coder -- bash -c '{WRECKS}'") as screen:
        screen.shows(b"BREACH")
        if how == "close":
            screen.close()
        elif how == "terminate":
            screen.process.terminate()
        elif how == "qd":
            screen.type(b"q")
            screen.shows(b"Or detach")
        if how.endswith("d"):
            screen.type(b"d")
            screen.shows(b"the run goes on")
        assert screen.process.wait(30) == {"close": 129, "terminate": 143}.get(how, 0)
    assert is_running(repo.read("../pid"))
    with terminal(repo, "exec $SSSF attach") as screen:
        screen.shows(b"protected by exam/")
        screen.type(b"q")
        screen.shows(b"End the run?")
        screen.type(b"y")
        assert screen.process.wait(30) == 3
    assert repo.git("status", "--porcelain") == "" and not is_running(repo.read("../pid"))


def test_a_stopped_app_does_not_leave_the_agent_unwatched(repo):
    script = f"echo begun; until [ -e $OUT/go ]; do sleep 0.02; done; seq 1000000; {WRECKS}"
    with terminal(repo, f"exec $SSSF exec --agent coder --on-breach stop -- bash -c '{script}'") as screen:
        screen.shows(b"RUNNING")
        screen.process.send_signal(signal.SIGSTOP)
        repo.write("../go", "")
        assert repo.sssf("wait", "last").status == 3 and repo.git("status", "--porcelain") == ""
        screen.process.send_signal(signal.SIGCONT)
        screen.shows(b"Summary")


def test_a_review_waits_for_a_person_and_a_start_that_cannot_share_offers_a_worktree(repo):
    with terminal(repo, "exec $SSSF exec --detach -- touch lib/new.py") as screen:
        assert screen.process.wait(60) == 0
    wait_for(lambda: live.runs_at(repo.root)[0].card.state == "review")
    with terminal(repo, "exec $SSSF exec --no-witness -- touch lib/other.py") as screen:
        screen.shows(b"Start in a worktree of its own?")
        screen.type(b"\n")
        screen.shows(b"Ready for you")
        screen.type(b"a")
        screen.shows(b"Summary")
        screen.type(b"q")
        assert screen.process.wait(30) == 0
    assert not repo.has("lib/other.py") and "sssf/" in repo.git("branch") and repo.sssf("ps", "--json").lines
    repo.sssf("stop", live.runs_at(repo.root)[0].card.run_id)


def test_an_agent_that_removes_sssf_itself_is_still_rolled_back(repo):
    repo.write(".git/info/exclude", ".venv/\n")
    repo.write("mine.py", "mine\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo.root / ".venv"], check=True)
    (site,) = repo.root.glob(".venv/lib/*/site-packages")
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if library.suffix != ".pth":
            (site / library.name).symlink_to(library)
    (site / "sssf").mkdir()
    for name in ("core", "tui", "themes"):
        (site / "sssf" / name).symlink_to(Path(__file__).parents[2] / name)
    with terminal(
        repo, "exec .venv/bin/python $SSSF exec --writes src/ -- sh -c 'git clean -fdx; sleep 100'"
    ) as screen:
        screen.shows(b"installed in this repository")
        wait_for(lambda: not repo.has(".venv"))
        screen.type(b"?")
        screen.shows(b"part of its own installation is gone")
        assert screen.process.wait(30) == 2
    assert b"Traceback" not in screen.output
    assert repo.sssf("stop", "last").status == 0 and repo.read("mine.py") == "mine\n"
    assert repo.query("SELECT status FROM sessions") == [("fail",)]


def test_no_color(repo):
    with terminal(repo, f"exec $SSSF exec --agent coder -- bash -c '{WRECKS}'", NO_COLOR="1") as screen:
        screen.shows(b"pass")
        screen.shows(b"BREACH")
        codes = {code for style in re.findall(rb"\x1b\[([\d;]*)m", screen.output) for code in style.split(b";")}
        assert codes <= {b"", b"0", b"1", b"2", b"4", b"7", b"22", b"39", b"49"}


def test_bad_preferences_get_a_message(repo):
    repo.write("../home/sssf/keys.yaml", "revrt: x")
    with terminal(repo, "exec $SSSF exec -- touch ran") as screen:
        screen.shows(b"keys.yaml:1: revrt: is not an action")
        assert screen.process.wait(30) == 2
    assert not repo.has("ran")


def test_shell_completion(repo):
    assert "complete " in repo.sssf("completion", "bash").out
    asked = {"_SSSF_COMPLETE": "bash_complete", "COMP_WORDS": "sssf exec --agent co", "COMP_CWORD": "3"}
    assert repo.sssf(env=asked).out == "plain,coder\n"
