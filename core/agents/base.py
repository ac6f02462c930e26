"""What every agent CLI is asked for, and the common events that its stream becomes."""

import json
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from sssf.core.config.model import Agent

# A longer line is dropped, which bounds our memory. The CLIs' longest are a few hundred kilobytes.
LONGEST_LINE = 32 << 20


@dataclass(frozen=True)
class Said:
    text: str


@dataclass(frozen=True)
class ToolStarted:
    id: str
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolEnded:
    id: str
    ok: bool
    output: str


@dataclass(frozen=True)
class Used:
    """New usage, never a running total."""

    tokens: int
    cost: float


@dataclass(frozen=True)
class Complained:
    """An error that the CLI may yet recover from."""

    text: str


AgentEvent = Said | ToolStarted | ToolEnded | Used | Complained


@dataclass
class Conversation:
    """`id` is empty until the CLI has begun it. The totals are the last that the CLI reported."""

    key: str
    id: str = ""
    tokens: int = 0
    cost: float = 0


@dataclass(frozen=True)
class Call:
    """`folder` is the agent's own in the run's session, and holds the system prompt as prompts/system.md."""

    agent: Agent
    system: str
    folder: Path
    handoff: Path
    extensions: tuple[str, ...] = ()
    shell: bool = True
    budget: float | None = None
    git_dir: str = ""

    @property
    def system_file(self) -> str:
        return str(self.folder / "prompts/system.md")


@dataclass
class Adapter(ABC):
    """One process of one CLI. Feed it stdout; afterwards it knows the reply, or the error."""

    program: ClassVar[str]
    package: ClassVar[str] = ""
    oldest: ClassVar[tuple[int, ...]] = ()
    reports_cost: ClassVar[bool] = True

    call: Call
    conversation: Conversation
    reply: str = ""
    error: str = ""
    finished: bool = False
    _line: bytearray = field(default_factory=bytearray)
    _skipping: bool = False

    @abstractmethod
    def argv(self) -> list[str]: ...

    @abstractmethod
    def understand(self, event: dict[str, Any]) -> Iterator[AgentEvent]: ...

    @property
    def remembers(self) -> bool:
        """Whether this process will have the conversation so far."""
        return bool(self.conversation.id)

    def stdin(self, prompt: str) -> str:
        return prompt

    @classmethod
    def limits(cls, agent: Agent, shell: bool) -> Iterator[str]:
        """What this CLI cannot honour of the agent's settings."""
        if agent.harness_engineering:
            yield "harness_engineering is for pi, so it is ignored"

    @classmethod
    def problem(cls, agent: Agent, root: Path) -> str | None:
        """Why this CLI cannot be used on this machine."""
        install = f"npm install -g {cls.package}"
        if not shutil.which(cls.program):
            return f"{cls.program} is not on PATH. Install it with `{install}`."
        try:
            asked = subprocess.run([cls.program, "--version"], input=b"", capture_output=True, timeout=60)
        except subprocess.TimeoutExpired:
            return f"`{cls.program} --version` gave no answer in a minute"
        answer = (asked.stdout + asked.stderr).decode(errors="replace").strip()
        if asked.returncode:
            return f"`{cls.program} --version` failed: {answer[-300:]}"
        if (found := re.search(r"(\d+)\.(\d+)\.(\d+)", answer)) and tuple(map(int, found.groups())) < cls.oldest:
            wanted = ".".join(map(str, cls.oldest))
            return f"{cls.program} {found[0]} is too old; {wanted} or later is needed. Run `{install}`."
        return None

    def feed(self, chunk: bytes) -> Iterator[AgentEvent]:
        """An empty chunk marks the end of the stream."""
        *ends, rest = (chunk or b"\n").split(b"\n")
        for end in ends:
            line, skipped = bytes(self._line + end), self._skipping
            self._line, self._skipping = bytearray(), False
            if line.strip() and not skipped:
                yield from self._parse(line)
        if not self._skipping:
            self._line += rest
        if len(self._line) > LONGEST_LINE:
            self._line, self._skipping = bytearray(), True
            yield Complained(f"a line of output was over {LONGEST_LINE >> 20} MiB, and was not read")

    def _parse(self, line: bytes) -> list[AgentEvent]:
        try:
            return list(self.understand(json.loads(line)))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            # Wrappers print banners, and newer versions have events of other shapes.
            return [Said(line[:2000].decode(errors="replace"))]


def text_of(content: Any) -> str:
    """A message's text, whether it is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("type") == "text")
    return str(content or "")
