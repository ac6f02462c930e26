"""The pi coding agent."""

import uuid
from collections.abc import Iterator
from typing import Any

from sssf.core.agents.base import Adapter, AgentEvent, Complained, Said, ToolEnded, ToolStarted, Used, text_of
from sssf.core.config.model import Agent

_SPELLINGS = {"shell": "bash", "search": "grep", "glob": "find"}
_WITHOUT_SHELL = ("read", "write", "edit", "grep", "find", "ls")


def _tool(name: str) -> str:
    return _SPELLINGS.get(name.lower()) or (name.lower() if name.lower() in (*_WITHOUT_SHELL, "bash") else name)


class Pi(Adapter):
    program = "pi"
    package = "@earendil-works/pi-coding-agent"
    oldest = (1, 0, 0)

    @property
    def remembers(self) -> bool:
        # Given an id that it cannot find, pi starts afresh and exits 0.
        sessions = self.call.folder / "pi_sessions"
        return bool(self.conversation.id) and any(sessions.glob(f"*{self.conversation.id}*"))

    def argv(self) -> list[str]:
        call, agent = self.call, self.call.agent
        session = self.conversation.id if self.remembers else f"sssf-{uuid.uuid4().hex[:16]}"
        argv = ["pi", "-p", "--mode", "json", "--session-id", session, "--session-dir", f"{call.folder}/pi_sessions"]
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
        return argv + [word for extension in call.extensions for word in ("-e", extension)]

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        return iter(())

    def understand(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        match event.get("type"):
            case "session":
                self.conversation.id = str(event["id"])
            case "tool_execution_start":
                yield ToolStarted(str(event["toolCallId"]), str(event["toolName"]), dict(event.get("args") or {}))
            case "tool_execution_end":
                output = text_of((event.get("result") or {}).get("content"))
                yield ToolEnded(str(event["toolCallId"]), not event.get("isError"), output)
            case "message_end" if event["message"].get("role") == "assistant":
                yield from self._message(event["message"])
            case "agent_settled":
                self.finished = True

    def _message(self, message: dict[str, Any]) -> Iterator[AgentEvent]:
        # pi exits 0 after an API error, so the last message's stop reason is what tells.
        failed = message.get("stopReason") in ("error", "aborted")
        self.error = str(message.get("errorMessage") or message["stopReason"]) if failed else ""
        if failed:
            yield Complained(self.error)
        if text := text_of(message.get("content")):
            self.reply = text
            yield Said(text)
        usage = message.get("usage") or {}
        tokens = sum(int(usage.get(key) or 0) for key in ("input", "output", "cacheRead", "cacheWrite"))
        yield Used(tokens, float((usage.get("cost") or {}).get("total") or 0))
