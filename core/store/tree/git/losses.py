"""Whether work went with a ref that moved, and which commits a forced push displaced."""

from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from sssf.core.base.errors import GitError
from sssf.core.base.model.entry import Delta
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Commits
from sssf.core.store.tree.git.state import GitState
from sssf.core.store.tree.store import Store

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


def was_rewound(now: GitState, old: str, new: str) -> bool:
    """Whether a tip went back, as by `git reset HEAD~`, and no ref has what it left behind."""
    return _is_ancestor(now, new, old) and has_lost_commits(now, old)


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


def was_popped_into(way: Delta, paths: Container[str], store: Store) -> bool:
    """Whether this change to the list of stashes took off one that has edits to any of these paths."""
    assert way.repo
    commits = Commits(way.repo, store)
    with suppress(GitError):
        edits = (edit for stash in refs.stashes_only_in(way.before, way.after) for edit in commits.stashed_in(stash))
        return any(way.repo.prefix + edit.path in paths for edit in edits)
    return False
