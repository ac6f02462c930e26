"""A guard on a real repository, with no run around it."""

import subprocess
from contextlib import contextmanager

from sssf.core.config.loading import Config
from sssf.core.engine.workspace import Workspace
from sssf.core.guard import reverting
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.guard.snapshot.snapshotter import Snapshotter


@contextmanager
def guarding(repo, agent="reader"):
    config = Config.load(repo.root)
    boundary = config.boundary(config.agent(agent))
    with Workspace(repo.root) as workspace:
        snapshotter = Snapshotter(str(repo.root), workspace.store, workspace.archive, config.settings.snapshot)
        try:
            yield Guard(snapshotter, snapshotter.take(boundary), boundary, workspace.ledger)
        finally:
            snapshotter.watcher.close()


def roll_back(guard):
    """The verdict: every change by its path, once the breaches have been put back."""
    guard.rescan()
    reverting.revert(guard, lambda change: change.is_open_breach, Action("revert"), "test")
    assert not guard.breaches, [(change.path, change.problem) for change in guard.breaches]
    return {change.path: change for change in guard.changes}


def judged(repo, script, agent="reader"):
    with guarding(repo, agent) as guard:
        repo.sh(script)
        return roll_back(guard)


def breaches(changes):
    return {path for path, change in changes.items() if change.breach}


def lost(changes):
    return {path for path, change in changes.items() if change.lost}


def is_sound(repo):
    return subprocess.run(["git", "fsck"], cwd=repo.root, capture_output=True).returncode == 0
