"""Putting paths back as they were before a run, and undoing what sssf itself did to the tree."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.base.model.entry import Delta, Entry, Kind, ancestors, compose, held_delta, is_within_any
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.open_files import database_of
from sssf.core.engine.commit.landings import refuse_partial_undo
from sssf.core.engine.recovery import others_edits
from sssf.core.engine.recovery.database_logs import DatabaseLogs
from sssf.core.engine.recovery.moved_work import sole_copies, with_first_paths
from sssf.core.engine.recovery.plans import Plan, Repairer
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, actions
from sssf.core.guard.snapshot.unheld import unheld_below
from sssf.core.store.state.checkpoints import checkpoints_of
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.held import Mirror
from sssf.core.store.tree.manifest import Closed
from sssf.core.store.tree.present import ref_name
from sssf.core.store.tree.restore import Restorer


def restore(
    repairer: Repairer, run: str, paths: Sequence[str], only_lost: bool = False, is_elsewhere: bool = False
) -> Plan:
    """All that the run left changed, or the named files and folders. A path outside the work tree is absolute."""
    workspace = repairer.workspace
    if not (records := workspace.ledger.load(PhaseRecord, run=run)):
        raise UsageError(f"run {run} has no snapshot: it changed no files, or retention has dropped it")
    lost = {path for record in records for path in record.lost}
    named = set(paths)
    if only_lost:
        inside = {path for path in named if is_within_any(path, lost)}
        named = inside | {path for path in lost if not paths or is_within_any(path, named)}
        if not named:
            raise RefusedError(f"run {run} has nothing that is still lost" + (" in those paths" if paths else ""))
    snapshot = workspace.archive.load(records[0].snapshot)
    wants, unheld = _chosen(records, snapshot, workspace, with_first_paths(named, records, snapshot.manifest), lost)
    asked_for = {want.path for want in wants.values()}
    wants, notes = _keeping_others_edits(
        workspace, records, snapshot, wants, paths, lost if only_lost else lost - named
    )
    tangled = asked_for.difference(want.path for want in wants.values())
    for move in _impossible_moves_back(list(wants.values()), snapshot, workspace):
        del wants[move.key]
        files = _as_in_snapshot(snapshot, move.path)
        wants |= {want.key: want._replace(before=None) for want in files}
        unheld |= _never_entered(snapshot, move.path) if files else {move.path}
    wanted_paths = {want.path for want in wants.values()}
    root = str(workspace.root)
    left = (delta for record in records for delta in record.left if "/worktrees/" in delta.path)
    later = {os.path.join(root, delta.path): delta.old for delta in left if delta.old and delta.kind is Kind.FILE}
    for repo in snapshot.repos.values():
        wants |= {want.key: want for want in repo.with_files(later).wants_for_worktrees_in(wanted_paths, root)}
        # What a ref or an index record named may have been pruned since.
        if any(want.repo and want.repo.prefix == repo.dirs.prefix for want in wants.values()):
            wants.setdefault((history := repo.objects_delta().inverse()).key, history)
    logs = DatabaseLogs(workspace, records, snapshot)
    overtaken = logs.overtaken(wants.values())
    wants = {key: want for key, want in wants.items() if database_of(want.path) not in overtaken}
    notes += (f"{path} has been written since, so its log stays out. Name it to put both back" for path in overtaken)
    wants = {want.key: want for want in logs.going_with(wants.values())} | wants
    wants = {want.key: want for want in _folders_above(wants.values(), records, snapshot, workspace.root)} | wants
    title = f"Bring back what run {run} lost" if only_lost else f"Put back as before run {run}"
    if is_elsewhere:
        title += f", in {workspace.root}"
    action = Action("restore", run, records[-1].id)
    plan = repairer.carry_out(action, title, list(wants.values()), snapshot.algorithm, paths, mends_losses=True)
    plan.notes += notes
    if is_elsewhere and plan.listed:
        plan.notes.append(f"this run worked in {workspace.root}, so `sssf undo` must be run there")
    accounted_for = {step.path for step in plan.steps if step.key in plan.failures or step.kind is Kind.MOVE}
    plan.unheld = sorted(unheld - accounted_for)
    plan.is_incomplete |= bool(overtaken) or any(path in named or is_within_any(path, lost) for path in plan.unheld)
    plan.is_incomplete |= any(is_within_any(path, lost) for path in (*plan.newer, *tangled))
    return plan


def _chosen(
    records: list[PhaseRecord], snapshot: Snapshot, workspace: Workspace, named: set[str], lost: set[str]
) -> tuple[dict[str, Delta], set[str]]:
    """The wants by their keys, and the paths among those asked for that were not held."""
    steps = _restoring_steps(records, snapshot, workspace.root)
    wants = {
        want.key: want for want in steps if not named or want.kind is Kind.OBJECTS or is_within_any(want.path, named)
    }
    wants |= _lost_at_a_later_path(records, snapshot, wants, named)
    wants = {want.key: want for want in _held_by_name(workspace, records[0].run, steps, named)} | wants
    unheld = {path.rstrip("/") for record in records for path in record.unheld}
    unheld = {path for path in unheld if not named or is_within_any(path, named)}
    changed_files = {want.path for want in wants.values()}
    changed = changed_files | unheld
    changed = changed.union(*map(ancestors, changed))
    unchanged: dict[str, Delta] = {}
    for path in named:
        closed = {each for each in _never_entered(snapshot, path) if not is_within_any(each, changed_files)}
        if not (closed or path in changed or _entries_at(snapshot, path)):
            if os.path.isabs(path):
                raise UsageError(f"{path} is outside the work tree, and run {records[0].run} holds nothing of it")
            raise UsageError(f"{path} was not in the tree before run {records[0].run}, and the run did not add it")
        # In a folder that is still there, what the run did not change is others' work.
        if path != "." and not (workspace.root / path).is_dir():
            unchanged.update((want.key, want) for want in _as_in_snapshot(snapshot, path))
        unheld |= closed
    # A loss that a revert mended, and an undo brought about again, is not among what the run left.
    for path in lost - changed:
        if not named or is_within_any(path, named):
            unchanged.update((want.key, want) for want in _as_in_snapshot(snapshot, path))
    held = {want.path for want in wants.values() if want.kind is Kind.HELD}
    moved = {want.path for want in wants.values() if want.kind is Kind.MOVE}
    chosen = ({key: want for key, want in unchanged.items() if not is_within_any(want.path, moved)} | wants).items()
    return {key: want for key, want in chosen if want.kind is not Kind.FILE or want.path not in held}, unheld


def _impossible_moves_back(wants: list[Delta], snapshot: Snapshot, workspace: Workspace) -> list[Delta]:
    """Those of something that has gone from its new place since the run, and so cannot be moved back."""
    moves = [want for want in wants if want.kind is Kind.MOVE]
    found = Restorer(str(workspace.root), workspace.store, snapshot.algorithm).current(moves)
    return [move for move, now in zip(moves, found, strict=True) if now is None]


def _lost_at_a_later_path(
    records: list[PhaseRecord], snapshot: Snapshot, wants: dict[str, Delta], named: set[str]
) -> dict[str, Delta]:
    """Work that an earlier phase had moved comes back where it was lost, though nothing was there before the run."""
    found = {}
    taken = {place for record in records for place in record.moved.values() if _entries_at(snapshot, place)}
    for record in records:
        lost = named.intersection(record.lost) - taken
        for delta in (each for each in record.left if lost and each.old and is_within_any(each.path, lost)):
            if delta.key not in wants or not wants[delta.key].after:
                found[delta.key] = delta.inverse()
    return found


def _held_by_name(workspace: Workspace, run: str, steps: list[Delta], named: set[str]) -> Iterator[Delta]:
    """A name also reaches into a folder that went whole, and to tools' state, which has no row to be restored by."""
    mirror = Mirror(workspace.store, run, str(workspace.root))
    listed = {step.path for step in steps}
    for path in named - listed:
        has_rows = any(each.startswith(f"{path}/") for each in listed)
        if mirror.entry(path) and not has_rows and path != ".":
            yield held_delta(path, run, None).inverse()


def _keeping_others_edits(
    workspace: Workspace,
    records: list[PhaseRecord],
    snapshot: Snapshot,
    wants: dict[str, Delta],
    named: Sequence[str],
    to_merge: set[str],
) -> tuple[dict[str, Delta], list[str]]:
    """Where an edit overlaps the agent's, a path among `to_merge` gets its lost lines, and one that is `named` all."""
    run = records[0].run
    steps = [delta for record in records for delta in record.left if delta.key in wants]
    if any(record.watching for record in records):
        steps = [wants[key].inverse() for key in dict.fromkeys(step.key for step in steps)]
    since = max((checkpoint.at for checkpoint in checkpoints_of(workspace.ledger, run)), default="")
    edits = others_edits.around(workspace, run, steps, since)
    separated = others_edits.without((want.inverse() for want in wants.values()), edits, workspace.store)
    tangled = separated.tangled.union(*(record.tangled for record in records))
    tangled &= {want.path for want in wants.values()}
    # The version from before the run cannot stand for a file that others and several phases have written by turns.
    phases = Counter(step.path for step in steps if step.kind is Kind.FILE)
    by_turns = {delta.path for record in records for delta in record.others if phases[delta.path] > 1}
    in_the_way = others_edits.with_something_in_the_way(wants.values(), records, workspace.root)
    mergeable = (tangled | by_turns) & to_merge - in_the_way
    both = (others_edits.with_lost_work(workspace, snapshot, records, path) for path in mergeable)
    merged = {want.path: want for want in both if want}
    left = tangled.difference(named, merged) | in_the_way.difference(named)
    removed = {want.path for want in wants.values() if not want.after}
    left |= (sole_copies(records, left) & removed).difference(named)
    separated.kept -= merged.keys()
    now = {edit.path: edit.after for edit in edits if edit.path in separated.kept}
    kept = (
        delta._replace(after=now.get(delta.path, delta.after)) if delta.kind is Kind.FILE else delta
        for delta in separated.deltas
    )
    wants = {delta.key: delta.inverse() for delta in kept if delta.path not in left}
    joined = (path for path, want in merged.items() if want.before)
    notes = [
        f"{path} gets its lost lines beside the later ones, with conflict markers if they clash" for path in joined
    ]
    return wants | {want.key: want for want in merged.values()}, [*others_edits.notes_on(separated, left), *notes]


def _restoring_steps(records: list[PhaseRecord], snapshot: Snapshot, root: Path) -> list[Delta]:
    wants = {delta.key: delta.inverse() for delta in compose(delta for record in records for delta in record.left)}
    wants |= {delta.key: delta.inverse() for record in records for delta in record.left if delta.kind is Kind.HELD}
    # Under `watch` the user works too, so what was lost is newer than the run's start.
    for record in records:
        if record.watching and (lost := set(record.lost)):
            wants.update((delta.key, delta.inverse()) for delta in record.left if is_within_any(delta.path, lost))
    # Once HEAD has moved, the old index records would stage the reverse of the new commits.
    head = git.line(git.attempt("rev-parse", "HEAD", cwd=root).stdout) if root.is_dir() else "HEAD"
    has_moved = head not in ("HEAD", refs.head_commit(snapshot.repos[""].refs))
    kept = (want for want in wants.values() if not (has_moved and want.kind is Kind.INDEX))
    lost = {path for record in records for path in record.lost}
    return [refs.keeping_newer_stashes(want) for want in kept if want.path in lost or not _was_made_anew(want)]


def _was_made_anew(want: Delta) -> bool:
    """For a branch that the agent deleted. Whoever has used its name since keeps it."""
    is_deleted = want.kind is Kind.REF and not want.before and not refs.is_stash(want)
    return bool(is_deleted and want.repo and ref_name(want) in refs.read(want.repo))


def _entries_at(snapshot: Snapshot, path: str) -> list[tuple[str, Entry]]:
    if os.path.isabs(path):
        return [(path, snapshot.home[path])] if path in snapshot.home else []
    return list(snapshot.manifest.below("" if path == "." else path))


def _as_in_snapshot(snapshot: Snapshot, path: str) -> list[Delta]:
    files = ((each, entry) for each, entry in _entries_at(snapshot, path) if entry.has_bytes)
    return [Delta(Kind.FILE, each, entry, entry) for each, entry in files if "/.git/" not in f"/{each}/"]


def _never_entered(snapshot: Snapshot, path: str) -> set[str]:
    """The folders at or below a path that the snapshot did not look into, or the path if it lies in one."""
    if os.path.isabs(path):
        return set()
    folders = {place.removesuffix("/") for place in unheld_below(snapshot, path) if place.endswith("/")}
    folders = {folder for folder in folders if snapshot.manifest[folder].closed is not Closed.GIT}
    return {folder if is_within_any(folder, {path}) else path for folder in folders}


def _folders_above(
    wants: Iterable[Delta], records: list[PhaseRecord], snapshot: Snapshot, root: Path
) -> Iterator[Delta]:
    """A folder that the run made is removed if it ends up empty, and one that the run removed comes back."""
    files = (want.path for want in wants if want.kind is Kind.FILE and not os.path.isabs(want.path))
    by_others = {delta.path for record in records for delta in record.others if delta.new}
    for folder in {folder for path in files for folder in ancestors(path)}:
        old = snapshot.manifest.entry(folder)
        now = Entry.of((root / folder).lstat()) if os.path.lexists(root / folder) else None
        is_new = not old and now and now.is_folder and folder not in by_others
        is_gone = old and old.is_folder and not now
        if is_new or is_gone:
            yield Delta(Kind.FILE, folder, now, old)


def undo(repairer: Repairer, name: str = "") -> Plan:
    """Takes back the last action, even if that was an undo, or the one that is named."""
    ledger = repairer.workspace.ledger
    if name and not (found := actions(ledger, id=name)):
        raise UsageError(f"there is no action {name!r}")
    if not name and not (found := actions(ledger)):
        raise RefusedError("there is nothing to undo")
    last = found[-1]
    refuse_partial_undo(repairer.workspace, last)
    title = f"Undo the {last.verb} of {last.at[:19].replace('T', ' ')} UTC"
    if last.run:
        title += f" in run {last.run}"
    return repairer.carry_out(Action("undo", last.run, last.phase, last.id), title, last.undoing, last.algorithm)


def bring_back(repairer: Repairer, phase: str, path: str) -> Plan:
    """The agent's version of a path that was reverted in this phase."""
    for action in reversed(actions(repairer.workspace.ledger)):
        if action.phase == phase and action.verb == "revert" and path in action.paths:
            wants = [want for want in action.undoing if want.path == path or want.kind is Kind.OBJECTS]
            again = Action("restore", action.run, phase)
            return repairer.carry_out(again, f"Bring back the agent's {path}", wants, action.algorithm)
    raise RefusedError(f"no reverted version of {path} is held")
