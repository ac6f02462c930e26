"""Under `watch`, work that was typed after the baseline, shown, and then wiped."""

import stat
from collections.abc import Iterable, Mapping
from dataclasses import replace

from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Entry, Kind, same
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.guard.loss.lost import Losses
from sssf.core.guard.snapshot.differences import Differences

_WIPED = "What was written here since the baseline has been wiped."
_ALLOWED = Verdict(Rule.WRITES, False, "as it was at the baseline")


class TypedWork:
    """Nothing tells the user's typing from the agent's, so any held version counts.

    Rewriting it is no loss. A checkout or a deletion is, until the work is there again.
    """

    def __init__(self, root: str, differences: Differences, losses: Losses) -> None:
        self._root = root
        self._differences = differences
        self._losses = losses
        self._held: dict[str, Entry] = {}
        self._wiped: set[str] = set()

    def note_held(self, deltas: Iterable[Delta], changes: Mapping[str, Change]) -> None:
        for delta in deltas:
            change = changes.get(delta.path)
            entry = delta.new
            if change and _is_work(change) and entry and stat.S_ISREG(entry.mode) and entry.oid and entry.size:
                self._held[delta.path] = entry

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._held.pop(path, None)
            self._wiped.discard(path)

    def judge(self, path: str, change: Change | None) -> Change | None:
        """`change` is the path as judged against the baseline."""
        work = self._held.get(path)
        if not work or (change and change.verdict.breach):
            self._wiped.discard(path)
            return change
        now = self._differences.live.entry(path)
        file = Delta(Kind.FILE, path, work, now)
        if not self._is_wiped(file, is_as_at_baseline=not (change and change.file)):
            self._wiped.discard(path)
            return change
        self._wiped.add(path)
        if change:
            others = (delta for delta in change.deltas if delta.kind is not Kind.FILE)
            return replace(change, deltas=(file, *others), lost=True, note=_WIPED)
        return Change(path, (file,), _ALLOWED, f"{self._root}/{path}", lost=True, note=_WIPED)

    def _is_wiped(self, file: Delta, is_as_at_baseline: bool) -> bool:
        if same(file.before, file.after) or (file.old and file.new and file.old.oid == file.new.oid):
            return False
        if is_as_at_baseline and file.new:
            return True
        if file.path not in self._wiped and not self._losses.is_back_to_git(file.path, file.new):
            return False
        return bool(self._losses.of_work(file, adopted=True).loss)


def _is_work(change: Change) -> bool:
    """An agent that takes back its edit to a protected file, or clears away a stray one, loses nothing."""
    is_stray = change.verdict.breach and change.kind == "added"
    return change.verdict.rule is Rule.WRITES and not is_stray and not change.lost
