"""The content that new commits and stashes hold."""

import re
from functools import cached_property
from itertools import accumulate, islice

from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.store.tree.git.commits import Commits
from sssf.core.store.tree.store import Store

_MOST_VERSIONS = 3
# The budget for finding lines under other names: so many of the newest files, of so many bytes together.
_MOST_READ = 1000
_MOST_BYTES_READ = 4 << 20


class NewHistory:
    """What is written in the commits that `tips` reach and `old` does not. Where git cannot say, there is nothing."""

    def __init__(self, repo: GitDirs, store: Store, old: str | None, tips: frozenset[str]) -> None:
        self._env = store.with_pool(repo)
        edits = Commits(repo, store).edits_since(old, tips) if tips else []
        self.removed = {edit.path for edit in edits if not edit.new}
        # The newest come first.
        self.ids = dict.fromkeys(edit.new.oid for edit in edits if edit.new)
        self._ids_by_path: dict[str, list[str]] = {}
        for path, oid in dict.fromkeys((edit.path, edit.new.oid) for edit in edits if edit.new):
            self._ids_by_path.setdefault(path, []).append(oid)

    def versions_of(self, path: str) -> list[bytes]:
        oids = self._ids_by_path.get(path, [])[:_MOST_VERSIONS]
        return [git.attempt("cat-file", "blob", oid, env=self._env).stdout for oid in oids]

    @cached_property
    def lines(self) -> frozenset[bytes]:
        """Those of all its files, without indentation."""
        named = "\n".join(islice(self.ids, _MOST_READ)).encode()
        listing = git.attempt("cat-file", "--batch-check", env=self._env, stdin=named).stdout if named else b""
        sizes = {oid: int(size) for oid, size in re.findall(rb"^(\w+) blob (\d+)$", listing, re.MULTILINE)}
        smallest = sorted(sizes, key=sizes.__getitem__)
        totals = accumulate(sizes[oid] for oid in smallest)
        if not (wanted := [oid for oid, total in zip(smallest, totals, strict=True) if total <= _MOST_BYTES_READ]):
            return frozenset()
        contents = git.attempt("cat-file", "--batch", env=self._env, stdin=b"\n".join(wanted)).stdout
        return frozenset(map(bytes.strip, contents.splitlines()))
