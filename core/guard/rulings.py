"""A person's decisions that change how a guard judges: waive a change, allow a path, or call an edit their own."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.model.entry import Delta, Kind, compose

# A screen imports this through the list of actions, and should not load a guard.
if TYPE_CHECKING:
    from sssf.core.guard.guard import Guard


def waive(guard: Guard, path: str, by: str) -> None:
    """Allow this path as it is now, or say that its loss was meant. A further write to it is judged anew."""
    change = guard.open[path]
    guard.rulings.waived[path] = (list(change.deltas), by)
    guard.scanner.git.allow(change)
    guard.judge_again({path})


def allow(guard: Guard, path: str) -> None:
    """From now on this path may be written, unless it is forbidden."""
    guard.scope.boundary = replace(guard.boundary, accepted=(*guard.boundary.accepted, path))
    guard.judge_again({path})


def adopt(guard: Guard, paths: list[str], by: str) -> None:
    """Move the baseline of these paths to what is there now."""
    changes = [guard.open[path] for path in paths]
    guard.judge_again(guard.finder.typed_work.forget(paths))
    still_open = (guard.open[path] for path in paths if path in guard.open)
    steps = {_tree_path(change): [guard.holder.held(delta) for delta in change.deltas] for change in still_open}
    guard.snapshotter.store.sync()
    guard.authors.note_claimed(delta for deltas in steps.values() for delta in deltas)
    _move_baselines(guard, steps)
    for change in changes:
        guard.scanner.git.allow(change)
        # One that is as the snapshot has it again, as when a swap file has come and gone, needs no row.
        if guard.rulings.adopted.get(_tree_path(change)):
            guard.settled[change.path] = replace(change, outcome=Outcome.MINE, lost=False, decided_by=by)
        else:
            guard.settled.pop(change.path, None)
        guard.updated.add(change.path)


def _move_baselines(guard: Guard, steps: dict[str, list[Delta]]) -> None:
    """Move the baseline of each path by these steps, whose content is held."""
    by_path: dict[str, list[Delta]] = defaultdict(list)
    for path, deltas in steps.items():
        for delta in deltas:
            if delta.kind is not Kind.FILE or not guard.scope.in_data(path):
                by_path[path].append(delta)
            elif guard.scope.in_data(delta.path):
                by_path[delta.path].append(delta)
    adopted = guard.rulings.adopted
    for path, deltas in by_path.items():
        adopted[path] = compose([*adopted.get(path, []), *deltas])
    guard.judge_again(guard.scanner.compare(set(by_path), git=True))


def adopt_edit(guard: Guard, path: str, unedited: bytes, by: str) -> None:
    """Count an edit that the operator made from the app as theirs, whoever else could have made it."""
    change = guard.open.get(path)
    if not change or not (file := change.file) or not file.new or not file.new.has_bytes:
        return
    before = guard.snapshotter.store.hold_bytes(unedited, file.new.mode, guard.snapshot.algorithm)
    guard.authors.note_persons(guard.holder.held(file._replace(before=before)))
    guard.judge_again({path})
    if (change := guard.open.get(path)) and change.is_tangled and change.is_open_breach:
        # The two cannot be told apart, and the operator has made the file what they want.
        adopt(guard, [path], by)


def _tree_path(change: Change) -> str:
    """The root is listed as a dot."""
    return "" if change.path == "." else change.path
