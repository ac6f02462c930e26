"""What the run screen knows about the run so far, folded from the engine's events."""

import time
from dataclasses import dataclass, field, replace

from sssf.core.guard.change import Change, Tally
from sssf.core.protocol import events
from sssf.core.protocol.events import DecisionDue, PhaseStarted, State
from sssf.core.protocol.report import PhaseReport, RunReport
from sssf.core.tree.entry import Kind, compose


@dataclass
class PhaseProgress:
    started: PhaseStarted
    cost: float = 0
    report: PhaseReport | None = None
    # Time that the phase has spent running. The clock stands still during a pause or a review.
    _ran: float = 0
    _since: float | None = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return self._ran + (time.monotonic() - self._since if self._since else 0)

    def set_running(self, running: bool) -> None:
        self._ran, self._since = self.seconds, time.monotonic() if running else None


@dataclass
class Progress:
    run_id: str = ""
    title: str = ""
    steps: tuple[str, ...] = ()
    phases: list[PhaseProgress] = field(default_factory=list)
    state: State = State.WORKING
    snapshot: tuple[int, int, str] | None = (0, 0, "")
    changes: list[Change] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    due: DecisionDue | None = None
    report: RunReport | None = None

    @property
    def phase(self) -> PhaseProgress | None:
        return self.phases[-1] if self.phases else None

    @property
    def is_live(self) -> bool:
        return bool(self.phase and not self.phase.report)

    @property
    def open_breaches(self) -> int:
        return self.tally.open_breaches

    @property
    def watching(self) -> bool:
        return bool(self.phase and self.phase.started.watching)

    @property
    def upcoming(self) -> tuple[str, ...]:
        step = self.phase.started.step if self.phase else ""
        return self.steps[self.steps.index(step) + 1 :] if step in self.steps else self.steps

    def absorb(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(run_id, title, steps):
                self.run_id, self.title, self.steps = run_id, title, steps
            case events.SnapshotAdvanced(done, total, unit):
                self.snapshot = (done, total, unit)
            case PhaseStarted():
                self.snapshot, self.due, self.state = None, None, State.WORKING
                self.phases.append(PhaseProgress(event))
                self.changes, self.tally = [], Tally()
            case events.CopyMade(boundary) if self.phase:
                self.snapshot, self.phase.started = None, replace(self.phase.started, boundary=boundary)
            case events.StateChanged(state) if self.phase:
                self.state, self.due = state, self.due if state is State.REVIEW else None
                self.phase.set_running(state in (State.RUNNING, State.WORKING) or self.watching)
            case events.ChangesUpdated(changes, tally):
                self.changes, self.tally = changes, tally
            case events.CostChanged(cost) if self.phase:
                self.phase.cost = cost
            case DecisionDue():
                self.due = event
            case events.PhaseEnded(report) if self.phase:
                self.phase.report, self.due = report, None
                self.phase.set_running(False)
                self.changes, self.tally = report.changes, Tally.of(report.changes)
            case events.RunEnded(report):
                self.report, self.snapshot = report, None


def whole_run(earlier: list[list[Change]], current: list[Change]) -> list[Change]:
    """Each path's net change since the run began."""
    merged: dict[tuple[bool, str], Change] = {}
    for change in (change for changes in (*earlier, current) for change in changes):
        before = merged.get(change.key)
        if before and before.stands and not change.stands:
            continue
        if before and before.stands:
            deltas = compose(delta for delta in (*before.deltas, *change.deltas) if delta.kind is Kind.FILE)
            change = replace(change, deltas=tuple(deltas) or change.deltas)
        merged[change.key] = change
    return sorted(merged.values(), key=lambda change: change.rank)
