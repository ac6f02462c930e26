"""One changed path, judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from sssf.core.policy.boundary import Rule, Verdict
from sssf.core.tree.entry import Delta, Kind, same

DISCARDED = "REVERTED-BY-AGENT"


class Outcome(StrEnum):
    KEPT = "kept"
    RESTORED = "restored"
    REMOVED = "removed"
    WAIVED = "waived"
    QUEUED = "queued"
    REJECTED = "rejected"
    NOT_RESTORED = "not_restored"
    MINE = "mine"


@dataclass(frozen=True, slots=True)
class Change:
    """`outcome` is None until something is decided. `problem` says why a revert failed.

    `place` is where the new content can be read while it is not in the store. `left_alone` marks what even a
    revert of everything leaves: new refs, and new ignored folders, which are never looked into.
    """

    path: str
    deltas: tuple[Delta, ...]
    verdict: Verdict
    place: str = ""
    secret: bool = False
    lost: bool = False
    in_copy: bool = False
    left_alone: bool = False
    note: str = ""
    tool: str = ""
    outcome: Outcome | None = None
    problem: str = ""
    decided_by: str = ""

    @property
    def key(self) -> tuple[bool, str]:
        return self.in_copy, self.path

    @property
    def file(self) -> Delta | None:
        return next((delta for delta in self.deltas if delta.kind is Kind.FILE), None)

    @property
    def kind(self) -> str:
        if not self.deltas or (self.deltas[0].kind in (Kind.INDEX, Kind.OBJECTS) and not self.file):
            return "modified"
        first = self.deltas[0]
        return "added" if first.before is None else "deleted" if first.after is None else "modified"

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
    def is_dim(self) -> bool:
        """Listed, but nobody's work: ignored files, noise, and new refs."""
        return self.verdict.rule is Rule.IGNORED or (self.verdict.rule is Rule.GIT and not self.verdict.breach)

    @property
    def stands(self) -> bool:
        """Whether this is the agent's work and is still in its tree."""
        return self.outcome in (None, Outcome.KEPT, Outcome.WAIVED) and not self.is_dim

    @property
    def undoing(self) -> list[Delta]:
        """Something that was only moved is moved back, since its content may not be held."""
        moved = any(delta.kind is Kind.MOVE for delta in self.deltas)
        return [delta.inverse() for delta in self.deltas if not (moved and delta.kind is Kind.FILE)]

    def has_same_result(self, others: Sequence[Delta]) -> bool:
        ours = self.deltas
        return len(ours) == len(others) and all(same(a.after, b.after) for a, b in zip(ours, others, strict=True))

    @property
    def rank(self) -> tuple[int, str]:
        """Breaches first. A decision leaves a row where it is."""
        return 0 if self.verdict.breach else 1 if self.lost else 3 if self.is_dim else 2, self.path


@dataclass(frozen=True)
class Tally:
    """What a list of changes comes to. `lost` is the first path whose discarded work is undecided.

    `wiped` says that some such path is also a breach.
    """

    breaches: int = 0
    open_breaches: int = 0
    reverted: bool = False
    lost: str = ""
    wiped: bool = False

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
        )
