"""Phases that work in a throwaway copy while the real tree is guarded as read-only."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.system.git import user as user_git
from sssf.core.engine.confinement import Launch
from sssf.core.engine.copies import throwaway
from sssf.core.engine.data_folder import data_folder
from sssf.core.engine.phase import Phase, Settle
from sssf.core.guard.guard import Guard
from sssf.core.guard.options import GuardOptions, Mode
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.sandbox.availability import fence_problem
from sssf.core.sandbox.copy_view import CopyView, holds_packages
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.manifest import Closed

# There can be hundreds, and each is made again when it is missing.
_NOT_WORTH_A_MOUNT = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")

# Makes the copy in which a phase's agent works, and returns its folder.
OpenCopy = Callable[[Phase], Path]


def read_only(boundary: Boundary) -> Boundary:
    return replace(boundary, writes=(), may_commit=False)


def make_copy(phase: Phase, wanted: Callable[[str, bool], bool] = lambda path, is_folder: True) -> Path:
    return phase.cleanup.enter_context(throwaway(phase.run.workspace, phase.real.snapshot, wanted))


def ignored_folders(snapshot: Snapshot, boundary: Boundary) -> list[str]:
    """The ignored folders that a copy lacks, and can borrow from the work tree."""
    found = []
    for path, folder in snapshot.manifest.items():
        above, _, name = path.rpartition("/")
        is_ignored = path in snapshot.data or folder.closed in (Closed.IGNORED, Closed.NOISE)
        is_outermost = is_ignored and not snapshot.in_data(above)
        if is_outermost and name not in _NOT_WORTH_A_MOUNT and not boundary.is_runtime(path):
            found.append(path)
    return found


def borrow(phase: Phase, view: CopyView, folders: list[str]) -> None:
    view.borrow(folders)
    if view.read_only:
        advice = "With bubblewrap 0.11 or later they need no copying."
        phase.warn(f"too big to copy, so read-only in this phase: {', '.join(view.read_only)}. {advice}")


def work_in_copy(phase: Phase, boundary: Boundary, settle: Settle) -> Path:
    """From now on the phase's commands see the copy at the project's real path, if this machine can show it there."""
    config = phase.run.config
    copy = make_copy(phase)
    ignored = ignored_folders(phase.real.snapshot, phase.real.boundary)
    if problem := fence_problem():
        examples = ", ".join(sorted(ignored, key=lambda name: not holds_packages(config.root / name))[:5])
        lacking = f"It lacks ignored folders, such as {examples}. " if ignored else ""
        phase.warn(
            f"the copy is not at the project's real path. {lacking}An editable install still imports the real tree,"
            f" so tests can pass on code that is broken in the copy. The cause: {problem}"
        )
    else:
        view = CopyView(config.root, copy)
        borrow(phase, view, ignored)
        if (data_dir := data_folder(config)).is_relative_to(config.root):
            view.share(str(data_dir.relative_to(config.root)))
        phase.cleanup.enter_context(phase.run.confinement.showing(view))
    watch_copy(phase, copy, boundary, settle)
    return copy


def watch_copy(phase: Phase, copy: Path, boundary: Boundary, settle: Settle) -> None:
    """`settle` gives the copy's changes their outcomes when the phase closes. Their content is held by then."""
    run = phase.run
    snapshotter = Snapshotter(str(copy), run.workspace.store, None, run.config.settings.snapshot)
    phase.cleanup.callback(snapshotter.watcher.close)

    def hold_and_settle(changes: list[Change]) -> list[Change]:
        # Nothing that is ignored in a copy goes anywhere.
        listed = [held(change, snapshotter) for change in changes if not (change.in_copy and change.is_incidental)]
        snapshotter.store.sync()
        return settle(listed)

    guard = Guard(snapshotter, snapshotter.take(boundary, run.progress), boundary, None, GuardOptions(Mode.COPY))
    phase.watch_copy(guard, hold_and_settle)


def held(change: Change, snapshotter: Snapshotter) -> Change:
    """The change with its new content in the store, whatever its size, since the copy will be removed."""
    file = change.file
    if change.in_copy and change.place and not change.is_reverted and file and file.new and file.new.has_bytes:
        with suppress(FileNotFoundError):
            new = snapshotter.store.hold(change.place, snapshotter.algorithm, file.new)
            return replace(change, deltas=(file._replace(after=new),), place="")
    return change


def files_only(changes: list[Change]) -> list[Change]:
    """Folders in a copy go where their files go. An empty one has nothing to land."""
    return [c for c in changes if not (c.in_copy and c.file and c.file.is_folder and not c.breach)]


def outcomes_in_copy(changes: list[Change], permitted: Outcome) -> list[Change]:
    def outcome(change: Change) -> Outcome | None:
        if change.breach:
            return Outcome.REJECTED
        return change.outcome if change.is_reverted else permitted

    return [replace(c, outcome=outcome(c)) if c.in_copy else c for c in files_only(changes)]


def launch_of(phase: Phase, command: Sequence[str], folder: Path, open_copy: OpenCopy | None) -> Launch:
    """How to start a command that was typed in `folder`: there, or at the same place in a copy."""
    if not open_copy:
        return Launch(command, str(folder), dict(os.environ))
    cwd = open_copy(phase) / folder.relative_to(phase.run.config.root)
    program, *arguments = command
    if "/" in program and not (cwd / program).exists():
        program = str(folder / program)
    return Launch([program, *arguments], str(cwd), user_git.environment())
