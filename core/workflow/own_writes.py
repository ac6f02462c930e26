"""What a workflow's own code writes between its phases. That is the run's work, and others' edits meanwhile are not."""

import os
import sys
from collections.abc import Callable
from typing import Self

from sssf.core.base.model.entry import ancestors
from sssf.core.base.protocol.events import Noticed
from sssf.core.base.system.process import WitnessSettings
from sssf.core.base.system.witness import notes
from sssf.core.base.text import decode
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine.commit.committer import listed
from sssf.core.engine.commit.work import uncommitted_paths
from sssf.core.engine.context import RunContext
from sssf.core.engine.copies import remove_tree, scratch_folder
from sssf.core.engine.live.checkpointer import differences
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.tree.manifest import Manifest

# The paths that the workflow's processes have written since the last call, or None if that is not known.
Heard = Callable[[], set[str] | None]
_NEVER_COMMITTED = {b".git", b"node_modules", b".venv"}


def nothing_heard() -> None:
    """Then every change between two phases counts as the workflow's, as one during a phase does as the agent's."""


class WriteLog:
    """Where the witness notes what a workflow's process writes. `settings` is None if it is not to."""

    def __init__(self, config: Config, record: RunRecord) -> None:
        self._prefix = os.path.join(config.root, "")
        with Workspace(config.root) as workspace:
            self._folder = scratch_folder(workspace)
        log = self._folder / "notes"
        log.touch(0o600)
        self._reader = notes.NoteReader(str(log))
        choices = (config.witness, record.witness, config.settings.defaults.witness)
        is_wanted = next(choice for choice in choices if choice is not None) and sys.platform == "linux"
        self.settings = WitnessSettings(str(log), [os.fsencode(config.root)], _NEVER_COMMITTED) if is_wanted else None
        self._is_absent = not is_wanted

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._reader.close()
        remove_tree(self._folder)

    def take(self) -> set[str] | None:
        paths = set()
        is_whole = True
        for (kind, _, *fields), _ in self._reader.new_notes():
            if kind in (notes.BEGAN, notes.ENDED, notes.TOUCHED) and isinstance(fields[0], bytes):
                paths.add(decode(fields[0]).removeprefix(self._prefix))
            is_whole &= kind != notes.UNHEARD
            self._is_absent |= kind == notes.ABSENT
        return paths if is_whole and not self._is_absent and not self._reader.has_gaps else None


class OwnWrites:
    def __init__(self, run: RunContext, heard: Heard) -> None:
        self._run = run
        self._heard = heard
        self._boundary = run.config.boundary(Agent(name="workflow"))
        self._before: Manifest | None = None

    def start(self) -> None:
        """The workflow's own code is about to run."""
        self._heard()
        self._before = self._run.snapshotter.take(self._boundary, self._run.progress).manifest

    def take(self) -> bool:
        """Make what it has written since `start` part of the run's work. Returns whether there was any."""
        run, record = self._run, self._run.record
        before, self._before = self._before, None
        if before is None or (heard := self._heard()) == set():
            return False
        changed = [
            delta
            for delta in differences(before, run.snapshotter.take(self._boundary).manifest)
            if heard is None or not heard.isdisjoint((delta.path, *ancestors(delta.path)))
        ]
        # An edit to one of the run's files is taken whoever made it, as a fix by hand is.
        ours = {delta.path for delta in record.uncommitted + record.provisional}
        wanted = uncommitted_paths(run.config.root) - ours if changed else set()
        work = [delta for delta in changed if delta.path in wanted and not self._boundary.is_runtime(delta.path)]
        record.accepted += work
        record.uncommitted += work
        record.own_paths += (delta.path for delta in work)
        if work and record.check_results:
            run.trace.event(run.id, "", "log", "own_writes", {"paths": [delta.path for delta in work]})
        if work:
            paths = listed(sorted(delta.path for delta in work))
            run.operator.notify(Noticed(f"Written by the workflow's own code, and part of the run's work: {paths}"))
        return bool(work)
