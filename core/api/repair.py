"""Putting things back, finishing an interrupted run, and clearing old state away."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from sssf.core.api.history import Past, root_of, run_id
from sssf.core.api.host import cards
from sssf.core.api.host.tree_writer import writer_for
from sssf.core.api.paths import path_in
from sssf.core.api.worktrees import recover_interrupted, tasks
from sssf.core.base.errors import RefusedError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.protocol.report import RunReport, Status
from sssf.core.config.model import Retention
from sssf.core.engine import orphans
from sssf.core.engine.orphans import Orphan
from sssf.core.engine.recovery import crash, losses, restoring
from sssf.core.engine.recovery.plans import Confirm, Plan, Repairer
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, actions
from sssf.core.store.state import retention
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.state.ledger import drop_damaged
from sssf.core.store.state.retention import Collection, Kept, Why

__all__ = [
    "Action",
    "CleanUp",
    "Confirm",
    "Kept",
    "Orphan",
    "Plan",
    "Why",
    "accept_losses",
    "bring_back",
    "clean_up",
    "interrupted_tasks",
    "paths_to_restore",
    "recover",
    "repairing",
    "restore",
    "undo",
    "undoable",
]


@contextmanager
def repairing(
    root: Path, holder: str, confirm: Confirm, yours: bool = False, even_if_gone: bool = False
) -> Iterator[Repairer]:
    """The right to change a work tree, through its live run if it has one.

    `holder` is what another command is told meanwhile, such as "a restore". With `yours`, a live run takes the result
    as the person's own edit.
    """
    if not root.is_dir() and not even_if_gone:
        raise RefusedError(
            f"the work tree {root} is gone. `sssf diff` still prints what its runs changed. "
            "To restore from it, make it again: a task's with `sssf reopen`, and any other with `git worktree add`."
        )
    with Workspace(root) as workspace, writer_for(workspace, holder, yours) as writer:
        yield Repairer(workspace, writer, confirm)


def undoable(root: Path) -> list[Action]:
    """Newest first."""
    with Workspace(root) as workspace:
        return actions(workspace.ledger)[::-1]


def undo(root: Path, confirm: Confirm, action: str = "") -> Plan:
    recover_interrupted(root)
    with repairing(root, "an undo", confirm) as repairer:
        return restoring.undo(repairer, action)


def paths_to_restore(root: Path, run: str, typed: Sequence[str]) -> list[str]:
    """Each starts in the current folder. But a warning names a loss from the root, so that works in any folder."""
    paths = [path_in(root, path) for path in typed]
    if paths == list(typed):
        return paths
    run = run_id(root, run)
    with closing(Past(root).open()) as history:
        changes = [change for phase in history.phases(run) for change in history.changes(phase["phase_id"])]
    changed = {change.path for change in changes}
    lost = {change.path for change in changes if change.discarded_work}
    return [text if text in lost and path not in changed else path for text, path in zip(typed, paths, strict=True)]


def _lost_in(root: Path, run: str) -> list[str]:
    with closing(Past(root).open()) as history:
        return [row.path for phase in history.phases(run) for row in history.changes(phase["phase_id"]) if row.is_lost]


def restore(root: Path, run: str, paths: Sequence[str], confirm: Confirm, only_lost: bool = False) -> Plan:
    """Restore in the work tree where the run worked, which may be another of the repository's."""
    run = run_id(root, run)
    there = root_of(root, run)
    if not there.is_dir() and not paths:
        # What a task destroyed elsewhere outlives its worktree.
        paths = [path for path in _lost_in(root, run) if os.path.isabs(path)]
    is_outside = bool(paths) and all(map(os.path.isabs, paths))
    with repairing(there, "a restore", confirm, yours=True, even_if_gone=is_outside) as repairer:
        return restoring.restore(repairer, run, paths, only_lost, is_elsewhere=there != root)


def bring_back(root: Path, run: str, phase: str, path: str, confirm: Confirm) -> Plan:
    """The agent's version of a path that was reverted."""
    with repairing(root_of(root, run), "a restore", confirm) as repairer:
        return restoring.bring_back(repairer, phase, path)


def accept_losses(root: Path, run: str, phase: str, paths: Sequence[str]) -> None:
    with Workspace(root_of(root, run)) as workspace:
        losses.accept_losses(workspace, run, phase, paths)


def interrupted_tasks(root: Path) -> list[str]:
    """The ids of those whose worktrees wait for a recovery."""
    found = []
    for task in tasks(root):
        if Path(task.worktree, ".git").exists():
            with Workspace(Path(task.worktree)) as workspace:
                if workspace.is_interrupted():
                    found.append(task.id)
    return found


def recover(root: Path, confirm: crash.Confirm, keep: bool, run: str = "") -> list[RunReport]:
    """Here, or in the work tree where `run` worked."""
    there = root_of(root, run_id(root, run)) if run else root
    if not there.is_dir():
        raise RefusedError(f"the work tree {there} is gone, so there is nothing to recover")
    with Workspace(there) as workspace:
        reports = crash.recover(workspace, confirm, keep)
    cards.clear_away_stale()
    landings = [] if keep else recover_interrupted(root)
    return reports or [RunReport(task, Status.INTERRUPTED) for task in landings[:1]]


@dataclass(frozen=True)
class CleanUp:
    """`damaged` names the records that were dropped because they could not be read."""

    state: Path
    trace: Path
    collection: Collection
    orphans: list[Orphan]
    damaged: list[str]


def clean_up(root: Path, limits: Retention, lost: bool = False, gone: bool = False, damaged: bool = False) -> CleanUp:
    with Workspace(root) as workspace, workspace.exclusive("a clean-up", recovering=True):
        dropped = drop_damaged(workspace.ledger) if damaged else []
        pinning = workspace.ledger.load(PhaseRecord) if lost else []
        collection = retention.collect(workspace, limits, lost)
        # What cannot come back any more must not go on being offered.
        for record in pinning:
            if record.lost and record.run in collection.dropped:
                losses.accept_losses(workspace, record.run, record.id, record.lost)
        found = orphans.collect(workspace, limits, gone, lost)
        return CleanUp(workspace.state, workspace.trace_path, collection, found, dropped)
