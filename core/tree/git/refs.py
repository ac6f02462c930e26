"""HEAD, branches, tags and the stash list, read and written through git so that any ref format works."""

import os

from sssf.core.errors import GitError
from sssf.core.text import decode
from sssf.core.tree.entry import GitDirs
from sssf.core.tree.git import command as git
from sssf.core.tree.git import locks

STASH = "refs/stash"
SYMBOLIC = "ref: "


def read(repo: GitDirs) -> dict[str, str]:
    """Each ref's target. The stash's value is its whole list, oldest first, as `oid date<TAB>message` lines."""
    env = git.inside(repo)
    listing = git.git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", STASH, env=env)
    refs = dict(line.split(" ") for line in decode(listing).split("\n") if line)
    branch = git.line(git.attempt("symbolic-ref", "-q", "HEAD", env=env).stdout)
    refs["HEAD"] = SYMBOLIC + branch if branch else git.line(git.git("rev-parse", "--verify", "HEAD", env=env))
    if STASH in refs:
        log = git.git("log", "-g", "--no-show-signature", "--format=%H %ct%x09%gs", STASH, "--", env=env)
        refs[STASH] = "\n".join(reversed(git.line(log).split("\n"))) or f"{refs[STASH]} 0\tstash"
    return refs


def checked_out_elsewhere(repo: GitDirs, refs: dict[str, str]) -> list[str]:
    if not os.path.isdir(f"{repo.common_dir}/worktrees"):
        return []
    lines = decode(git.git("worktree", "list", "--porcelain", env=git.inside(repo))).split("\n")
    branches = [line.removeprefix("branch ") for line in lines if line.startswith("branch ")]
    return [branch for branch in branches if SYMBOLIC + branch != refs["HEAD"]]


def head_commit(refs: dict[str, str]) -> str | None:
    head = refs.get("HEAD", "")
    return refs.get(head.removeprefix(SYMBOLIC)) if head.startswith(SYMBOLIC) else head or None


def write(repo: GitDirs, name: str, value: str | None, work_tree: str) -> None:
    for lock in (f"{repo.git_dir}/HEAD", f"{repo.common_dir}/{name}", f"{repo.common_dir}/packed-refs"):
        locks.wait_for(f"{lock}.lock", repo, work_tree)
    env = git.inside(repo)
    if value is None or name == STASH:
        git.git("update-ref", "--no-deref", "-d", name, env=env)
    if value is None:
        return
    if name == STASH:
        for entry in value.split("\n"):
            head, _, message = entry.partition("\t")
            oid, date = head.split()
            dated = {**env, "GIT_COMMITTER_DATE": f"@{date} +0000"}
            git.git("update-ref", "--create-reflog", "-m", message or "stash", STASH, oid, env=dated)
    elif value.startswith(SYMBOLIC):
        git.git("symbolic-ref", "-m", "sssf: restore", name, value.removeprefix(SYMBOLIC), env=env)
    else:
        git.git("update-ref", "--no-deref", "--create-reflog", "-m", "sssf: restore", name, value, env=env)


def paths_in_commits(repo: GitDirs, old: str | None, new: str) -> list[str] | None:
    """Every path that any commit from `old` to `new` touches; None unless that is a move forward."""
    env = git.inside(repo)
    try:
        if old:
            git.git("merge-base", "--is-ancestor", old, new, env=env)
        commits = git.git("rev-list", new, *([f"^{old}"] if old else []), "--", env=env)
        options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", "--no-renames", "--name-only", "-z")
        names = git.git("diff-tree", *options, env=env, stdin=commits)
        # A merge can bring in old content that none of its own commits shows.
        if old:
            names += git.git("diff-tree", "-r", "--no-renames", "--name-only", "-z", old, new, env=env)
    except GitError:
        return None
    return sorted(set(decode(names).split("\0")) - {""})
