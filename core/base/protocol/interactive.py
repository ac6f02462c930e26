"""An interactive run's events and its command. What passes on its terminal is in `terminal.py`."""

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.protocol.commands import Command, Comment
from sssf.core.base.protocol.events import Event, Keep


@dataclass(frozen=True)
class TerminalOpened(Event):
    KEEP = Keep.LATEST
    program: str
    address: str


@dataclass(frozen=True)
class ProgramExited(Event):
    """`last_words` are what it left on its terminal, such as how to resume its conversation."""

    KEEP = Keep.LATEST
    last_words: str


@dataclass(frozen=True)
class Remark(Command):
    """Comments for an agent that is still running. It is told them before its next request."""

    comments: tuple[Comment, ...]
