"""What passes between the run and our ACP client: a task on its stdin, and events on its stdout."""

import json
import sys
from dataclasses import asdict, dataclass
from typing import Any, get_args

from sssf.core.agents.events import Complained, Said, ToolEnded, ToolStarted, Used, Warned


@dataclass(frozen=True)
class Task:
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
class Costs:
    """The whole conversation's, in dollars."""

    total: float


@dataclass(frozen=True)
class Alive:
    """The agent has sent something that is not shown, such as a thought."""


@dataclass(frozen=True)
class Replied:
    text: str


@dataclass(frozen=True)
class Failed:
    """If the agent `has_answered`, its conversation is whole, and its stderr would add nothing."""

    reason: str
    has_answered: bool = False


Message = Said | ToolStarted | ToolEnded | Used | Complained | Warned | Opened | Costs | Alive | Replied | Failed
_KINDS = {kind.__name__: kind for kind in get_args(Message)}


def send(message: Message) -> None:
    line = json.dumps({"kind": type(message).__name__, **asdict(message)})
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def read(fields: dict[str, Any]) -> Message:
    message: Message = _KINDS[fields.pop("kind")](**fields)
    return message
