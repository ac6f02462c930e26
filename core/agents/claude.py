"""Claude Code."""

import uuid
from collections.abc import Iterator
from typing import Any

from sssf.core.agents.base import Adapter, AgentEvent, Complained, Said, ToolEnded, ToolStarted, Used, text_of
from sssf.core.config.model import Agent

_WITHOUT_SHELL = ("Read", "Write", "Edit", "Glob", "Grep")
_USUAL = (*_WITHOUT_SHELL, "Bash", "NotebookEdit", "WebFetch", "WebSearch", "Task", "Skill")
_SPELLINGS = {name.lower(): name for name in _USUAL} | {"shell": "Bash", "search": "Grep", "find": "Glob", "ls": "Glob"}
_EFFORT = {"off": "low", "minimal": "low"}
_TOKENS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def _tool(name: str) -> str | None:
    return _SPELLINGS.get(name.lower()) or (name if name[:1].isupper() or name.startswith("mcp__") else None)


class ClaudeCode(Adapter):
    program = "claude"
    package = "@anthropic-ai/claude-code"
    oldest = (2, 1, 0)

    def argv(self) -> list[str]:
        call, agent = self.call, self.call.agent
        argv = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "dontAsk"]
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
        return argv + (["--allowedTools", ",".join(tools)] if tools else [])

    def stdin(self, prompt: str) -> str:
        # A leading slash would be run as one of its commands, and the model would never see it.
        return f"Request:\n{prompt}" if prompt.lstrip().startswith("/") else prompt

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        yield from super().limits(agent, shell)
        if unknown := [name for name in agent.tools or () if not _tool(name)]:
            yield f"Claude Code has no tool named {', '.join(unknown)}"

    def understand(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        self.conversation.id = str(event.get("session_id") or self.conversation.id)
        match event.get("type"):
            case "system" if event.get("subtype") == "api_retry":
                attempt = f"attempt {event.get('attempt')} of {event.get('max_retries')}"
                yield Complained(f"API error {event.get('error_status')} {event.get('error')}; retrying ({attempt})")
            case "assistant" | "user" if isinstance(event["message"]["content"], list):
                yield from self._blocks(event["type"], event["message"]["content"])
            case "result":
                yield self._result(event)

    def _blocks(self, role: str, blocks: list[dict[str, Any]]) -> Iterator[AgentEvent]:
        for block in blocks:
            if block["type"] == "text" and role == "assistant":
                yield Said(str(block["text"]))
            elif block["type"] == "tool_use":
                yield ToolStarted(str(block["id"]), str(block["name"]), dict(block.get("input") or {}))
            elif block["type"] == "tool_result":
                yield ToolEnded(str(block["tool_use_id"]), not block.get("is_error"), text_of(block.get("content")))

    def _result(self, event: dict[str, Any]) -> Used:
        self.finished, self.reply = True, str(event.get("result") or "")
        # `subtype` says "success" even after an API error.
        if event.get("is_error"):
            self.error = self.reply or "; ".join(map(str, event.get("errors") or [event.get("subtype")]))
        # The cost covers the whole conversation, and the usage only this process.
        total, earlier = float(event.get("total_cost_usd") or 0), self.conversation.cost
        self.conversation.cost = total or earlier
        usage = event.get("usage") or {}
        return Used(sum(int(usage.get(key) or 0) for key in _TOKENS), total - earlier if total >= earlier else total)
