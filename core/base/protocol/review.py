"""The messages of a review: how the checks stand, what has been viewed, and the keys that act on those."""

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.protocol.commands import Command
from sssf.core.base.protocol.events import Event, Keep


@dataclass(frozen=True)
class CheckStanding:
    """A check's last result, which is None while it runs. `changed` names a few of the files that differ since."""

    name: str
    passed: bool | None
    changed: tuple[str, ...] = ()
    changed_count: int = 0


@dataclass(frozen=True)
class ChecksKnown(Event):
    KEEP = Keep.LATEST
    checks: tuple[CheckStanding, ...]


@dataclass(frozen=True)
class ViewedKnown(Event):
    """The marks that are set, and those among them whose work has been committed: see base/model/marks.py."""

    KEEP = Keep.LATEST
    viewed: frozenset[str]
    committed: frozenset[str]


@dataclass(frozen=True)
class RunTest(Command):
    """Starts the config's `test`, or stops it if it is running."""


@dataclass(frozen=True)
class MarkViewed(Command):
    """`marks` are by path."""

    marks: dict[str, tuple[str, ...]]
    is_viewed: bool


@dataclass(frozen=True)
class CommitViewed(Command):
    message: str
