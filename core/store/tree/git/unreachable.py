"""Objects that a repository still has, though nothing that a person would look at leads to them."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sssf.core.base.system.git import isolated as git
from sssf.core.store.tree.git import refs

# Git packs a repository long before it has this many commits that are not packed.
_MOST_COMMITS = "--max-count=5000"
_WITH_CONTENT = ("--objects", "--no-object-names", "--missing=allow-any")


class Unreachable:
    """For one look. `since` is when the phase began, in nanoseconds."""

    def __init__(self, git_dir: str, since: int) -> None:
        self._env = {"GIT_DIR": git_dir}
        self._since = since

    def dangling(self, blobs: Collection[str]) -> set[str]:
        """Those that were only staged, and are no longer, or that only an abandoned commit has."""
        suspects = {oid for oid in blobs if self._has_packed_since or self._written_at(oid)}
        if len(suspects) < len(blobs) and self.abandoned:
            suspects |= set(self._list(*_WITH_CONTENT, "--not", "--all", tips=self.abandoned)).intersection(blobs)
        if not suspects:
            return set()
        named = self._list(
            *_WITH_CONTENT, "--all", "--indexed-objects", tips=self._only_in_reflogs.keys() - self.abandoned
        )
        return suspects.difference(named) if named else set()

    @cached_property
    def abandoned(self) -> set[str]:
        """The commits that were made during the phase, and then reset away or rolled back."""
        new = {commit for commit in self._only_in_reflogs if self._is_new(commit)}
        # All but the newest of the stashes are only in a reflog too.
        if new and (stashes := self._list("--walk-reflogs", refs.STASH)):
            new.difference_update(self._list("--not", "--all", tips=stashes))
        return new

    def _is_new(self, commit: str) -> bool:
        if written := self._written_at(commit):
            return written > self._since
        return self._only_in_reflogs[commit] >= self._since // 10**9

    @cached_property
    def _only_in_reflogs(self) -> dict[str, int]:
        """Each such commit, with the second in which it was made."""
        words = self._list("--timestamp", "--reflog", "--not", "--all")
        return dict(zip(words[1::2], map(int, words[::2]), strict=True))

    def _list(self, *arguments: str, tips: Iterable[str] = ()) -> list[str]:
        """What `git rev-list` prints, or nothing if it fails."""
        lines = "".join(f"{tip}\n" for tip in tips).encode()
        listed = git.attempt("rev-list", _MOST_COMMITS, "--stdin", *arguments, "--", env=self._env, stdin=lines)
        return [] if listed.returncode else listed.stdout.decode().split()

    def _written_at(self, oid: str) -> int:
        """0 for an object that is packed."""
        with suppress(OSError):
            return os.stat(f"{self._folder}/{oid[:2]}/{oid[2:]}").st_mtime_ns
        return 0

    @cached_property
    def _has_packed_since(self) -> bool:
        """A new pack may have what was only staged at the time."""
        with suppress(OSError):
            return any(pack.stat().st_mtime_ns > self._since for pack in Path(self._folder).glob("pack/*.pack"))
        return False

    @cached_property
    def _folder(self) -> str:
        return git.line(git.attempt("rev-parse", "--git-path", "objects", env=self._env).stdout)
