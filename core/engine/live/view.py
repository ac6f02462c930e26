"""What has changed in a phase's trees so far, kept fresh, shown to the operator and written in the trace."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from sssf.core.base.model.change import Change, ChangeList, Key
from sssf.core.base.protocol import events
from sssf.core.base.protocol.events import Operator
from sssf.core.engine.change_log import ChangeLog
from sssf.core.engine.live.scan_scheduler import ScanScheduler
from sssf.core.guard.guard import Guard


class LiveView:
    """`real` guards the work tree. `copy` guards the throwaway copy, for a phase that works in one.

    `on_change` is called when either has changed, with the paths that did so in the work tree.
    """

    def __init__(
        self,
        real: Guard,
        change_log: ChangeLog,
        operator: Operator,
        on_change: Callable[[set[str]], None],
        on_put_back: Callable[[str], None],
    ) -> None:
        self.real = real
        self.copy: Guard | None = None
        self.change_log = change_log
        self.is_scanned = False
        # When the last full scan began, as a `time.time_ns` value.
        self.scanned_at = 0
        self._operator = operator
        self._on_change = on_change
        self._on_put_back = on_put_back
        self._schedulers = [ScanScheduler(real)]
        # Edits that were refused, by key. Any real change to the same path is listed in their place.
        self.blocked: dict[Key, Change] = {}
        self._preview: dict[Key, Change] = {}
        self._shown = ChangeList()
        self._new_breaches: list[Change] = []

    def watch_copy(self, guard: Guard) -> None:
        self.copy = guard
        self._schedulers.append(ScanScheduler(guard))
        self.change_log.boundary = guard.boundary
        self._operator.notify(events.CopyMade(guard.boundary))

    @property
    def guards(self) -> list[Guard]:
        return [self.real, self.copy] if self.copy else [self.real]

    def guard_of(self, change: Change) -> Guard:
        return self.copy if change.in_copy and self.copy else self.real

    @property
    def changes(self) -> list[Change]:
        """The changes as the guards have them now, which may be later than what has been shown."""
        keys = {(guard.in_copy, path) for guard in self.guards for path in (*guard.open, *guard.settled)}
        rows = map(self._row_at, keys.union(self.blocked, self._preview))
        return sorted(filter(None, rows), key=lambda change: (change.rank, change.in_copy))

    def _row_at(self, key: Key) -> Change | None:
        in_copy, path = key
        guard = self.copy if in_copy else self.real
        change = (guard and guard.row_of(path)) or self._preview.get(key)
        blocked = self.blocked.get(key)
        if change and blocked and change.is_reverted:
            return replace(change, blocked=blocked.blocked)
        return change or blocked

    @property
    def breaches(self) -> list[Change]:
        return [change for guard in self.guards for change in guard.breaches]

    @property
    def lasting_breaches(self) -> list[Change]:
        """The open breaches that have lasted too long to be temporary files."""
        return [change for scheduler in self._schedulers for change in scheduler.lasting_breaches]

    def block(self, rows: list[Change]) -> None:
        self.blocked.update((row.key, row) for row in rows)
        unchanged = [row for row in rows if row.path not in self.guard_of(row).open]
        self.change_log.record([row for row in unchanged if row.path not in self.guard_of(row).settled])
        self._show({row.key for row in rows})

    @contextmanager
    def previewing(self, changes: list[Change]) -> Iterator[None]:
        """Also list changes that no guard has, such as those of a proposal."""
        self._preview = {change.key: change for change in changes}
        self._show(set(self._preview))
        try:
            yield
        finally:
            self._preview = {}
            self._shown = ChangeList(self.changes)

    @property
    def descriptors(self) -> list[int]:
        found = (scheduler.descriptor for scheduler in self._schedulers)
        return [descriptor for descriptor in found if descriptor is not None]

    @property
    def due(self) -> float:
        return min(scheduler.due for scheduler in self._schedulers)

    def look(self, ready: set[int], until: Callable[[], bool]) -> None:
        for scheduler in self._schedulers:
            scheduler.look(scheduler.guard.snapshotter.watcher.descriptor in ready, until)

    def catch_up(self) -> None:
        """Take in the file events that have come, whether or not it is time to look."""
        for guard in self.guards:
            guard.refresh(git=False, losses_can_wait=True)
        self.publish()

    def publish(self, final: bool = False) -> None:
        """Show and record what the guards have found."""
        findings = [scheduler.findings(final) for scheduler in self._schedulers]
        if any(found.changed for found in findings):
            self._on_change(findings[0].changed)
            by_guard = zip(self.guards, findings, strict=True)
            self._show({(guard.in_copy, path) for guard, found in by_guard for path in found.changed})
        for found in findings:
            self._new_breaches += found.confirmed
            if found.confirmed:
                self._operator.notify(events.BreachDetected(sorted(found.confirmed, key=lambda change: change.path)))
            if found.updated or found.vanished:
                self.change_log.record(found.updated, found.vanished)
            for path in sorted(found.put_back):
                self._on_put_back(path)

    @property
    def has_new_breaches(self) -> bool:
        return bool(self._new_breaches)

    def take_new_breaches(self) -> list[Change]:
        """The breaches that any `publish` has confirmed since the last call, and that are still open."""
        taken, self._new_breaches = self._new_breaches, []
        now = (self.guard_of(change).open.get(change.path) for change in taken)
        return [change for change in now if change and change.is_open_breach]

    def show(self) -> None:
        """Tell the operator of every change, whether or not it has been published."""
        self._show({(guard.in_copy, path) for guard in self.guards for path in guard.updated})

    def _show(self, updated: set[Key]) -> None:
        rows = {key: self._row_at(key) for key in updated}
        self._shown.update(filter(None, rows.values()), [key for key, row in rows.items() if not row])
        self._operator.notify(events.ChangesUpdated(self._shown.changes, self._shown.tally))

    def expect_writes(self) -> None:
        """Note that a process may write again, so that the verdict needs a new full scan."""
        self.is_scanned = False

    def rescan(self) -> None:
        self.scanned_at = time.time_ns()
        for guard in self.guards:
            guard.rescan()
        self.is_scanned = True

    def scan(self) -> None:
        """The full scan that gives the verdict. A person may have written since the last one."""
        if not self.is_scanned or self._operator.attended:
            self.rescan()
        self.publish(final=True)
