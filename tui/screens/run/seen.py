"""What the person has had time to see, so that a key never acts on something else.

A key arrives some tenths of a second after the look that it answers. Whatever moved in that time was not seen.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from sssf.core.base.identity import gone_and_new
from sssf.core.base.model.change import Change
from sssf.core.base.protocol.commands import ChangeRef

REACTION = 0.8
# What was on the screen for less than this was not what anyone reacted to.
_GLIMPSE = 0.25


class _Listed(NamedTuple):
    """It counts as seen from `seen_at`. `is_rewrite` says that it took the place of a version that had been seen."""

    change: Change
    listed_at: float
    seen_at: float
    is_rewrite: bool = False


class SeenChanges:
    """One phase's changes, each in the last version that was listed."""

    def __init__(self) -> None:
        self._listed: dict[Hashable, _Listed] = {}
        self._latest: list[Change] = []
        self.steady_at = 0.0

    def listed(self, changes: list[Change], now: float, during_review: bool) -> None:
        """What comes before the review comes with it, so only later arrivals need time."""
        seen_at = now + REACTION if during_review else now
        _, fresh = gone_and_new(self._latest, changes)
        self._latest = changes
        for change in fresh:
            known = self._listed.get(change.key)
            if known and known.change.has_same_result(change.deltas):
                continue
            is_rewrite = bool(known and (known.is_rewrite or now - known.listed_at > _GLIMPSE))
            self._listed[change.key] = _Listed(change, now, seen_at, is_rewrite)
            self.steady_at = seen_at

    def diff_drawn(self, change: Change, now: float) -> None:
        """A new file whose diff is on the screen is as good as seen."""
        known = self._listed.get(change.key)
        if known and not known.is_rewrite and known.change.has_same_result(change.deltas):
            self._listed[change.key] = known._replace(seen_at=min(now, known.seen_at))

    def why_unseen(self, changes: Iterable[Change], now: float) -> str:
        for change in changes:
            known = self._listed.get(change.key)
            if change.is_incidental or change.outcome:
                continue
            if not known or not known.change.has_same_result(change.deltas):
                return f"{change.path} has not been listed as it is now. Look at it, then approve again."
            if now < known.seen_at:
                return f"{change.path} has just changed. Look at it, then approve again."
        return ""


class SelectedRow:
    """The row under the cursor, and whether it got there by itself."""

    def __init__(self) -> None:
        self._row: tuple[Hashable, ChangeRef | None] | None = None
        self._since = 0.0
        self._has_slid = False
        self.steady_at = 0.0

    def moved_by_a_key(self, key: Hashable, change: Change | None, now: float) -> None:
        self._set(key, change, now)
        self.steady_at = 0

    def redrawn(self, key: Hashable, change: Change | None, now: float) -> None:
        before = self._row
        since = self._since
        self._set(key, change, now)
        if before and before != self._row and now - since > _GLIMPSE:
            self._has_slid = before[0] != key or (self._has_slid and now < self.steady_at)
            self.steady_at = now + REACTION

    def _set(self, key: Hashable, change: Change | None, now: float) -> None:
        row = None if key is None else (key, ChangeRef.of(change) if change else None)
        if row != self._row:
            self._row = row
            self._since = now

    def why_unsteady(self, now: float) -> str:
        if now >= self.steady_at:
            return ""
        if self._has_slid:
            return "that row has only just moved under the cursor. Look again."
        return "that file has only just changed. Look again."
