"""The socket, the turns and the notes, called directly."""

import json
import select
import socket
import stat
import subprocess
import threading
from pathlib import Path

import pytest

from sssf.core.agents.hook_events import HookEvent
from sssf.core.agents.hook_kits import SOCKET_NAME, ClaudeKit, CodexKit, relays
from sssf.core.agents.transcript import Transcript
from sssf.core.base.protocol.activity import Turn
from sssf.core.base.system import sockets
from sssf.core.engine.hooks import socket as hook_socket
from sssf.core.engine.hooks.socket import HookSocket
from sssf.core.engine.hooks.turns import Turns
from sssf.core.engine.notes import AgentNotes
from sssf.core.guard.authors.attribution import OpenCall
from sssf.core.store.state.documents import RunRecord

pytestmark = pytest.mark.quick


@pytest.fixture
def server(tmp_path):
    server = HookSocket(tmp_path, lambda message: message.upper())
    yield server
    server.close()
    assert not server.folder.exists()


def attend(server):
    """Until there is nothing left to do."""
    while True:
        poll = select.poll()
        for descriptor, wanted in server.interests().items():
            poll.register(descriptor, wanted)
        if not (ready := {descriptor for descriptor, _ in poll.poll(0)}):
            return
        server.attend(ready)


def client(server, message, finished=True):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(30)
    connection.connect(str(server.folder / SOCKET_NAME))
    connection.sendall(message)
    if finished:
        connection.shutdown(socket.SHUT_WR)
    attend(server)
    return connection


def test_the_socket_is_private_and_clients_that_stall_hold_up_nobody(server):
    assert stat.S_IMODE(server.folder.stat().st_mode) == 0o700
    stalled = [client(server, b"half", finished=False) for _ in range(hook_socket.MOST_CONNECTIONS + 5)]
    with client(server, b"whole") as connection:
        assert connection.recv(100) == b"WHOLE"
    assert len(server.interests()) <= hook_socket.MOST_CONNECTIONS + 1
    for connection in stalled:
        connection.close()


@pytest.mark.parametrize("command", relays(), ids=lambda command: command[-1][-8:])
def test_a_relay_passes_any_bytes_both_ways_and_fails_open(tmp_path, command):
    def relayed(message):
        hostile = {"PERL5OPT": "-Mnothing", "PERL_UNICODE": "SD", "PYTHONHOME": "/nowhere", "LC_ALL": "xx_YY"}
        hostile["PERLIO"] = ":utf8"
        done = subprocess.run([*command, "a socket"], cwd=tmp_path, input=message, capture_output=True, env=hostile)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    def serve(answers):
        with listener.accept()[0] as connection:
            if answers:
                connection.sendall(connection.makefile("rb").read()[::-1])

    assert relayed(b"{}") == b""
    large = bytes(range(256)) * 20_000
    with sockets.listen(tmp_path / "a socket") as listener:
        for message, answers in ((large, True), (b"0", True), (b"", True), (large, False)):
            threading.Thread(target=serve, args=(answers,), daemon=True).start()
            assert relayed(message) == (message[::-1] if answers else b"")


def event(call="", **fields):
    return HookEvent.parse(json.dumps({"hook_event_name": "Any", "tool_use_id": call, **fields}).encode())


def test_a_background_command_may_write_until_its_end_is_reported():
    turns = Turns(omits_failed_edits=False)
    turns.begin("go")
    turns.call_began(event("1"), OpenCall("server"))
    turns.call_ended(event("1", tool_response={"backgroundTaskId": "t"}))
    turns.end(("t",))
    assert (turns.state, turns.writers) == (Turn.IDLE, [OpenCall("server")])
    turns.begin("more")
    assert turns.writers
    turns.begin("<task-notification><task-id>t</task-id>")
    assert not turns.writers


def test_a_subagent_s_call_after_the_turn_is_not_idleness():
    turns = Turns(omits_failed_edits=False)
    turns.call_began(event("1", agent_id="sub"), OpenCall("shell"))
    assert turns.state is Turn.WORKING
    turns.calls_ended("sub")
    assert turns.state is Turn.IDLE


def test_calls_whose_end_is_never_reported_are_closed():
    turns = Turns(omits_failed_edits=True)
    turns.call_began(event("1"), OpenCall("failed patch", frozenset("a")))
    turns.call_began(event("2"), OpenCall("shell"))
    assert turns.writers == [OpenCall("shell")]
    turns.begin("after Esc")
    assert not turns.writers


def interruption(turn):
    content = [{"type": "text", "text": "[Request interrupted by user for tool use]"}]
    return {"type": "user", "promptId": turn, "message": {"content": content}}


@pytest.mark.parametrize(
    ("kit", "ending"),
    [(ClaudeKit, interruption), (CodexKit, lambda turn: {"payload": {"type": "task_complete", "turn_id": turn}})],
)
def test_a_transcript_shows_the_end_of_this_turn_and_no_other(tmp_path, kit, ending):
    path = tmp_path / "transcript"
    path.write_text(json.dumps(ending("now")) + "\n")
    transcript = Transcript(str(path))

    def ends_with(text):
        with path.open("a") as file:
            file.write(text)
        return kit(Path(), True).has_turn_ended(transcript, "now")

    assert not ends_with(f"[]\n{{}}\nnot json\n{json.dumps(ending('earlier'))}\n")
    assert not ends_with(json.dumps(ending("now")))
    assert ends_with("\n")


@pytest.mark.parametrize(
    ("conversation", "status", "later", "has_ended"),
    [
        ("ours", "idle", 1, True),
        ("ours", "idle", -1, False),
        ("ours", "waiting", 1, False),
        ("other", "idle", 1, False),
    ],
)
def test_claude_code_s_status_shows_a_turn_that_ended_before_it_said_anything(
    tmp_path, conversation, status, later, has_ended
):
    transcript = Transcript(str(tmp_path / "projects/repo/ours.jsonl"))
    about = {"sessionId": conversation, "status": status, "statusUpdatedAt": (transcript.since + later) * 1000}
    (tmp_path / "sessions").mkdir()
    (tmp_path / "sessions/1.json").write_text(json.dumps(about))
    assert ClaudeKit(Path(), True).has_turn_ended(transcript, "") == has_ended


def test_notes_come_once_and_the_last_word_on_a_path_comes_last():
    notes = AgentNotes(RunRecord("r"), "a")
    for decision in ("revert", "undo", "approve", "revert"):
        notes.tell_of(decision, ["a\x1b.py"])
    first, second = notes.take().split("\n\n")
    assert "took back" in first and "were reverted" in second and "\x1b" not in second
    assert not notes.take()
