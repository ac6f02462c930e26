"""What is kept of an agent's conversation with its CLI, so that a later phase or a resumed run can go on with it."""

from dataclasses import dataclass, field


@dataclass
class Conversation:
    """`id` is empty until the CLI has begun it. The totals are the last that the CLI reported."""

    key: str
    id: str = ""
    tokens: int = 0
    cost: float = 0
    usage: dict[str, int] = field(default_factory=dict)
