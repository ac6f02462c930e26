"""What an interactive conversation has used, from its CLI's own files."""

import json
from datetime import UTC, datetime

import pytest

from sssf.core.agents.session_usage import SessionUsage

pytestmark = pytest.mark.quick


def claude(number, tokens):
    return {"message": {"id": f"m{number}", "model": "opus", "usage": {"input_tokens": 100, "output_tokens": tokens}}}


def codex(tokens):
    return {
        "type": "event_msg",
        "payload": {"type": "token_count", "info": {"total_token_usage": {"input_tokens": tokens}}},
    }


def pi(tokens):
    return {
        "message": {
            "role": "assistant",
            "provider": "p",
            "model": "m",
            "usage": {"input": tokens, "cost": {"total": 1}},
        }
    }


def append(path, entries, at=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    stamp = {"timestamp": at or datetime.now(UTC).isoformat()}
    with path.open("a") as file:
        file.writelines(json.dumps(entry | stamp) + "\n" for entry in entries)


@pytest.mark.parametrize(
    ("cli", "earlier", "new", "tokens", "model"),
    [
        ("claude_code", [claude(1, 7)], [claude(2, 1), claude(2, 20), claude(3, 5)], 225, "opus"),
        (
            "codex",
            [codex(500)],
            [{"type": "turn_context", "payload": {"model": "g"}}, codex(600), codex(600)],
            100,
            "g",
        ),
        ("pi", [pi(500)], [pi(10), {"message": {"usage": "of another shape"}}, pi(20)], 30, "p/m"),
    ],
)
def test_only_what_is_new_counts_and_only_once(tmp_path, cli, earlier, new, tokens, model):
    append(tmp_path / "s.jsonl", earlier, "2020-01-01T00:00:00Z")
    usage = SessionUsage(cli)
    for path in (tmp_path / "s.jsonl", tmp_path / "missing", tmp_path):
        usage.follow(str(path))
    append(tmp_path / "s.jsonl", new)
    assert (sum(used.total_tokens for used in usage.take()), usage.model) == (tokens, model)
    assert not list(usage.take())


def test_a_subagent_s_tokens_count(tmp_path):
    usage = SessionUsage("claude_code")
    usage.follow(str(tmp_path / "s.jsonl"))
    append(tmp_path / "s/subagents/a.jsonl", [claude(1, 7) | {"isSidechain": True}])
    assert (sum(used.total_tokens for used in usage.take()), usage.model) == (107, "")
