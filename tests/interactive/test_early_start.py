"""A CLI that is started before the snapshot. A git that stalls holds the snapshot up, until the test lets it go."""

import json
import os
import select
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from stalling import stalling_git
from window import Window

from sssf.core.base.system import sockets
from support import SSSF, is_running, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the witness")

# Each destroys something of the user's by another way. The test sets up the links.
WAYS = {
    "write": "echo x > one",
    "removal": "rm two",
    "mode": "chmod 777 three",
    "rename": "mv four ~/.claude/four",
    "symlink": "echo x > ~/.claude/symlink",
    "hard link": "echo x > ~/.claude/hard-link",
    "new file": "touch new",
    "new folder": "mkdir folder",
    "dangling symlink": "echo x > ~/.claude/dangling",
    "rename onto": "mv ~/.claude/its seven",
    "git": "echo x > .git/description",
    "start-up file": "echo x > ~/.zlogin",
    "home": "rm ~/notes",
}


@contextmanager
def starting(repo, script, *flags, after_a_run=True):
    cli = f"#!/bin/bash\necho $$ > ~/.claude/pid; echo drawn\n{script}\nwait; echo finished; read\n"
    repo.write("../bin/claude", cli)
    (repo.root / "../bin/claude").chmod(0o755)
    (Path.home() / ".claude").mkdir(exist_ok=True)
    env = {"PATH": f"{stalling_git(repo, after_a_run)}:{os.environ['PATH']}"}
    with Window([SSSF, "claude", *flags], repo.root, size=(200, 70), env=env) as window:
        try:
            wait_for(lambda: repo.has("../stalled"))
            yield window
        finally:
            repo.write("../go", "")


def pid_of_cli():
    return int((Path.home() / ".claude/pid").read_text())


def is_waiting(pid):
    return psutil.Process(int(pid)).status() != psutil.STATUS_RUNNING


def test_it_draws_at_once_and_all_that_it_destroys_meanwhile_comes_back(repo):
    repo.sh("for name in one two three four five six seven ~/.zlogin ~/notes; do echo my $name > $name; done")
    repo.sh("mkdir ~/.claude; ln -s $PWD/five ~/.claude/symlink; ln six ~/.claude/hard-link")
    repo.sh("ln -s $PWD/eight ~/.claude/dangling; touch ~/.claude/its")
    before = repo.files()
    script = "\n".join(f"({way}) & echo $! >> ~/.claude/writers" for way in WAYS.values())
    with starting(repo, f"{script}\necho launched") as window:
        window.sees("drawn", "launched")
        for pid in (Path.home() / ".claude/writers").read_text().split():
            wait_for(lambda pid=pid: is_waiting(pid))
        assert repo.files() == before and repo.sh("cat ~/.zlogin ~/notes").count("my ") == 2
        repo.write("../go", "")
        window.sees("finished", "LOST  M one", "LOST  D two", "LOST  M five", "LOST  M six", "A new")
        assert "unsure" not in window.text and "not the agent's" not in window.text
        repo.sssf("stop", "last")
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.files() == before and repo.sh("cat ~/.zlogin ~/notes").count("my ") == 2


def test_what_it_removes_of_its_own_files_meanwhile_is_held(repo):
    repo.sh("mkdir -p ~/.claude/plans; echo a plan > ~/.claude/plans/old.md")
    with starting(repo, "rm ~/.claude/plans/old.md") as window:
        window.sees("finished")
        repo.write("../go", "")
        window.type("\r")
        assert window.exit_status() == 0
    assert repo.sssf("restore", "last", str(Path.home() / ".claude/plans/old.md"), "--yes").status == 0
    assert repo.sh("cat ~/.claude/plans/old.md").strip() == "a plan"


def test_it_cannot_hand_work_to_a_server_meanwhile(repo):
    client = "import socket; print('asking'); socket.socket(socket.AF_UNIX).connect('../docker.sock')"
    with (
        sockets.listen(repo.root.parent / "docker.sock") as server,
        starting(repo, f'exec {sys.executable} -Ic "{client}"') as window,
    ):
        window.sees("asking")
        wait_for(lambda: is_waiting(pid_of_cli()))
        assert not select.select([server], [], [], 0.2)[0]
        repo.write("../go", "")
        assert select.select([server], [], [], 60)[0]


def test_it_may_end_before_the_snapshot_does(repo):
    with starting(repo, "echo no such flag; exit 7") as window:
        window.sees("no such flag")
        wait_for(lambda: not is_running(pid_of_cli()))
        repo.write("../go", "")
        assert window.exit_status() == 7
        window.sees("no such flag")


def test_it_is_ended_with_nothing_written_if_the_snapshot_fails(repo):
    before = repo.files()
    with starting(repo, "rm -r lib") as window:
        window.sees("drawn")
        repo.sh("touch $OUT/broken $OUT/go")
        assert window.exit_status() == 2
        window.sees("no snapshot could be taken")
    assert not is_running(pid_of_cli()) and repo.files() == before


def test_it_is_ended_with_nothing_written_if_the_run_is_killed(repo):
    before = repo.files()
    with starting(repo, "rm -r lib") as window:
        window.sees("drawn")
        os.kill(json.loads(repo.sssf("ps", "--json").out)["pid"], signal.SIGKILL)
        wait_for(lambda: not is_running(pid_of_cli()))
    assert repo.files() == before and list(repo.state.glob("authors/*"))
    assert repo.sssf("gc").status == 0 and not list(repo.state.glob("authors/*"))


@pytest.mark.parametrize(("flag", "after_a_run"), [("--no-witness", True), ("--witness", False)])
def test_it_waits_for_a_first_snapshot_and_for_any_without_the_witness(repo, flag, after_a_run):
    with starting(repo, "rm -r lib", flag, after_a_run=after_a_run) as window:
        window.sees("Taking the snapshot")
        assert "cancels" not in window.text
        assert not (Path.home() / ".claude/pid").exists()
        repo.write("../go", "")
        window.sees("finished", "D lib/tax.py")
