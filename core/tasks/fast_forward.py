"""The last step of a landing: moving the branch, and its files if it is checked out.

Git makes the move under its own locks, so a commit that the user makes at the same moment is never overwritten.
The files that it replaces are saved and recorded first. A finished move can then be undone, and a partial one is
rolled back.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import EXPECTED, StoreError, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry, Kind, ancestors
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.user import WorkTree
from sssf.core.base.text import encode
from sssf.core.engine.commit.plan import files_of, index_record
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, Journal
from sssf.core.store.state.ledger import CLOSED, WAITING, Document
from sssf.core.store.tree.git import locks, objects
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.hashing import hash_path
from sssf.core.store.tree.restore import Restorer
from sssf.core.tasks.task import Task

_MERGE_OPTIONS = ("--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures")
_LOCK_WAIT_SECONDS = 2
# A write that a full disk or a kill cuts short ends on a multiple of this.
_BLOCK_SIZE = 512


@dataclass
class FastForward(Document):
    """A move that has begun. `id` and `run` are the task's id.

    `files` has each path as it was before, and `staged` the change to each index entry. Both are empty if the branch
    is not checked out.
    """

    KIND = "arrival"

    id: str
    run: str
    ref: str
    before: str
    after: str
    files: list[Delta]
    staged: list[Delta]


def move_checked_out_branch(workspace: Workspace, task: Task, before: str, after: str) -> str:
    """Returns git's error, or nothing if the branch has moved. The caller holds the work tree's lock."""
    dirs = git.locate(str(workspace.root))
    old = files_of(workspace.root, before)
    new = files_of(workspace.root, after)
    paths = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
    with_folders = sorted({*paths, *(folder for path in paths for folder in ancestors(path))})
    files = [Delta(Kind.FILE, path, _hold(workspace, path), None) for path in with_folders]
    staged = [Delta(Kind.INDEX, path, index_record(old.get(path)), index_record(new.get(path)), dirs) for path in paths]
    workspace.store.sync()
    move = FastForward(task.id, task.id, task.target, before, after, files, staged)
    return _perform(workspace, move, "merge", *_MERGE_OPTIONS, after)


def move_other_branch(workspace: Workspace, task: Task, before: str, after: str) -> str:
    """Fast-forward a branch that is not checked out anywhere."""
    move = FastForward(task.id, task.id, task.target, before, after, files=[], staged=[])
    return _perform(workspace, move, "update-ref", "-m", f"sssf land {task.id}", task.target, after, before)


def _perform(workspace: Workspace, move: FastForward, *command: str) -> str:
    if lock := _lasting_lock(workspace, move):
        return f"git is locked by {lock}. If no git command is running, delete that file and land again."
    workspace.ledger.save(move, WAITING)
    try:
        # Git has its own process group, so that it finishes the move even if our terminal is closed.
        env = {"GIT_REFLOG_ACTION": f"sssf land {move.id}"}
        result = WorkTree(workspace.root).attempt(*command, env=env, own_group=True)
    finally:
        has_moved = _finish_or_roll_back(workspace, move)
    return "" if has_moved else result.error or "the branch did not move"


def _lock_files(workspace: Workspace, move: FastForward) -> list[str]:
    dirs = git.locate(str(workspace.root))
    own = [f"{dirs.git_dir}/{name}.lock" for name in ("index", "HEAD", "ORIG_HEAD")] if move.staged else []
    return [*own, f"{dirs.common_dir}/{move.ref}.lock"]


def _lasting_lock(workspace: Workspace, move: FastForward) -> str:
    """An editor's `git status` takes a lock for a moment. One that stays is not ours to remove."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    lock_files = _lock_files(workspace, move)
    while (lock := next(filter(os.path.lexists, lock_files), "")) and time.monotonic() < deadline:
        time.sleep(0.05)
    return lock


def recover(workspace: Workspace) -> None:
    """After a kill: a move that was made becomes undoable, and one that was not is rolled back."""
    if not workspace.ledger.find(kind=FastForward.KIND):
        return
    with workspace.beside_runs("a landing"):
        for move in workspace.ledger.load(FastForward):
            for lock in _lock_files(workspace, move):
                locks.wait_for(lock, git.locate(str(workspace.root)), str(workspace.root))
            _finish_or_roll_back(workspace, move)


def _finish_or_roll_back(workspace: Workspace, move: FastForward) -> bool:
    """Returns whether the branch has moved. If this raises, the record stays for `recover`."""
    ledger = workspace.ledger
    has_moved = WorkTree(workspace.root).is_ancestor(move.after, move.ref)
    try:
        action = _undoable_action(workspace, move) if has_moved else None
        if not has_moved:
            _roll_back(workspace, move)
        with ledger.atomic():
            if action:
                ledger.save(action, CLOSED)
            ledger.drop(ledger.find(kind=FastForward.KIND, id=move.id))
    except EXPECTED as error:
        state = f"has not landed, but some of its files may be in {workspace.root}"
        if has_moved:
            state = "has landed, but cannot be undone yet"
        raise StoreError(f"task {move.id} {state}: {explain(error)}. Mend that, then run `sssf recover`.") from error
    return has_moved


def _entry_at(root: Path, path: str) -> Entry | None:
    """None also for a path that is reached through a link."""
    place = root / path
    return Entry.of(place.lstat()) if os.path.lexists(place) and place.parent.resolve() == place.parent else None


def _hold(workspace: Workspace, path: str) -> Entry | None:
    entry = _entry_at(workspace.root, path)
    if not entry or not entry.has_bytes:
        return entry
    return workspace.store.hold(str(workspace.root / path), workspace.algorithm, entry)


def _undoable_action(workspace: Workspace, move: FastForward) -> Action:
    dirs = git.locate(str(workspace.root))
    steps = [delta._replace(after=_hold(workspace, delta.path)) for delta in move.files]
    steps = [step for step in steps if not (step.is_folder and bool(step.old) == bool(step.new))]
    steps += move.staged
    steps.append(Delta(Kind.REF, f".git/{move.ref}", move.before, move.after, dirs))
    # After an undo nothing else refers to the commits, and undoing that undo must find them.
    history = objects.hold(workspace.store, dirs)
    steps.append(Delta(Kind.OBJECTS, ".git/objects", history, history, dirs))
    workspace.store.sync()
    return Action("land" if move.files else "fast-forward", move.run, algorithm=dirs.algorithm, steps=steps)


def _roll_back(workspace: Workspace, move: FastForward) -> None:
    """Undo what git wrote. Any other change to these paths, committed or not, is the user's and stays."""
    if not move.staged:
        return
    root = workspace.root
    tree = WorkTree(root)
    dirs = git.locate(str(root))
    committed = set(tree.differing(move.before, "HEAD"))
    staged = {delta.path: delta for delta in move.staged if delta.path not in committed}
    files = [delta for delta in move.files if delta.path not in committed]
    # Git's files go first, and unsaved: the commit has them, and a full disk needs their room.
    for delta in reversed(files):
        found = _entry_at(root, delta.path)
        if found and found.is_folder and not (delta.old and delta.old.is_folder):
            with suppress(OSError):
                (root / delta.path).rmdir()
        elif found and not _is_unchanged(workspace, delta, found) and _git_wrote(tree, staged.get(delta.path), found):
            (root / delta.path).unlink()
    wants = [delta.inverse() for delta in files if delta.old and not _entry_at(root, delta.path)]
    records = Index.on_disk(workspace.store, dirs).records()
    wants += [delta.inverse() for path, delta in staged.items() if records.get(path) == delta.after]
    # The move's own record lets this be repeated, and `sssf undo` must not bring half a landing back.
    journal = Journal(Restorer(str(root), workspace.store, dirs.algorithm), ledger=None)
    if failures := journal.apply(Action("revert", move.run), wants):
        raise StoreError(next(iter(failures.values())))


def _is_unchanged(workspace: Workspace, delta: Delta, found: Entry) -> bool:
    old = delta.old
    if not old or not old.has_bytes or (old.mode, old.size) != (found.mode, found.size):
        return False
    return old.oid == hash_path(str(workspace.root / delta.path), found.size, workspace.algorithm)


def _git_wrote(tree: WorkTree, staged: Delta | None, found: Entry) -> bool:
    """Whether the file is the version that was being landed, or the first blocks of it."""
    if not staged or staged.after is None or not found.has_bytes:
        return False
    _, _, oid, _ = str(staged.after).split()
    place = tree.root / staged.path
    if found.is_link:
        return tree.blob_id(staged.path) == oid
    if not found.size or tree.blob_id(staged.path) == oid:
        return True
    if found.size % _BLOCK_SIZE:
        return False
    content = place.read_bytes()
    ways = (("blob",), ("--filters", f"--path={staged.path}"))
    return any(encode(tree.attempt("cat-file", *way, oid).out).startswith(content) for way in ways)
