"""Finding uncommitted lines that have left their file for others, as when a module is split."""

import os
from contextlib import suppress
from functools import lru_cache

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.policy.boundary import Rule
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.loss.similarity import telling_lines
from sssf.core.guard.snapshot.differences import Differences
from sssf.core.guard.snapshot.scope import Knowledge
from sssf.core.store.tree.store import Store

# Beyond this many changed files it is no refactoring, and the search would stall the live view.
_MOST_CHANGED = 100
_LARGEST = 256 << 10
# A line or two, such as an import, may well be written elsewhere by chance.
_FEWEST_MOVED = 3


def _is_small_file(entry: Entry | None) -> bool:
    return bool(entry and entry.has_bytes and not entry.is_link and entry.oid and entry.size <= _LARGEST)


class Extractions:
    def __init__(self, origin: Knowledge, differences: Differences, store: Store) -> None:
        self._origin = origin
        self._differences = differences
        self._store = store
        self._gained = lru_cache(maxsize=_MOST_CHANGED)(self._read_gained)

    def destination(self, file: Delta, work: Entry, committed: str | None) -> str:
        """The file that took the most of the user's lines, if over half of them are still somewhere."""
        if not _is_small_file(work) or len(self._differences.files) > _MOST_CHANGED:
            return ""
        with suppress(*EXPECTED):
            gains = {path: self._gained(delta) for path, delta in self._differences.files.items() if path != file.path}
            if not any(gains.values()):
                return ""
            own = self._held_lines(work.oid) - self._held_lines(committed)
            taken = {path: own & lines for path, lines in gains.items()}
            stayed = own & self._lines_on_disk(file.path) if _is_small_file(file.new) else set()
            most = max(taken, key=lambda path: len(taken[path]))
            if len(taken[most]) >= _FEWEST_MOVED and 2 * len(stayed.union(*taken.values())) > len(own):
                return most
        return ""

    def _is_source(self, path: str) -> bool:
        """A backup or a log that git ignores is no new home."""
        facts = self._origin.facts(path)
        rule = self._origin.boundary.judge(path, facts).rule
        return not facts.ignored and rule not in (Rule.IGNORED, Rule.RUNTIME)

    def _read_gained(self, delta: Delta) -> set[bytes]:
        if not _is_small_file(delta.new) or not self._is_source(delta.path):
            return set()
        had = delta.old.oid if delta.old and delta.old.has_bytes else None
        return self._lines_on_disk(delta.path) - self._held_lines(had)

    def _held_lines(self, oid: str | None) -> set[bytes]:
        return telling_lines(self._store.read(oid)) if oid else set()

    def _lines_on_disk(self, path: str) -> set[bytes]:
        return telling_lines(read_start(os.path.join(self._origin.root, path), _LARGEST))
