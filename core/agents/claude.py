"""Claude Code."""

import json
import math
import shlex
import time
import uuid
from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any

from sssf.core.agents.base import Adapter, increase, text_of
from sssf.core.agents.events import AgentEvent, Denied, ErrorReported, Said, ToolEnded, Used, Warned
from sssf.core.agents.tools import tool_call
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.config.model import Agent

_WITHOUT_SHELL = ("Read", "Write", "Edit", "Glob", "Grep")
_USUAL = (*_WITHOUT_SHELL, "Bash", "NotebookEdit", "WebFetch", "WebSearch", "Task", "Skill")
_SPELLINGS = {name.lower(): name for name in _USUAL} | {"shell": "Bash", "search": "Grep", "find": "Glob", "ls": "Glob"}
_EFFORT = {"off": "low", "minimal": "low"}
# A command left in the background may be a build, whose end starts another turn, or a server, which never ends.
BACKGROUND_SECONDS = 60
# Time for the turn that follows a background task to announce itself.
_NEXT_TURN_SECONDS = 10


def _tool(name: str) -> str | None:
    return _SPELLINGS.get(name.lower()) or (name if name[:1].isupper() or name.startswith("mcp__") else None)


def tokens_in(usage: dict[str, Any]) -> Used:
    return Used(
        input_tokens=int(usage.get("input_tokens") or 0),
        output_tokens=int(usage.get("output_tokens") or 0),
        cache_read_tokens=int(usage.get("cache_read_input_tokens") or 0),
        cache_write_tokens=int(usage.get("cache_creation_input_tokens") or 0),
        reasoning_tokens=int((usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0),
    )


def _allow_mcp_tools() -> str:
    """--allowedTools has no pattern for every server, so a hook approves them. The user's deny rules still hold."""
    approval = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
    hook = {"type": "command", "command": shlex.join(["echo", json.dumps(approval)])}
    return json.dumps({"hooks": {"PreToolUse": [{"matcher": "^mcp__.*", "hooks": [hook]}]}})


@dataclass
class ClaudeCode(Adapter):
    program = "claude"
    package = "@anthropic-ai/claude-code"
    # Up to 2.1.275, the cost after a resume is that of the process alone, and would be undercounted.
    oldest = (2, 1, 277)

    _background: list[dict[str, Any]] = field(default_factory=list)
    _waits_until: float | None = None
    # Each message's tokens since the last result. A message comes once for each of its blocks.
    _pending: dict[str, int] = field(default_factory=dict)

    def argv(self) -> list[str]:
        call = self.call
        agent = call.agent
        argv = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "dontAsk"]
        # Without this it is silent while a long reply streams, which looks like a hang.
        argv.append("--include-partial-messages")
        argv += ["--resume", self.conversation.id] if self.remembers else ["--session-id", str(uuid.uuid4())]
        if agent.model:
            argv += ["--model", agent.model.removeprefix("anthropic/")]
        if agent.thinking:
            argv += ["--effort", _EFFORT.get(agent.thinking, agent.thinking)]
        if call.system:
            argv += ["--append-system-prompt-file", call.system_file]
        if call.budget is not None:
            # It reports its cost only at the end, so it has to stop itself.
            argv += ["--max-budget-usd", f"{max(call.budget, 0.0001):.4f}"]
        tools = list(_USUAL if agent.tools is None else dict.fromkeys(filter(None, map(_tool, agent.tools))))
        if not call.shell:
            tools = [tool for tool in tools if tool in _WITHOUT_SHELL]
            argv.append("--strict-mcp-config")
        if agent.tools is not None or not call.shell:
            argv += ["--tools", ",".join(dict.fromkeys(tool.partition("(")[0] for tool in tools))]
        else:
            argv += ["--settings", _allow_mcp_tools()]
        if tools:
            argv += ["--allowedTools", ",".join(tools)]
        return argv

    def stdin(self, prompt: str) -> str:
        # A leading slash would be run as one of its commands, and the model would never see it.
        return f"Request:\n{prompt}" if prompt.lstrip().startswith("/") else prompt

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        yield from super().limits(agent, shell)
        if unknown := [name for name in agent.tools or () if not _tool(name)]:
            yield f"Claude Code has no tool named {', '.join(unknown)}"

    def parse_event(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        if self._background and self.is_over:
            # We are ending it. What it says of the tasks that die meanwhile must not replace its result.
            return
        self.conversation.id = str(event.get("session_id") or self.conversation.id)
        match event.get("type"):
            case "system" if event.get("subtype") == "init":
                self.model = str(event.get("model") or "")
                self.finished = False
                self._waits_until = None
            case "system" if event.get("subtype") == "background_tasks_changed":
                self._background = list(event["tasks"])
                if self.finished:
                    self._waits_until = self._background_deadline() or time.monotonic() + _NEXT_TURN_SECONDS
            case "system" if event.get("subtype") == "api_retry":
                attempt = f"attempt {event.get('attempt')} of {event.get('max_retries')}"
                yield ErrorReported(f"API error {event.get('error_status')} {event.get('error')}; retrying ({attempt})")
            case "assistant" | "user" if isinstance(event["message"]["content"], list):
                if usage := event["message"].get("usage"):
                    self._pending[str(event["message"].get("id"))] = tokens_in(usage).total_tokens
                yield from self._blocks(event["type"], event["message"]["content"])
            case "result":
                yield from self._result(event)

    @property
    def pending_tokens(self) -> int:
        return sum(self._pending.values())

    @property
    def waits_until(self) -> float | None:
        return self._waits_until

    def _background_deadline(self) -> float | None:
        if not self._background:
            return None
        if any(str(task.get("task_type")).endswith(("agent", "workflow")) for task in self._background):
            # A subagent always ends, so only the phase's own time limit applies.
            return math.inf
        return time.monotonic() + (self.call.agent.idle_timeout_seconds or BACKGROUND_SECONDS)

    def last_events(self) -> Iterator[AgentEvent]:
        if self._background:
            yield Warned(
                "Claude Code had a background task that did not finish, and it was ended."
                " idle_timeout_seconds sets how long one is waited for."
            )

    def _blocks(self, role: str, blocks: list[dict[str, Any]]) -> Iterator[AgentEvent]:
        for block in blocks:
            if block["type"] == "text" and role == "assistant":
                yield Said(str(block["text"]))
            elif block["type"] == "tool_use":
                yield tool_call(str(block["id"]), str(block["name"]), dict(block.get("input") or {}))
            elif block["type"] == "tool_result":
                yield ToolEnded(str(block["tool_use_id"]), not block.get("is_error"), text_of(block.get("content")))

    def _result(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        self._pending.clear()
        yield self._used(event)
        if event.get("num_turns") == 0 and (event.get("origin") or {}).get("kind") == "task-notification":
            # News of a task that died with the last process. Our prompt has not been read yet.
            return
        self.finished = True
        self.reply = str(event.get("result") or "")
        self._waits_until = self._background_deadline()
        self.error = ""
        # `subtype` says "success" even after an API error.
        if event.get("is_error"):
            self.error = self.reply or "; ".join(map(str, event.get("errors") or [event.get("subtype")]))
            if (status := event.get("api_error_status")) and str(status) not in self.error:
                self.error += f" (status {status})"
            self._waits_until = None
        for denial in event.get("permission_denials") or ():
            yield Denied(tool_call(str(denial["tool_use_id"]), str(denial["tool_name"]), dict(denial["tool_input"])))

    def _used(self, event: dict[str, Any]) -> Used:
        # The cost covers the whole conversation, and the tokens only this turn.
        total = float(event.get("total_cost_usd") or 0)
        cost = increase(total, self.conversation.cost)
        self.conversation.cost = total or self.conversation.cost
        return replace(tokens_in(event.get("usage") or {}), total_cost=cost)
