"""Edits that are refused before they land."""

import os
from pathlib import Path

from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.model.entry import ancestors
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.engine.live.view import LiveView
from sssf.core.guard.guard import Guard

_ADVICE = (
    "Nothing of this call was written. Do not reach that file another way, such as through the shell: the change would"
    " be seen and rolled back. If the task needs it, say so, and the operator can allow it."
)


def paths_within(guard: Guard, places: list[Path]) -> list[str]:
    root = Path(os.path.realpath(guard.snapshotter.root))
    return list(dict.fromkeys(str(place.relative_to(root)) for place in places if root in place.parents))


def _foreseen_breach(guard: Guard, path: str) -> Verdict | None:
    """What the scan would say of a write to this path, if it would be a breach."""
    for folder in reversed(list(ancestors(path))):
        if folder.rpartition("/")[2] == ".git":
            return Verdict(Rule.GIT, True, "git's own state")
        known = guard.snapshotter.live.get(folder)
        if known.closed if known else guard.scope.closed(folder):
            return None
    verdict = guard.boundary.judge(path, guard.scope.facts(path))
    return verdict if verdict.breach else None


def blocked_by(view: LiveView, places: list[Path], label: str) -> list[Change]:
    """A row for each path that the call may not write. It is no breach, since nothing happened."""
    rows = []
    for guard in view.guards:
        for path in paths_within(guard, places):
            if verdict := _foreseen_breach(guard, path):
                place = os.path.join(guard.snapshotter.root, path)
                row = Change(
                    path=path,
                    deltas=(),
                    verdict=verdict._replace(breach=False),
                    place=place if os.path.lexists(place) else "",
                    in_copy=guard.in_copy,
                    note=f"Refused before it was written: {verdict.reason}.",
                    calls=(label,),
                    outcome=Outcome.BLOCKED,
                    blocked=True,
                )
                rows.append(row)
    return rows


def refusal(rows: list[Change], allowed: str) -> str:
    """Tell the model why its edit was blocked, and where it may write."""
    reasons = "; ".join(f"{row.path} ({row.verdict.reason})" for row in rows)
    return f"sssf blocked this edit to {reasons}. You may write: {allowed}. {_ADVICE}"
