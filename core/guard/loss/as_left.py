"""Finding work in a file as the agent left it, which the witness held, once someone else has changed that file."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Entry, Value
from sssf.core.guard.authors.steps import UNKNOWN, Step, Unknown
from sssf.core.guard.loss.archives import is_regular
from sssf.core.guard.loss.similarity import lines_of, what_is_gone, what_is_gone_or_undone
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.scope import history_folder

BY_SOMEONE_ELSE = "What the agent left of your work here, someone else has since changed or removed."
_MOST_COMPARED = 10
# Writes that end this close together, in nanoseconds, are one move: a copy, and the removal of its original.
_ONE_MOVE = 500_000_000


class _Version(NamedTuple):
    """A file as one of the agent's writes found or left it."""

    path: str
    entry: Entry
    write: Step


class _Versions:
    def __init__(self, versions: Iterable[_Version]) -> None:
        self._by_size = sorted(versions, key=_size)
        self._by_name: dict[str | int, list[_Version]] = {}
        for version in self._by_size:
            for name in (version.path, version.entry.inode):
                self._by_name.setdefault(name, []).append(version)

    def likely(self, size: int, *names: str | int) -> Iterator[_Version]:
        """The last few that have one of these paths or inodes, and then those nearest to this size."""
        for name in names:
            yield from sorted(self._by_name.get(name, ()), key=lambda each: -each.write.order)[:_MOST_COMPARED]
        middle = bisect_left(self._by_size, size, key=_size)
        yield from self._by_size[max(0, middle - _MOST_COMPARED) : middle + _MOST_COMPARED]


class AsLeft:
    """Work is not lost through the agent if, the last time that it touched that work, it left it whole."""

    def __init__(self, scanner: Scanner) -> None:
        self._authors = scanner.authors
        self._differences = scanner.differences
        self._store = scanner.snapshotter.store
        self._spared: set[str] = set()

    def begin_look(self) -> set[str]:
        """Returns the paths to judge again. That someone else may have been the agent, in a write not yet heard of."""
        for name in ("_left", "_found"):
            self.__dict__.pop(name, None)
        paths, self._spared = self._spared, set()
        return paths

    def has(self, path: str, work: Entry, committed: list[str | None]) -> bool:
        """Whether the agent left this version of the user's whole, at its own path or at another."""
        with suppress(*EXPECTED):
            for left in self._left.likely(work.size, work.inode, path) if is_regular(work) else ():
                if self._holds(left, path, work, committed) and not any(
                    self._holds(found, path, work, committed) or self._took_the_rest(found, path, work, committed)
                    for found in self._found_after(left, path)
                ):
                    self._spared.add(path)
                    return True
        return False

    def _holds(self, version: _Version, path: str, work: Entry, committed: list[str | None]) -> bool:
        # A file that was only renamed need not be small enough to have been held.
        if version.entry.fingerprint == work.fingerprint:
            return True
        assert self._authors.evidence
        if not (oid := self._authors.evidence.with_content(version.entry).oid) or oid in committed:
            return False
        text, held = self._store.read(work.oid), self._store.read(oid)
        if not work.mtime:
            # It was put together from several of the user's versions, and any of them may be the one that is gone.
            return set(lines_of(text)) <= set(lines_of(held))
        if version.path != path:
            # A line or two may be in any file by chance, so another must have the committed ones too.
            return not what_is_gone(text, held)
        return not what_is_gone_or_undone(text, held, *map(self._store.read_or_empty, committed))

    def _took_the_rest(self, found: _Version, path: str, work: Entry, committed: list[str | None]) -> bool:
        """Whether the write that found only a part of the work at its own path went on to wipe that."""
        evidence, after = self._authors.evidence, found.write.after
        if not evidence or found.path != path or after is UNKNOWN:
            return False
        found_id = evidence.with_content(found.entry).oid
        left_id = evidence.with_content(after).oid if isinstance(after, Entry) else None
        if "" in (found_id, left_id):
            return False
        present = set(lines_of(self._store.read(found_id)))
        rest = b"\n".join(line for line in lines_of(self._store.read(work.oid)) if line in present)
        base = b"\n".join(map(self._store.read_or_empty, committed))
        return bool(what_is_gone(rest, self._store.read_or_empty(left_id), base))

    def _found_after(self, left: _Version, path: str) -> Iterator[_Version]:
        """What the agent met later: at the work's own path, or wherever someone else has written since."""
        for found in self._found.likely(left.entry.size, left.entry.inode, left.path, path):
            if found.write.order <= left.write.order:
                continue
            is_late = not found.write.ended or found.write.ended > left.write.ended + _ONE_MOVE
            if found.entry.ctime > left.entry.ctime or found.path == left.path or (found.path == path and is_late):
                yield found

    @cached_property
    def _left(self) -> _Versions:
        """The versions of the agent's that someone else went on to change."""
        left = []
        for path, steps in self._histories():
            for step, later in pairwise(steps):
                if later.unheard is Author.OTHER and (version := _left_unless_still(path, step, later.before)):
                    left.append(version)
            last = _left_unless_still(path, steps[-1], self._differences.live.entry(path))
            if last and self._authors.last_finished_write(path) is last.write:
                left.append(last)
        return _Versions(left)

    @cached_property
    def _found(self) -> _Versions:
        return _Versions(
            _Version(path, step.before, step)
            for path, steps in self._histories()
            for step in steps
            if isinstance(step.before, Entry) and is_regular(step.before)
        )

    def _histories(self) -> Iterator[tuple[str, list[Step]]]:
        heard = self._authors.evidence.heard if self._authors.evidence else {}
        return ((path, steps) for path, steps in heard.items() if isinstance(path, str) and not history_folder(path))


def _left_unless_still(path: str, write: Step, later: Value | Unknown) -> _Version | None:
    """The file that this write left, unless that is still what was there `later`."""
    if (
        isinstance(write.after, Entry)
        and is_regular(write.after)
        and later is not UNKNOWN
        and not write.has_left(later)
    ):
        return _Version(path, write.after, write)
    return None


def _size(version: _Version) -> int:
    return version.entry.size
