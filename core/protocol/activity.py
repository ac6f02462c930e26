"""What an agent's hooks say that it is doing."""

from dataclasses import dataclass
from enum import StrEnum


class Turn(StrEnum):
    IDLE = "idle"
    WORKING = "working"
    # The CLI is asking its user whether a call may run.
    PERMISSION = "permission"


@dataclass(frozen=True)
class AgentActivity:
    """Sent when a CLI that was given hooks starts, and whenever this changes. Without live hooks, `turn` is unknown."""

    hooks_live: bool = False
    turn: Turn = Turn.IDLE
    turns: int = 0
