"""Finishing what a killed supervisor left: its processes, a half-made revert, and the verdict."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from sssf.core.base.errors import RefusedError, StoreError
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.protocol.report import PhaseReport, RunReport, Status
from sssf.core.engine import secret_files
from sssf.core.engine.change_log import ChangeLog, finished, warnings_for
from sssf.core.engine.closing import settle_tree, work_in, write_down
from sssf.core.engine.commit.journal import settle_after_crash
from sssf.core.engine.copies import remove_tree
from sssf.core.engine.live.checkpointer import Checkpointer
from sssf.core.engine.live.neighbours import Neighbours
from sssf.core.engine.outcome import Ending, outcome_of
from sssf.core.engine.witnessing import evidence_folder
from sssf.core.engine.workspace import Workspace
from sssf.core.guard import reverting
from sssf.core.guard.authors.evidence import AuthorEvidence
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Journal, actions
from sssf.core.guard.options import GuardOptions, Mode, Rulings, UsersWork
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.history import mirror
from sssf.core.history.writer import Trace
from sssf.core.store.state.documents import PhaseRecord, RunRecord
from sssf.core.store.state.ledger import CLOSED, OPEN
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.watcher import Watcher

# Shown the paths of a half-made revert and the breaches. Returns whether to roll back; may raise to leave it all.
Confirm = Callable[[list[str], list[Change]], bool]


def recover(workspace: Workspace, confirm: Confirm, keep: bool = False) -> list[RunReport]:
    """One report for each run that was interrupted, judged by the boundary that it began with."""
    holder = "a recovery"
    with workspace.beside_runs(holder, recovering=True), closing(workspace.open_trace()) as trace:
        unfinished = workspace.unfinished(holder)
        runs = dict.fromkeys(stored.run for stored in unfinished)
        return [_recover_run(workspace, trace, run, confirm, keep) for run in runs]


def _recover_run(workspace: Workspace, trace: Trace, run_id: str, confirm: Confirm, keep: bool) -> RunReport:
    ledger = workspace.ledger
    report = RunReport(run_id, Status.INTERRUPTED)
    trace.secrets = secret_files.known_to(ledger, run_id)
    record = next(iter(ledger.load(PhaseRecord, run=run_id, state=OPEN)), None)
    if record and record.processes and (survivors := record.processes.end()):
        raise RefusedError(f"process {', '.join(map(str, survivors))} of run {record.run} cannot be ended")
    guard = _guard(workspace, record, keep) if record else None
    if guard and record:
        neighbours = Neighbours(workspace, record, guard, lambda warning: None)
        neighbours.look()
        neighbours.close()
    half_done = actions(ledger, run=run_id, state=OPEN)
    breaches = guard.breaches if guard and record and not record.watching else []
    paths = [path for action in half_done for path in action.paths]
    rolling_back = not keep and (not (paths or breaches) or confirm(paths, breaches))
    for action in half_done:
        journal = Journal(Restorer(str(workspace.root), workspace.store, action.algorithm), ledger)
        if rolling_back:
            journal.finish(action)
        else:
            journal.abandon(action)
    settle_after_crash(workspace, run_id, guard, rolling_back)
    run = ledger.get(RunRecord, run_id)
    if record:
        phase = _close_phase(workspace, trace, record, guard, rolling_back and not record.watching)
        report.phases.append(phase)
        if run:
            run.provisional += work_in(phase.changes)
    if run_id:
        remove_tree(evidence_folder(workspace, run_id))
    if run and ledger.find(kind="run", id=run.id, state=OPEN):
        trace.end_run(run.id, Status.INTERRUPTED)
        ledger.save(run, CLOSED)
        if run.mirror:
            with suppress(StoreError):
                mirror.update(trace, Path(run.mirror), run.id)
    return report


def _guard(workspace: Workspace, record: PhaseRecord, keep: bool) -> Guard | None:
    try:
        snapshot = workspace.archive.load(record.snapshot)
        origin = snapshot if record.origin == record.snapshot else workspace.archive.load(record.origin)
    except StoreError as error:
        if keep:
            return None
        raise StoreError(f"{error}. Nothing was changed. `sssf recover --keep` keeps the tree as it is.") from error
    snapshotter = Snapshotter(
        str(workspace.root), workspace.store, None, watcher=Watcher(False), algorithm=snapshot.algorithm
    )
    folder = evidence_folder(workspace, record.run)
    is_known = (folder / "notes").exists()
    evidence = AuthorEvidence(folder, str(workspace.root), workspace.store, snapshot.algorithm) if is_known else None
    options = GuardOptions(Mode.RUN, UsersWork(origin), Rulings(record.adopted, record.waived), evidence)
    guard = Guard(snapshotter, snapshot, record.boundary, workspace.ledger, options)
    guard.rescan()
    return guard


def _close_phase(
    workspace: Workspace, trace: Trace, record: PhaseRecord, guard: Guard | None, rolling_back: bool
) -> PhaseReport:
    ending = Ending.of_crash(rolling_back)
    changes: list[Change] = []
    change_log = ChangeLog(trace, workspace.store, record.run, record.id, record.name, record.boundary)
    if guard:
        seen = {change.path: change for change in guard.breaches}
        guard.rescan()
        # What the finished half of a revert put back.
        for path in [path for path in seen if not guard.has_agents_change(path)]:
            reverting.settle_as_reverted(guard, seen[path], workspace.actor)
        checkpointer = Checkpointer(workspace, record, guard)
        settle_tree(guard, checkpointer, ending, record, workspace.actor)
        change_log.note_origins(checkpointer.timeline)
        record.others = guard.others_edits
        changes = [finished(change, rolling_back) for change in guard.changes]
    outcome = outcome_of(ending, changes, record.boundary)
    report = PhaseReport(record.name, record.boundary.agent, outcome.status, outcome.error, changes=changes)
    report.warnings = list(warnings_for(changes, record.run))
    outcomes = (Outcome.REMOVED, Outcome.RESTORED) if guard else (Outcome.KEPT, Outcome.KEPT)
    if trace.decide_open_paths(record.id, *outcomes):
        change_log.find_event()
    trace.decision(record.run, record.id, "recover" if rolling_back else "recover_keep", workspace.actor)
    write_down(report, record, change_log, trace, workspace.ledger)
    return report
