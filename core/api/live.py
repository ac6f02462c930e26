"""Finding live runs."""

from dataclasses import dataclass
from pathlib import Path

from sssf.core.host.cards import Card, card_at


@dataclass(frozen=True)
class LiveRun:
    card: Card


def run_at(root: Path) -> LiveRun | None:
    """The run that holds this work tree."""
    card = card_at(root)
    return LiveRun(card) if card else None
