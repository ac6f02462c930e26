"""Work that outlived the agent's last write, and has gone since, was taken by someone else. That is no loss."""

import os
from typing import NamedTuple

from sssf.core.base.model.entry import Delta, Entry, same
from sssf.core.guard.authors.steps import Step
from sssf.core.guard.judge import Fate
from sssf.core.guard.loss.as_left import BY_SOMEONE_ELSE
from sssf.core.guard.loss.similarity import LARGEST_TEXT
from sssf.core.guard.scanner import Scanner
from sssf.core.store.tree.held import entry_at


class _Sighting(NamedTuple):
    """What a look found at a path and at the one that its work went to, when nothing was lost.

    `writes` has the order of the last write to each, if the work is known to have outlived those.
    """

    versions: dict[str, Entry | None]
    writes: dict[str, int]

    def follows(self, last: dict[str, Step | None]) -> bool:
        """Whether the agent has written no more since. A write may end, or be heard, only after the look."""
        return last.keys() == self.versions.keys() and all(
            step and (self.writes.get(place) == step.order or step.has_left(self.versions[place]))
            for place, step in last.items()
        )


class Sightings:
    """A version is read from where its fate was: the tree's from the last scan, unless `reads_disk`."""

    def __init__(self, scanner: Scanner, reads_disk: bool = False) -> None:
        self._reads_disk = reads_disk
        self._authors = scanner.authors
        self._scope = scanner.scope
        self._differences = scanner.differences
        self._last: dict[str, _Sighting] = {}

    def review(self, file: Delta, fate: Fate) -> Fate:
        """Call with each fate that is found for a file of the tree."""
        if self.went_later(file.path, fate, fate.moved_to or file.path):
            return Fate(BY_SOMEONE_ELSE, replaced_ignored=self._scope.facts(file.path).ignored)
        return fate

    def went_later(self, path: str, fate: Fate, home: str) -> bool:
        """Whether it is lost through someone else. Call with each fate, and if that is no loss, where the work is."""
        earlier = self._last.pop(path, None)
        places = earlier.versions if fate.lost and earlier else {path, home}
        versions = {place: self._version_at(place) for place in places}
        last = {place: self._authors.last_finished_write(place) for place in places} if earlier else {}
        is_unwritten = bool(earlier and earlier.follows(last))
        if not fate.lost:
            # A live look takes a larger file on trust.
            if (seen := versions[home]) and seen.size <= LARGEST_TEXT:
                writes = {place: step.order for place, step in last.items() if step and is_unwritten}
                self._last[path] = _Sighting(versions, writes)
        elif earlier and is_unwritten and not all(same(earlier.versions[each], versions[each]) for each in places):
            self._last[path] = earlier
            return True
        return False

    def _version_at(self, path: str) -> Entry | None:
        if self._reads_disk or os.path.isabs(path):
            return entry_at(os.path.join(self._scope.root, path))
        return self._differences.live.entry(path)
