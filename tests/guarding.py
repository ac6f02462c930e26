"""A guard over a real repository, driven directly."""

import math
from contextlib import contextmanager

from sssf.core.base.policy.boundary import Boundary
from sssf.core.config.model import SnapshotSettings
from sssf.core.engine.workspace import Workspace
from sssf.core.guard import reverting
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.guard.options import GuardOptions, Mode
from sssf.core.guard.snapshot.snapshotter import Snapshotter

ANYONE = Boundary("anyone")
READER = Boundary("reader", writes=())
IGNORING = (
    "printf '%s\\n' '*.db' '*.db-*' '*.o' data/ vendor/ build/ logs/ node_modules/ plan.md >> .git/info/exclude\n"
)
DIRTY = "seq -f 'total_%g = price * 2' 40 >> lib/tax.py"
DATA = "mkdir -p data/a/target; echo one > data/a/1.csv; echo two > data/a/target/2.csv; echo l > data/3.log"


@contextmanager
def guarded(repo, boundary=ANYONE, watching=False, settings=None, **limits):
    with Workspace(repo.root) as workspace:
        snapshotter = Snapshotter(
            str(repo.root), workspace.store, workspace.archive, settings or SnapshotSettings(**limits)
        )
        try:
            yield Guard(
                snapshotter,
                snapshotter.take(boundary),
                boundary,
                workspace.ledger,
                GuardOptions(Mode.WATCH if watching else Mode.RUN),
            )
        finally:
            snapshotter.watcher.close()


def lost(guard):
    return sorted(path for path, change in guard.open.items() if change.lost)


def revert(guard, wanted=lambda change: change.is_open_breach, **more):
    """Returns the action, and each problem by its path."""
    action = Action("revert")
    results = reverting.revert(guard, wanted, action, "test", **more)
    return action, {change.path: change.problem for change in results if change.problem}


def lost_after(repo, does, boundary=ANYONE):
    """The paths that a script loses. The live view and the full scan must agree on them."""
    with guarded(repo, boundary) as guard:
        repo.sh(does)
        refresh_fully(guard)
        live = lost(guard)
        guard.rescan()
        assert lost(guard) == live
        return live


def refresh_fully(guard):
    guard.refresh(everywhere=not guard.snapshotter.watcher.is_exact)
    while guard.has_work_left or guard.second_looks.due < math.inf:
        guard.second_looks.due = 0
        guard.refresh(losses_can_wait=True)
