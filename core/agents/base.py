"""What every agent CLI is asked for, and how its stream is read."""

import json
import re
import shutil
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from sssf.core.agents.events import AgentEvent, ErrorReported, Said
from sssf.core.agents.rate_limits import is_rate_limit
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.config.model import Agent
from sssf.core.store.state.documents import Conversation

# A longer line is dropped, which bounds our memory. The CLIs' longest are a few hundred kilobytes.
LONGEST_LINE = 32 << 20
Amount = TypeVar("Amount", int, float)


@dataclass(frozen=True)
class Invocation:
    """`folder` is the agent's own within the run's, and holds the system prompt as prompts/system.md.

    `command` is the agent's, as it can be run from `root`. `history` is this phase's prompts and replies so far.
    """

    agent: Agent
    system: str
    folder: Path
    handoff: Path
    extensions: tuple[str, ...] = ()
    shell: bool = True
    budget: float | None = None
    git_folders: tuple[str, ...] = ()
    root: Path = Path()
    command: tuple[str, ...] = ()
    history: tuple[str, ...] = ()

    @property
    def system_file(self) -> str:
        return str(self.folder / "prompts/system.md")


@dataclass
class Adapter(ABC):
    """One process of one CLI. Feed it stdout; afterwards it knows the reply, or the error."""

    program: ClassVar[str]
    package: ClassVar[str] = ""
    oldest: ClassVar[tuple[int, ...]] = ()
    # For its own screen, where that needs a later one.
    oldest_on_screen: ClassVar[tuple[int, ...]] = ()
    reports_cost: ClassVar[bool] = True
    reports_tokens: ClassVar[bool] = True
    # Whether each report of tokens comes with their cost.
    prices_each_use: ClassVar[bool] = True
    # In a workflow, for an agent whose config does not say.
    blocks_edits: ClassVar[bool] = False

    call: Invocation
    conversation: Conversation
    reply: str = ""
    error: str = ""
    finished: bool = False
    # The model that answered, if the CLI says.
    model: str = ""
    _line: bytearray = field(default_factory=bytearray)
    _skipping: bool = False

    @abstractmethod
    def argv(self) -> list[str]: ...

    @abstractmethod
    def parse_event(self, event: dict[str, Any]) -> Iterator[AgentEvent]: ...

    @property
    def remembers(self) -> bool:
        """Whether this process will have the conversation so far."""
        return bool(self.conversation.id)

    @property
    def waits_until(self) -> float | None:
        """If it has given a result but may give a better one, the `time.monotonic` value at which to stop waiting."""
        return None

    @property
    def is_over(self) -> bool:
        """Whether nothing more is to be had from the process, though it may still be alive."""
        return self.finished and (self.waits_until or 0) <= time.monotonic()

    @property
    def pending_tokens(self) -> int:
        """The tokens that are known to be spent, and that no `Used` has reported yet."""
        return 0

    @property
    def is_rate_limited(self) -> bool:
        return is_rate_limit(self.error)

    def last_events(self) -> Iterator[AgentEvent]:
        """Called once the process has ended."""
        return iter(())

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
        return cls.problem_unless_from(cls.oldest)

    @classmethod
    def problem_unless_from(cls, oldest: tuple[int, ...]) -> str | None:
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
        if (found := re.search(r"(\d+)\.(\d+)\.(\d+)", answer)) and tuple(map(int, found.groups())) < oldest:
            wanted = ".".join(map(str, oldest))
            return f"{cls.program} {found[0]} is too old; {wanted} or later is needed. Run `{install}`."
        return None

    def feed(self, chunk: bytes) -> Iterator[AgentEvent]:
        """An empty chunk marks the end of the stream."""
        *ends, rest = (chunk or b"\n").split(b"\n")
        for end in ends:
            line = b"" if self._skipping else bytes(self._line + end)
            self._line.clear()
            self._skipping = False
            if line.strip():
                yield from self._parse(line)
        if not self._skipping:
            self._line += rest
        if len(self._line) > LONGEST_LINE:
            self._line.clear()
            self._skipping = True
            yield ErrorReported(f"a line of output was over {LONGEST_LINE >> 20} MiB, and was not read")

    def _parse(self, line: bytes) -> list[AgentEvent]:
        try:
            return list(self.parse_event(json.loads(line)))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            # Wrappers print banners, and newer versions have events of other shapes.
            return [Said(line[:2000].decode(errors="replace"))]


def increase(total: Amount, earlier: Amount) -> Amount:
    """What is new in a running total. One that has shrunk has started again."""
    return total - earlier if total >= earlier else total


def text_of(content: Any) -> str:
    """A message's text, whether it is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("type") == "text")
    return str(content or "")
