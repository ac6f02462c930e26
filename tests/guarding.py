"""A guard over a real repository, driven directly."""

from contextlib import contextmanager

from sssf.core.base.policy.boundary import Boundary
from sssf.core.engine.workspace import Workspace
from sssf.core.guard import reverting
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.guard.options import GuardOptions, Mode
from sssf.core.guard.snapshot.limits import DefaultLimits
from sssf.core.guard.snapshot.snapshotter import Snapshotter

ANYONE = Boundary("anyone")
READER = Boundary("reader", writes=())


@contextmanager
def guarded(repo, boundary=ANYONE, watching=False, **limits):
    with Workspace(repo.root) as workspace:
        snapshotter = Snapshotter(str(repo.root), workspace.store, workspace.archive, DefaultLimits(**limits))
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
