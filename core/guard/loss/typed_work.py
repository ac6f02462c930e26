"""Under `watch`, work that was typed after the baseline, shown, and then wiped."""

import stat
from collections.abc import Iterable, Mapping

from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Entry, Kind, same
from sssf.core.base.policy.boundary import Rule
from sssf.core.guard.loss.losses import Losses
from sssf.core.guard.snapshot.differences import Differences


class TypedWork:
    """Under `watch` nothing tells the user's typing from the agent's, so any version that was held counts.

    Rewriting it is no loss. A checkout or a deletion is, until the work is there again.
    """

    def __init__(self, differences: Differences, losses: Losses, is_watching: bool) -> None:
        self._differences = differences
        self._losses = losses
        self._is_watching = is_watching
        self._held: dict[str, Entry] = {}
        self._wiped: set[str] = set()

    def note_held(self, deltas: Iterable[Delta], changes: Mapping[str, Change]) -> None:
        for delta in deltas if self._is_watching else ():
            change = changes.get(delta.path)
            entry = delta.new
            if change and _is_work(change) and entry and stat.S_ISREG(entry.mode) and entry.oid and entry.size:
                self._held[delta.path] = entry

    def forget(self, paths: Iterable[str]) -> set[str]:
        """Returns those among the paths at which work had been noted."""
        noted = self._held.keys() & paths
        self._wiped -= noted
        for path in noted:
            del self._held[path]
        return noted

    def wiped_at(self, path: str, is_breach: bool, is_as_at_baseline: bool) -> Delta | None:
        """The change from the typed version to what is there now, if that wiped it."""
        if work := self._held.get(path):
            file = Delta(Kind.FILE, path, work, self._differences.live.entry(path))
            if not is_breach and self._is_wiped(file, is_as_at_baseline):
                self._wiped.add(path)
                return file
        self._wiped.discard(path)
        return None

    def _is_wiped(self, file: Delta, is_as_at_baseline: bool) -> bool:
        if same(file.before, file.after) or (file.old and file.new and file.old.oid == file.new.oid):
            return False
        if is_as_at_baseline and file.new and file.old:
            return not self._losses.is_in_git(file.path, file.old)
        if file.path not in self._wiped and not self._losses.is_back_to_git(file.path, file.new):
            return False
        return self._losses.of_work(file, file.old).lost


def _is_work(change: Change) -> bool:
    """An agent that takes back its edit to a protected file, or clears away a stray one, loses nothing."""
    is_stray = change.verdict.breach and change.kind == "added"
    return change.verdict.rule is Rule.WRITES and not is_stray and not change.lost
