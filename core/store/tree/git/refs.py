"""HEAD, branches, tags, notes and the stash list, read and written through git so that any ref format works."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.text import decode
from sssf.core.store.tree.git import locks

STASH = "refs/stash"
SYMBOLIC = "ref: "
BRANCHES = "refs/heads/"
TAGS = "refs/tags/"
REMOTES = "refs/remotes/"
NOTES = "refs/notes/"
REPLACEMENTS = "refs/replace/"
# What a log says of our own writes.
OUR_MESSAGE = "sssf: restore"
_IN_A_REFTABLE = "ref: refs/heads/.invalid"
_GUARDED = (BRANCHES, TAGS, NOTES, REPLACEMENTS)


def read(repo: GitDirs) -> dict[str, str]:
    """Each ref's target. The stash's value is its whole list, oldest first, as `oid date<TAB>message` lines."""
    env = git.inside(repo)
    listing = git.git("for-each-ref", "--format=%(HEAD)%(refname) %(objectname)", *_GUARDED, STASH, env=env)
    rows = [(line[0], *line[1:].split(" ")) for line in decode(listing).split("\n") if line]
    refs = {name: target for _, name, target in rows}
    # No row is marked if HEAD is detached, or its branch has no commit yet.
    branch = next((name for mark, name, _ in rows if mark == "*"), "")
    branch = branch or git.line(git.attempt("symbolic-ref", "-q", "HEAD", env=env).stdout)
    refs["HEAD"] = SYMBOLIC + branch if branch else git.line(git.git("rev-parse", "--verify", "HEAD", env=env))
    if refs.pop(STASH, None):
        # The list is the ref's log, which may have been expired or removed.
        log = git.attempt("log", "-g", "--no-show-signature", "--format=%H %ct%x09%gs", STASH, "--", env=env).stdout
        if log:
            refs[STASH] = "\n".join(reversed(git.line(log).split("\n")))
    return refs


def remotes(repo: GitDirs) -> dict[str, str]:
    """Each remote-tracking ref's commit."""
    listing = git.attempt("for-each-ref", "--format=%(refname) %(objectname)", REMOTES, env=git.inside(repo)).stdout
    return dict(line.split(" ") for line in decode(listing).split("\n") if line)


def packed(text: str) -> dict[str, str]:
    """The refs in a version of `packed-refs`."""
    lines = (line.split(" ", 1) for line in text.splitlines() if not line.startswith(("#", "^")) and " " in line)
    return {name: value for value, name in lines}


def upstreams(repo: GitDirs, branches: Collection[str]) -> list[str]:
    listing = git.attempt("for-each-ref", "--format=%(refname) %(upstream)", BRANCHES, env=git.inside(repo)).stdout
    pairs = (line.split(" ") for line in decode(listing).split("\n") if line)
    return [upstream for name, upstream in pairs if upstream and name in branches]


def peeled(repo: GitDirs, tag: str) -> str:
    """The commit that a tag's value stands for."""
    return git.line(git.attempt("rev-parse", "-q", "--verify", f"{tag}^{{commit}}", env=git.inside(repo)).stdout)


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


def stashes_only_in(one: object, other: object) -> list[str]:
    """The ids of those that the first of these values has, and the second lacks."""
    ids = [[entry.split()[0] for entry in stashes(value)] for value in (one, other)]
    return [stash for stash in ids[0] if stash not in ids[1]]


def is_stash(delta: Delta) -> bool:
    return delta.kind is Kind.REF and delta.path.endswith(f".git/{STASH}")


def keeps_every_stash(before: object, after: object) -> bool:
    return set(stashes(before)) <= set(stashes(after))


def merged_stashes(before: object, after: object, onto: object) -> str | None:
    """The third list, with the entries that came and went between the first two."""
    old, new = stashes(before), stashes(after)
    kept = [entry for entry in stashes(onto) if entry in new or entry not in old]
    return "\n".join(kept + [entry for entry in new if entry not in old and entry not in kept]) or None


def stashes_in_log(repo: GitDirs, log: str, earlier: str | None) -> str | None:
    """The stash's value, from a version of its log. A pruned stash is dated by an `earlier` value, or by the log."""
    entries = re.findall(r"^\w+ (\w+) [^\t]* (\d+) [-+]\d+\t?(.*)$", log, re.MULTILINE)
    if not entries:
        return None
    options = ("--no-walk", "--ignore-missing", "--no-show-signature", "--format=%H %ct", "--stdin")
    ids = "".join(f"{oid}\n" for oid, _, _ in entries).encode()
    listing = decode(git.attempt("log", *options, env=git.inside(repo), stdin=ids).stdout)
    dates = dict(line.split()[:2] for line in (*stashes(earlier), *listing.splitlines()))
    return "\n".join(f"{oid} {dates.get(oid, logged)}\t{message}" for oid, logged, message in entries)


def tips(refs: dict[str, str]) -> list[str]:
    found = [value for name, value in refs.items() if name.startswith(_GUARDED)]
    found += (entry.split()[0] for entry in stashes(refs.get(STASH)))
    found += filter(None, [head_commit(refs)])
    return found


def kept_tips(refs: dict[str, str]) -> frozenset[str]:
    """Where someone would look for a commit. A stash leads to the one on which it was made, but nobody looks there."""
    remote = (tip for name, tip in refs.items() if name.startswith(REMOTES))
    return frozenset([*tips(refs | {STASH: ""}), *remote])


def keeping_newer_stashes(want: Delta) -> Delta:
    """Bringing back a dropped stash adds it to today's list, whatever was pushed or popped since."""
    if not is_stash(want) or not want.repo:
        return want
    now = read(want.repo).get(STASH)
    present = {entry.split()[0] for entry in stashes(now) + stashes(want.before)}
    dropped = [entry for entry in stashes(want.after) if entry.split()[0] not in present]
    # Stashes of the same second keep the order that they had.
    places = {entry: place for place, entry in enumerate(stashes(want.after))}
    by_date = sorted(dropped + stashes(now), key=lambda entry: (int(entry.split()[1]), places.get(entry, len(places))))
    return want._replace(before=now, after="\n".join(by_date) or None)


def short(name: str) -> str:
    """A ref's name as it is typed, or the start of a commit's id."""
    if re.fullmatch(r"[0-9a-f]{40,}", name):
        return name[:10]
    return re.sub(r"^refs/(heads|tags|remotes)/", "", name)


def branch_of(refs: dict[str, str]) -> str:
    """The ref that a commit would move: the checked-out branch, or a detached HEAD."""
    head = refs.get("HEAD", "")
    return head.removeprefix(SYMBOLIC) if head.startswith(SYMBOLIC) else "HEAD"


def head_commit(refs: dict[str, str]) -> str | None:
    return refs.get(branch_of(refs))


def commit_of(refs: dict[str, str], name: str) -> str | None:
    return head_commit(refs) if name == "HEAD" else refs.get(name)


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
        git.git("symbolic-ref", "-m", OUR_MESSAGE, name, value.removeprefix(SYMBOLIC), env=env)
    else:
        git.git("update-ref", "--no-deref", "--create-reflog", "-m", OUR_MESSAGE, name, value, env=env)
