"""The last step of a landing: the fast-forward, in the work tree that has the branch checked out.

Git makes the move, under its own locks, so a commit of the user's at the same moment is never overwritten. What it
replaces is saved and written down first, so that the move can be undone, and taken back if it is cut short.
"""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from sssf.core.base.model.entry import Delta, Entry, Kind, ancestors
from sssf.core.base.system.git import command as git
from sssf.core.engine.commit.plan import files_of, index_record
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, Journal
from sssf.core.store.state.ledger import CLOSED, WAITING, Document
from sssf.core.store.tree.git import locks, objects
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.restore import Restorer
from sssf.core.tasks.task import Task
from sssf.core.tasks.work_tree import WorkTree


@dataclass
class Arrival(Document):
    """`id` and `run` are the task's. `files` has each path as it was, and `staged` each index record's change."""

    KIND = "arrival"

    id: str
    run: str
    ref: str
    before: str
    after: str
    files: list[Delta]
    staged: list[Delta]


def in_the_way(tree: WorkTree, paths: list[str]) -> list[str]:
    """The user's uncommitted and ignored files that writing these paths would overwrite."""
    incoming = set(paths)
    folders = {folder for path in paths for folder in ancestors(path)}
    tracked = set(tree.names("ls-files"))
    found = {each.path for each in tree.dirty() if each.path in incoming or each.path in folders}
    for path in (incoming | folders) - tracked:
        place = tree.root / path
        if place.is_symlink() or place.is_file():
            found.add(path)
        elif path in incoming and place.is_dir():
            found.update(tree.names("ls-files", "--others", "--", f":(literal){path}"))
    return sorted(found)


def fast_forward(workspace: Workspace, task: Task, before: str, after: str) -> str:
    """Returns git's complaint, or nothing if the branch has moved. The caller holds the work tree's lock."""
    tree = WorkTree(workspace.root)
    dirs = git.locate(str(workspace.root))
    old = files_of(workspace.root, before)
    new = files_of(workspace.root, after)
    paths = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    places = sorted({*paths, *(folder for path in paths for folder in ancestors(path))})
    arrival = Arrival(
        id=task.id,
        run=task.id,
        ref=task.target,
        before=before,
        after=after,
        files=[Delta(Kind.FILE, path, _held(workspace, path), None) for path in places],
        staged=[Delta(Kind.INDEX, p, index_record(old.get(p)), index_record(new.get(p)), dirs) for p in paths],
    )
    workspace.store.sync()
    workspace.ledger.save(arrival, WAITING)
    try:
        options = ("--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
        answer = tree.attempt("merge", *options, after, env={"GIT_REFLOG_ACTION": f"sssf land {task.id}"})
    except BaseException:
        settle(workspace)
        raise
    # Git that refuses has written nothing, and whatever differs then is the user's.
    has_arrived = _settle(workspace, arrival, was_cut_short=False)
    return "" if has_arrived else answer.complaint or "the branch did not move"


def note_move(workspace: Workspace, task: Task, before: str, after: str) -> None:
    """For a branch that is not checked out, where only the ref has moved."""
    dirs = git.locate(str(workspace.root))
    step = Delta(Kind.REF, f".git/{task.target}", before, after, dirs)
    workspace.ledger.save(Action("fast-forward", task.id, algorithm=dirs.algorithm, steps=[step]), CLOSED)


def settle(workspace: Workspace) -> None:
    """After a kill: a move that was made becomes undoable, and one that was not is taken back."""
    for arrival in workspace.ledger.load(Arrival):
        dirs = git.locate(str(workspace.root))
        for lock in (f"{dirs.git_dir}/index", f"{dirs.git_dir}/HEAD", f"{dirs.common_dir}/{arrival.ref}"):
            locks.wait_for(f"{lock}.lock", dirs, str(workspace.root))
        _settle(workspace, arrival, was_cut_short=True)


def _settle(workspace: Workspace, arrival: Arrival, was_cut_short: bool) -> bool:
    has_arrived = WorkTree(workspace.root).is_ancestor(arrival.after, arrival.ref)
    action = _as_action(workspace, arrival) if has_arrived else None
    if not has_arrived:
        _take_back(workspace, arrival, was_cut_short)
    ledger = workspace.ledger
    with ledger.atomic():
        if action:
            ledger.save(action, CLOSED)
        ledger.drop(ledger.find(kind=Arrival.KIND, id=arrival.id))
    return has_arrived


def _held(workspace: Workspace, path: str) -> Entry | None:
    place = workspace.root / path
    if not os.path.lexists(place) or place.parent.resolve() != place.parent:
        return None
    entry = Entry.of(place.lstat())
    if not entry.has_bytes:
        return entry
    oid, size = workspace.store.put_path(str(place), workspace.algorithm)
    return entry._replace(oid=oid, size=size)


def _as_action(workspace: Workspace, arrival: Arrival) -> Action:
    dirs = git.locate(str(workspace.root))
    steps = [delta._replace(after=_held(workspace, delta.path)) for delta in arrival.files]
    steps = [step for step in steps if not (step.is_folder and bool(step.old) == bool(step.new))]
    steps += arrival.staged
    steps.append(Delta(Kind.REF, f".git/{arrival.ref}", arrival.before, arrival.after, dirs))
    # After an undo nothing else refers to the commits, and undoing that must find them.
    history = objects.hold(workspace.store, dirs)
    steps.append(Delta(Kind.OBJECTS, ".git/objects", history, history, dirs))
    workspace.store.sync()
    return Action("land", arrival.run, algorithm=dirs.algorithm, steps=steps)


def _take_back(workspace: Workspace, arrival: Arrival, was_cut_short: bool) -> None:
    """Only what is exactly as the move would leave it, and has not been committed since: the rest is the user's."""
    tree = WorkTree(workspace.root)
    dirs = git.locate(str(workspace.root))
    committed = set(tree.differing(arrival.before, "HEAD"))
    staged = {delta.path: delta for delta in arrival.staged if delta.path not in committed}
    records = Index.on_disk(workspace.store, dirs).records()
    written = {path for path, delta in staged.items() if records.get(path) == delta.after}
    if not written and not was_cut_short:
        return
    wants = [staged[path].inverse() for path in written]
    for delta in arrival.files:
        if delta.path in staged and _is_as_landed(tree, staged[delta.path]):
            wants.append(delta.inverse())
        elif delta.old is None and delta.path not in staged and (tree.root / delta.path).is_dir():
            # It goes only if it is empty by then.
            wants.append(Delta(Kind.FILE, delta.path, Entry(stat.S_IFDIR), None))
    restorer = Restorer(str(workspace.root), workspace.store, dirs.algorithm)
    Journal(restorer, workspace.ledger).apply(Action("revert", arrival.run), wants)


def _is_as_landed(tree: WorkTree, staged: Delta) -> bool:
    """Git removes a file before it writes the new one, so one that is missing or empty counts too."""
    place = Path(tree.root, staged.path)
    if not os.path.lexists(place) or (place.is_file() and not place.stat().st_size):
        return True
    if staged.after is None or (place.is_dir() and not place.is_symlink()):
        return False
    if place.is_symlink():
        oid = tree.run("hash-object", "--stdin", stdin=os.readlink(place))
    else:
        oid = tree.run("hash-object", "--", staged.path)
    return oid in str(staged.after).split()
