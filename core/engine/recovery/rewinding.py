"""Putting a file, or the whole tree, back as it was at a checkpoint, or taking back one tool call. No branch moves."""

import os
from collections.abc import Sequence

from sssf.core.base.errors import RefusedError, StoreError, UsageError
from sssf.core.base.model import packages
from sssf.core.base.model.entry import Delta, Entry, ancestors, compose, is_within_any, same
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.base.policy.boundary import Rule
from sssf.core.base.text import name_or_count
from sssf.core.engine.recovery import others_edits
from sssf.core.engine.recovery.plans import Plan, Repairer
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.guard.options import GuardOptions, Mode
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.store.state.checkpoints import Checkpoint, between, since_snapshot
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.watcher import Watcher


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


def go_to(
    repairer: Repairer, timeline: Sequence[Checkpoint], number: int, paths: Sequence[str], keep_others: bool = True
) -> Plan:
    """With no `paths`, the whole tree. Others' edits stay, unless a file that is named has no other change."""
    checkpoint = timeline[number - 1]
    deltas, guard = to_now(repairer.workspace, timeline, number)
    for path in paths:
        is_known = path == "." or guard.snapshotter.live.entry(path) or any(delta.path == path for delta in deltas)
        if not is_known:
            raise UsageError(f"{path} is not in the tree, and was not held at checkpoint {number}")
    wants = []
    chosen = [delta for delta in deltas if not paths or _is_chosen(delta, paths)]
    notes: list[str] = []
    if keep_others:
        chosen, notes = _keeping_others_edits(repairer.workspace, timeline, number, chosen, paths)
    for delta in chosen:
        if delta.new and delta.new.is_folder and delta.new.oid and not delta.old:
            notes.append(f"{delta.path}/ came later and is not looked into, so it is left as it is")
        else:
            wants.append(delta.inverse())
    for change in guard.open.values():
        if change.verdict.rule is Rule.IN_USE and (not paths or is_within_any(change.path, paths)):
            notes.append(f"{change.path} is written by {change.open_in}, outside the run, so it is left as it is")
    for path in checkpoint.thinned:
        if not paths or is_within_any(path, paths):
            notes.append(f"{path} never stopped changing, so an earlier version stands for it")
    if not paths and (changed := packages.in_sequence(each.packages for each in timeline[number:])):
        notes.append(f"installed packages are not put back. Since that checkpoint: {packages.summary_of(changed)}")
    action = Action("restore", checkpoint.run, checkpoint.phase_id)
    title = f"Go back to checkpoint {number} of run {checkpoint.run}"
    plan = repairer.carry_out(action, title, wants, guard.snapshot.algorithm)
    plan.notes += notes
    return plan


def take_back_call(repairer: Repairer, call: Checkpoint, written: Sequence[Delta]) -> Plan:
    """Take out what one tool call has `written`, oldest first, and keep what came later. All goes, or none."""
    workspace = repairer.workspace
    restorer = Restorer(str(workspace.root), workspace.store, workspace.algorithm)
    files = [delta for delta in written if not delta.is_folder]
    now = {delta.path: value for delta, value in zip(files, restorer.current(files), strict=True)}
    goals = {path: value if isinstance(value, Entry) else None for path, value in now.items()}
    for path, entry in goals.items():
        if entry and entry.has_bytes and not workspace.store.has_copy(entry.oid):
            goals[path] = workspace.store.hold(restorer.place(path), workspace.algorithm, entry)
    tangled = {path for path, value in now.items() if isinstance(value, str)}
    for delta in reversed(files):
        try:
            goals[delta.path] = carry_over(delta.new, delta.old, goals[delta.path], workspace.store, may_touch=True)
        except Conflict:
            tangled.add(delta.path)
    if tangled:
        raise RefusedError(
            f"nothing was changed, since a later change to {name_or_count(sorted(tangled))} overlaps this call's. "
            "Take the later one back first."
        )
    wants = [
        delta._replace(before=now[delta.path], after=goals[delta.path]) for delta in {d.path: d for d in files}.values()
    ]
    for folder in compose(delta for delta in written if delta.is_folder):
        if folder.old or _holds_only(restorer.place(folder.path), {restorer.place(delta.path) for delta in written}):
            wants.append(folder.inverse())
    title = f"Take back the call at checkpoint {call.number} of run {call.run}"
    return repairer.carry_out(Action("restore", call.run, call.phase_id), title, wants, workspace.algorithm)


def _holds_only(folder: str, places: set[str]) -> bool:
    return all(f"{above}/{name}" in places for above, folders, files in os.walk(folder) for name in folders + files)


def _keeping_others_edits(
    workspace: Workspace, timeline: Sequence[Checkpoint], number: int, deltas: list[Delta], named: Sequence[str]
) -> tuple[list[Delta], list[str]]:
    last = timeline[-1]
    edits = others_edits.during(timeline[number:])
    records = PhaseRecord.find(workspace.ledger, run=last.run)
    # A live phase may have learned more since its last checkpoint.
    noted = [
        delta.inverse()
        for delta in compose(d for each in timeline if each.phase_id == last.phase_id for d in each.adopted)
    ]
    for record in (record for record in records if record.id == last.phase_id and record.others):
        edits += compose([*noted, *record.others])
    at_end = {delta.path: delta.after for delta in between(timeline, number, len(timeline))}
    ends = [delta._replace(after=at_end.get(delta.path, delta.before)) for delta in deltas]
    edits += others_edits.around(workspace, last.run, ends, last.at)
    separated = others_edits.without(deltas, edits, workspace.store)
    # Naming a file in which only others' edits are left to take back asks for that very version.
    asked = {each.path for each in separated.deltas if each.path in named and same(each.before, each.after)}
    separated.kept -= asked
    tangled = separated.tangled | {path for record in records for path in record.tangled if path in at_end}
    left = tangled.intersection(delta.path for delta in deltas).difference(named)
    kept = [delta for delta in separated.deltas if delta.path not in left and delta.path not in asked]
    # A folder that only others made or removed is theirs, unless a file that comes back needs it.
    needed = {folder for delta in kept if delta.old and not delta.is_folder for folder in ancestors(delta.path)}
    needed.update(step.path for each in timeline for step in each.steps)
    kept = [delta for delta in kept if not delta.is_folder or delta.path in needed or delta.path in named]
    return [*kept, *(delta for delta in deltas if delta.path in asked)], others_edits.notes_on(separated, left)


def _is_chosen(delta: Delta, paths: Sequence[str]) -> bool:
    """A folder that has gone comes back with what is wanted from it, so that it has its old mode."""
    is_gone = delta.is_folder and not delta.new
    return is_within_any(delta.path, paths) or (is_gone and any(delta.path in ancestors(path) for path in paths))
