"""What the user changes between an interactive agent's turns is theirs, so it joins the phase's baseline."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, same
from sssf.core.base.model.merge import Conflict, take_out
from sssf.core.guard import rulings
from sssf.core.guard.guard import Guard

# An editor saves by way of an empty or a missing file, which must not be taken for the user's version.
_SAVING_SECONDS = 0.4
# Each version that is taken is also stored, and an ignored log never stops changing.
_IGNORED_SECONDS = 10.0


@dataclass(frozen=True)
class _Edit:
    """`agents` is the change as the agent left it, if it had made one."""

    agents: Change | None
    settles_at: float


def _is_same(one: Change | None, other: Change | None) -> bool:
    return one is other or bool(one and other and one.has_same_result(other.deltas))


class UsersEdits:
    def __init__(self, guard: Guard, user: str) -> None:
        self._guard = guard
        self._user = user
        self._seen: dict[str, Change] = {}
        self._unsettled: dict[str, _Edit] = {}

    @property
    def due(self) -> float | None:
        return min((edit.settles_at for edit in self._unsettled.values()), default=None)

    def pass_over(self) -> bool:
        """Whatever has changed since the last call was not the user's doing. Returns whether anything has."""
        seen, self._seen = self._seen, dict(self._guard.open)
        return seen != self._seen

    def notice(self) -> None:
        """Whatever has changed since the last call was the user's doing."""
        if (now := self._guard.open) == self._seen:
            return
        for path in now.keys() | self._seen.keys():
            before, change = self._seen.get(path), now.get(path)
            if _is_same(before, change):
                continue
            agents = self._unsettled[path].agents if path in self._unsettled else before
            wait = _SAVING_SECONDS if agents else 0
            if change and change.is_incidental and not change.lost:
                wait = _IGNORED_SECONDS
            self._unsettled[path] = _Edit(agents, time.monotonic() + wait)
        self.pass_over()

    def take(self, everything: bool = False) -> list[str]:
        """Move the baseline for the edits that have settled, and return their paths.

        That looks at git again, and may bring more of the user's changes to light.
        """
        now = time.monotonic()
        ripe = {path: edit for path, edit in self._unsettled.items() if everything or edit.settles_at <= now}
        parts: dict[str, list[Delta]] = {}
        whole = []
        for path, edit in ripe.items():
            del self._unsettled[path]
            change = self._guard.open.get(path)
            if not change or not change.deltas or _is_same(edit.agents, change):
                continue
            if edit.agents and (own := self._separate(edit.agents, change)):
                parts[path] = own
                self._seen[path] = replace(change, deltas=tuple(each for each in change.deltas if each not in own))
            else:
                whole.append(path)
                self._seen.pop(path, None)
        if parts:
            rulings.move_baselines(self._guard, parts)
        if whole := [path for path in whole if path in self._guard.open]:
            rulings.adopt(self._guard, whole, self._user)
        return [*parts, *whole]

    def _separate(self, agents: Change, change: Change) -> list[Delta]:
        """The user's part of a change that is also the agent's, or nothing if the two are tangled."""
        left = {delta.key: delta for delta in agents.deltas}
        own = []
        for delta in change.deltas:
            earlier = left.get(delta.key)
            if earlier and same(earlier.after, delta.after):
                continue
            if not earlier or delta is not change.file:
                own.append(delta)
            elif carried := self._carry(earlier, delta, change.place):
                own.append(carried)
            else:
                return []
        return own

    def _carry(self, agents: Delta, both: Delta, place: str) -> Delta | None:
        """The user's lines, put into the baseline's version of the file."""
        if not (both.old and both.new and both.new.has_bytes):
            return None
        store, algorithm = self._guard.snapshotter.store, self._guard.snapshot.algorithm
        with suppress(Conflict, *EXPECTED):
            baseline = take_out(both.old, agents.new, store.hold(place, algorithm), store)
            store.sync()
            return both._replace(after=baseline)
        return None
