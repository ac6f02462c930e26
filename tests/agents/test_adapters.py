"""Streams at their edges. The CLIs themselves are in test_real_agents.py."""

import json
from pathlib import Path

import pytest

from sssf.core.agents import base
from sssf.core.agents.base import Invocation
from sssf.core.agents.events import ErrorReported, Said, Used
from sssf.core.agents.registry import ADAPTERS
from sssf.core.config.model import Agent
from sssf.core.store.state.documents import Conversation

pytestmark = pytest.mark.quick


def fed(cli, conversation, *events, size=1 << 16):
    adapter = ADAPTERS[cli](Invocation(Agent(name="a"), "", Path("/nowhere"), Path("/nowhere")), conversation)
    data = "\n".join(event if isinstance(event, str) else json.dumps(event) for event in events).encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    return adapter, [event for chunk in (*chunks, b"") for event in adapter.feed(chunk)]


def message(text):
    return {"type": "item.completed", "item": {"id": "item_0", "type": "agent_message", "text": text}}


def test_long_lines_banners_and_odd_shapes():
    adapter, events = fed(
        "codex", Conversation(""), "a banner", "[1]", {"type": "item.completed"}, message("é" * 500_000)
    )
    assert adapter.reply == "é" * 500_000 and events[0] == Said("a banner") and not adapter.finished


def test_a_line_past_the_bound_is_dropped_and_the_next_is_read(monkeypatch):
    monkeypatch.setattr(base, "LONGEST_LINE", 1000)
    _, events = fed("codex", Conversation(""), message("x" * 5000), message("next"), size=100)
    assert [type(event) for event in events] == [ErrorReported, Said] and events[1].text == "next"


@pytest.mark.parametrize(
    ("cli", "ending", "expected"),
    [
        ("codex", lambda n: {"type": "turn.completed", "usage": {"input_tokens": 100 * n}}, Used(100)),
        (
            "claude_code",
            lambda n: {"type": "result", "total_cost_usd": n / 2, "usage": {"input_tokens": 100}},
            Used(100, total_cost=0.5),
        ),
    ],
)
def test_running_totals_are_not_counted_twice(cli, ending, expected):
    conversation = Conversation("")
    assert [fed(cli, conversation, ending(turn))[1] for turn in (1, 2, 3)] == [[expected]] * 3


def test_pi_s_last_message_decides_whether_it_failed():
    def ended(**fields):
        return {"type": "message_end", "message": {"role": "assistant", "content": [], **fields}}

    failure = ended(stopReason="error", errorMessage="429")
    assert fed("pi", Conversation(""), failure)[0].error == "429"
    assert fed("pi", Conversation(""), failure, ended(stopReason="stop"))[0].error == ""


def test_pi_is_not_trusted_to_remember_a_conversation_that_is_gone():
    assert not fed("pi", Conversation("", "sssf-gone"))[0].remembers


def test_codex_s_cached_tokens_are_not_counted_as_input_too():
    usage = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 9, "reasoning_output_tokens": 4}
    _, [used] = fed("codex", Conversation(""), {"type": "turn.completed", "usage": usage})
    assert used == Used(40, 9, cache_read_tokens=60, reasoning_tokens=4) and used.total_tokens == 109


def claude_tasks(*kinds):
    return {"type": "system", "subtype": "background_tasks_changed", "tasks": [{"task_type": kind} for kind in kinds]}


CLAUDE_INIT = {"type": "system", "subtype": "init"}
CLAUDE_RESULT = {"type": "result", "result": "first", "num_turns": 1}


@pytest.mark.parametrize(
    ("events", "is_over"),
    [
        ([CLAUDE_RESULT], True),
        ([{"type": "result", "result": "", "num_turns": 0, "origin": {"kind": "task-notification"}}], False),
        ([claude_tasks("local_bash"), CLAUDE_RESULT], False),
        ([claude_tasks("local_bash"), CLAUDE_RESULT, claude_tasks()], False),
        ([claude_tasks("local_bash"), CLAUDE_RESULT, claude_tasks(), CLAUDE_INIT], False),
        ([claude_tasks("local_bash"), CLAUDE_RESULT, claude_tasks(), CLAUDE_INIT, CLAUDE_RESULT], True),
        ([claude_tasks("local_bash"), {**CLAUDE_RESULT, "is_error": True}], True),
    ],
)
def test_when_claude_code_has_had_its_last_word(events, is_over):
    assert fed("claude_code", Conversation(""), *events)[0].is_over == is_over


@pytest.mark.parametrize(("version", "is_refused"), [("2.1.275", True), ("2.1.277", False), ("2.2.0", False)])
def test_a_claude_code_that_is_too_old_is_refused(tmp_path, monkeypatch, version, is_refused):
    (tmp_path / "claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
    (tmp_path / "claude").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ("too old" in str(ADAPTERS["claude_code"].problem(Agent(name="a"), tmp_path))) == is_refused
