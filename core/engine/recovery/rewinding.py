"""Putting a file, or the whole tree, back as it was at a checkpoint. No branch moves."""

from collections.abc import Sequence
from dataclasses import replace

from sssf.core.base.errors import StoreError, UsageError
from sssf.core.base.model.entry import Delta, Kind, ancestors, compose, same
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.base.policy.boundary import Rule
from sssf.core.engine.recovery.plans import Plan, Repairer
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.guard.options import GuardOptions, Mode
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.store.state.checkpoints import Checkpoint, since_snapshot
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.watcher import Watcher

_KEPT = "your own edit to {} is kept; name it to take it back"


def to_now(workspace: Workspace, timeline: Sequence[Checkpoint], number: int) -> tuple[list[Delta], Guard]:
    """How the tree differs from a checkpoint, by a full scan, so that whatever came after the run counts too."""
    checkpoint = timeline[number - 1]
    record = workspace.ledger.get(PhaseRecord, checkpoint.phase_id)
    if not record:
        raise StoreError(f"the record of phase {checkpoint.phase} is gone, so checkpoint {number} cannot be used")
    snapshot = workspace.archive.load(checkpoint.snapshot)
    snapshotter = Snapshotter(
        str(workspace.root), workspace.store, None, watcher=Watcher(False), algorithm=snapshot.algorithm
    )
    guard = Guard(snapshotter, snapshot, record.boundary, None, GuardOptions(Mode.FILES_ONLY))
    guard.rescan()
    undone = [delta.inverse() for delta in since_snapshot(timeline, number)]
    return compose([*undone, *guard.differences]), guard


def go_to(repairer: Repairer, timeline: Sequence[Checkpoint], number: int, paths: Sequence[str]) -> Plan:
    """With no `paths`, the whole tree, apart from the edits that the run has since taken as the user's own."""
    checkpoint = timeline[number - 1]
    deltas, guard = to_now(repairer.workspace, timeline, number)
    for path in paths:
        is_known = path == "." or guard.snapshotter.live.entry(path) or any(delta.path == path for delta in deltas)
        if not is_known:
            raise UsageError(f"{path} is not in the tree, and was not held at checkpoint {number}")
    wants = []
    notes: list[str] = []
    if not paths:
        deltas, notes = _keeping_users_edits(deltas, _adopted_since(repairer.workspace, timeline, checkpoint), guard)
    for delta in deltas:
        if paths and not _is_chosen(delta, paths):
            continue
        if delta.new and delta.new.is_folder and delta.new.oid and not delta.old:
            notes.append(f"{delta.path}/ came later and is not looked into, so it is left as it is")
        else:
            wants.append(delta.inverse())
    for change in guard.open.values():
        if change.verdict.rule is Rule.IN_USE and (not paths or _is_within(change.path, paths)):
            notes.append(f"{change.path} is written by {change.open_in}, outside the run, so it is left as it is")
    for path in checkpoint.thinned:
        if not paths or _is_within(path, paths):
            notes.append(f"{path} never stopped changing, so an earlier version stands for it")
    action = Action("restore", checkpoint.run, checkpoint.phase_id)
    title = f"Go back to checkpoint {number} of run {checkpoint.run}"
    plan = repairer.carry_out(action, title, wants, guard.snapshot.algorithm)
    return replace(plan, notes=notes)


def _adopted_since(workspace: Workspace, timeline: Sequence[Checkpoint], checkpoint: Checkpoint) -> list[Delta]:
    phases = {each.phase_id for each in timeline[checkpoint.number - 1 :]}
    records = [record for record in PhaseRecord.find(workspace.ledger, run=checkpoint.run) if record.id in phases]
    earlier = [each for each in timeline[: checkpoint.number] if each.phase_id == checkpoint.phase_id]
    before = compose(delta for each in earlier for delta in each.adopted)
    in_all = [delta for record in records for deltas in record.adopted.values() for delta in deltas]
    return [delta for delta in compose([*(each.inverse() for each in before), *in_all]) if delta.kind is Kind.FILE]


def _keeping_users_edits(deltas: list[Delta], edits: list[Delta], guard: Guard) -> tuple[list[Delta], list[str]]:
    """The differences from a checkpoint as they would be had the user made these edits before it, and what to say."""
    store = guard.snapshotter.store
    by_path = {delta.path: delta for delta in deltas}
    notes = []
    for edit in edits:
        if not (delta := by_path.get(edit.path)) or same(delta.before, edit.after):
            continue
        try:
            by_path[edit.path] = delta._replace(before=carry_over(edit.old, edit.new, delta.old, store))
            notes.append(_KEPT.format(edit.path))
        except Conflict:
            del by_path[edit.path]
            notes.append(f"your own edit to {edit.path} cannot be separated, so it is left; name it to take it back")
    kept = {folder for edit in edits if edit.after for folder in ancestors(edit.path)}
    return [delta for delta in by_path.values() if delta.before or delta.path not in kept], notes


def _is_within(path: str, places: Sequence[str]) -> bool:
    return any(place in (".", path, *ancestors(path)) for place in places)


def _is_chosen(delta: Delta, paths: Sequence[str]) -> bool:
    """A folder that has gone comes back with what is wanted from it, so that it has its old mode."""
    is_gone = delta.is_folder and not delta.new
    return _is_within(delta.path, paths) or (is_gone and any(delta.path in ancestors(path) for path in paths))
