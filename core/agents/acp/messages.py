"""What passes between the run and our ACP client: a request on its stdin, and events on its stdout."""

import sys
from dataclasses import dataclass

from sssf.core.agents.events import ErrorReported, Said, ToolEnded, ToolStarted, Used, Warned
from sssf.core.base.protocol import wire


@dataclass(frozen=True)
class PromptRequest:
    """`opening` goes before the prompt if `conversation` is empty or cannot be taken up again."""

    command: list[str]
    conversation: str
    opening: str
    prompt: str
    model: str
    thinking: str
    shell: bool
    handoff: str


@dataclass(frozen=True)
class Opened:
    """`conversation` is empty if the agent cannot take it up again later."""

    conversation: str
    is_resumed: bool


@dataclass(frozen=True)
class TotalCost:
    """The whole conversation's, in dollars."""

    total: float


@dataclass(frozen=True)
class TotalUsed:
    """The whole conversation's tokens."""

    total: Used


@dataclass(frozen=True)
class Heartbeat:
    """The agent has sent something that is not shown, such as a thought."""


@dataclass(frozen=True)
class Replied:
    text: str


@dataclass(frozen=True)
class Failed:
    """If the agent `has_answered`, its conversation is whole, and its stderr would add nothing."""

    reason: str
    has_answered: bool = False


Message = (
    Said
    | ToolStarted
    | ToolEnded
    | Used
    | ErrorReported
    | Warned
    | Opened
    | TotalCost
    | TotalUsed
    | Heartbeat
    | Replied
    | Failed
)


def send(message: Message) -> None:
    sys.stdout.buffer.write(wire.to_line(message))
    sys.stdout.buffer.flush()
