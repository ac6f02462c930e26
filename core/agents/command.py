"""Any other program: the prompt goes in on stdin, and all of stdout is the reply."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sssf.core.agents.base import Adapter
from sssf.core.agents.events import AgentEvent
from sssf.core.base.system.process import cannot_run
from sssf.core.config.model import Agent


class CommandAgent(Adapter):
    program = "command"
    reports_cost = False
    reports_tokens = False

    def argv(self) -> list[str]:
        return list(self.call.command)

    def stdin(self, prompt: str) -> str:
        return f"{self.call.system}\n\n{prompt}" if self.call.system else prompt

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        yield from super().limits(agent, shell)
        if agent.tools is not None or not shell:
            yield "a command is told which tools to use, in SSSF_TOOLS and SSSF_SHELL, but cannot be held to that"

    @classmethod
    def problem(cls, agent: Agent, root: Path) -> str | None:
        if not agent.command:
            return "`coding_agent: command` needs `command: [program, arguments...]`"
        return cannot_run(agent.command[0], root)

    def parse_event(self, event: dict[str, Any]) -> Iterator[AgentEvent]:
        return iter(())
