"""Keeping the marks of lost work true as it is brought back, or as that is undone."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import Delta, Kind, Value, ancestors, same
from sssf.core.engine.recovery.moved_work import first_paths_after
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import actions
from sssf.core.history.writer import Trace
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.state.ledger import OPEN, Ledger
from sssf.core.store.tree.later_work import sparing_later_work
from sssf.core.store.tree.restore import Restorer


def review_losses(
    ledger: Ledger, trace: Trace, restorer: Restorer, run: str, touched: set[str], goals: Mapping[str, Value]
) -> None:
    """Of the run's losses among `touched`, one whose content is in the tree again is mended, and any other is not.

    `goals` are other versions that have that content, by key.
    An undo can so make the store the only home of the user's work once more, and retention then keeps it.
    """
    touched = touched.union(*map(ancestors, touched))
    live = {stored.id for stored in ledger.find(kind=PhaseRecord.KIND, run=run, state=OPEN)}
    records = ledger.load(PhaseRecord, run=run)
    for position, record in enumerate(records):
        if record.id in live or not (lost := trace.lost_paths(record.id)):
            continue
        came_from = first_paths_after(records[:position])
        if not (paths := {path for path in lost if not touched.isdisjoint({path, *came_from.get(path, ())})}):
            continue
        wants = _restoring_steps(ledger, record, paths)
        # Outside `watch`, the user's version is the one from before the first phase that changed the file.
        earlier = [] if record.watching else [delta for each in records[:position] for delta in each.left]
        first = {delta.key: delta.before for delta in reversed(earlier)}
        missing = set()
        for (path, want), now in zip(wants, restorer.current(want for _, want in wants), strict=True):
            if any(same(now, version) for version in (want.after, goals.get(want.key, want.after))):
                continue
            if want.kind is Kind.REF and not sparing_later_work([want], restorer.store)[0]:
                continue
            if path in came_from:
                is_back = _are_as_at_first(came_from[path], first, restorer)
            else:
                is_back = want.key in first and same(now, first[want.key])
            if not is_back:
                missing.add(path)
        back = {path for path, _ in wants} - missing
        record.lost = sorted(set(record.lost) - back | missing)
        ledger.save(record, record.closed_state)
        trace.note_brought_back(record.id, back, True)
        trace.note_brought_back(record.id, missing, False)


def _are_as_at_first(paths: set[str], first: Mapping[str, Value], restorer: Restorer) -> bool:
    wants = [Delta(Kind.FILE, path, None, first.get(f"{Kind.FILE}:{path}")) for path in paths]
    return all(want.after and same(now, want.after) for want, now in zip(wants, restorer.current(wants), strict=True))


def accept_losses(workspace: Workspace, run: str, phase: str, paths: Sequence[str]) -> None:
    """The user meant these losses, so they lose their mark. They can be restored until retention drops them."""
    ledger = workspace.ledger
    with workspace.records_lock(), closing(workspace.open_trace()) as trace:
        if ledger.find(kind=PhaseRecord.KIND, id=phase, state=OPEN):
            raise RefusedError(f"run {run} has not ended. Attach to it, or recover it, first.")
        if record := ledger.get(PhaseRecord, phase):
            record.lost = sorted(set(record.lost).difference(paths))
            ledger.save(record, record.closed_state)
        with trace.atomic():
            trace.note_meant(phase, paths, workspace.actor)
            trace.decision(run, phase, "waive", workspace.actor, paths)


def _restoring_steps(ledger: Ledger, record: PhaseRecord, paths: set[str]) -> list[tuple[str, Delta]]:
    """For each lost path, the wants that give the user's version: those still due, or those that a revert took."""
    wants = {delta.key: delta.inverse() for delta in record.left}
    for action in actions(ledger, run=record.run):
        if action.verb == "revert" and action.phase == record.id:
            for step in action.steps:
                wants.setdefault(step.key, step)
    found = []
    for want in wants.values():
        if want.kind in (Kind.FILE, Kind.REF, Kind.MOVE, Kind.HELD):
            found += [(path, want) for path in (want.path, *ancestors(want.path)) if path in paths]
    return found
