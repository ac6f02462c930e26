"""What a guard is told besides its snapshot and its boundary."""

from collections.abc import Collection, Mapping
from dataclasses import field
from enum import Enum, auto
from typing import NamedTuple

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.guard.authors.evidence import AuthorEvidence
from sssf.core.store.tree.archive import Snapshot


class Mode(Enum):
    # The work tree, in which a process of ours works.
    RUN = auto()
    # The work tree, in which an agent that we did not start works beside the user.
    WATCH = auto()
    # The work tree's files without git's state, to compare them with an old snapshot. Nothing is reverted.
    FILES_ONLY = auto()
    # A throwaway copy. Its git state does not matter, and nothing in it can be lost.
    COPY = auto()


@dataclass(frozen=True)
class UsersWork:
    """Which content is the user's own, and so can be lost."""

    # The run's first snapshot.
    snapshot: Snapshot
    # The paths and content ids in that snapshot which an earlier part of the run left there.
    agent_made: Collection[tuple[str, str]] = frozenset()
    # Files that the user changed, or the agent renamed, during an earlier phase. They stand in for the snapshot's.
    later_versions: Mapping[str, Entry | None] = field(default_factory=dict)
    # Each of the user's edits in those phases, by path. A later version may have the agent's lines too.
    earlier_edits: Mapping[str, list[Delta]] = field(default_factory=dict)

    def version_of(self, path: str) -> Entry | None:
        return self.later_versions.get(path, self.snapshot.manifest.entry(path))


class Rulings(NamedTuple):
    """What a person has decided about paths. It is stored with the phase, for the guard that recovers it."""

    # The steps by which each path's baseline has moved from the snapshot.
    adopted: dict[str, list[Delta]]
    # The result that was waived, and who waived it.
    waived: dict[str, tuple[list[Delta], str]]


@dataclass(frozen=True)
class GuardOptions:
    mode: Mode = Mode.RUN
    # By default, all that the guard's own snapshot has.
    users_work: UsersWork | None = None
    rulings: Rulings | None = None
    # Without it, every change counts as the agent's.
    evidence: AuthorEvidence | None = None
