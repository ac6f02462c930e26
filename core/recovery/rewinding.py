"""Putting a file, or the whole tree, back as it was at a checkpoint. No branch moves."""

from collections.abc import Sequence
from dataclasses import replace

from sssf.core.errors import StoreError, UsageError
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.guard.snapshotter import Snapshotter
from sssf.core.policy.boundary import Rule
from sssf.core.recovery.plans import Plan, Repairer
from sssf.core.state.checkpoints import Checkpoint, since_snapshot
from sssf.core.state.documents import PhaseRecord
from sssf.core.state.workspace import Workspace
from sssf.core.tree.entry import Delta, ancestors, compose
from sssf.core.tree.watcher import Watcher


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
    guard = Guard.of_files(snapshotter, snapshot, record.boundary)
    guard.rescan()
    undone = [delta.inverse() for delta in since_snapshot(timeline, number)]
    return compose([*undone, *guard.differences]), guard


def go_to(repairer: Repairer, timeline: Sequence[Checkpoint], number: int, paths: Sequence[str]) -> Plan:
    """With no `paths`, the whole tree."""
    checkpoint = timeline[number - 1]
    deltas, guard = to_now(repairer.workspace, timeline, number)
    for path in paths:
        is_known = path == "." or guard.snapshotter.live.entry(path) or any(delta.path == path for delta in deltas)
        if not is_known:
            raise UsageError(f"{path} is not in the tree, and was not held at checkpoint {number}")
    wants = []
    notes = []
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


def _is_within(path: str, places: Sequence[str]) -> bool:
    return any(place in (".", path, *ancestors(path)) for place in places)


def _is_chosen(delta: Delta, paths: Sequence[str]) -> bool:
    """A folder that has gone comes back with what is wanted from it, so that it has its old mode."""
    is_gone = delta.is_folder and not delta.new
    return _is_within(delta.path, paths) or (is_gone and any(delta.path in ancestors(path) for path in paths))
