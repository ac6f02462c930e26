"""The content that new commits and stashes hold."""

import re
from functools import cached_property
from itertools import accumulate, islice

from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.text import decode

_MOST_VERSIONS = 3
# The budget for finding lines under other names: so many of the newest objects, of so many bytes together.
_MOST_READ = 1000
_MOST_BYTES_READ = 4 << 20


class NewHistory:
    """All that `tips` reach and the commit `old` does not. Where git cannot say, there is nothing."""

    def __init__(self, repo: GitDirs, old: str | None, tips: frozenset[str]) -> None:
        self._env = git.inside(repo)
        self._old = old
        self._tips = tips
        # The newest come first.
        self.ids: dict[str, str] = {}
        self._ids_by_path: dict[str, list[str]] = {}
        if tips:
            revisions = "\n".join([*tips, *([f"^{old}"] if old else [])]).encode()
            listed = git.attempt("rev-list", "--objects", "--stdin", env=self._env, stdin=revisions).stdout
            for line in filter(None, decode(listed).split("\n")):
                oid, _, path = line.partition(" ")
                self.ids[oid] = path
                self._ids_by_path.setdefault(path, []).append(oid)

    def versions_of(self, path: str) -> list[bytes]:
        oids = self._ids_by_path.get(path, [])[:_MOST_VERSIONS]
        return [git.attempt("cat-file", "blob", oid, env=self._env).stdout for oid in oids]

    @cached_property
    def lines(self) -> frozenset[bytes]:
        """Those of all its files, without indentation."""
        named = "\n".join(islice((oid for oid, path in self.ids.items() if path), _MOST_READ)).encode()
        listing = git.attempt("cat-file", "--batch-check", env=self._env, stdin=named).stdout if named else b""
        sizes = {oid: int(size) for oid, size in re.findall(rb"^(\w+) blob (\d+)$", listing, re.MULTILINE)}
        smallest = sorted(sizes, key=sizes.__getitem__)
        totals = accumulate(sizes[oid] for oid in smallest)
        if not (wanted := [oid for oid, total in zip(smallest, totals, strict=True) if total <= _MOST_BYTES_READ]):
            return frozenset()
        contents = git.attempt("cat-file", "--batch", env=self._env, stdin=b"\n".join(wanted)).stdout
        return frozenset(map(bytes.strip, contents.splitlines()))

    def has_removed(self, path: str) -> bool:
        return path in self._removed

    @cached_property
    def _removed(self) -> set[str]:
        options = ("-r", "-z", "--no-renames", "--name-only", "--diff-filter=D")
        listings = (
            git.attempt("diff-tree", *options, self._old, tip, env=self._env) for tip in self._tips if self._old
        )
        return {path for listing in listings for path in decode(listing.stdout).split("\0")}
