"""What an agent's hooks say that it is doing."""

from enum import StrEnum

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.protocol.events import Event, Keep


class Turn(StrEnum):
    IDLE = "idle"
    WORKING = "working"
    # The CLI is asking its user whether a call may run.
    PERMISSION = "permission"


@dataclass(frozen=True)
class AgentActivity(Event):
    """Sent when a CLI that was given hooks starts, and whenever this changes. Without live hooks, `turn` is unknown."""

    KEEP = Keep.LATEST
    hooks_live: bool = False
    turn: Turn = Turn.IDLE
    turns: int = 0
    # Without live hooks: whether it may have been given a prompt.
    is_prompted: bool = True
    # The CLI's own id for it, once it has had a prompt.
    conversation: str = ""
