"""Turning the states that paths should get into steps, and saving what those will destroy."""

import stat
from collections import Counter
from collections.abc import Iterable, Iterator

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, ancestors, is_within_any, parent, same
from sssf.core.store.tree.failures import Failures, recording_failure
from sssf.core.store.tree.held_moves import HeldMoves
from sssf.core.store.tree.present import Present

# Saving a file this large is slow, so it is first checked that there is something to put in its place.
_CHECK_BEFORE_SAVING = 64 << 20
_NEW_FOLDER = Entry(stat.S_IFDIR | 0o755)


class Planner:
    def __init__(self, present: Present) -> None:
        self._present = present
        self._store = present.store
        self._lookup = present.lookup

    def plan(self, wants: Iterable[Delta]) -> tuple[list[Delta], Failures]:
        wanted = {want.key: want for want in wants}
        filled = {parent(want.path) for want in wanted.values() if want.new}
        filled = filled.union(*map(ancestors, filled))
        moving = {str(want.before) for want in wanted.values() if want.kind is Kind.MOVE}
        arriving = {str(want.after) for want in wanted.values() if want.kind is Kind.MOVE}
        # A folder that something comes back into stays. A file there gives way to a new folder, unless one arrives.
        for want in [want for want in wanted.values() if want.kind is Kind.FILE and not want.new]:
            if want.path in filled and (want.is_folder or want.path not in arriving):
                del wanted[want.key]
        held = HeldMoves(wanted.values(), self._store)
        uses = Counter(entry.oid for want in wanted.values() for entry in (want.old, want.new) if entry)
        groups: dict[str, list[Delta]] = {}
        failures: Failures = {}
        for key, want in wanted.items():
            if held.will_empty(want):
                groups[key] = [want._replace(before=None)]
                continue
            if want.kind is Kind.FILE and want.after is None and want.path in moving:
                continue
            with recording_failure(failures, want):
                if want.old and uses[want.old.oid] == 1 and (found := self._to_be_moved_to_store(want)):
                    groups[key] = [want._replace(before=found)]
                    continue
                if want.old and want.old.size > _CHECK_BEFORE_SAVING:
                    self._check_source(want)
                groups[key] = [
                    self._present.saved(step) for step in (*self._prerequisites(want, wanted, moving, arriving), want)
                ]
        # Only now, since what was just saved may be the very content that another want lacks.
        for key, group in groups.items():
            with recording_failure(failures, wanted[key]):
                self._check_source(group[-1])
        steps = {step.key: step for key, group in groups.items() if key not in failures for step in group}
        self._store.sync()
        return [
            step for step in steps.values() if step.kind is Kind.OBJECTS or not same(step.before, step.after)
        ], failures

    def _to_be_moved_to_store(self, want: Delta) -> Value:
        """The file that this want removes, if it is as it was seen and the store lacks it."""
        seen = want.old
        if not (seen and seen.oid and stat.S_ISREG(seen.mode)) or want.after or self._store.has_copy(seen.oid):
            return None
        if self._lookup.entry(want.path) == seen._replace(oid=""):
            # It is read once more as it is moved.
            return seen
        found = self._present.value_of(want)
        return found if isinstance(found, Entry) and found.oid == seen.oid and found.mode == seen.mode else None

    def _check_source(self, step: Delta) -> None:
        goal = step.new
        if not goal or same(step.before, goal):
            return
        if goal.has_bytes:
            self._store.copy_to(goal.oid, len)
        elif goal.is_folder and goal.oid and not (step.old and step.old.is_folder):
            raise RefusedError("what this folder held is not in the snapshot")
        elif not goal.is_folder and not stat.S_ISFIFO(goal.mode):
            raise RefusedError("a socket or device cannot be made again")

    def _prerequisites(
        self, want: Delta, wanted: dict[str, Delta], moving: set[str], arriving: set[str]
    ) -> Iterator[Delta]:
        """What must be made or removed before this want can be met."""
        if want.kind is Kind.INDEX and want.after:
            yield from (want._replace(path=path, after=None) for path in self._present.staged_around(want))
        if want.after is None or want.kind not in (Kind.FILE, Kind.MOVE):
            return
        for folder in ancestors(str(want.after) if want.kind is Kind.MOVE else want.path):
            if (found := self._lookup.entry(folder)) and found.is_folder:
                break
            if is_within_any(folder, arriving):
                break
            planned = wanted.get(f"{Kind.FILE}:{folder}")
            if planned and planned.new and planned.new.is_folder:
                break
            yield Delta(Kind.FILE, folder, None, _NEW_FOLDER, lasting=want.lasting)
            yield from self._spelled_otherwise(folder, wanted)
        if want.kind is Kind.FILE:
            for other in self._spelled_otherwise(want.path, wanted):
                yield other
                if want.new and not want.new.is_folder:
                    yield from self._present.emptying(other.path, moving)
        if want.new and not want.new.is_folder:
            yield from self._present.emptying(want.path, moving)

    def _spelled_otherwise(self, path: str, wanted: dict[str, Delta]) -> Iterator[Delta]:
        """Where names fold, `A` must be saved and go before `a` can be made."""
        if other := self._lookup.other_spelling(path):
            rival = wanted.get(f"{Kind.FILE}:{other}")
            if rival and rival.after is not None:
                raise RefusedError(f"this file system cannot hold both it and {other}")
            yield Delta(Kind.FILE, other, None, None)
