"""What a person can tell a run, and how it answers."""

import hashlib
from collections.abc import Iterable
from dataclasses import field
from enum import Enum, StrEnum
from typing import NamedTuple

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change
from sssf.core.base.model.diff import Span
from sssf.core.base.model.entry import Delta, Entry, Value


class Tree(StrEnum):
    REAL = "real"
    COPY = "copy"


class ChangeRef(NamedTuple):
    """One change as it was drawn. `version` is a digest of its result, so it differs after any further write."""

    tree: Tree
    path: str
    version: int

    @classmethod
    def of(cls, change: Change) -> "ChangeRef":
        results = repr([_result(delta.after) for delta in change.deltas])
        version = int.from_bytes(hashlib.blake2b(results.encode(), digest_size=7).digest())
        return cls(Tree.COPY if change.in_copy else Tree.REAL, change.path, version)

    @property
    def key(self) -> tuple[bool, str]:
        return self.tree is Tree.COPY, self.path


def _result(value: Value) -> object:
    """The parts of a value that `entry.same` compares."""
    if not isinstance(value, Entry):
        return value
    if not value.has_bytes:
        return value.mode
    if value.oid:
        return value.mode, value.oid
    return value.mode, value.size, value.mtime, value.inode


def refs_of(changes: Iterable[Change]) -> tuple[ChangeRef, ...]:
    return tuple(ChangeRef.of(change) for change in changes)


class Command:
    """A frozen dataclass of plain data, in any module of this package. It is answered with Done or Refused."""


class Order(Command, Enum):
    """The commands that name nothing.

    APPROVE accepts the changes as they were last published. That is what an operator in the run's own process has
    seen, so the socket takes only `Approve`.
    """

    REVERT_BREACHES = "revert_breaches"
    REVERT_ALL = "revert_all"
    UNDO = "undo"
    REDO = "redo"
    PAUSE = "pause"
    RESUME = "resume"
    APPROVE = "approve"
    FAIL = "fail"
    STOP = "stop"
    EDIT_ENDED = "edit_ended"
    SAVE = "save"


@dataclass(frozen=True)
class Approve(Command):
    """Refused if the phase holds a change that is not among those `seen`."""

    seen: tuple[ChangeRef, ...]


@dataclass(frozen=True)
class Revert(Command):
    changes: tuple[ChangeRef, ...]


@dataclass(frozen=True)
class RevertHunk(Command):
    change: ChangeRef
    hunk: tuple[Span, ...]


@dataclass(frozen=True)
class Waive(Command):
    """Allows a breach, or says that a loss was meant."""

    changes: tuple[ChangeRef, ...]


@dataclass(frozen=True)
class Mine(Command):
    changes: tuple[ChangeRef, ...]


@dataclass(frozen=True)
class EditBegan(Command):
    """Open the editor once this is done: the agent is then frozen, and the file's content is saved."""

    change: ChangeRef


@dataclass(frozen=True)
class Comment:
    path: str
    text: str
    line: int = 0
    quoted: str = ""


@dataclass(frozen=True)
class SendBack(Command):
    comments: tuple[Comment, ...]


@dataclass(frozen=True)
class Repair(Command):
    """A restore or an undo that another command has planned, and that only the run may carry out.

    Each step's `before` is what the person was shown. With `yours`, the result is the person's own edit, even if the
    plan is about the phase that is under way. The other fields are those of the journal's action.
    """

    id: str
    verb: str
    run: str
    phase: str
    undoes: str
    steps: tuple[Delta, ...]
    yours: bool = False


class CommandReply:
    pass


@dataclass(frozen=True)
class Done(CommandReply):
    """`failures` are the steps of a repair that could not be made, each with its reason."""

    failures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Refused(CommandReply):
    reason: str
