"""When the rows of lost and moved files are judged again.

After any change, what looked lost may have turned up, and what was moved may have gone from there. Finding that out is
a search, for which no tool call should wait.
"""

import math
import time
from collections.abc import Collection, Iterable
from itertools import islice

from sssf.core.base.model.change import Change

# With more lost or moved files than this, only the full scan looks at them again.
_MOST_FILES = 200
# A new loss is often one half of a move, so for this many seconds its second look never waits.
_NEW_FOR = 1.0
# Long enough for the hooks that follow a write, and over before the model has answered.
_PUT_OFF_BY = 0.25
# A path that took this many seconds, as a large database does, then rests for a multiple of that.
_SLOW = 0.01
_REST = 10


class SecondLooks:
    def __init__(self) -> None:
        # When the paths that wait are to be judged, as a `time.monotonic` value.
        self.due = math.inf
        self._waiting: set[str] = set()
        self._known: set[str] = set()
        self._new_until = 0.0
        self._resting_until: dict[str, float] = {}
        # The paths whose turn it is in this look. None if it is one that puts off nothing.
        self._turn: set[str] | None = None

    def note_news(self, changes: Iterable[Change], is_full_scan: bool) -> None:
        """Something has changed. These are all the rows."""
        rows = [change for change in changes if change.lost or change.moved_to]
        if not is_full_scan and sum(len(change.deltas) for change in rows) > _MOST_FILES:
            return
        paths = {change.path for change in rows}
        if not paths <= self._known:
            self._new_until = time.monotonic() + _NEW_FOR
        self._known = paths
        self.add(paths, 0 if time.monotonic() < self._new_until else _PUT_OFF_BY)

    def add(self, paths: Collection[str], within: float = _PUT_OFF_BY) -> None:
        if paths:
            self._waiting.update(paths)
            self.due = min(self.due, time.monotonic() + within)

    def take(self, can_wait: bool) -> set[str]:
        """The paths to judge now. Of very many, the rest wait again, since a look has time for only so many."""
        paths: set[str] = set()
        if not can_wait or time.monotonic() >= self.due:
            paths = set(islice(self._waiting, _MOST_FILES if can_wait else None))
            self._waiting -= paths
            self.due = time.monotonic() + _PUT_OFF_BY if self._waiting else math.inf
        self._turn = paths if can_wait else None
        return paths

    def note_cost(self, path: str, seconds: float) -> None:
        if seconds > _SLOW:
            self._resting_until[path] = time.monotonic() + _REST * seconds
        else:
            self._resting_until.pop(path, None)

    def puts_off(self, path: str) -> bool:
        """A slow path waits for its turn, even if it has just been written."""
        if self._turn is None or path not in self._resting_until:
            return False
        rest = self._resting_until[path] - time.monotonic()
        if is_put_off := rest > 0 or path not in self._turn:
            self.add([path], max(rest, _PUT_OFF_BY))
        return is_put_off
