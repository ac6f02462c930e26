"""A restore must not remove the user's only copy from a path to which the agent moved it. That goes back first."""

import os
from collections.abc import Iterator

from sssf.core.base.model.entry import Delta, Kind, compose, moved_to, same
from sssf.core.base.system.witness.paths import everything_in
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.held import Mirror, entry_at, signs_of_copy
from sssf.core.store.tree.manifest import Manifest
from sssf.core.store.tree.restore import Restorer


def first_paths_after(records: list[PhaseRecord]) -> dict[str, set[str]]:
    """For each path to which these phases moved the user's work, where that was before the run."""
    first_paths: dict[str, set[str]] = {}
    for record in records:
        leaving = [(place, first_paths.pop(path, {path})) for path, place in record.moved.items()]
        for path in record.lost:
            first_paths.pop(path, None)
        for place, origins in leaving:
            first_paths.setdefault(place, set()).update(origins)
    return first_paths


def sole_copies(records: list[PhaseRecord], left: set[str]) -> set[str]:
    """Where moved work must stay: its first path is `left` as it is, or someone edited it on its way there."""
    arrived: set[str] = set()
    edited: set[str] = set()
    for record in records:
        arrived.update(record.moved.values())
        edited |= arrived & {*record.tangled, *(delta.path for delta in record.others if delta.new)}
        edited |= {place for path, place in record.moved.items() if path in edited}
    moved_on = {place for record in records for path, place in record.moved.items() if path in edited}
    return moved_on | {place for place, origins in first_paths_after(records).items() if origins & left}


def with_first_paths(paths: set[str], records: list[PhaseRecord], before_the_run: Manifest) -> set[str]:
    """These, and the paths from which work was moved that lies at one of them, or was lost there.

    What was last lost at a path that had nothing before the run comes back there, and so needs no other.
    """
    lost_at: dict[str, list[set[str]]] = {}
    for position, record in enumerate(records):
        earlier = first_paths_after(records[:position]) if record.lost else {}
        for path in record.lost:
            lost_at.setdefault(path, []).append(earlier.get(path, set()))
    first_paths = first_paths_after(records)
    changed = {delta.path for delta in compose(delta for record in records for delta in record.left)}
    found = list(paths)
    seen = set(paths)
    for path in found:
        losses = lost_at.get(path, [])
        is_new = not os.path.isabs(path) and not before_the_run.entry(path)
        origins = first_paths.get(path, set()).union(*(losses[:-1] if is_new else losses)) & changed
        found += origins - seen
        seen |= origins
    return seen


def with_moves_back(workspace: Workspace, restorer: Restorer, run: str, wants: list[Delta]) -> list[Delta]:
    """What the agent moved, or copied and removed, comes back where it was if it is to go from its new path."""
    left = [delta for record in workspace.ledger.load(PhaseRecord, run=run) for delta in record.left]
    held = {delta.key: delta for delta in left if delta.kind is Kind.HELD}
    others = {delta.key: delta.inverse() for delta in (*compose(left), *held.values())}
    mirror = Mirror(workspace.store, run, str(workspace.root))
    due = wants
    while due:
        for want in due:
            others.pop(want.key, None)
        goals = {want.new.oid for want in wants if want.new and want.new.has_bytes} - {""}
        removing = [want for want in due if not want.old or want.old.oid not in goals]
        due = list(_displaced_by(removing, list(others.values()), mirror, str(workspace.root)))
        # What someone has written at the first path since is theirs, and stays.
        found = zip(due, restorer.current(due), strict=True)
        due = [want for want, now in found if want.kind is Kind.HELD or not now or same(now, want.before)]
        wants = [*due, *wants]
    return wants


def _displaced_by(wants: list[Delta], others: list[Delta], mirror: Mirror, root: str) -> Iterator[Delta]:
    files = (want for want in wants if want.kind is Kind.FILE and not same(want.old, want.new))
    removed = {want.path: want.old for want in files if want.old}
    for path in (want.path for want in wants if want.kind is Kind.HELD):
        place = os.path.join(root, path)
        # A folder that has taken a file's place goes whole.
        was_file = (held := mirror.entry(path)) and not held.is_folder and not os.path.islink(place)
        inside = map(os.fsdecode, everything_in(os.fsencode(place))) if was_file else ()
        removed |= {path + name: now for name in ("", *inside) if (now := entry_at(place + name))}
    places = mirror.reached_by(removed)
    versions = {(entry.inode, entry.mtime) for entry in removed.values() if entry.has_bytes}
    signs = {sign for path, entry in removed.items() for sign in signs_of_copy(path, entry)}

    def is_due(want: Delta) -> bool:
        if want.kind is Kind.HELD:
            _, place = moved_to(want)
            return place in places if place else mirror.has_original(want.path, signs)
        if not want.new:
            return False
        if (want.new.inode, want.new.mtime) in versions:
            return True
        # In the tree, a file that was only overwritten has a row of its own to be restored by.
        is_removed = not want.old or os.path.isabs(want.path)
        return is_removed and not signs.isdisjoint(signs_of_copy(want.path, want.new))

    return filter(is_due, others if removed else ())
