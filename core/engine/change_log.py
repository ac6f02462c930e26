"""A phase's changes and its breach event, in the trace and in words."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from sssf.core.guard.change import DISCARDED, Change, Outcome
from sssf.core.guard.content import describe
from sssf.core.guard.judge import NOT_HELD
from sssf.core.history.writer import PathRow, Trace
from sssf.core.policy.boundary import Boundary, Rule
from sssf.core.text import visible
from sssf.core.tree.store import Store

OPEN = "open"
LARGEST_PATCH = 256 << 10
_PATCHES_PER_PHASE = 32 << 20
# While the agent runs, a flood of breaches is recorded at once, and their diffs at the end.
_LIVE_DIFFS = 50
# SSSF's words where it has them, since its users' queries look for these.
_WORDS = {
    "restored": "rolled back",
    "removed": "deleted",
    "not_restored": "could not roll back",
    "kept": "left as-is",
    "mine": "left as-is (the operator's own edit)",
    OPEN: "not yet decided",
}


def breach_text(boundary: Boundary, rows: Iterable[tuple[str, str, bool, str]]) -> str:
    """Rows are path, outcome, whether the user's work was discarded, and any problem."""
    allowed = boundary.roots if boundary.writes is None else boundary.writes
    if allowed is None:
        scope = f"barred from {[*boundary.protected, *boundary.forbidden]}"
    else:
        scope = f"limited to {list(allowed)}" if allowed else "read-only"
    lines = []
    for path, outcome, discarded, problem in sorted(rows):
        words = _WORDS.get(outcome, outcome) + (f" ({problem})" if problem and outcome == "not_restored" else "")
        if discarded:
            words = f"{DISCARDED} (uncommitted work {'restored' if outcome == 'restored' else f'discarded; {words}'})"
        lines.append(f"  - {visible(path)} — {visible(words)}")
    return "\n".join([f"{boundary.agent} is {scope} but modified {len(lines)} path(s):", *lines])


def failure_text(boundary: Boundary, changes: list[Change], reason: str) -> str:
    rows = [(c.path, str(c.outcome), c.lost, c.problem) for c in changes if c.breach]
    lost = [f"{DISCARDED}: {visible(c.path)}" for c in changes if c.lost and not c.breach and c.stands]
    return "\n".join(filter(None, [breach_text(boundary, rows) if rows else "", reason, *lost]))


def finished(change: Change, rolled_back: bool) -> Change:
    """The change with its final outcome."""
    if change.outcome:
        return change
    lost = change.note == NOT_HELD or bool(change.problem) or (change.breach and rolled_back)
    return replace(change, outcome=Outcome.NOT_RESTORED if lost else Outcome.KEPT)


def warnings_for(changes: list[Change], run: str) -> Iterable[str]:
    for change in changes:
        if change.lost and change.outcome in (Outcome.KEPT, Outcome.WAIVED):
            command = shlex.join(["sssf", "restore", run, *["--"] * change.path.startswith("-"), change.path])
            yield f"{DISCARDED}: your uncommitted work in {change.path} was discarded. Get it back with: {command}"
        elif change.note == NOT_HELD:
            yield f"the ignored folder {change.path}/ was removed, and is not held in the snapshot"


class ChangeLog:
    def __init__(self, trace: Trace, store: Store, run: str, phase: str, name: str, boundary: Boundary) -> None:
        self._trace, self._store, self._run, self._phase, self._name = trace, store, run, phase, name
        self.boundary = boundary
        self._event: str | None = None

    def record(self, changes: list[Change], vanished: Iterable[Change] = (), final: bool = False) -> None:
        budget, rows = _PATCHES_PER_PHASE, []
        for number, change in enumerate(changes):
            rows.append(row := self._row(change, budget > 0 and (final or number < _LIVE_DIFFS)))
            budget -= len(row.diff)
        trace = self._trace
        with trace.atomic():
            if any(row.breach for row in rows):
                self.find_event()
            trace.drop_paths(self._phase, ((change.path, change.in_copy) for change in vanished))
            trace.put_paths(self._run, self._phase, rows, self._event)
            if self._event:
                self._describe(self._event)

    def find_event(self) -> None:
        self._event = self._event or self._trace.breach_of(self._run, self._phase, self._name, self.boundary.agent)

    def _describe(self, event: str) -> None:
        rows = [(row.path, row.outcome, row.discarded_work, row.note) for row in self._trace.breach_paths(event)]
        if not rows:
            self._trace.drop_breach(event)
            self._event = None
            return
        boundary = self.boundary
        limits = {"writes": boundary.writes, "protected_files": boundary.protected}
        if boundary.roots is not None:
            limits["write_roots"] = boundary.roots
        about = {"agent": boundary.agent, "error": breach_text(boundary, rows)}
        self._trace.describe_breach(event, {**about, **limits, "forbidden_globs": boundary.forbidden})

    def _row(self, change: Change, with_diff: bool) -> PathRow:
        words, patch, added, removed = [change.note], b"", None, None
        if change.secret:
            words = ["This file may hold secrets, so its diff is left out."]
        elif with_diff and change.verdict.rule is not Rule.IGNORED:
            content = describe(change, self._store)
            words = content.words
            if content.diff:
                patch, added, removed = content.diff.patch(), content.diff.added, content.diff.removed
            if len(patch) > LARGEST_PATCH:
                patch = patch[: patch.rfind(b"\n", 0, LARGEST_PATCH) + 1]
                words.append(f"Only the first {LARGEST_PATCH >> 10} KiB of the diff are kept.")
        return PathRow(
            path=change.path,
            outcome=change.outcome or OPEN,
            change=change.kind,
            rule=change.verdict.rule,
            reason=change.verdict.reason,
            breach=change.verdict.breach,
            in_copy=change.in_copy,
            discarded_work=change.lost,
            note=change.problem or " ".join(words),
            added=added,
            removed=removed,
            diff=patch,
            tool_call=change.tool,
            decided_by=change.decided_by,
        )
