"""The Codex CLI."""

import json
from collections.abc import Iterator
from typing import Any

from sssf.core.agents.base import Adapter, AgentEvent, Complained, Said, ToolEnded, ToolStarted, Used
from sssf.core.config.model import Agent
from sssf.core.text import storable

_EFFORT = {"off": "none", "max": "xhigh"}
# Linux refuses a single argument of 128 KiB.
_LONGEST_ARGUMENT = 100_000


def _toml(text: str) -> str:
    return json.dumps(storable(text), ensure_ascii=False).replace("\x7f", "\\u007f")


class Codex(Adapter):
    program = "codex"
    package = "@openai/codex"
    oldest = (0, 100, 0)
    reports_cost = False

    @property
    def _system_fits(self) -> bool:
        return len(_toml(self.call.system).encode()) < _LONGEST_ARGUMENT

    def argv(self) -> list[str]:
        call, agent = self.call, self.call.agent
        argv = ["codex", "exec", "--json", "-s", "workspace-write", "-c", 'approval_policy="never"']
        for folder in (str(call.handoff), *([call.git_dir] if agent.may_commit and call.git_dir else [])):
            argv += ["--add-dir", folder]
        if agent.model:
            argv += ["-m", agent.model.removeprefix("openai/").removeprefix("openai-codex/")]
        if agent.thinking:
            argv += ["-c", f"model_reasoning_effort={_toml(_EFFORT.get(agent.thinking, agent.thinking))}"]
        if call.system and self._system_fits:
            argv += ["-c", f"developer_instructions={_toml(call.system)}"]
        return argv + (["resume", self.conversation.id, "-"] if self.remembers else ["-"])

    def stdin(self, prompt: str) -> str:
        return prompt if self._system_fits or self.remembers else f"{self.call.system}\n\n{prompt}"

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        yield from super().limits(agent, shell)
        if agent.tools is not None:
            yield "Codex cannot be held to a tools list, so it has all of its tools"
        if not shell:
            yield "Codex reads files through its shell, so the shell cannot be taken away"

    def understand(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        match event.get("type"):
            case "thread.started":
                self.conversation.id = str(event["thread_id"])
            case "item.started" | "item.completed":
                yield from self._item(event["item"], event["type"] == "item.completed")
            case "error":
                yield Complained(str(event.get("message")))
            case "turn.failed":
                self.finished, self.error = True, str((event.get("error") or {}).get("message") or "the turn failed")
            case "turn.completed":
                self.finished = True
                # The usage covers the whole conversation.
                usage = event.get("usage") or {}
                total = int(usage.get("input_tokens") or 0) + int(usage.get("output_tokens") or 0)
                earlier, self.conversation.tokens = self.conversation.tokens, total
                yield Used(total - earlier if total >= earlier else total, 0)

    def _item(self, item: dict[str, Any], completed: bool) -> Iterator[AgentEvent]:
        kind = item["type"]
        if kind == "agent_message" and completed:
            self.reply = str(item["text"])
            yield Said(self.reply)
        elif kind == "error":
            yield Complained(str(item.get("message")))
        elif kind in ("command_execution", "file_change", "mcp_tool_call", "web_search"):
            arguments: dict[str, Any] = {
                key: item[key] for key in ("command", "query", "server", "tool") if key in item
            }
            if kind == "file_change":
                arguments["path"] = " ".join(change["path"] for change in item["changes"])
            # Some items complete without having started. A repeated start is ignored.
            name = {"command_execution": "shell", "file_change": "edit"}.get(kind, kind)
            yield ToolStarted(str(item["id"]), name, arguments)
            if completed:
                yield ToolEnded(str(item["id"]), item.get("status") != "failed", str(item.get("aggregated_output", "")))
