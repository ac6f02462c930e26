"""What an operator, or a signal, can tell the engine, from any thread."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

from sssf.core.errors import Denial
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


class PhaseFailed(Exception):
    def __init__(self, reason: str = "", denial: Denial | None = None) -> None:
        super().__init__(reason)
        self.denial = denial


class Stopped(PhaseFailed):
    """The operator quit, or a signal came. It ends the run wherever it is."""


class Controls:
    def __init__(self) -> None:
        self._commands: deque[Command] = deque()
        self.descriptor, self._bell = os.pipe()
        for end in (self.descriptor, self._bell):
            os.set_blocking(end, False)
        self.stopping = False
        self.signal = 0

    def send(self, command: Command) -> None:
        self._commands.append(command)
        self._ring()

    def stop(self, signal: int = 0) -> None:
        """Safe in a signal handler."""
        self.stopping, self.signal = True, self.signal or signal
        self._ring()

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b".")

    def check(self) -> None:
        if self.stopping:
            raise Stopped(f"interrupted by signal {self.signal}" if self.signal else "the operator quit")

    def take(self) -> Iterator[Command]:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 1 << 16)
        while self._commands:
            yield self._commands.popleft()

    def __del__(self) -> None:
        os.close(self.descriptor)
        os.close(self._bell)
