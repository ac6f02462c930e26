"""Running a command on the tree as it was at a checkpoint, in a copy that has the work tree's installed packages."""

import os
import select
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sssf.core.base.errors import StoreError
from sssf.core.base.model.entry import ancestors, compose
from sssf.core.base.system.git import user as user_git
from sssf.core.base.system.process import ProcessTree, RunningCommand
from sssf.core.base.text import decode
from sssf.core.config.loading import Config
from sssf.core.engine.confinement import Confinement, Launch
from sssf.core.engine.copies import remove_tree, throwaway
from sssf.core.engine.output import Tail
from sssf.core.engine.process_loop import Limits, ProcessLoop, TimedOut, never
from sssf.core.engine.recovery.rewinding import to_now
from sssf.core.engine.scratch_copy import ignored_folders
from sssf.core.engine.spec import PhaseSpec
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, Journal
from sssf.core.sandbox.availability import fence_problem
from sssf.core.sandbox.copy_view import CopyView
from sssf.core.store.state import locks
from sssf.core.store.state.checkpoints import Checkpoint, between
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.tree.restore import Restorer


class PastTrees:
    """Each try gets a fresh copy. Ignored folders are as they are now, and what a try writes there stays for the next.

    Where bubblewrap works, the copy `is_in_place`: a command sees it at the work tree's own path.
    """

    def __init__(self, workspace: Workspace, config: Config, timeline: Sequence[Checkpoint], stack: ExitStack) -> None:
        self._workspace = workspace
        self._timeline = timeline
        folder = stack.enter_context(_own_folder(workspace))
        since_the_run, guard = to_now(workspace, timeline, len(timeline))
        self._back_to_the_run = [delta.inverse() for delta in since_the_run]
        now = replace(guard.snapshot, manifest=guard.snapshotter.live)
        self.copy = stack.enter_context(throwaway(workspace, now, lambda path, is_folder: True, folder))
        self._view = CopyView(workspace.root, self.copy)
        self._borrowed = set(ignored_folders(now, guard.boundary))
        self.is_in_place = not fence_problem()
        self._view.borrow(sorted(self._borrowed), overlays=None if self.is_in_place else False)
        if not self.is_in_place:
            self._view.link_borrowed()
        self._fresh = self.copy.with_name(f"{self.copy.name}.fresh")
        self.copy.rename(self._fresh)
        record = workspace.ledger.get(RunRecord, timeline[0].run)
        self._confinement = stack.enter_context(
            closing(Confinement(workspace, config, record.fence if record else None))
        )
        if self.is_in_place:
            stack.enter_context(self._confinement.showing(self._view))
        self._spec = PhaseSpec(name="bisect", boundary=guard.boundary, kind="code")

    @property
    def unwritable(self) -> list[str]:
        """The ignored folders that were too big to copy."""
        return self._view.read_only

    def check_out(self, number: int) -> None:
        remove_tree(self.copy)
        copied = subprocess.run(["cp", "-a", self._fresh, self.copy], capture_output=True)
        if copied.returncode:
            raise StoreError(f"the tree could not be copied: {decode(copied.stderr).strip()[-300:]}")
        deltas = compose([*self._back_to_the_run, *between(self._timeline, len(self._timeline), number)])
        wants = [delta for delta in deltas if self._is_copied(delta.path)]
        restorer = Restorer(str(self.copy), self._workspace.store, self._workspace.algorithm)
        if failures := Journal(restorer, None).apply(Action("bisect"), wants):
            key, reason = next(iter(failures.items()))
            raise StoreError(f"{key.partition(':')[2]} cannot be had as it was at checkpoint {number}: {reason}")
        # A build tool goes by times, and what it built for another checkpoint is still in its ignored folder.
        for delta in (*self._back_to_the_run, *(step for each in self._timeline for step in each.steps)):
            with suppress(OSError):
                if self._is_copied(delta.path) and (self.copy / delta.path).resolve().is_relative_to(self.copy):
                    os.utime(self.copy / delta.path)

    def _is_copied(self, path: str) -> bool:
        return self._borrowed.isdisjoint((path, *ancestors(path))) and "/.git/" not in f"/{path}/"

    def run(self, command: Sequence[str], folder: Path, seconds: float) -> tuple[int | None, str]:
        """The exit status, or None if it timed out, and the end of its output. `folder` is one of the work tree's."""
        cwd = self.copy / folder.relative_to(self._workspace.root)
        cwd.mkdir(parents=True, exist_ok=True)
        launch = self._confinement.wrap(self._spec, Launch(command, str(cwd), user_git.environment()))
        running = RunningCommand(ProcessTree.new(), launch.argv, launch.cwd, launch.env, b"")
        output = Tail(4000)

        def wait(descriptors: list[int], longest: float) -> set[int]:
            return set(select.select(descriptors, [], [], longest)[0])

        loop = ProcessLoop(lambda event: None, wait, never)
        try:
            status = loop.follow(running, Limits(seconds), lambda chunk, _: output.add(chunk), never, lambda _: False)
        except TimedOut:
            status = None
        return status, output.text


@contextmanager
def _own_folder(workspace: Workspace) -> Iterator[Path]:
    """Retention may clear the usual folder of copies whenever no run is live. What a kill left here goes now."""
    folder = workspace.state / "bisect"
    folder.mkdir(exist_ok=True)
    with locks.holding(folder, "a bisect"):
        remove_tree(folder / "copies")
        (folder / "copies").mkdir()
        yield folder / "copies"
