"""What an operator can tell a run."""

import threading
from dataclasses import dataclass, field
from enum import Enum, auto

from sssf.core.guard.change import Change
from sssf.core.tree.diff import Span


class Order(Enum):
    REVERT_BREACHES = auto()
    REVERT_ALL = auto()
    UNDO = auto()
    REDO = auto()
    PAUSE = auto()
    APPROVE = auto()
    FAIL = auto()
    EDIT_ENDED = auto()


@dataclass(frozen=True)
class Revert:
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class RevertHunk:
    change: Change
    hunk: tuple[Span, ...]


@dataclass(frozen=True)
class Waive:
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Mine:
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class EditBegan:
    """Wait for `ready` before opening the editor: the agent is then frozen, and the file's content is saved."""

    change: Change
    ready: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Comment:
    path: str
    text: str
    line: int = 0
    quoted: str = ""


@dataclass(frozen=True)
class SendBack:
    comments: tuple[Comment, ...]


Command = Order | Revert | RevertHunk | Waive | Mine | EditBegan | SendBack
