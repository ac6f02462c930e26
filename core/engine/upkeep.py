"""Retention as it is applied by itself, at the end of a run."""

import time

from sssf.core.config.model import Retention
from sssf.core.engine import orphans
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state import locks, retention

_DAY = 86_400


def after_run(workspace: Workspace, limits: Retention, run: str) -> None:
    """Call with the work tree's lock. Of runs that share it, the last to end does this."""
    with locks.if_alone(workspace.state, locks.run_holder(run)) as is_alone:
        if is_alone and retention.is_due(workspace, limits):
            retention.collect(workspace, limits, spare=run)
    # Worktrees that are gone start no runs, so the others see to their state.
    stamp = workspace.shared / "gone-worktrees-checked"
    if not stamp.exists():
        stamp.touch()
    elif time.time() - stamp.stat().st_mtime > min(1, limits.max_age_days) * _DAY:
        stamp.touch()
        orphans.collect_own(workspace, limits)
