"""Phases that work in a throwaway copy while the real tree is guarded as read-only."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sssf.core.config.model import Agent
from sssf.core.engine.phase import Phase
from sssf.core.guard.change import Change, Outcome
from sssf.core.guard.copies import throwaway
from sssf.core.guard.guard import Guard
from sssf.core.guard.snapshotter import Snapshotter
from sssf.core.policy.boundary import Boundary
from sssf.core.staging.outbox import Outbox, permit_boundary


def read_only(boundary: Boundary) -> Boundary:
    return replace(boundary, writes=(), may_commit=False)


def make_copy(phase: Phase, wanted: Callable[[str, bool], bool] = lambda path, is_folder: True) -> Path:
    return phase.cleanup.enter_context(throwaway(phase.run.workspace, phase.real.snapshot, wanted))


def watch_copy(phase: Phase, copy: Path, boundary: Boundary, settle: Callable[[list[Change]], list[Change]]) -> None:
    """`settle` gives the copy's changes their outcomes when the phase closes. Their content is held by then."""
    run = phase.run
    snapshotter = Snapshotter(str(copy), run.workspace.store, None, run.config.settings.snapshot)
    phase.cleanup.callback(snapshotter.watcher.close)

    def hold_and_settle(changes: list[Change]) -> list[Change]:
        # Nothing in a copy is the user's only version, and nothing ignored in it goes anywhere.
        listed = [replace(c, lost=False) if c.in_copy else c for c in changes if not (c.in_copy and c.is_dim)]
        listed = [held(change, snapshotter) for change in listed]
        snapshotter.store.sync()
        return settle(listed)

    guard = Guard(snapshotter, snapshotter.take(boundary, run.progress), boundary, None, None)
    phase.watch_copy(guard, hold_and_settle)


def held(change: Change, snapshotter: Snapshotter) -> Change:
    """The change with its new content in the store, whatever its size, since the copy will be removed."""
    file = change.file
    if change.in_copy and change.place and not change.is_reverted and file and file.new and file.new.has_bytes:
        with suppress(FileNotFoundError):
            oid, size = snapshotter.store.put_path(change.place, snapshotter.algorithm)
            return replace(change, deltas=(file._replace(after=file.new._replace(oid=oid, size=size)),), place="")
    return change


def into_outbox(phase: Phase, agent: Agent) -> Path:
    run = phase.run
    boundary, copy = permit_boundary(run.config, agent), make_copy(phase)
    outbox = Outbox(run.workspace, run.config)
    watch_copy(phase, copy, boundary, lambda changes: outbox.take_from_copy(files_only(changes), boundary, run.id))
    return copy


def files_only(changes: list[Change]) -> list[Change]:
    """Folders in a copy go where their files go. An empty one has nothing to land."""
    return [c for c in changes if not (c.in_copy and c.file and c.file.is_folder and not c.breach)]


def outcomes_in_copy(changes: list[Change], permitted: Outcome) -> list[Change]:
    def outcome(change: Change) -> Outcome | None:
        return Outcome.REJECTED if change.breach else change.outcome if change.is_reverted else permitted

    return [replace(c, outcome=outcome(c)) if c.in_copy else c for c in files_only(changes)]
