"""The adapter for each value of `coding_agent`."""

from sssf.core.agents.acp.adapter import Acp
from sssf.core.agents.base import Adapter
from sssf.core.agents.claude import ClaudeCode
from sssf.core.agents.codex import Codex
from sssf.core.agents.command import CommandAgent
from sssf.core.agents.pi import Pi

ADAPTERS: dict[str, type[Adapter]] = {
    "pi": Pi,
    "claude_code": ClaudeCode,
    "codex": Codex,
    "acp": Acp,
    "command": CommandAgent,
}
