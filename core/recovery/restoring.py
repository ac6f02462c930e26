"""Putting paths back as they were before a run, and with them whatever it marked as lost."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from sssf.core.errors import RefusedError, UsageError
from sssf.core.guard.journal import Action
from sssf.core.recovery.plans import Plan, Repairer
from sssf.core.state.documents import PhaseRecord
from sssf.core.tree.archive import Snapshot
from sssf.core.tree.entry import Delta, Entry, Kind, ancestors, compose
from sssf.core.tree.git import command as git
from sssf.core.tree.git import refs
from sssf.core.tree.manifest import Closed


def restore(
    repairer: Repairer, run: str, paths: Sequence[str], only_lost: bool = False, is_elsewhere: bool = False
) -> Plan:
    """All that the run left changed, or the named files and folders. A path outside the work tree is absolute."""
    workspace = repairer.workspace
    if not (records := workspace.ledger.load(PhaseRecord, run=run)):
        raise UsageError(f"run {run} has no snapshot: it changed no files, or retention has dropped it")
    snapshot = workspace.archive.load(records[0].snapshot)
    lost = {path for record in records for path in record.lost}
    named = set(paths)
    if only_lost and not (named := {path for path in lost if not named or _is_within(path, named)}):
        raise RefusedError(f"run {run} has nothing that is still lost" + (" in those paths" if paths else ""))
    wants = {
        want.key: want
        for want in _ways_back(records, snapshot, workspace.root)
        if not named or want.kind is Kind.OBJECTS or _is_within(want.path, named)
    }
    unheld = {path for record in records for path in record.unheld if not named or _is_within(path, named)}
    changed = {want.path for want in wants.values()} | unheld
    changed = changed.union(*map(ancestors, changed))
    for path in named:
        found, closed = _as_in_snapshot(snapshot, path)
        if not (found or closed or path in changed or snapshot.manifest.entry(_in_manifest(path))):
            raise UsageError(f"{path} was not in the tree before run {run}, and the run did not add it")
        wants = {want.key: want for want in found} | wants
        unheld |= closed
    # A loss that a revert mended, and an undo brought about again, is not among what the run left.
    for path in () if named else lost - changed:
        wants = {want.key: want for want in _as_in_snapshot(snapshot, path)[0]} | wants
    wants = {want.key: want for want in _folders_above(wants.values(), snapshot, workspace.root)} | wants
    action = Action("restore", run, records[-1].id)
    title = f"Bring back what run {run} lost" if only_lost else f"Put back as before run {run}"
    if is_elsewhere:
        title += f", in {workspace.root}"
    plan = repairer.carry_out(action, title, list(wants.values()), snapshot.algorithm)
    failed = {step.path for step in plan.steps if step.key in plan.failures}
    moved_back = {step.path for step in plan.steps if step.kind is Kind.MOVE}
    if is_elsewhere and plan.listed:
        plan.notes.append(f"this run worked in {workspace.root}, so `sssf undo` must be run there")
    plan.unheld = sorted(unheld - failed - moved_back)
    plan.is_incomplete = any(_is_within(path, lost | named - {"."}) for path in plan.unheld)
    return plan


def _ways_back(records: list[PhaseRecord], snapshot: Snapshot, root: Path) -> list[Delta]:
    wants = {delta.key: delta.inverse() for delta in compose(delta for record in records for delta in record.left)}
    # Under `watch` the user works too, so what was lost is newer than the run's start.
    for record in records:
        if record.watching and (lost := set(record.lost)):
            wants.update((delta.key, delta.inverse()) for delta in record.left if _is_within(delta.path, lost))
    # Once HEAD has moved, the old index records would stage the reverse of the new commits.
    head = git.line(git.attempt("rev-parse", "HEAD", cwd=root).stdout)
    has_moved = head not in ("HEAD", refs.head_commit(snapshot.repos[""].refs))
    return [want for want in wants.values() if not (has_moved and want.kind is Kind.INDEX)]


def _in_manifest(path: str) -> str:
    return "" if path == "." else path


def _as_in_snapshot(snapshot: Snapshot, path: str) -> tuple[list[Delta], set[str]]:
    """Wants for the files at or below a path, and the places there, or above it, that were never looked into."""
    manifest = snapshot.manifest
    below = [] if os.path.isabs(path) else list(manifest.below(_in_manifest(path)))
    files = [(each, entry) for each, entry in below if entry.has_bytes and "/.git/" not in f"/{each}/"]

    def is_closed(place: str) -> bool:
        return place in manifest and manifest[place].closed not in (Closed.NO, Closed.GIT, Closed.NOISE)

    closed = {each for each, _ in below if is_closed(each)}
    if any(map(is_closed, ancestors(path))):
        closed.add(path)
    return [Delta(Kind.FILE, each, entry, entry) for each, entry in files], closed


def _folders_above(wants: Iterable[Delta], snapshot: Snapshot, root: Path) -> Iterable[Delta]:
    """One that the run made goes with its files if that empties it, and one that it removed comes back."""
    files = (want.path for want in wants if want.kind is Kind.FILE and not os.path.isabs(want.path))
    for folder in {folder for path in files for folder in ancestors(path)}:
        old = snapshot.manifest.entry(folder)
        now = Entry.of((root / folder).lstat()) if os.path.lexists(root / folder) else None
        is_new = not old and now and now.is_folder
        is_gone = old and old.is_folder and not now
        if is_new or is_gone:
            yield Delta(Kind.FILE, folder, now, old)


def _is_within(path: str, places: Collection[str]) -> bool:
    if "." in places and not os.path.isabs(path):
        return True
    return path in places or any(folder in places for folder in ancestors(path))
