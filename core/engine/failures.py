"""What ends a phase, or a run, before its time."""

from sssf.core.base.errors import Denial


class PhaseFailed(Exception):
    def __init__(self, reason: str = "", denial: Denial | None = None) -> None:
        super().__init__(reason)
        self.denial = denial


class Stopped(PhaseFailed):
    """The operator quit, or a signal came. It ends the run wherever it is."""


class NeedsPerson(PhaseFailed):
    """The run cannot go on unattended. It ends with exit status 4, and its permitted work is kept."""
