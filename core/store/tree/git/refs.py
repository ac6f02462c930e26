"""HEAD, branches, tags, notes and the stash list, read and written through git so that any ref format works."""

import os
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import GitError
from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.text import decode
from sssf.core.store.tree.git import locks

STASH = "refs/stash"
SYMBOLIC = "ref: "
NOTES = "refs/notes/"
REPLACEMENTS = "refs/replace/"
_IN_A_REFTABLE = "ref: refs/heads/.invalid"
_GUARDED = ("refs/heads/", "refs/tags/", NOTES, REPLACEMENTS)


def read(repo: GitDirs) -> dict[str, str]:
    """Each ref's target. The stash's value is its whole list, oldest first, as `oid date<TAB>message` lines."""
    env = git.inside(repo)
    listing = git.git("for-each-ref", "--format=%(refname) %(objectname)", *_GUARDED, STASH, env=env)
    refs = dict(line.split(" ") for line in decode(listing).split("\n") if line)
    branch = git.line(git.attempt("symbolic-ref", "-q", "HEAD", env=env).stdout)
    refs["HEAD"] = SYMBOLIC + branch if branch else git.line(git.git("rev-parse", "--verify", "HEAD", env=env))
    if STASH in refs:
        # Someone in another work tree may pop the last entry at this very moment.
        log = git.attempt("log", "-g", "--no-show-signature", "--format=%H %ct%x09%gs", STASH, "--", env=env).stdout
        refs[STASH] = "\n".join(reversed(git.line(log).split("\n"))) or f"{refs[STASH]} 0\tstash"
    return refs


def checked_out_elsewhere(repo: GitDirs, refs: dict[str, str]) -> list[str]:
    """Asked of each work tree by itself, since `git worktree list` fails while one is being added or removed."""
    if not os.path.isdir(f"{repo.common_dir}/worktrees"):
        return []
    branches = []
    for git_dir in work_trees(repo).keys() - {repo.git_dir}:
        with suppress(OSError):
            head = decode(Path(git_dir, "HEAD").read_bytes()).strip()
            if head == _IN_A_REFTABLE:
                head = SYMBOLIC + git.line(git.attempt("symbolic-ref", "-q", "HEAD", env={"GIT_DIR": git_dir}).stdout)
            if head.startswith(f"{SYMBOLIC}refs/") and head != refs["HEAD"]:
                branches.append(head.removeprefix(SYMBOLIC))
    return sorted(branches)


def work_trees(repo: GitDirs) -> dict[str, str]:
    """The folder of each work tree that exists, by its own git folder."""
    found = {}
    if os.path.basename(repo.common_dir) == ".git":
        found[repo.common_dir] = os.path.dirname(repo.common_dir)
    elif os.path.exists(f"{repo.common_dir}/index"):
        # A submodule's git folder, or a separate one, does not say where its checkout is.
        found[repo.common_dir] = repo.common_dir
    for link in Path(repo.common_dir).glob("worktrees/*/gitdir"):
        with suppress(OSError):
            marker = os.path.normpath(link.parent / decode(link.read_bytes()).strip())
            if os.path.exists(marker):
                found[str(link.parent)] = os.path.dirname(marker)
    return found


def stashes(value: object) -> list[str]:
    """The entries in the stash's value."""
    return str(value).split("\n") if value else []


def tips(refs: dict[str, str]) -> list[str]:
    found = [value for name, value in refs.items() if name.startswith(_GUARDED)]
    found += (entry.split()[0] for entry in stashes(refs.get(STASH)))
    found += filter(None, [head_commit(refs)])
    return found


def is_ancestor(repo: GitDirs, old: str, new: str) -> bool:
    return not git.attempt("merge-base", "--is-ancestor", old, new, env=git.inside(repo)).returncode


def keeping_newer_stashes(want: Delta) -> Delta:
    """Bringing back a dropped stash adds it to today's list, whatever was pushed or popped since."""
    if want.kind is not Kind.REF or not want.repo or not want.path.endswith(STASH):
        return want
    now = read(want.repo).get(STASH)
    present = {entry.split()[0] for entry in stashes(now) + stashes(want.before)}
    dropped = [entry for entry in stashes(want.after) if entry.split()[0] not in present]
    # Stashes of the same second keep the order that they had.
    places = {entry: place for place, entry in enumerate(stashes(want.after))}
    by_date = sorted(dropped + stashes(now), key=lambda entry: (int(entry.split()[1]), places.get(entry, len(places))))
    return want._replace(before=now, after="\n".join(by_date) or None)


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
    if old and not is_ancestor(repo, old, new):
        return None
    try:
        commits = git.git("rev-list", f"{old}..{new}" if old else new, "--", env=env)
        options = ("--stdin", "-r", "-c", "--root", "--no-commit-id", "--no-renames", "--name-only", "-z")
        names = git.git("diff-tree", *options, env=env, stdin=commits)
        # A merge can bring in old content that none of its own commits shows.
        if old:
            names += git.git("diff-tree", "-r", "--no-renames", "--name-only", "-z", old, new, env=env)
    except GitError:
        return None
    return sorted(set(decode(names).split("\0")) - {""})
