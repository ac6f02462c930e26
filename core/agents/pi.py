"""The pi coding agent."""

import uuid
from collections.abc import Iterator
from typing import Any

from sssf.core.agents.base import Adapter, text_of
from sssf.core.agents.events import AgentEvent, ErrorReported, Said, ToolEnded, Used
from sssf.core.agents.tools import tool_call
from sssf.core.config.model import Agent

_SPELLINGS = {"shell": "bash", "search": "grep", "glob": "find"}
_WITHOUT_SHELL = ("read", "write", "edit", "grep", "find", "ls")


def _tool(name: str) -> str:
    return _SPELLINGS.get(name.lower()) or (name.lower() if name.lower() in (*_WITHOUT_SHELL, "bash") else name)


def used_in(usage: dict[str, Any]) -> Used:
    cost = usage.get("cost") or {}
    return Used(
        input_tokens=int(usage.get("input") or 0),
        output_tokens=int(usage.get("output") or 0),
        cache_read_tokens=int(usage.get("cacheRead") or 0),
        cache_write_tokens=int(usage.get("cacheWrite") or 0),
        reasoning_tokens=int(usage.get("reasoning") or 0),
        input_cost=float(cost.get("input") or 0),
        output_cost=float(cost.get("output") or 0),
        cache_read_cost=float(cost.get("cacheRead") or 0),
        cache_write_cost=float(cost.get("cacheWrite") or 0),
        total_cost=float(cost.get("total") or 0),
    )


class Pi(Adapter):
    program = "pi"
    package = "@earendil-works/pi-coding-agent"
    oldest = (1, 0, 0)

    @property
    def remembers(self) -> bool:
        # Given an id that it cannot find, pi starts afresh and exits 0.
        saved = self.call.folder / "pi_sessions"
        return bool(self.conversation.id) and any(saved.glob(f"*{self.conversation.id}*"))

    def argv(self) -> list[str]:
        call = self.call
        agent = call.agent
        name = self.conversation.id if self.remembers else f"sssf-{uuid.uuid4().hex[:16]}"
        argv = ["pi", "-p", "--mode", "json", "--session-id", name, "--session-dir", f"{call.folder}/pi_sessions"]
        if agent.model:
            argv += ["--model", agent.model]
        if agent.thinking:
            argv += ["--thinking", agent.thinking]
        if call.system:
            # A prompt file replaces pi's own prompt, as it does in SSSF.
            flag = "--system-prompt" if agent.prompt_engineering.system else "--append-system-prompt"
            argv += [flag, call.system_file]
        tools = None if agent.tools is None else list(dict.fromkeys(map(_tool, agent.tools)))
        if not call.shell:
            tools = [tool for tool in _WITHOUT_SHELL if tools is None or tool in tools]
        if tools is not None:
            argv += ["--tools", ",".join(tools)] if tools else ["--no-tools"]
        for extension in call.extensions:
            argv += ["-e", extension]
        return argv

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        return iter(())

    def parse_event(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        match event.get("type"):
            case "session":
                self.conversation.id = str(event["id"])
            case "tool_execution_start":
                yield tool_call(str(event["toolCallId"]), str(event["toolName"]), dict(event.get("args") or {}))
            case "tool_execution_end":
                output = text_of((event.get("result") or {}).get("content"))
                yield ToolEnded(str(event["toolCallId"]), not event.get("isError"), output)
            case "message_end" if event["message"].get("role") == "assistant":
                yield from self._message(event["message"])
            case "message_end" if event["message"].get("usage"):
                # A tool that calls a model itself, as a subagent does.
                yield used_in(event["message"]["usage"])
            case "compaction_end":
                yield used_in((event.get("result") or {}).get("usage") or {})
            case "entry_appended" if event["entry"].get("type") == "usage":
                yield used_in(event["entry"]["usage"])
            case "agent_settled":
                self.finished = True

    def _message(self, message: dict[str, Any]) -> Iterator[AgentEvent]:
        # pi exits 0 after an API error, so the last message's stop reason is what tells.
        failed = message.get("stopReason") in ("error", "aborted")
        self.error = str(message.get("errorMessage") or message["stopReason"]) if failed else ""
        self.model = "/".join(filter(None, (message.get("provider"), message.get("model"))))
        if failed:
            yield ErrorReported(self.error)
        if text := text_of(message.get("content")):
            self.reply = text
            yield Said(text)
        yield used_in(message.get("usage") or {})
