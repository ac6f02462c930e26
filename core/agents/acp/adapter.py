"""The run's side: starting our ACP client, and reading what it reports."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sssf.core.agents.acp import messages
from sssf.core.agents.base import Adapter, increase
from sssf.core.agents.events import AgentEvent, Used
from sssf.core.base.protocol import wire
from sssf.core.base.system.process import cannot_run
from sssf.core.config.model import Agent

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")


class Acp(Adapter):
    program = "acp"
    blocks_edits = True
    prices_each_use = False

    def argv(self) -> list[str]:
        # -P, or a folder of the project could stand in for one of our modules.
        return [sys.executable, "-P", "-m", "sssf.core.agents.acp.client"]

    def stdin(self, prompt: str) -> str:
        call = self.call
        request = messages.PromptRequest(
            command=list(call.command),
            conversation=self.conversation.id,
            opening="\n\n".join(filter(None, (call.system, *(call.history if self.remembers else ())))),
            prompt=prompt,
            model=call.agent.model,
            thinking=call.agent.thinking,
            shell=call.shell,
            handoff=str(call.handoff),
        )
        return wire.to_line(request).decode()

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        yield from super().limits(agent, shell)
        if agent.tools is not None:
            yield "an ACP agent cannot be held to a tools list, so it has all of its tools"
        if not shell:
            yield "an ACP agent's commands can be refused only if it asks before it runs them"

    @classmethod
    def problem(cls, agent: Agent, root: Path) -> str | None:
        if not agent.command:
            return "`coding_agent: acp` needs the command that starts it, such as `command: [opencode, acp]`"
        return cannot_run(agent.command[0], root)

    def parse_event(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        match message := wire.unpack_one_of(event, messages.Message):
            case messages.Opened(conversation, is_resumed):
                if not is_resumed:
                    self.conversation.cost = 0
                    self.conversation.usage = {}
                self.conversation.id = conversation
            case messages.TotalCost(total):
                cost = increase(total, self.conversation.cost)
                self.conversation.cost = total
                yield Used(total_cost=cost)
            case messages.TotalUsed(used):
                yield self._new_in(used)
            case messages.Replied(text):
                self.finished = True
                self.reply = text
            case messages.Failed(reason, has_answered):
                self.finished = has_answered
                self.error = reason
            case messages.Heartbeat():
                pass
            case _:
                yield message

    def _new_in(self, used: Used) -> Used:
        """Each turn adds output, so a total in which that has not grown has started again."""
        totals = {name: getattr(used, name) for name in _TOKENS}
        earlier, self.conversation.usage = self.conversation.usage, totals
        new = {name: total - earlier.get(name, 0) for name, total in totals.items()}
        return used if new["output_tokens"] <= 0 or min(new.values()) < 0 else Used(**new)
