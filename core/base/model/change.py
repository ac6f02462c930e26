"""One changed path, judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from sssf.core.base.model.entry import Delta, Kind, file_among, same
from sssf.core.base.policy.boundary import Rule, Verdict

DISCARDED = "REVERTED-BY-AGENT"
_NOT_WORK = (Rule.IGNORED, Rule.IN_USE, Rule.HOME)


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


@dataclass(frozen=True, slots=True)
class Change:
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

    @property
    def key(self) -> tuple[bool, str]:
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
    def is_reverted(self) -> bool:
        return self.outcome in (Outcome.RESTORED, Outcome.REMOVED)

    @property
    def is_incidental(self) -> bool:
        """Whether it is neither work nor harm, as with ignored files, noise and new refs. No approval has to cover it."""
        return not self._is_work and not self.lost and not self.verdict.breach

    @property
    def _is_work(self) -> bool:
        return self.verdict.rule not in _NOT_WORK and (self.verdict.breach or self.verdict.rule is not Rule.GIT)

    @property
    def is_open_loss(self) -> bool:
        return self.lost and self.outcome in (None, Outcome.KEPT, Outcome.NOT_RESTORED)

    @property
    def is_lost_work(self) -> bool:
        """As opposed to lost ignored data."""
        return self.lost and self.verdict.rule is not Rule.IGNORED

    @property
    def stands(self) -> bool:
        """Whether this is the agent's work and is still in its tree."""
        return self.outcome in (None, Outcome.KEPT, Outcome.WAIVED) and self._is_work

    @property
    def is_move(self) -> bool:
        return any(delta.kind is Kind.MOVE for delta in self.deltas)

    @property
    def undoing(self) -> list[Delta]:
        """Something that was only moved is moved back, since its content may not be held."""
        moved = self.is_move
        return [delta.inverse() for delta in self.deltas if not (moved and delta.kind is Kind.FILE)]

    def has_same_result(self, others: Sequence[Delta]) -> bool:
        return have_same_result(self.deltas, others)

    def looks_like(self, other: "Change") -> bool:
        """Whether the two differ in nothing but their files' times."""
        return self == other or (self.has_same_result(other.deltas) and replace(self, deltas=other.deltas) == other)

    @property
    def rank(self) -> tuple[int, str]:
        """Breaches first. A decision leaves a row where it is."""
        if self.verdict.breach:
            return 0, self.path
        if self.lost or self.outcome in (Outcome.WAIVED, Outcome.BLOCKED):
            return 1, self.path
        return 3 if self.is_incidental else 2, self.path


@dataclass(frozen=True)
class Tally:
    """What a list of changes comes to. `lost` is the first path whose loss is undecided, of `losses` in all.

    `wiped` says that some such path is also a breach.
    """

    breaches: int = 0
    open_breaches: int = 0
    reverted: bool = False
    lost: str = ""
    wiped: bool = False
    losses: int = 0

    @classmethod
    def of(cls, changes: Sequence[Change]) -> "Tally":
        breaches = [change for change in changes if change.breach]
        lost = [change for change in changes if change.lost and not change.outcome]
        return cls(
            breaches=len(breaches),
            open_breaches=sum(change.is_open_breach for change in breaches),
            reverted=any(change.is_reverted for change in changes if change.outcome),
            lost=lost[0].path if lost else "",
            wiped=any(change.breach for change in lost),
            losses=len(lost),
        )
