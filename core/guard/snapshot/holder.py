"""Copying changed files into the store during a phase, for its checkpoints."""

import os

from sssf.core.base.model.entry import Delta, Entry
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.store.tree.hashing import SMALL


class Holder:
    """Large ignored files have a budget of their own for each phase, since a database may change all day."""

    def __init__(self, snapshotter: Snapshotter, known: SnapshotFacts) -> None:
        self._snapshotter = snapshotter
        self._known = known
        self._room = snapshotter.settings.ignored_budget
        self._held: dict[str, tuple[Entry, Entry]] = {}

    def held(self, delta: Delta) -> Delta:
        """The delta with its new content in the store, or with no id if that cannot be."""
        seen = delta.new
        if not seen or not seen.has_bytes:
            return delta
        last_seen, held = self._held.get(delta.path, (None, seen))
        if seen != last_seen:
            held = self._hold(delta.path, seen)
            self._held[delta.path] = (seen, held)
        return delta if held == seen else delta._replace(after=held)

    def _hold(self, path: str, entry: Entry) -> Entry:
        snapshotter = self._snapshotter
        if snapshotter.store.has_copy(entry.oid):
            return entry
        if entry.size > SMALL and not self._known.is_judged(path):
            if entry.size > self._room or self._known.is_disposable(path):
                return entry._replace(oid="")
            self._room -= entry.size
        elif entry.size > snapshotter.settings.largest_held:
            return entry._replace(oid="")
        try:
            return snapshotter.store.hold(os.path.join(snapshotter.root, path), self._known.snapshot.algorithm, entry)
        except OSError:
            # It has gone or been locked since it was seen, and the next look will say so.
            return entry._replace(oid="")
