"""What has changed in a phase's trees so far, kept fresh, shown to the operator and written in the trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from sssf.core.base.model.change import Change, Tally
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
        self._operator = operator
        self._on_change = on_change
        self._on_put_back = on_put_back
        self._schedulers = [ScanScheduler(real)]
        # Edits that were refused, by key. Any real change to the same path is listed in their place.
        self.blocked: dict[tuple[bool, str], Change] = {}
        self._preview: list[Change] = []
        self._unanswered: list[Change] = []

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
        found = self.blocked | {change.key: change for change in self._preview}
        for guard in self.guards:
            found.update((change.key, change) for change in (guard.settled | guard.open).values())
        for key, row in self.blocked.items():
            if found[key].is_reverted:
                found[key] = replace(found[key], blocked=row.blocked)
        return sorted(found.values(), key=lambda change: change.rank)

    @property
    def breaches(self) -> list[Change]:
        return [change for guard in self.guards for change in guard.breaches]

    @property
    def lasting_breaches(self) -> list[Change]:
        """The open breaches that have outlived a temporary file's time."""
        return [change for scheduler in self._schedulers for change in scheduler.lasting_breaches]

    def block(self, rows: list[Change]) -> None:
        self.blocked.update((row.key, row) for row in rows)
        unchanged = [row for row in rows if row.path not in self.guard_of(row).open]
        self.change_log.record([row for row in unchanged if row.path not in self.guard_of(row).settled])
        self.show()

    @contextmanager
    def previewing(self, changes: list[Change]) -> Iterator[None]:
        """Also list changes that no guard has, such as those of a proposal."""
        self._preview = changes
        self.show()
        try:
            yield
        finally:
            self._preview = []

    @property
    def descriptors(self) -> list[int]:
        found = (scheduler.descriptor for scheduler in self._schedulers)
        return [descriptor for descriptor in found if descriptor is not None]

    @property
    def due(self) -> float:
        return min(scheduler.due for scheduler in self._schedulers)

    def look(self, ready: set[int]) -> None:
        for scheduler in self._schedulers:
            scheduler.look(scheduler.guard.snapshotter.watcher.descriptor in ready)

    def catch_up(self) -> None:
        """Take in the file events that have come, whether or not it is time to look."""
        for guard in self.guards:
            guard.refresh(git=False)
        self.publish()

    def publish(self, final: bool = False) -> None:
        """Show and record what the guards have found."""
        findings = [scheduler.findings(final) for scheduler in self._schedulers]
        if any(found.changed for found in findings):
            self._on_change(findings[0].changed)
            self.show()
        for found in findings:
            self._unanswered += found.confirmed
            if found.confirmed:
                self._operator.notify(events.BreachDetected(sorted(found.confirmed, key=lambda change: change.path)))
            if found.updated or found.vanished:
                self.change_log.record(found.updated, found.vanished)
            for path in sorted(found.put_back):
                self._on_put_back(path)

    @property
    def has_new_breaches(self) -> bool:
        return bool(self._unanswered)

    def take_new_breaches(self) -> list[Change]:
        """Those confirmed since the last call that are still open, whoever's `publish` found them."""
        taken, self._unanswered = self._unanswered, []
        now = (self.guard_of(change).open.get(change.path) for change in taken)
        return [change for change in now if change and change.is_open_breach]

    def show(self) -> None:
        changes = self.changes
        self._operator.notify(events.ChangesUpdated(changes, Tally.of(changes)))

    def expect_writes(self) -> None:
        """The last full scan no longer speaks for the tree."""
        self.is_scanned = False

    def rescan(self) -> None:
        for guard in self.guards:
            guard.rescan()
        self.is_scanned = True

    def scan(self) -> None:
        """The full scan that gives the verdict. A person may have written since the last one."""
        if not self.is_scanned or self._operator.attended:
            self.rescan()
        self.publish(final=True)
