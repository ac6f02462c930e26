"""What is known of a run so far, folded from its events."""

import time
from dataclasses import field, replace
from typing import TypeVar, cast

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change, Outcome, Tally
from sssf.core.base.model.entry import Delta, Kind, compose, same
from sssf.core.base.policy.boundary import Boundary, Rule, Verdict
from sssf.core.base.protocol import events
from sssf.core.base.protocol.activity import AgentActivity, Turn
from sssf.core.base.protocol.events import DecisionDue, Event, Keep, PhaseStarted, RunAborted, SnapshotAdvanced, State
from sssf.core.base.protocol.interactive import TerminalOpened
from sssf.core.base.protocol.report import PhaseReport, RunReport

Latest = TypeVar("Latest", bound=Event)
_TAKEN_BACK = Verdict(Rule.WRITES, False, "as it was when the phase began")


@dataclass
class PhaseState:
    """A phase as a client knows it from events. Its clock stands still during a pause or a review."""

    started: PhaseStarted
    running_since: float | None
    ran_before: float = 0
    cost: float = 0
    report: PhaseReport | None = None
    run_id: str = ""

    @property
    def seconds(self) -> float:
        return self._seconds_at(time.monotonic())

    def _seconds_at(self, moment: float) -> float:
        if self.running_since is None:
            return self.ran_before
        return self.ran_before + moment - self.running_since

    def set_running(self, running: bool, at: float) -> None:
        self.ran_before = self._seconds_at(at)
        self.running_since = at if running else None


@dataclass
class RunState:
    """While an agent is in another work tree, this is the run that follows it there, and `first_run_id` its own."""

    run_id: str = ""
    first_run_id: str = ""
    title: str = ""
    steps: tuple[str, ...] = ()
    root: str = ""
    config_file: str | None = None
    store: str = ""
    phases: list[PhaseState] = field(default_factory=list)
    state: State = State.WORKING
    snapshot: SnapshotAdvanced | None = field(default_factory=lambda: SnapshotAdvanced(0, 0, ""))
    changes: list[Change] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    due: DecisionDue | None = None
    # Why the person must look before that decision, if they must.
    harm: str = ""
    # How the tree differed from the snapshot when the agent was last given a prompt or comments.
    round_start: tuple[Delta, ...] | None = None
    report: RunReport | None = None
    aborted: RunAborted | None = None
    _latest: dict[type[Event], Event] = field(default_factory=dict)

    @property
    def phase(self) -> PhaseState | None:
        return self.phases[-1] if self.phases else None

    @property
    def is_over(self) -> bool:
        return bool(self.report or self.aborted)

    @property
    def is_live(self) -> bool:
        """Whether a phase is under way."""
        return bool(self.phase and not self.phase.report and not self.is_over)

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

    @property
    def earlier_changes(self) -> list[list[Change]]:
        return [phase.report.changes for phase in self.phases[:-1] if phase.report and phase.run_id == self.run_id]

    @property
    def needs(self) -> str:
        """Why the run waits for a person, in a word or two. Empty if it does not."""
        if not self.is_live:
            return ""
        if self.state is State.PAUSED:
            return "paused"
        if self.due and not self.watching:
            return "review"
        if (activity := self.latest(AgentActivity)) and activity.hooks_live:
            if activity.turn is Turn.PERMISSION:
                return "asking"
            if activity.turn is Turn.IDLE and activity.turns and self.latest(TerminalOpened):
                return "your turn"
        if self.watching and self.open_breaches:
            return "breach"
        return "loss" if self.watching and self.tally.losses else ""

    def latest(self, kind: type[Latest]) -> Latest | None:
        """The last event of a kind that has `KEEP = Keep.LATEST`."""
        return cast("Latest | None", self._latest.get(kind))

    def absorb(self, event: Event, at: float) -> None:
        if event.KEEP is Keep.LATEST:
            self._latest[type(event)] = event
        match event:
            case events.RunStarted():
                self.run_id = event.run_id
                self.first_run_id = self.first_run_id or event.run_id
                self.title = event.title
                self.steps = event.steps
                self.root = event.root
                self.config_file = event.config_file
                self.store = event.store
            case events.RunNamed(title):
                self.title = title
            case SnapshotAdvanced():
                self.snapshot = event
            case PhaseStarted():
                self._start_phase(event, at)
            case events.CopyMade(boundary) if self.phase:
                self.snapshot = None
                self.phase.started = replace(self.phase.started, boundary=boundary)
            case events.StateChanged(state) if self.phase:
                self.state = state
                if state is not State.REVIEW:
                    self.due = None
                self.phase.set_running(state in (State.RUNNING, State.WORKING) or self.watching, at)
            case events.ChangesUpdated():
                self.changes = event.changes
                self.tally = event.tally
            case events.CostChanged(cost) if self.phase:
                self.phase.cost = cost
            case events.RoundBegan(before):
                self.round_start = before
            case DecisionDue():
                self.due = event
                self.harm = ""
            case events.HarmKnown(text):
                self.harm = text
            case events.PhaseEnded(report) if self.phase:
                self._end_phase(self.phase, report, at)
            case events.RunEnded(report):
                self.report = report
                self.snapshot = None
            case RunAborted():
                self.aborted = event
                self.snapshot = None

    def _start_phase(self, event: PhaseStarted, at: float) -> None:
        self.phases.append(PhaseState(event, running_since=at, run_id=self.run_id))
        self.state = State.WORKING
        self.snapshot = None
        self.due = None
        self.round_start = None
        self.changes = []
        self.tally = Tally()
        if not self.latest(TerminalOpened):
            self._latest.pop(AgentActivity, None)

    def _end_phase(self, phase: PhaseState, report: PhaseReport, at: float) -> None:
        phase.report = report
        phase.cost = report.cost or 0
        phase.set_running(False, at)
        self.due = None
        self.changes = report.changes
        self.tally = Tally.of(report.changes)


def since_round(before: tuple[Delta, ...], changes: list[Change], boundary: Boundary) -> list[Change]:
    """Each path's change since the last prompt or comments. What waits for a decision is listed however old it is."""
    earlier = {delta.path: delta for delta in before}
    listed = []
    for change in changes:
        if change.outcome not in (None, Outcome.WAIVED):
            continue
        if change.in_copy or not change.file or change.path not in earlier:
            listed.append(change)
        elif not same(earlier[change.path].after, change.file.after):
            listed.append(replace(change, deltas=(change.file._replace(before=earlier[change.path].after),)))
        elif change.is_open_breach or change.is_open_loss:
            listed.append(change)
    paths = {change.path for change in changes if change.outcome is not Outcome.BLOCKED}
    for delta in before:
        if delta.path not in paths and not delta.is_folder:
            listed.append(Change(delta.path, (delta.inverse(),), _TAKEN_BACK, secret=boundary.looks_secret(delta.path)))
    return sorted(listed, key=lambda change: change.rank)


def whole_run(earlier: list[list[Change]], current: list[Change]) -> list[Change]:
    """Each path's net change since the run began."""
    if not earlier:
        return current
    merged: dict[tuple[bool, str], Change] = {}
    for changes in (*earlier, current):
        for change in changes:
            before = merged.get(change.key)
            merged[change.key] = _followed_by(before, change) if before and before.stands else change
    return sorted(merged.values(), key=lambda change: change.rank)


def _followed_by(before: Change, change: Change) -> Change:
    if not change.stands:
        return before
    deltas = compose(delta for delta in (*before.deltas, *change.deltas) if delta.kind is Kind.FILE)
    return replace(change, deltas=tuple(deltas) or change.deltas)
