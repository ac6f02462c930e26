"""Whether work went with a ref that moved, and which commits a forced push displaced."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import GitError
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode, encode
from sssf.core.store.tree.git.commits import Commits
from sssf.core.store.tree.git.state import GitState

# Git packs a repository long before it has this many commits that are not packed.
_MOST_COMMITS_OF_LOOSE_BLOBS = 5000

_MOST_COMPARED = 50


class Push(NamedTuple):
    """`displaced` is empty for the push that made the branch."""

    ref: str
    displaced: str
    pushed: str


def has_lost_commits(now: GitState, tip: str) -> bool:
    """Whether some change that `tip` reached is now on no ref, not even as a rebased copy."""
    env = now.with_pool
    stranded = git.attempt("rev-list", "--max-count=1", tip, "--not", "--all", env=env)
    if stranded.returncode:
        # A worktree that is being added or removed has no HEAD for a moment.
        stranded = git.attempt("rev-list", "--single-worktree", "--max-count=1", tip, "--not", "--all", env=env)
    if stranded.returncode or not stranded.stdout:
        return bool(stranded.returncode)
    return all(Commits(now.dirs, now.store).lacks_copies(branch, tip) for branch in ("HEAD", *now.elsewhere))


def is_applied(repo: GitState, stash: str, work_tree: str) -> bool:
    """Whether this work tree has the stash's edits, as after `git stash pop`."""

    def on_disk(path: str) -> bytes:
        place = Path(work_tree, path)
        with suppress(OSError):
            if place.is_symlink():
                return encode(os.readlink(place))
            if place.is_file():
                return place.read_bytes()
        return b""

    return _has_edits(repo, stash, on_disk)


def is_stashed_again(repo: GitState, stash: str, later: str) -> bool:
    def stashed(path: str) -> bytes:
        return _blob(repo, f"{later}:{path}") or _blob(repo, f"{later}^3:{path}")

    return _has_edits(repo, stash, stashed)


def _has_edits(repo: GitState, stash: str, read: Callable[[str], bytes]) -> bool:
    env = repo.with_pool
    try:
        tracked = git.git("diff-tree", "-r", "--no-renames", "--name-only", "-z", f"{stash}^", stash, env=env)
    except GitError:
        return False
    untracked = git.attempt("ls-tree", "-r", "--full-tree", "--name-only", "-z", f"{stash}^3", env=env).stdout
    changed = (
        (commit, path)
        for commit, names in ((stash, tracked), (f"{stash}^3", untracked))
        for path in decode(names).split("\0")[:-1]
    )
    if not all(_has_edit(repo, f"{stash}^", commit, path, read(path)) for commit, path in changed):
        return False
    # What a prune has taken meanwhile reads as empty, and any file has that.
    return not git.attempt("rev-list", "--objects", "--quiet", stash, f"^{stash}^", env=env).returncode


def _has_edit(repo: GitState, old: str, new: str, path: str, content: bytes) -> bool:
    """Whether this content has the lines that a file gained between two commits, and lacks those that it lost."""
    before = set(_blob(repo, f"{old}:{path}").splitlines())
    after = set(_blob(repo, f"{new}:{path}").splitlines())
    found = set(content.splitlines())
    return after - before <= found and found.isdisjoint(before - after)


def _blob(repo: GitState, name: str) -> bytes:
    return git.attempt("cat-file", "blob", name, env=repo.with_pool).stdout


def _is_ancestor(repo: GitState, old: str, new: str) -> bool:
    return not git.attempt("merge-base", "--is-ancestor", old, new, env=repo.with_pool).returncode


def was_forced(repo: GitState, push: Push) -> bool:
    return bool(push.displaced) and not _is_ancestor(repo, push.displaced, push.pushed)


def is_carried_nowhere(now: GitState, displaced: str, pushed: str) -> bool:
    """Whether the changes that a forced push took off a branch are neither in what it pushed nor on a ref here."""
    if _is_ancestor(now, displaced, pushed) or not has_lost_commits(now, displaced):
        return False
    env = now.with_pool
    fork = git.line(git.attempt("merge-base", displaced, pushed, env=env).stdout)
    names = git.attempt("diff-tree", "-r", "--no-renames", "--name-only", "-z", fork, displaced, env=env).stdout
    paths = decode(names).split("\0")[:-1]
    if not 0 < len(paths) <= _MOST_COMPARED:
        return True
    # An amended or squashed commit has another patch, but still has the lines.
    return not all(_has_edit(now, fork, displaced, path, _blob(now, f"{pushed}:{path}")) for path in paths)


def only_adds_notes(repo: GitState, before: str, after: str) -> bool:
    def notes(commit: str) -> set[bytes]:
        # Git spreads notes over folders as they grow in number.
        listing = git.git("ls-tree", "-r", "--full-tree", commit, env=repo.with_pool)
        return set(listing.replace(b"/", b"").splitlines())

    try:
        return notes(before) <= notes(after)
    except GitError:
        return False


def dangling(git_dir: str, blobs: Collection[str]) -> set[str]:
    """Those that were only staged, and are no longer: git still has them, under no name, until it prunes."""
    if not blobs:
        return set()
    env = {"GIT_DIR": git_dir}
    folder = git.line(git.attempt("rev-parse", "--git-path", "objects", env=env).stdout)
    loose = {oid for oid in blobs if folder and os.path.exists(f"{folder}/{oid[:2]}/{oid[2:]}")}
    if not loose:
        return set()
    everywhere = ("--all", "--reflog", "--indexed-objects", f"--max-count={_MOST_COMMITS_OF_LOOSE_BLOBS}")
    named = git.attempt("rev-list", "--objects", "--no-object-names", "--missing=allow-any", *everywhere, env=env)
    return set() if named.returncode else loose.difference(named.stdout.decode().split())
