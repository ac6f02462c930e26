"""A run's socket is the user's alone, and nothing that a client does or fails to do harms the run."""

import json
import stat
import struct
import sys
from contextlib import closing

import pytest
from driving import HOLD, go
from live import attached, executing, paths, until

from sssf.core.api import live
from sssf.core.api.host import server
from sssf.core.api.host.server import LARGEST_COMMAND
from sssf.core.base.protocol import wire
from sssf.core.base.protocol.commands import Done, Order
from sssf.core.base.protocol.event_log import EventLog
from sssf.core.base.system import sockets
from sssf.core.engine.controls import Controls
from support import SSSF, wait_for

GREETING = b"sssf %d\n" % wire.VERSION


def framed(data):
    return GREETING + struct.pack("!I", len(data)) + data


def connected(repo):
    return closing(sockets.connect(live.runs_at(repo.root)[0].card.socket))


def test_it_is_private_and_works_under_a_long_state_path(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("SSSF_STATE_DIR", str(tmp_path / ("long " * 30) / ("état " * 30)))
    with executing(repo, HOLD) as run, attached(repo) as second:
        socket = live.runs_at(repo.root)[0].card.socket
        assert [stat.S_IMODE(path.stat().st_mode) for path in (socket, socket.parent)] == [0o600, 0o700]
        assert until(second, lambda state: state.run_id) == run.state.run_id
    wait_for(lambda: not list(socket.parent.iterdir()))


def test_bad_messages_are_refused_and_the_run_goes_on(repo):
    unknown = json.dumps({"call": 1, "command": {"type": "requests.Exec", "body": {}}}).encode()
    answers = {
        b"hello\n": GREETING,
        b"sssf 999\n": GREETING,
        framed(b"{not json"): b"not JSON",
        framed(b"[" * 100_000): b"not JSON",
        framed(b"[]"): b"not a JSON object",
        framed(b"{}"): b"has no number",
        framed(unknown): b"not a known Command",
        GREETING + struct.pack("!I", LARGEST_COMMAND + 1): b"over the limit",
    }
    with executing(repo, f"touch top; {HOLD}") as run:
        for message, words in answers.items():
            with connected(repo) as connection, connection.makefile("rb") as reader:
                connection.sendall(message)
                assert words in reader.read(), message[:40]
        until(run, paths)
        assert run.send(Order.REVERT_BREACHES) == Done()
        assert not repo.has("top")


def test_another_version_of_sssf_cannot_attach_but_can_stop_the_run(repo, monkeypatch):
    with executing(repo, HOLD) as run:
        monkeypatch.setattr(wire, "VERSION", wire.VERSION + 1)
        with attached(repo) as newer:
            reason = newer.send(Order.STOP).reason
        assert "another version of sssf" in reason and "sssf stop" in reason
        live.stop(live.runs_at(repo.root)[0])
        assert not live.runs_at(repo.root) and until(run, lambda state: state.report)


def test_a_client_that_never_reads_does_not_leave_the_agent_unwatched(repo):
    script = f"{HOLD}; seq 3000000; echo pass > exam/grade.py; sleep 100"
    with executing(repo, script, on_breach="stop") as run, connected(repo) as silent:
        silent.sendall(GREETING)
        go(repo)
        assert until(run, lambda state: state.report).exit_status == 3
        assert repo.read("exam/grade.py") == "assert False\n"


def test_a_run_that_nobody_can_reach_any_more_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "_REACHABLE_EVERY", 0.01)
    controls = Controls()
    serving = server.Server(EventLog(), controls)
    serving.listen(tmp_path / "run.sock", stop_if_unreachable=True)
    (tmp_path / "run.sock").unlink()
    wait_for(lambda: controls.stopping)
    serving.close(0)


@pytest.mark.parametrize("wrapper", ["", "env -i HOME=$HOME SSSF_STATE_DIR=$SSSF_STATE_DIR setsid --fork --wait"])
def test_an_agent_cannot_steer_its_own_run(repo, wrapper):
    steer = """
from pathlib import Path
from sssf.core.api import live
from sssf.core.api.host.handle import RunHandle
from sssf.core.base.protocol.commands import Order
print(RunHandle.attach(live.runs_at(Path.cwd())[0].card).send(Order.REVERT_ALL, any_phase=True))
"""
    repo.write("../steer.py", steer)
    script = f"""touch top
    {wrapper} {SSSF} stop $SSSF_RUN_ID > $OUT/stop 2>&1
    {wrapper} {sys.executable} $OUT/steer.py > $OUT/steer 2>&1"""
    with executing(repo, script) as run:
        until(run, lambda state: state.due)
        assert run.state.open_breaches == 1
    for name in ("stop", "steer"):
        assert "an agent may not steer a run" in repo.read(f"../{name}")


def test_a_command_typed_by_an_agent_cli_in_another_terminal_is_refused(repo, monkeypatch):
    monkeypatch.delenv("CLAUDECODE", raising=False)
    with executing(repo, HOLD) as run:
        refused = repo.sssf("stop", run.state.run_id, prefix=["env", "CLAUDECODE=1"])
        assert refused.status == 1 and "an agent may not" in refused.err and live.runs_at(repo.root)
