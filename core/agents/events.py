"""What an agent does, in the same terms for every CLI."""

from dataclasses import asdict
from typing import Any

from sssf.core.base.lazy_dataclass import dataclass


@dataclass(frozen=True)
class Said:
    text: str


@dataclass(frozen=True)
class ToolStarted:
    """`edits` are the files that an editing tool names, as it spells them."""

    id: str
    tool: str
    arguments: dict[str, Any]
    edits: tuple[str, ...] = ()


@dataclass(frozen=True)
class ToolEnded:
    id: str
    ok: bool
    output: str


@dataclass(frozen=True)
class Used:
    """New usage, never a running total, under SSSF's names. The output tokens include those of reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    input_cost: float = 0
    output_cost: float = 0
    cache_read_cost: float = 0
    cache_write_cost: float = 0
    total_cost: float = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, other: "Used") -> "Used":
        return Used(**{name: amount + getattr(other, name) for name, amount in asdict(self).items()})

    def json(self) -> dict[str, float]:
        return {**asdict(self), "total_tokens": self.total_tokens}


@dataclass(frozen=True)
class ErrorReported:
    """An error that the CLI may yet recover from."""

    text: str


@dataclass(frozen=True)
class Warned:
    """Something that belongs in the phase's report, though the phase may pass."""

    text: str


@dataclass(frozen=True)
class Denied:
    """A call that the CLI's own permissions, or a hook, did not let run."""

    call: ToolStarted


AgentEvent = Said | ToolStarted | ToolEnded | Used | ErrorReported | Warned | Denied
