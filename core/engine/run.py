"""One run: the lock, the record, and the opening and closing of each phase."""

import importlib
import os
import re
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sssf.core.base.errors import EXPECTED, StoreError, UsageError, explain
from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol import events
from sssf.core.base.protocol.events import Noticed, Operator
from sssf.core.base.protocol.report import RunReport, Status
from sssf.core.base.secrets import Secrets
from sssf.core.base.system.git.isolated import is_repository
from sssf.core.config.loading import Config
from sssf.core.engine import secret_files, upkeep
from sssf.core.engine.closing import note_returned, work_in
from sssf.core.engine.confinement import Confinement
from sssf.core.engine.context import RunContext
from sssf.core.engine.controls import Controls
from sssf.core.engine.failures import NeedsPerson, PhaseFailed, Stopped
from sssf.core.engine.live.checkpointer import Checkpointer
from sssf.core.engine.outcome import Ending, PhaseOutcome
from sssf.core.engine.phase import Phase
from sssf.core.engine.review.commands import Review
from sssf.core.engine.spec import ClosedPhase, PhaseSpec, Result
from sssf.core.engine.witnessing import Witnessing
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.authors.evidence import WATCHING, Cause
from sssf.core.guard.guard import Guard
from sssf.core.guard.options import GuardOptions, Mode, UsersWork
from sssf.core.guard.snapshot import plain_folder
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.history import mirror
from sssf.core.store.state.documents import PhaseRecord, RunRecord
from sssf.core.store.state.ledger import CLOSED, OPEN
from sssf.core.store.tree.archive import Snapshot

# The work of one command. Whoever calls it supplies the operator.
Job = Callable[[Operator, Controls], RunReport]
_INSTALLED_HERE = "sssf is installed in this repository, where an agent can remove it. pipx installs it out of reach."
_NO_REPOSITORY = "This is no git repository. Changes are shown and can be brought back; tasks and workflows need git."


class RunOver(Exception):
    """A phase failed and has been closed, or the run's result is not acceptable."""


class ActiveRun(RunContext):
    _checkpointer: Checkpointer | None = None
    # When the full scan for the last verdict began, as a `time.time_ns` value.
    _judged_at = 0

    @cached_property
    def _review(self) -> Review:
        return Review()

    def _snapshot(self, spec: PhaseSpec) -> Snapshot:
        self.progress(0, 0, "")
        # An agent that is still alive goes on writing, and what it wrote since the verdict must not join the baseline.
        as_judged = spec.watching or spec.continues
        try:
            snapshot = self.snapshotter.take(spec.boundary, self.progress, as_judged=as_judged)
        except EXPECTED as error:
            raise StoreError(f"no snapshot could be taken, so no agent may work here: {explain(error)}") from error
        if not self.origin:
            self._learn_secrets(snapshot, spec.boundary)
            self._open(snapshot)
        return snapshot

    def open(self, boundary: Boundary) -> None:
        """Put on record a run that has had no phase."""
        if not self.origin:
            self._snapshot(PhaseSpec(name="", boundary=boundary))

    def _learn_secrets(self, origin: Snapshot, boundary: Boundary) -> None:
        secret_files.learn(self.secrets, secret_files.files_in(origin, boundary), self.workspace.store)
        if self.config.checkout:
            secret_files.learn_from_top(self.secrets, self.config.checkout, boundary)

    def _open(self, origin: Snapshot) -> None:
        """Nothing is recorded until there is a snapshot, so a run that dies sooner leaves nothing to recover."""
        record = self.record
        trace = self.trace
        self.save()
        self.origin = origin
        self.inherited = {(d.path, d.new.oid) for d in record.uncommitted + record.provisional if d.new}
        earlier = ((path, origin.manifest.entry(path)) for path in self.config.agent_made)
        self.inherited |= {(path, entry.oid) for path, entry in earlier if entry}
        name = f"adw_{record.workflow}" if record.steps else record.workflow
        self.seq = trace.start_run(self.id, name, record.request, self.workspace.engineer)
        self.seq = max(self.seq, mirror.last_phase(self.config.mirror, self.id))
        self._announce_title()
        trace.start_process(self.id, "adw", "", os.getpid(), name)
        if record.steps and not record.step and not record.results:
            self.seq += 1
            phase = trace.start_phase(self.id, self.seq, "request", "engineer", self.workspace.engineer, "", 0)
            trace.event(self.id, phase, "log", "request", {"input": record.request})
            trace.end_phase(self.id, phase, "request", Status.SUCCESS, None)

    def phase(self, spec: PhaseSpec, body: Callable[[Phase], Result]) -> ClosedPhase[Result]:
        """However the body ends, the tree is judged, breaches are rolled back and the record is closed.

        Returns if the phase succeeded or its body returned `Red`. Otherwise it raises, and the run is over.
        """
        began = time.monotonic()
        is_first = self.origin is None
        phase = self._begin(spec)
        with phase.cleanup:
            try:
                not_held = self.snapshotter.not_held(phase.real.snapshot) if is_first else []
                for warning in self.witnessing.warnings_about(not_held):
                    phase.warn(warning)
                result = body(phase)
            except BaseException as failure:
                ending = Ending.of_failure(failure, spec.watching, bool(self.controls.signal))
                self._end(phase, ending, began)
                if isinstance(failure, Stopped) or not isinstance(failure, (PhaseFailed, *EXPECTED)):
                    raise
                raise RunOver from None
            if not self._end(phase, Ending.of_result(result), began).credits_work:
                raise RunOver
        return ClosedPhase(phase.record.id, result, phase.report, phase.real.snapshot)

    def _begin(self, spec: PhaseSpec) -> Phase:
        if self.record.allowed and not spec.in_copy:
            accepted = (*spec.boundary.accepted, *self.record.allowed)
            spec = replace(spec, boundary=replace(spec.boundary, accepted=accepted))
        is_first = self.origin is None
        taken = self._judged_at if spec.continues else time.time_ns()
        self.secrets.add_environment({name: value for name, value in spec.env.items() if value})
        snapshot = self._snapshot(spec)
        evidence = self.witnessing.evidence(snapshot.algorithm)
        # All that was heard before a run's first baseline belongs to its first phase.
        if not is_first:
            evidence.note_baseline(taken)
        if not spec.continues:
            evidence.note_doubt(Cause.HANDED_OVER, "")
            evidence.note_doubt(Cause.NO_WITNESS, WATCHING if spec.watching else "")
        evidence.catch_up()
        # Under `watch`, all that stands at a new baseline is the user's.
        if spec.watching or not self.origin:
            self.origin = snapshot
        self.seq += 1
        agent = spec.boundary.agent
        phase_id = self.trace.start_phase(
            self.id, self.seq, spec.name, spec.kind, agent, spec.description, spec.retries
        )
        record = PhaseRecord(phase_id, self.id, spec.name, snapshot.id, self.origin.id, spec.boundary, spec.watching)
        record.save(self.workspace.ledger, OPEN)
        if spec.watching:
            options = GuardOptions(Mode.WATCH, UsersWork(self.origin, self.inherited), evidence=evidence)
        else:
            options = GuardOptions(
                Mode.RUN,
                UsersWork(self.origin, self.inherited, self.users_versions, self.users_edits),
                evidence=evidence,
            )
        guard = Guard(self.snapshotter, snapshot, spec.boundary, self.workspace.ledger, options)
        if not self._checkpointer:
            room = self.config.settings.retention.max_size_mb * 2**20
            self._checkpointer = Checkpointer(self.workspace, record, guard, room)
        self._checkpointer.start(record, guard)
        phase = Phase(self, spec, record, guard, self._checkpointer)
        self._review.offer_in(phase)
        self.report.phases.append(phase.report)
        phase.announce()
        return phase

    def _end(self, phase: Phase, ending: Ending, began: float) -> PhaseOutcome:
        try:
            outcome = phase.judge(ending)
            written = [(c.path, c.file.new) for c in phase.report.changes if c.secret and c.file and c.file.new]
            if written:
                known = secret_files.files_in(phase.real.snapshot, phase.real.boundary)
                secret_files.learn(self.secrets, [*written, *known], self.workspace.store)
            self._judged_at = phase.view.scanned_at
            self.report.witness = bool(self.witnessing.heard_all)
            others = {delta.path: delta.new for delta in phase.real.others_edits}
            self.users_versions.update(others | phase.real.moved_work)
            phase.real.hand_over_copies_outside()
            for path, edits in phase.real.finder.edits.items():
                self.users_edits.setdefault(path, []).extend(edits)
            self._note_others(others, phase.report.changes)
            self._credit(work_in(phase.report.changes), outcome.credits_work)
            phase.write_down()
            if any(change.lost for earlier in self.report.phases[:-1] for change in earlier.changes):
                note_returned(work_in(phase.report.changes), self.id, self.trace, self.workspace.ledger)
        finally:
            phase.report.hide(self.secrets)
            phase.report.seconds = time.monotonic() - began
            self.operator.notify(events.PhaseEnded(phase.report))
        # Between phases, since the file may be in the tree. A failure is reported once, at the run's end.
        if self.config.mirror:
            with suppress(StoreError):
                mirror.update(self.trace, self.config.mirror, self.id)
        return outcome

    def _note_others(self, others: dict[str, Entry | None], changes: list[Change]) -> None:
        """So that a commit does not take their edits to the run's files for a fix by hand."""
        record = self.record
        ours = {delta.path for delta in record.uncommitted + record.provisional}
        record.others_versions.update((path, others[path]) for path in others.keys() & ours)
        for delta in work_in(changes):
            record.others_versions.pop(delta.path, None)
        if not self.operator.attended:
            record.tangled += (change.path for change in changes if change.is_tangled and change.stands)

    def _credit(self, work: list[Delta], accepted: bool) -> None:
        record = self.record
        if work:
            record.checked = False
        record.provisional += work
        if accepted:
            record.accepted += record.provisional
            record.uncommitted += record.provisional
            record.provisional = []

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
        upkeep.after_run(self.workspace, self.config.settings.retention, self.id)


def run_id_from(run_id: str = "") -> str:
    if run_id and not re.fullmatch(r"\w[\w.-]{0,63}", run_id):
        raise UsageError(f"{run_id!r} cannot be a run's id: use up to 64 letters, digits, _, . and -")
    return run_id or secrets.token_hex(4)


def conduct(
    config: Config, record: RunRecord, body: Callable[[ActiveRun], None], operator: Operator, controls: Controls
) -> RunReport:
    """Raises only when nothing was started."""
    with ExitStack() as stack:
        workspace = stack.enter_context(Workspace(config.root))
        record.mirror = str(config.mirror or "")
        if config.witness is not None:
            record.witness = config.witness
        settings = config.settings
        witnessing = Witnessing(workspace, record.id, record.witness, settings.defaults.witness, settings.snapshot)
        # A task's record follows one run at a time.
        stack.enter_context(witnessing.holding_the_tree(may_share=not config.checkout))
        if not is_repository(config.root):
            plain_folder.prepare(config.root, config.settings.snapshot.ignored_budget)
            operator.notify(Noticed(_NO_REPOSITORY))
        if operator.attended:
            workspace.remember_actor()
        trace = stack.enter_context(closing(workspace.open_trace()))
        trace.secrets = Secrets(record.secrets).add_environment(os.environ)
        snapshotter = Snapshotter(str(config.root), workspace.store, workspace.archive, config.settings.snapshot)
        stack.callback(snapshotter.watcher.close)
        if config.fence is not None:
            record.fence = config.fence
        confinement = stack.enter_context(closing(Confinement(workspace, config, record.fence)))
        stack.callback(lambda: witnessing.close(bool(workspace.ledger.find(kind="phase", run=record.id, state=OPEN))))
        run = ActiveRun(
            workspace,
            config,
            operator,
            controls,
            trace,
            snapshotter,
            record,
            RunReport(record.id),
            confinement,
            witnessing,
        )
        report = run.report
        record.title = config.title or record.title
        run.announce()
        if Path(sys.prefix).resolve().is_relative_to(config.root):
            operator.notify(Noticed(_INSTALLED_HERE, "warning"))
            # The verdict needs these, and they may be gone by then.
            for module in ("psutil", "sssf.core.guard.weakening.changes"):
                importlib.import_module(module)
        try:
            body(run)
            report.status = Status.SUCCESS
        except RunOver as over:
            report.status, report.error = Status.FAIL, str(over) or None
        except NeedsPerson as why:
            report.status, report.error = Status.FAIL, f"it needs a person: {why}"
            report.needs_person = run.secrets.hide(str(why))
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
        report.error = report.error and run.secrets.hide(report.error)
        try:
            if run.origin:
                run.close()
        except EXPECTED as error:
            operator.notify(Noticed(explain(error), "warning"))
    operator.notify(events.RunEnded(report))
    return report
