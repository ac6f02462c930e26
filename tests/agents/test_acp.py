"""ACP with a scripted agent. The real ones are in test_real_acp.py."""

import sys
from pathlib import Path

import pytest


def run(repo, manner, step=None, **settings):
    command = [sys.executable, str(Path(__file__).with_name("scripted_acp.py")), manner]
    agent = {"name": "a", "coding_agent": "acp", "command": command, "writes": ["lib/"], "system_prompt": "MARKER"}
    phases = [{"name": "build", "agent": "a", "output": "generic", **(step or {})}]
    repo.configure({"agents": [agent | settings], "workflows": {"w": phases}})
    return repo.sssf("run", "w", "the request", "--json")


def prompts(repo):
    return [line for line in repo.read("../heard").splitlines() if "session/prompt" in line]


@pytest.mark.parametrize(
    ("manner", "words"),
    [
        ("login", ["needs a login", "Use a key"]),
        ("crash", ["exited 7 before it had answered", "out of memory"]),
        ("garbage", ["not JSON-RPC: <html>"]),
        ("invalid", ["malformed PromptResponse", "stopReason"]),
        ("cut_short", ["limit of tokens"]),
    ],
)
def test_a_failure_names_its_cause(repo, manner, words):
    result = run(repo, manner)
    assert result.status == 1 and all(word in result.phase["error"] for word in words), result.err


def test_a_hang_times_out(repo):
    result = run(repo, "hang", idle_timeout_seconds=3)
    assert result.status == 1 and "silent for 3 s" in result.phase["error"]


def test_what_it_asks_for_is_refused_outside_the_boundary_and_the_repository_and_for_an_observer(repo):
    result = run(repo, "asks", {"observer": True, "writes": ["lib/"]}, model="big")
    assert result.status == 0 and result.outcomes["notes/b"] == "blocked", result.err
    assert not any(map(repo.has, ("notes/b", "../c", "lib/d")))
    assert all(words in prompts(repo)[1] for words in ("notes/b", "outside the repository", "must run nothing"))
    assert result.phase["cost"] == 0.25 and "no choice of `model`" in str(result.phase["warnings"])


def test_with_block_edits_off_the_scan_judges(repo):
    result = run(repo, "asks", block_edits=False)
    assert (result.status, result.outcomes) == (3, {"lib/a": "kept", "lib/d": "kept", "notes/b": "removed"})


@pytest.mark.parametrize("manner", ["forgets", "loses"])
def test_an_agent_that_cannot_take_up_its_conversation_is_given_it_again(repo, manner):
    result = run(repo, manner)
    assert result.status == 0 and result.phase["cost"] == 0.5, result.err
    assert [prompts(repo)[1].count(words) for words in ("MARKER", "the request", "no envelope")] == [1, 1, 1]


def test_an_agent_with_no_command_never_starts(repo):
    result = run(repo, "", command=[])
    assert result.status == 2 and "command: [opencode, acp]" in result.err


def test_a_diff_with_no_kind_is_an_edit_and_usage_is_a_total(repo):
    result = run(repo, "by_the_book")
    assert (result.status, result.outcomes) == (0, {"lib/a": "kept", "notes/b": "blocked"}), result.err
    assert not repo.has("../c") and len(prompts(repo)) == 2 and "I feared\n" in result.err
    assert repo.sssf("runs", "--json").json["tokens"] == 220
