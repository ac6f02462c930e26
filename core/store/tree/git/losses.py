"""Whether work went with a ref that moved, and which commits a forced push displaced."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import GitError
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.text import decode, encode
from sssf.core.store.tree.git import refs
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
    env = git.inside(now.dirs)
    stranded = git.attempt("rev-list", "--max-count=1", tip, "--not", "--all", env=env)
    if stranded.returncode:
        # A worktree that is being added or removed has no HEAD for a moment.
        stranded = git.attempt("rev-list", "--single-worktree", "--max-count=1", tip, "--not", "--all", env=env)
    if stranded.returncode or not stranded.stdout:
        return bool(stranded.returncode)
    return all(lacks_copies(now.dirs, branch, tip) for branch in ("HEAD", *now.elsewhere))


def lacks_copies(repo: GitDirs, branch: str, tip: str) -> bool:
    """Whether some commit of `tip` has no twin with the same patch on this branch."""
    copies = git.attempt("cherry", branch, tip, env=git.inside(repo))
    return bool(copies.returncode) or b"+" in copies.stdout


def is_applied(repo: GitDirs, stash: str, work_tree: str) -> bool:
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


def is_stashed_again(repo: GitDirs, stash: str, later: str) -> bool:
    def stashed(path: str) -> bytes:
        return _blob(repo, f"{later}:{path}") or _blob(repo, f"{later}^3:{path}")

    return _has_edits(repo, stash, stashed)


def _has_edits(repo: GitDirs, stash: str, read: Callable[[str], bytes]) -> bool:
    env = git.inside(repo)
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


def _has_edit(repo: GitDirs, old: str, new: str, path: str, content: bytes) -> bool:
    """Whether this content has the lines that a file gained between two commits, and lacks those that it lost."""
    before = set(_blob(repo, f"{old}:{path}").splitlines())
    after = set(_blob(repo, f"{new}:{path}").splitlines())
    found = set(content.splitlines())
    return after - before <= found and found.isdisjoint(before - after)


def _blob(repo: GitDirs, name: str) -> bytes:
    return git.attempt("cat-file", "blob", name, env=git.inside(repo)).stdout


def was_forced(repo: GitDirs, push: Push) -> bool:
    return bool(push.displaced) and not refs.is_ancestor(repo, push.displaced, push.pushed)


def is_carried_nowhere(now: GitState, displaced: str, pushed: str) -> bool:
    """Whether the changes that a forced push took off a branch are neither in what it pushed nor on a ref here."""
    repo = now.dirs
    if refs.is_ancestor(repo, displaced, pushed) or not has_lost_commits(now, displaced):
        return False
    env = git.inside(repo)
    fork = git.line(git.attempt("merge-base", displaced, pushed, env=env).stdout)
    names = git.attempt("diff-tree", "-r", "--no-renames", "--name-only", "-z", fork, displaced, env=env).stdout
    paths = decode(names).split("\0")[:-1]
    if not 0 < len(paths) <= _MOST_COMPARED:
        return True
    # An amended or squashed commit has another patch, but still has the lines.
    return not all(_has_edit(repo, fork, displaced, path, _blob(repo, f"{pushed}:{path}")) for path in paths)


def describe(repo: GitDirs, commit: str) -> str:
    subject = git.attempt("log", "-1", "--no-show-signature", "--format=%s", commit, "--", env=git.inside(repo))
    return f"{commit[:12]} ({git.line(subject.stdout)})" if subject.stdout else commit[:12]


def only_adds_notes(repo: GitDirs, before: str, after: str) -> bool:
    def notes(commit: str) -> set[bytes]:
        # Git spreads notes over folders as they grow in number.
        listing = git.git("ls-tree", "-r", "--full-tree", commit, env=git.inside(repo))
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
