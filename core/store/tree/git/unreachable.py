"""Objects that a repository still has, though nothing that a person would look at leads to them."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from sssf.core.base.system.git import isolated as git
from sssf.core.store.tree.git import refs

# Git packs a repository long before it has this many commits that are not packed.
_MOST_COMMITS = "--max-count=5000"


class LooseObjects:
    """For one look. `since` is when the phase began, in nanoseconds."""

    def __init__(self, git_dir: str, since: int) -> None:
        self._env = {"GIT_DIR": git_dir}
        self._since = since

    def dangling(self, blobs: Collection[str]) -> set[str]:
        """Those that were only staged, and are no longer, or that only an abandoned commit has."""
        if not (loose := {oid for oid in blobs if self._written_at(oid)}):
            return set()
        kept = "".join(f"{commit}\n" for commit in self._only_in_reflogs - self.abandoned).encode()
        everywhere = ("--all", "--indexed-objects", "--stdin", _MOST_COMMITS)
        listing = ("--objects", "--no-object-names", "--missing=allow-any")
        named = git.attempt("rev-list", *listing, *everywhere, env=self._env, stdin=kept)
        return set() if named.returncode else loose.difference(named.stdout.decode().split())

    @cached_property
    def abandoned(self) -> set[str]:
        """The commits that were made during the phase, and then reset away or rolled back."""
        new = {commit for commit in self._only_in_reflogs if self._written_at(commit) > self._since}
        # All but the newest of the stashes are only in a reflog too.
        if new and (stashes := self._commits("--walk-reflogs", refs.STASH, "--")):
            new -= self._commits(*stashes, "--not", "--all")
        return new

    @cached_property
    def _only_in_reflogs(self) -> set[str]:
        return self._commits("--reflog", "--not", "--all")

    def _commits(self, *which: str) -> set[str]:
        return set(git.attempt("rev-list", _MOST_COMMITS, *which, env=self._env).stdout.decode().split())

    def _written_at(self, oid: str) -> int:
        """0 for an object that is packed."""
        with suppress(OSError):
            return os.stat(f"{self._folder}/{oid[:2]}/{oid[2:]}").st_mtime_ns
        return 0

    @cached_property
    def _folder(self) -> str:
        return git.line(git.attempt("rev-parse", "--git-path", "objects", env=self._env).stdout)
