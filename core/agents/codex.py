"""The Codex CLI."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from sssf.core.agents.base import Adapter, increase
from sssf.core.agents.events import AgentEvent, ErrorReported, Said, ToolEnded, ToolStarted, Used
from sssf.core.base.text import storable
from sssf.core.config.model import Agent

_EFFORT = {"off": "none", "max": "xhigh"}
_TOTALS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
)
# Linux refuses a single argument of 128 KiB.
_LONGEST_ARGUMENT = 100_000


def toml_string(text: str) -> str:
    return json.dumps(storable(text), ensure_ascii=False).replace("\x7f", "\\u007f")


def tokens_in(usage: dict[str, Any]) -> Used:
    """Codex's input includes what was cached."""
    given = {name: int(usage.get(name) or 0) for name in _TOTALS}
    return Used(
        input_tokens=given["input_tokens"] - given["cached_input_tokens"] - given["cache_write_input_tokens"],
        output_tokens=given["output_tokens"],
        cache_read_tokens=given["cached_input_tokens"],
        cache_write_tokens=given["cache_write_input_tokens"],
        reasoning_tokens=given["reasoning_output_tokens"],
    )


def _home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def _has_own_instructions(root: Path) -> bool:
    """Whether any of the files that Codex may read here sets `developer_instructions`."""
    for file in (_home() / "config.toml", root / ".codex/config.toml", *Path("/etc/codex").glob("*.toml")):
        with suppress(OSError):
            if re.search(rb"(?m)^[^#\n]*developer_instructions", file.read_bytes()):
                return True
    return False


class Codex(Adapter):
    program = "codex"
    package = "@openai/codex"
    oldest = (0, 100, 0)
    # `--no-daemon` came with it.
    oldest_on_screen = (0, 156, 0)
    reports_cost = False
    _record: Path | None = None
    _read_to = 0

    @cached_property
    def _system_is_an_argument(self) -> bool:
        """If not, it opens the first prompt. As an argument it would replace the user's own instructions."""
        fits = len(toml_string(self.call.system).encode()) < _LONGEST_ARGUMENT
        return fits and not _has_own_instructions(self.call.root)

    def argv(self) -> list[str]:
        call = self.call
        agent = call.agent
        argv = ["codex", "exec", "--json", "-s", "workspace-write", "-c", 'approval_policy="never"']
        argv += ["--add-dir", str(call.handoff)]
        for folder in call.git_folders if agent.may_commit else ():
            argv += ["--add-dir", folder]
        if agent.model:
            argv += ["-m", agent.model.removeprefix("openai/").removeprefix("openai-codex/")]
        if agent.thinking:
            argv += ["-c", f"model_reasoning_effort={toml_string(_EFFORT.get(agent.thinking, agent.thinking))}"]
        if call.system and self._system_is_an_argument:
            argv += ["-c", f"developer_instructions={toml_string(call.system)}"]
        if self.remembers:
            argv += ["resume", self.conversation.id]
        return [*argv, "-"]

    def stdin(self, prompt: str) -> str:
        if self.remembers or not self.call.system or self._system_is_an_argument:
            return prompt
        return f"{self.call.system}\n\n{prompt}"

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        yield from super().limits(agent, shell)
        if agent.tools is not None:
            yield "Codex cannot be held to a tools list, so it has all of its tools"
        if not shell:
            yield "Codex reads files through its shell, so the shell cannot be taken away"

    def parse_event(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        match event.get("type"):
            case "thread.started":
                self.conversation.id = str(event["thread_id"])
            case "item.started" | "item.completed":
                yield from self._item(event["item"], event["type"] == "item.completed")
                yield from self._used_so_far()
            case "error":
                yield ErrorReported(str(event.get("message")))
            case "turn.failed":
                yield from self._used_so_far()
                self.finished = True
                self.error = str((event.get("error") or {}).get("message") or "the turn failed")
            case "turn.completed":
                self.finished = True
                yield self._used(event.get("usage") or {})

    def _used_so_far(self) -> list[Used]:
        """Codex prints its tokens only when a turn completes, but its session file has them after each request."""
        self._record = self._record or next(_home().glob(f"sessions/*/*/*/*-{self.conversation.id}.jsonl"), None)
        if not self._record:
            return []
        totals = None
        with suppress(OSError, ValueError, LookupError, TypeError), self._record.open("rb") as file:
            file.seek(self._read_to)
            while (line := file.readline()).endswith(b"\n"):
                self._read_to += len(line)
                if b'"total_token_usage":' in line:
                    totals = dict(json.loads(line)["payload"]["info"]["total_token_usage"])
        is_new = totals and totals.get("input_tokens", 0) > self.conversation.usage.get("input_tokens", 0)
        return [self._used(totals)] if totals and is_new else []

    def _used(self, totals: dict[str, Any]) -> Used:
        """The totals cover the whole conversation."""
        # A conversation that the first release stored has only their sum.
        earlier = self.conversation.usage or {"input_tokens": self.conversation.tokens}
        self.conversation.usage = {name: int(totals.get(name) or 0) for name in _TOTALS}
        new = {name: increase(total, earlier.get(name, 0)) for name, total in self.conversation.usage.items()}
        return tokens_in(new)

    def _item(self, item: dict[str, Any], completed: bool) -> Iterator[AgentEvent]:
        kind = item["type"]
        if kind == "agent_message" and completed:
            self.reply = str(item["text"])
            yield Said(self.reply)
        elif kind == "error":
            yield ErrorReported(str(item.get("message")))
        elif kind in ("command_execution", "file_change", "mcp_tool_call", "web_search"):
            arguments: dict[str, Any] = {
                key: item[key] for key in ("command", "query", "server", "tool") if key in item
            }
            edits = tuple(str(change["path"]) for change in item.get("changes", ()))
            if edits:
                arguments["path"] = " ".join(edits)
            # Some items complete without having started. A repeated start is ignored.
            name = {"command_execution": "shell", "file_change": "edit"}.get(kind, kind)
            yield ToolStarted(str(item["id"]), name, arguments, edits)
            if completed:
                yield ToolEnded(str(item["id"]), item.get("status") != "failed", str(item.get("aggregated_output", "")))
