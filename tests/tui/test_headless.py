"""What a run with no screen prints."""

import os
import signal
import subprocess

import psutil
from driving import HOLD, go

from support import SSSF, is_running, wait_for


def test_into_a_pipe_stdout_passes_byte_for_byte(repo):
    data = b"\x1b[31mred\x1b[0m\r\n\xff\0" + os.urandom(3 << 20) + b"\xe2\x82"
    repo.write("../bytes", data)
    done = subprocess.run([SSSF, "exec", "--", "cat", "../bytes"], cwd=repo.root, capture_output=True, input=b"")
    assert done.returncode == 0 and done.stdout == data


def test_unread_stdout_holds_the_agent_s_output_and_never_the_guard(repo):
    script = "head -c 200000000 /dev/zero && touch $OUT/all & echo $$ > $OUT/pid; sleep 1; touch top; sleep 100"
    command = ["exec", "--agent", "reader", "--on-breach", "stop", "--", "bash", "-c", script]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with repo.spawn(*command, **streams) as process:
        assert any(b"sssf: run" in line for line in process.stderr)
        assert not repo.has("top") and not repo.has("../all") and not is_running(repo.read("../pid"))
        process.send_signal(signal.SIGTERM)
        wait_for(lambda: process.poll() is not None)
        assert process.returncode == 3


def test_ctrl_z_pauses_the_agent_for_as_long_as_nothing_watches_it(repo):
    process = repo.start(f"echo $$ > $OUT/pid; touch $READY; {HOLD}")
    process.send_signal(signal.SIGTSTP)
    wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    agent = psutil.Process(int(repo.read("../pid")))
    wait_for(lambda: agent.status() == psutil.STATUS_STOPPED)
    go(repo)
    process.send_signal(signal.SIGCONT)
    process.communicate()
    assert process.returncode == 0


def test_a_breach_line_is_taken_back_when_the_file_goes(repo):
    script = "touch top; until grep -q BREACH $OUT/err; do sleep 0.05; done; rm top"
    repo.sh(f"{SSSF} exec --agent reader -- bash -c '{script}' 2> $OUT/err < /dev/null")
    assert "no longer a breach: top" in repo.read("../err")


def test_a_pattern_that_is_a_program_gets_a_warning(repo):
    assert "took 'git' as a pattern" in repo.sssf("exec", "--writes", "lib/", "git", "--", "true").err
    repo.write("test/keep", "")
    assert "as a pattern" not in repo.sssf("exec", "--writes", "test", "lib/", "new.txt", "--", "true").err


def test_the_history_of_a_new_repository_is_one_row(repo):
    result = repo.exec("git clone -q . lib/copy", "coder")
    assert [line.split()[1] for line in result.err.splitlines() if "lib/copy/.git/" in f"{line.split()[1]}/"] == [
        "lib/copy/.git"
    ]
    assert "lib/copy/notes/todo.md" in result.err
