"""`--detach`, `ps`, `wait` and `stop`, through the command line."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from driving import HOLD, go
from live import executing, until

from sssf.core.api.host.cards import live_cards
from sssf.core.base.system.sockets import live_folder
from support import Repo, is_running, wait_for


def detach(repo, script, *options, **more):
    result = repo.sssf("exec", "--detach", "--json", "--agent", "coder", *options, "--", "bash", "-c", script, **more)
    assert result.status == 0, result.err
    return result.json["run_id"]


def test_a_detached_run_is_listed_then_waited_for_and_the_policy_decides(repo, tmp_path):
    run = detach(repo, f"cat > lib/in; touch top; {HOLD}", stdin=b"piped")
    (row,) = wait_for(lambda: [row for row in repo.sssf("ps", "--json").lines if row["breaches"]])
    assert [row[key] for key in ("run_id", "state", "root", "branch")] == [run, "running", str(repo.root), "main"]
    other = Repo.create(tmp_path / "other")
    assert other.sssf("ps", "--json").lines == [] and run in other.sssf("ps", "--all").out
    refused = repo.exec("true", "reader", "--no-witness")
    assert refused.status == 2 and f"sssf attach {run}" in refused.err
    waiting = repo.spawn("wait", run[:4], "--json", stdout=subprocess.PIPE, text=True)
    go(repo)
    report, _ = waiting.communicate()
    again = repo.sssf("wait", "last", "--json")
    assert (waiting.returncode, again.status, again.out) == (3, 3, report)
    assert again.outcomes == {"top": "removed", "lib/in": "kept"} and repo.read("lib/in") == "piped"
    assert repo.sssf("ps", "--json").lines == []


def test_stop_ends_the_agent_and_rolls_back_before_it_returns(repo):
    run = detach(repo, "echo pass > exam/grade.py; touch lib/new.py; echo $$ > $OUT/pid; sleep 100")
    wait_for(lambda: repo.has("../pid") and repo.read("../pid"))
    assert repo.sssf("stop", "last").status == 0
    assert repo.git("status", "--porcelain") == "?? lib/new.py\n" and not is_running(repo.read("../pid"))
    assert "already ended" in repo.sssf("stop", run).out
    told = repo.sssf("wait", run)
    assert told.status == 3 and "restored BREACH" in told.out
    assert "has ended" in repo.sssf("attach", run).err


def test_a_headless_run_in_the_foreground_can_be_stopped_from_elsewhere(repo):
    process = repo.start("touch top $READY; sleep 100")
    assert repo.sssf("stop", repo.sssf("ps", "--json").json["run_id"]).status == 0
    process.communicate()
    assert process.returncode == 3 and not repo.has("top")


def test_a_start_that_fails_is_reported_by_the_command_that_detaches(repo):
    result = repo.sssf("exec", "--detach", "--agent", "nobody", "--", "true")
    assert (result.status, result.out) == (2, "") and "nobody" in result.err


def test_a_killed_run_is_not_listed_and_its_clients_are_told(repo):
    with executing(repo, "sleep 100") as run:
        os.kill(run.pid, signal.SIGKILL)
        assert "sssf recover" in until(run, lambda state: state.aborted).message
    told = repo.sssf("wait", run.state.run_id)
    assert told.status == 1 and "sssf recover" in told.out
    assert repo.sssf("ps", "--all", "--json").lines == []


def test_recovery_leaves_no_card_or_socket_folder_of_a_killed_run(repo, tmp_path):
    programs, temp = tmp_path / "bin", Path(tempfile.mkdtemp(dir="/tmp"))
    programs.mkdir()
    (programs / "claude").write_text(f"#!/bin/sh\ntouch {tmp_path}/started; exec sleep 60\n")
    (programs / "claude").chmod(0o755)
    repo.sssf("claude", "--detach", env={"PATH": f"{programs}:{os.environ['PATH']}", "TMPDIR": str(temp)})
    wait_for((tmp_path / "started").exists)
    [card] = live_cards()
    assert len(list(temp.glob("*/socket"))) == 1
    os.kill(card.pid, signal.SIGKILL)
    card.wait_for_end()
    assert repo.sssf("recover", "--yes").status == 0
    assert list(live_folder().iterdir()) == []
    temp.rmdir()
