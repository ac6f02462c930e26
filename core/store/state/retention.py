"""Choosing which runs' snapshots and saved content to keep. The trace, with every breach's record, is never touched."""

import os
import sqlite3
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import field
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Kind, ancestors
from sssf.core.base.model.needs import Needs
from sssf.core.store.state import sweeping
from sssf.core.store.state.documents import PhaseRecord, RunRecord
from sssf.core.store.state.folder import StateFolder
from sssf.core.store.state.footprint import Footprint, disk_use
from sssf.core.store.state.ledger import HOLDS_WORK, OPEN, WAITING, DamagedError, Document, Stored

_DAY = 86_400
_ACTION = "action"
# In seconds of processor time, and as a multiple of what a measure took beyond that.
_QUICK_MEASURE = 0.02
_REST_AFTER_MEASURE = 3000


class RetentionLimits(Protocol):
    """The config's `retention` section has this shape."""

    @property
    def max_age_days(self) -> float: ...

    @property
    def max_size_mb(self) -> float: ...


class Why(StrEnum):
    """The reason for which a run's stored content is kept."""

    UNFINISHED = "unfinished"
    LOST_WORK = "lost_work"
    UNDECIDED = "undecided"
    LATEST = "latest"
    WITHIN_LIMITS = "within_limits"


@dataclass(frozen=True)
class Kept:
    """`run` is empty for what belongs to none. `size` leaves out what was already kept for another reason.

    `held` is how much of the run's share is files that the witness held.
    """

    run: str
    why: Why
    size: int
    held: int = 0


@dataclass
class Collection:
    """`dropped` are the runs that can no longer be restored. `current` is what the work tree's last snapshot takes."""

    dropped: list[str] = field(default_factory=list)
    dropped_actions: list[str] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    current: int = 0
    freed: int = 0
    size: int = 0


@dataclass
class _LastCollection(Document):
    """`exempt` is how much was kept that no limit could free."""

    KIND = "collection"

    id: str = ""
    exempt: int = 0


# Flushes are counted against a permit for good, so their records stay. They hold no content.
_PERMANENT = ("flush", _LastCollection.KIND)


@dataclass(eq=False)
class _Group:
    """Documents that are kept or dropped together: a run's, or one action.

    An action stands alone, so that a huge file which it reverted can go while the rest of its run stays.
    """

    run: str
    documents: list[Stored] = field(default_factory=list)
    needs: Needs = field(default_factory=Needs)
    damage: DamagedError | None = None
    holds_lost_work: bool = False

    @property
    def at(self) -> float:
        return max(stored.at for stored in self.documents)

    @property
    def phases(self) -> list[str]:
        return [stored.id for stored in self.documents if stored.kind == PhaseRecord.KIND]

    def has(self, state: str) -> bool:
        return any(stored.state == state for stored in self.documents)


def _groups(folder: StateFolder) -> list[_Group]:
    """Newest first."""
    found: dict[tuple[str, str], _Group] = {}
    for stored in folder.ledger.find():
        if stored.kind in _PERMANENT:
            continue
        alone = stored.kind == _ACTION or not stored.run
        group = found.setdefault((stored.kind, stored.id) if alone else ("", stored.run), _Group(stored.run))
        group.documents.append(stored)
        try:
            group.needs.update(folder.ledger.needs(stored))
        except DamagedError as error:
            group.damage = error
    return sorted(found.values(), key=lambda group: group.at, reverse=True)


class _Selection:
    """Goes through the groups from the most precious to the least, and keeps each that fits in what room is left."""

    def __init__(self, folder: StateFolder, limits: RetentionLimits, keeps_current: bool) -> None:
        self._folder = folder
        self._limit = self._room = limits.max_size_mb * 2**20
        self._oldest_kept = time.time() - limits.max_age_days * _DAY
        self.footprint = Footprint(folder)
        self.undecided = _groups(folder)
        self.kept: dict[tuple[str, Why], int] = defaultdict(int)
        # The next snapshot would only copy all this again, so no limit counts it.
        current = folder.archive.ids()[-1:] if keeps_current else []
        self.current = self.footprint.keep(Needs(snapshots=set(current)))
        self.exempt = self.current

    def pin(self, lost_too: bool) -> None:
        """Keep what no limit may drop."""
        unfinished = {group.run for group in self.undecided if group.run and group.has(OPEN)}
        for group in list(self.undecided):
            if group.has(OPEN) or group.run in unfinished:
                self.exempt += self._keep(group, Why.UNFINISHED)
            elif not lost_too and (group.has(HOLDS_WORK) or self._lost_in(group)):
                self._pin_lost_work(group)
            elif group.has(WAITING):
                self.exempt += self._keep(group, Why.UNDECIDED)

    def _phases_in(self, group: _Group) -> list[PhaseRecord] | None:
        """None if they cannot be read."""
        try:
            return self._folder.ledger.load(PhaseRecord, run=group.run) if group.phases else []
        except DamagedError:
            return None

    def _lost_in(self, group: _Group) -> set[str]:
        """Release 0.1 did not mark the state of a phase that lost only ignored data, so the records are read."""
        records = self._phases_in(group) if group.needs.blobs else []
        return {path for record in records or [] for path in record.lost_and_held}

    def _pin_lost_work(self, group: _Group) -> None:
        """Keep only what was lost past the limits. The rest of its run must fit like any other."""
        group.holds_lost_work = True
        work = None if group.damage or group.has(WAITING) else self._lost_work_in(group)
        if work is None:
            self.exempt += self._keep(group, Why.LOST_WORK)
            return
        size = self.footprint.keep(work)
        self.exempt += size
        self.kept[group.run, Why.LOST_WORK] += size

    def _lost_work_in(self, group: _Group) -> Needs | None:
        """None if some of it is only in a snapshot, or the records cannot say."""
        if (records := self._phases_in(group)) is None:
            return None
        work = {path for record in records for path in record.lost_and_held}
        left = [delta for record in records for delta in record.left]
        deltas = [delta for delta in left if not work.isdisjoint((delta.path, *ancestors(delta.path)))]
        if not work <= {delta.path for delta in deltas}:
            return None
        return Needs().add(deltas).add([delta for delta in left if delta.kind is Kind.OBJECTS])

    def fill(self, latest: str) -> None:
        """Keep the latest run, and then as much else as fits."""
        spared = [group for group in self.undecided if latest and group.run == latest]
        young = [group for group in self.undecided if group.at >= self._oldest_kept and group not in spared]
        for group in young:
            if self._has_an_only_copy(group):
                self._keep_if_it_fits(group, Why.WITHIN_LIMITS, self._room)
        for group in spared:
            # One that is too large stays for now, and does not push out all the others meanwhile.
            if (size := self._keep(group, Why.LATEST)) <= min(self._room, self._limit / 2):
                self._room -= size
        for largest in (self._limit / 2, self._limit):
            for group in young:
                if group in self.undecided:
                    self._keep_if_it_fits(group, Why.WITHIN_LIMITS, min(self._room, largest))
        for group in [group for group in self.undecided if group.holds_lost_work]:
            size = self.footprint.keep_outlines(group.needs.snapshots)
            self.exempt += size
            self._note(group, Why.LOST_WORK, size)

    def _has_an_only_copy(self, group: _Group) -> bool:
        """Whether the run left a file changed whose earlier content neither git nor the work tree has."""
        copies = self.footprint.copies.keys() & group.needs.blobs - self.footprint.kept.content
        if (records := self._phases_in(group) if copies else []) is None:
            return True
        return any(delta.old and delta.old.oid in copies for record in records for delta in record.left)

    def _keep(self, group: _Group, why: Why) -> int:
        size = self.footprint.keep(group.needs, group.phases)
        self._note(group, why, size)
        return size

    def _keep_if_it_fits(self, group: _Group, why: Why, room: float) -> None:
        share = self.footprint.beyond_kept(group.needs, group.phases)
        if share.size <= room:
            self.footprint.kept.add(share)
            self._room -= share.size
            self._note(group, why, share.size)

    def _note(self, group: _Group, why: Why, size: int) -> None:
        if group.damage:
            # Nobody can tell which content it needs, so none may go.
            raise group.damage
        self.undecided.remove(group)
        self.kept[group.run, Why.LOST_WORK if group.holds_lost_work else why] += size


def _excess(state: Path, limit: float) -> float:
    """Measuring takes a stat of every copy. A store that was slow to measure, and had room, is left for a while."""
    stamp = state / "next-measure"
    if stamp.exists() and time.time() < stamp.stat().st_mtime:
        return 0
    began = time.thread_time()
    excess = disk_use(state) - limit
    if excess <= 0 and (slow_by := time.thread_time() - began - _QUICK_MEASURE) > 0:
        due = time.time() + slow_by * _REST_AFTER_MEASURE
        with suppress(OSError):
            stamp.touch()
            os.utime(stamp, (due, due))
    return excess


def is_due(folder: StateFolder, limits: RetentionLimits) -> bool:
    sweeping.keep_reserve(folder.state)
    if not (found := folder.ledger.find(kind=_LastCollection.KIND)):
        folder.ledger.save(_LastCollection())
    elif time.time() - found[0].at > min(1, limits.max_age_days) * _DAY:
        return True
    if (excess := _excess(folder.state, limits.max_size_mb * 2**20)) <= 0:
        return False
    try:
        [last] = folder.ledger.load(_LastCollection)
    except DamagedError:
        return True
    return excess > last.exempt


def collect(
    folder: StateFolder, limits: RetentionLimits, lost_too: bool = False, spare: str = "", is_gone: bool = False
) -> Collection:
    """Call with the work tree's lock. The run `spare`, or else the latest, is kept whatever the limits.

    With `is_gone`, there is no work tree any more, so no run or snapshot is spared for being the latest.
    """
    with folder.records_lock():
        before = disk_use(folder.state)
        if not spare and not is_gone and (runs := folder.ledger.find(kind=RunRecord.KIND)):
            spare = max(runs, key=lambda stored: stored.at).run
        selection = _Selection(folder, limits, keeps_current=not is_gone)
        selection.pin(lost_too)
        selection.fill(spare)
        dropped = [stored for group in reversed(selection.undecided) for stored in group.documents]
        sweeping.sweep(folder, selection.footprint, dropped, keeps_current=not is_gone)
        # The disk may be as full as it was.
        with suppress(sqlite3.OperationalError):
            folder.ledger.save(_LastCollection(exempt=selection.exempt))
        sweeping.keep_reserve(folder.state)
        size = disk_use(folder.state)
    held = selection.footprint.held
    return Collection(
        dropped=[stored.id for stored in dropped if stored.kind == RunRecord.KIND],
        dropped_actions=[stored.id for stored in dropped if stored.kind == _ACTION],
        kept=[Kept(run, why, cost, min(cost, held.get(run, 0))) for (run, why), cost in selection.kept.items()],
        current=selection.current,
        freed=max(0, before - size),
        size=size,
    )
