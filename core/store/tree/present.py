"""What is there now, for one pass of a restore over the tree and git's state."""

import os
import stat
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from sssf.core.base.model.entry import Delta, Entry, Kind, Value, ancestors, is_within
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.store.tree.git import objects, refs
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.hashing import hash_path
from sssf.core.store.tree.held_moves import expand
from sssf.core.store.tree.lookup import Lookup
from sssf.core.store.tree.store import Store


class Present:
    """Within its `with`, locked folders may be opened. Their modes are put back at the end."""

    def __init__(self, root: str, store: Store, algorithm: str) -> None:
        self.root = root
        self.store = store
        self.algorithm = algorithm
        self.lookup = Lookup(root)
        self._read: dict[tuple[Kind, GitDirs], dict[str, str]] = {}
        self._staged: dict[GitDirs, list[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.lookup.close()

    def value_of(self, delta: Delta) -> Value:
        if delta.kind is Kind.FILE:
            if not (entry := self.lookup.entry(delta.path)) or not entry.has_bytes:
                return entry
            with self._readable(delta.path, entry) as place:
                return entry._replace(oid=hash_path(place, entry.size, self.algorithm))
        if delta.kind is Kind.MOVE:
            # What the agent left may be where a held file belongs, so the held side is asked first.
            sides = sorted(
                map(str, (delta.before, delta.after)), key=lambda side: not is_within(side, str(self.store.held))
            )
            return next((path for path in sides if self.lookup.entry(path)), None)
        if delta.kind is Kind.HELD:
            due = expand([delta], self.root, self.store)
            return delta.before if due.wants or due.newer or due.gone else delta.after
        if delta.kind is Kind.OBJECTS:
            return delta.before
        repo = repo_of(delta)
        if (delta.kind, repo) not in self._read:
            is_ref = delta.kind is Kind.REF
            self._read[delta.kind, repo] = (
                refs.read(repo) | refs.remotes(repo) if is_ref else Index.on_disk(self.store, repo).records()
            )
        return self._read[delta.kind, repo].get(ref_name(delta) if delta.kind is Kind.REF else inner_path(delta))

    def saved(self, want: Delta) -> Delta:
        if want.kind is Kind.OBJECTS:
            return want._replace(before=objects.hold(self.store, repo_of(want)))
        if want.kind is Kind.MOVE:
            return want
        if want.kind is not Kind.FILE:
            return want._replace(before=self.value_of(want))
        entry = self.lookup.entry(want.path)
        if entry and entry.has_bytes:
            with self._readable(want.path, entry) as place:
                entry = self.store.hold(place, self.algorithm, entry)
        return want._replace(before=entry)

    @contextmanager
    def _readable(self, path: str, entry: Entry) -> Iterator[str]:
        place = self.lookup.place(path)
        locked = not entry.is_link and not os.access(place, os.R_OK)
        if locked:
            os.chmod(place, entry.mode | stat.S_IRUSR)
        try:
            yield place
        finally:
            if locked:
                os.chmod(place, entry.mode)

    def staged_around(self, want: Delta) -> list[str]:
        """An index cannot have a file and a folder of one name, and git would drop the other unsaved."""
        prefix, inner = repo_of(want).prefix, inner_path(want)
        if self.value_of(want):
            return []
        if repo_of(want) not in self._staged:
            self._staged[repo_of(want)] = sorted(self._read[Kind.INDEX, repo_of(want)])
        paths = self._staged[repo_of(want)]
        below = paths[bisect_left(paths, f"{inner}/") : bisect_left(paths, f"{inner}0")]
        above = (folder for folder in ancestors(inner) if folder in self._read[Kind.INDEX, repo_of(want)])
        return [prefix + path for path in (*above, *below)]

    def emptying(self, path: str, moving: set[str]) -> Iterator[Delta]:
        pending = [path]
        while pending:
            folder = pending.pop()
            if (entry := self.lookup.entry(folder)) and entry.is_folder:
                self.lookup.unlock(folder, stat.S_IRUSR | stat.S_IXUSR)
                inside = [f"{folder}/{name}" for name in os.listdir(self.lookup.place(folder))]
                inside = [each for each in inside if each not in moving]
                yield from (Delta(Kind.FILE, each, None, None) for each in inside)
                pending += inside


def repo_of(delta: Delta) -> GitDirs:
    assert delta.repo
    return delta.repo


def inner_path(delta: Delta) -> str:
    return delta.path[len(repo_of(delta).prefix) :]


def ref_name(delta: Delta) -> str:
    return inner_path(delta).removeprefix(".git/")
