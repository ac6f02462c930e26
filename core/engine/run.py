"""One run: the lock, the record, and the opening and closing of each phase."""

import os
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sssf.core.config.loading import Config
from sssf.core.engine.change_log import failure_text, finished, warnings_for
from sssf.core.engine.controls import Controls
from sssf.core.engine.failures import PhaseFailed, Stopped
from sssf.core.engine.phase import Phase, PhaseSpec
from sssf.core.errors import EXPECTED, DeniedError, StoreError, UsageError, explain
from sssf.core.guard.change import Change, Outcome
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.guard.snapshotter import Snapshotter
from sssf.core.history import mirror
from sssf.core.history.writer import Trace
from sssf.core.protocol import events
from sssf.core.protocol.events import Noticed, Operator
from sssf.core.protocol.report import RunReport, Status
from sssf.core.state import retention
from sssf.core.state.data_folder import data_folder
from sssf.core.state.documents import PhaseRecord, RunRecord
from sssf.core.state.ledger import CLOSED, OPEN
from sssf.core.state.workspace import Workspace
from sssf.core.text import now
from sssf.core.tree.archive import Snapshot
from sssf.core.tree.entry import Delta, Kind

# The work of one command. Whoever calls it supplies the operator.
Job = Callable[[Operator, Controls], RunReport]
_INSTALLED_HERE = "sssf is installed in this repository, where an agent can remove it. pipx installs it out of reach."


class RunOver(Exception):
    """A phase failed and has been closed, or the run's result is not acceptable."""


@dataclass
class Run:
    workspace: Workspace
    config: Config
    operator: Operator
    controls: Controls
    trace: Trace
    snapshotter: Snapshotter
    record: RunRecord
    report: RunReport
    origin: Snapshot | None = None
    seq: int = 0
    _inherited: set[tuple[str, str]] = field(default_factory=set)

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def session(self) -> Path:
        """SSSF's prompts take the run's id from this path, so it keeps this shape."""
        return data_folder(self.config, "sessions", self.id)

    @property
    def handoff(self) -> Path:
        return data_folder(self.config, "sessions", self.id, "context_handoff")

    def save(self) -> None:
        self.record.save(self.workspace.ledger, OPEN)

    def progress(self, done: int, total: int, unit: str) -> None:
        self.controls.check()
        self.operator.notify(events.SnapshotAdvanced(done, total, unit))

    def _snapshot(self, spec: PhaseSpec) -> Snapshot:
        self.progress(0, 0, "")
        try:
            # A watched agent goes on writing, and what it wrote since the verdict must not join the baseline.
            snapshot = self.snapshotter.take(spec.boundary, self.progress, as_judged=spec.watching)
        except EXPECTED as error:
            raise StoreError(f"no snapshot could be taken, so the agent was not started: {explain(error)}") from error
        if not self.origin:
            self._open(snapshot)
        return snapshot

    def _open(self, origin: Snapshot) -> None:
        """Nothing is recorded until there is a snapshot, so a run that dies sooner leaves nothing to recover."""
        record, trace = self.record, self.trace
        self.save()
        self.origin = origin
        self._inherited = {(d.path, d.new.oid) for d in record.uncommitted + record.provisional if d.new}
        name = f"adw_{record.workflow}" if record.steps else record.workflow
        self.seq = trace.start_run(self.id, name, record.request, self.workspace.engineer)
        self.seq = max(self.seq, mirror.last_phase(self.config.mirror, self.id))
        trace.insert("processes", adw_id=self.id, kind="adw", name="", pid=os.getpid(), command=name, started_at=now())
        if record.steps and not record.step:
            self.seq += 1
            phase = trace.start_phase(self.id, self.seq, "request", "engineer", self.workspace.engineer, "", 0)
            trace.event(self.id, phase, "log", "request", {"input": record.request})
            trace.end_phase(self.id, phase, "request", Status.SUCCESS, None)

    @contextmanager
    def phase(self, spec: PhaseSpec) -> Iterator[Phase]:
        """However the body ends, the tree is judged, breaches are rolled back and the record is closed."""
        began, first = time.monotonic(), self.origin is None
        snapshot = self._snapshot(spec)
        # Under `watch`, all that stands at a new baseline is the user's.
        self.origin = snapshot if spec.watching else self.origin or snapshot
        self.seq += 1
        about = (spec.name, spec.kind, spec.boundary.agent, spec.description, spec.retries)
        phase_id = self.trace.start_phase(self.id, self.seq, *about)
        record = PhaseRecord(phase_id, self.id, spec.name, snapshot.id, self.origin.id, spec.boundary, spec.watching)
        record.save(self.workspace.ledger, OPEN)
        guard = Guard(self.snapshotter, snapshot, spec.boundary, self.workspace.ledger, self.origin)
        guard.agent_made.update(self._inherited)
        phase = Phase(self, spec, record, guard)
        self.report.phases.append(phase.report)
        # A key pressed for the last phase must not decide this one.
        list(self.controls.take())
        self.operator.notify(events.PhaseStarted(spec.name, spec.step, spec.boundary, spec.in_copy, spec.watching))
        failure: BaseException | None = None
        with phase.cleanup:
            try:
                for path in self.snapshotter.not_held(snapshot) if first else ():
                    phase.warn(f"not held, so a change to it can be seen but not reverted: {path}")
                yield phase
            except BaseException as error:
                failure = error
            try:
                self._close(phase, failure)
            finally:
                phase.report.seconds = time.monotonic() - began
                self.operator.notify(events.PhaseEnded(phase.report))
        # Between phases, since the file may be in the tree. A failure is reported once, at the run's end.
        if self.config.mirror:
            with suppress(StoreError):
                mirror.update(self.trace, self.config.mirror, self.id)
        if failure and not isinstance(failure, (PhaseFailed, *EXPECTED)):
            raise failure
        if isinstance(failure, Stopped):
            raise failure
        if failure or (phase.report.status is not Status.SUCCESS and not phase.red):
            raise RunOver

    def _close(self, phase: Phase, failure: BaseException | None) -> None:
        report, guard = phase.report, phase.guards[False]
        leaving = phase.spec.watching and isinstance(failure, Stopped)
        report.status = Status.FAIL
        if not phase.scanned:
            for each in phase.guards.values():
                each.rescan()
        if failure and not leaving:
            # The tree comes before the record: a full disk must not keep a breach in place.
            with suppress(*EXPECTED):
                phase.publish(final=True)
            guard.clear_stale_locks()
            guard.revert(lambda change: change.is_open_breach, Action("revert", self.id, phase.record.id), "sssf")
        self._hold_kept(guard)
        changes = [finished(change, bool(failure) and not leaving) for change in phase.changes]
        report.changes = changes = phase.settle(changes)
        if report.denial and not failure and any(c.outcome is Outcome.REJECTED and not c.decided_by for c in changes):
            failure = PhaseFailed()
        if leaving and not any(change.breach and change.outcome is Outcome.KEPT for change in changes):
            failure = None
        if failure or phase.red:
            report.status = Status.INTERRUPTED if isinstance(failure, Stopped) and self.controls.signal else Status.FAIL
            reason = explain(failure) if failure else phase.red
            report.error = failure_text(phase.change_log.boundary, changes, reason) or "failed"
            denial = failure.code if isinstance(failure, DeniedError) else getattr(failure, "denial", None)
            report.denial = denial or report.denial
            if report.denial and report.denial not in report.error:
                report.error += f"\n{report.denial}: the real tree was not given these writes"
        else:
            report.status, report.denial = Status.SUCCESS, None
        self._credit([change for change in changes if not change.in_copy], accepted=not failure)
        self._write_down(phase)

    def _hold_kept(self, guard: Guard) -> None:
        """A later commit or restore needs what the agent left, and the next snapshot may never come."""
        if guard.open:
            with suppress(*EXPECTED):
                self.snapshotter.hold(self.snapshotter.live)
                self.workspace.store.sync()

    def _credit(self, changes: list[Change], accepted: bool) -> None:
        record = self.record
        work = work_in(changes)
        record.checked &= not work
        record.provisional += work
        if accepted:
            record.accepted += record.provisional
            record.uncommitted += record.provisional
            record.provisional = []

    def _write_down(self, phase: Phase) -> None:
        report, record, ledger = phase.report, phase.record, self.workspace.ledger
        real = [change for change in report.changes if not change.in_copy]
        for warning in warnings_for(real, self.id):
            phase.warn(warning)
        record.left, record.discarded = what_is_left(real)
        with self.trace.atomic():
            phase.change_log.record(report.changes, final=True)
            if touched := [change.path for change in report.changes if change.stands][:1000]:
                phase.event("log", "paths_touched", {"agent": report.agent, "paths": touched})
            more = {"denial": report.denial, "cost": report.cost}
            self.trace.end_phase(self.id, record.id, report.name, report.status, report.error, **more)
        record.save(ledger, retention.HOLDS_WORK if record.discarded else CLOSED)
        self.save()
        if phase.processes.log.data:
            (self.workspace.state / "output").mkdir(exist_ok=True)
            (self.workspace.state / "output" / f"{record.id}.log").write_bytes(phase.processes.log.data)

    def close(self) -> None:
        ledger = self.workspace.ledger
        if self.report.error and self.report.status is Status.FAIL:
            self.trace.event(self.id, "", "error", "not_accepted", {"reason": self.report.error})
        # A phase that could not be closed stays open, for `sssf recover`.
        if not ledger.find(kind="phase", run=self.id, state=OPEN):
            self.trace.end_run(self.id, self.report.status)
            self.record.save(ledger, CLOSED)
        if self.config.mirror:
            mirror.update(self.trace, self.config.mirror, self.id)
        if retention.is_due(self.workspace, self.config.settings.retention):
            retention.collect(self.workspace, self.config.settings.retention, spare=self.id)


def work_in(changes: list[Change]) -> list[Delta]:
    return [change.file for change in changes if change.stands and change.file and "/.git/" not in f"/{change.path}/"]


def what_is_left(changes: list[Change]) -> tuple[list[Delta], list[str]]:
    standing = [c for c in changes if not c.is_reverted and c.outcome is not Outcome.MINE and not c.is_dim]
    kinds = (Kind.FILE, Kind.INDEX, Kind.MOVE)
    deltas = [want.inverse() for c in standing for want in c.undoing if want.kind in kinds and not want.lasting]
    return deltas, [change.path for change in standing if change.lost]


def run_id_from(run_id: str = "") -> str:
    if run_id and not re.fullmatch(r"\w[\w.-]{0,63}", run_id):
        raise UsageError(f"{run_id!r} cannot be a run's id: use up to 64 letters, digits, _, . and -")
    return run_id or secrets.token_hex(4)


def conduct(
    config: Config, record: RunRecord, body: Callable[[Run], None], operator: Operator, controls: Controls
) -> RunReport:
    """Raises only when nothing was started."""
    with ExitStack() as stack:
        workspace = stack.enter_context(Workspace(config.root))
        record.mirror = str(config.mirror or "")
        stack.enter_context(workspace.exclusive(f"run {record.id}"))
        trace = stack.enter_context(closing(Trace(workspace.trace_path)))
        snapshotter = Snapshotter(str(config.root), workspace.store, workspace.archive, config.settings.snapshot)
        stack.callback(snapshotter.watcher.close)
        run = Run(workspace, config, operator, controls, trace, snapshotter, record, RunReport(record.id))
        report = run.report
        title = f"{record.workflow}: {record.request}" if record.steps else record.request
        operator.notify(events.RunStarted(run.id, title, tuple(record.steps[record.step :]), workspace.store, config))
        if Path(sys.prefix).resolve().is_relative_to(config.root):
            operator.notify(Noticed(_INSTALLED_HERE, "warning"))
        try:
            body(run)
            report.status = Status.SUCCESS
        except RunOver as over:
            report.status, report.error = Status.FAIL, str(over) or None
        except Stopped as stop:
            report.signal = controls.signal
            report.status = Status.INTERRUPTED if controls.signal else Status.FAIL
            report.error = None if report.phases and report.phases[-1].error else str(stop)
        except EXPECTED as error:
            if not report.phases and not run.origin:
                raise
            report.status, report.error = Status.FAIL, explain(error)
            if workspace.ledger.find(kind="phase", run=run.id, state=OPEN):
                report.error += ". The phase could not be closed; mend that, then run `sssf recover`."
        try:
            if run.origin:
                run.close()
        except EXPECTED as error:
            operator.notify(Noticed(explain(error), "warning"))
    operator.notify(events.RunEnded(report))
    return report
