"""One changed path with its verdict, and the list of them that people see."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import cached_property

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Kind, file_among, same
from sssf.core.base.policy.boundary import PATCHED, Rule, Verdict

DISCARDED = "REVERTED-BY-AGENT"
# Whether a change is in a throwaway copy, and its path.
Key = tuple[bool, str]
# No change of a later rank is a breach or a loss.
LAST_HARMFUL_RANK = 1
_NOT_WORK = (Rule.IGNORED, Rule.IN_USE, Rule.HOME, Rule.PACKAGES, Rule.OTHERS)


class Author(StrEnum):
    AGENT = "agent"
    # Not the agent's. It may be a person's, or any other program's.
    OTHER = "other"
    # It counts as the agent's.
    UNSURE = "unsure"


class Outcome(StrEnum):
    KEPT = "kept"
    RESTORED = "restored"
    REMOVED = "removed"
    WAIVED = "waived"
    QUEUED = "queued"
    REJECTED = "rejected"
    NOT_RESTORED = "not_restored"
    MINE = "mine"
    BLOCKED = "blocked"


def have_same_result(ours: Sequence[Delta], others: Sequence[Delta]) -> bool:
    return len(ours) == len(others) and all(same(a.after, b.after) for a, b in zip(ours, others, strict=True))


class _Caching:
    """Gives a subclass with slots a place for its cached properties."""


@dataclass(frozen=True, slots=True)
class Change(_Caching):
    """One path that differs from the snapshot, with its verdict and what was decided about it."""

    path: str
    # An ignored folder that came or went whole is one change, whose first delta is the folder's.
    deltas: tuple[Delta, ...]
    verdict: Verdict
    # Where the new content can be read while it is not in the store.
    place: str = ""
    secret: bool = False
    # The user's only copy of something was destroyed, and `note` says what.
    lost: bool = False
    lost_outside_writes: bool = False
    # Ignored content was deleted or rewritten in a way that is no loss. `restore` brings it back all the same.
    replaced_ignored: bool = False
    in_copy: bool = False
    # Even a revert of everything leaves it, as with new refs and new ignored folders.
    left_alone: bool = False
    note: str = ""
    # For a row of git's own state: what was done, such as "rebased feat onto origin/main", and what to warn of.
    operation: str = ""
    warning: str = ""
    author: Author = Author.AGENT
    # The line of the program that wrote it, where the witness heard that.
    command: str = ""
    # How it weakened the tests, if it did. It is set as the phase closes.
    weakened: str = ""
    # Someone else's edit overlaps the agent's, so a revert would take both.
    is_tangled: bool = False
    # Someone else changed a path that is protected or forbidden, so the checks may have been graded by it.
    others_changed_protected: bool = False
    # The tool calls that could have made it, of those that were running. None where that is not known.
    calls: tuple[str, ...] | None = None
    # None until something is decided.
    outcome: Outcome | None = None
    # Why a revert failed.
    problem: str = ""
    decided_by: str = ""
    # The paths here whose earlier content we do not have.
    unheld: tuple[str, ...] = ()
    # The process outside the run that has the file open for writing.
    open_in: str = ""
    # The path that has the only copy now.
    moved_to: str = ""
    # An edit to this path was refused, and the operator may yet allow it.
    blocked: bool = False

    @cached_property
    def key(self) -> Key:
        return self.in_copy, self.path

    @property
    def file(self) -> Delta | None:
        return file_among(self.deltas)

    @property
    def kind(self) -> str:
        if self.outcome is Outcome.BLOCKED and not self.place:
            return "added"
        if not self.deltas or (self.deltas[0].kind in (Kind.INDEX, Kind.OBJECTS) and not self.file):
            return "modified"
        first = self.deltas[0]
        if first.before is None:
            return "added"
        return "deleted" if first.after is None else "modified"

    @property
    def breach(self) -> bool:
        return self.verdict.breach and self.outcome is not Outcome.MINE

    @property
    def is_open_breach(self) -> bool:
        return self.verdict.breach and self.outcome is None

    @property
    def is_claimable(self) -> bool:
        """Whether it is marked unsure, so that a person may yet call it theirs."""
        return self.author is Author.UNSURE and bool(self.deltas) and self.outcome is None

    @property
    def is_reverted(self) -> bool:
        return self.outcome in (Outcome.RESTORED, Outcome.REMOVED)

    @property
    def is_incidental(self) -> bool:
        """Whether it is neither work nor harm, as with ignored files and new refs. No approval has to cover it."""
        return not (self._is_work or self.lost or self.verdict.breach or self.others_changed_protected)

    @property
    def _is_work(self) -> bool:
        return self.verdict.rule not in _NOT_WORK and (self.verdict.breach or self.verdict.rule is not Rule.GIT)

    @property
    def is_open_loss(self) -> bool:
        return self.lost and self.outcome in (None, Outcome.KEPT, Outcome.NOT_RESTORED)

    @cached_property
    def stands(self) -> bool:
        """Whether this is the agent's work and is still in its tree."""
        return self.outcome in (None, Outcome.KEPT, Outcome.WAIVED) and self._is_work

    @property
    def is_move(self) -> bool:
        return any(delta.kind is Kind.MOVE for delta in self.deltas)

    @property
    def packages(self) -> str:
        """For the row of an environment: what changed in it, in words."""
        return self.verdict.reason if self.verdict.rule is Rule.PACKAGES and self.verdict != PATCHED else ""

    @property
    def is_held(self) -> bool:
        """Whether the witness has some of its earlier content, which the store has not."""
        return any(delta.kind is Kind.HELD for delta in self.deltas)

    @property
    def undoing(self) -> list[Delta]:
        """What was only moved, or is held by the witness, is moved back, since the store may not have its content."""
        moved = self.is_move
        held = {delta.path for delta in self.deltas if delta.kind is Kind.HELD}
        return [d.inverse() for d in self.deltas if d.kind is not Kind.FILE or not (moved or d.path in held)]

    def has_same_result(self, others: Sequence[Delta]) -> bool:
        return have_same_result(self.deltas, others)

    def looks_like(self, other: "Change") -> bool:
        """Whether the two differ in nothing but their files' times."""
        return self == other or (self.has_same_result(other.deltas) and replace(self, deltas=other.deltas) == other)

    @cached_property
    def rank(self) -> tuple[int, str]:
        """Breaches first. A decision leaves a row where it is."""
        if self.verdict.breach:
            return 0, self.path
        if self.lost or self.others_changed_protected or self.outcome in (Outcome.WAIVED, Outcome.BLOCKED):
            return 1, self.path
        if self.author is Author.OTHER:
            return 4, self.path
        return 3 if self.is_incidental else 2, self.path

    @cached_property
    def group(self) -> tuple[int, str]:
        """Its rank's number and its folder. A long list is folded by these."""
        return self.rank[0], self.path.rpartition("/")[0]


@dataclass(frozen=True)
class Tally:
    """What a list of changes comes to."""

    breaches: int = 0
    open_breaches: int = 0
    reverted: bool = False
    # The first path whose loss is undecided, whether any such path is also a breach, and how many there are.
    lost: str = ""
    wiped: bool = False
    losses: int = 0
    unsure: int = 0

    @classmethod
    def of(cls, changes: Iterable[Change]) -> "Tally":
        return ChangeList(changes).tally


class ChangeList:
    """Changes in the order in which they are shown, with their tally. An update costs only what it changes."""

    def __init__(self, changes: Iterable[Change] = ()) -> None:
        self._by_key: dict[Key, Change] = {}
        self._ordered: list[Change] = []
        self._breaches: set[Key] = set()
        self._open_breaches: set[Key] = set()
        self._reverted: set[Key] = set()
        self._open_losses: set[Key] = set()
        self._unsure: set[Key] = set()
        self.update(changes)

    @property
    def changes(self) -> list[Change]:
        """A copy, which another thread may keep."""
        return list(self._ordered)

    @property
    def tally(self) -> Tally:
        first_loss = min((self._by_key[key] for key in self._open_losses), key=_position, default=None)
        return Tally(
            breaches=len(self._breaches),
            open_breaches=len(self._open_breaches),
            reverted=bool(self._reverted),
            lost=first_loss.path if first_loss else "",
            wiped=not self._open_losses.isdisjoint(self._breaches),
            losses=len(self._open_losses),
            unsure=len(self._unsure),
        )

    def update(self, changed: Iterable[Change], gone: Iterable[Key] = ()) -> None:
        for key in gone:
            self._remove(key)
        for change in sorted(changed, key=_position):
            key = change.key
            self._remove(key)
            self._by_key[key] = change
            if self._ordered and _position(change) < _position(self._ordered[-1]):
                insort(self._ordered, change, key=_position)
            else:
                self._ordered.append(change)
            if change.breach:
                self._breaches.add(key)
            if change.is_open_breach:
                self._open_breaches.add(key)
            if change.is_reverted:
                self._reverted.add(key)
            if change.lost and not change.outcome:
                self._open_losses.add(key)
            if change.is_claimable:
                self._unsure.add(key)

    def _remove(self, key: Key) -> None:
        if change := self._by_key.pop(key, None):
            del self._ordered[bisect_left(self._ordered, _position(change), key=_position)]
            for keys in (self._breaches, self._open_breaches, self._reverted, self._open_losses, self._unsure):
                keys.discard(key)


def _position(change: Change) -> tuple[tuple[int, str], bool]:
    return change.rank, change.in_copy
