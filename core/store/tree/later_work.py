"""Someone may have committed or stashed since a want was noted. A restore or an undo takes none of that away."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count

from sssf.core.base.errors import GitError
from sssf.core.base.model.entry import Delta, Kind
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.system.witness.dropping import BEFORE_RESET
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Commits
from sssf.core.store.tree.git.reflog import Move
from sssf.core.store.tree.present import ref_name
from sssf.core.store.tree.store import Store

# With a commit's id after it, this names a branch for work that had none.
RESCUED = f"{refs.BRANCHES}rescued-"


def sparing_later_work(wants: list[Delta], store: Store) -> tuple[list[Delta], list[str]]:
    """The wants without those for a ref that someone has taken up since, and a note on each such ref.

    The commits that it was to get go on a new ref, if no other has them.
    """
    if not (of_refs := [want for want in wants if want.kind is Kind.REF and not want.lasting]):
        return wants, []
    by_key = {want.key: want for want in wants}
    notes = []
    for repo in {want.repo for want in of_refs if want.repo}:
        own = {ref_name(want): want for want in of_refs if want.repo == repo}
        with suppress(GitError):
            now = refs.read(repo) | refs.remotes(repo)
            if stash := own.pop(refs.STASH, None):
                by_key[stash.key] = _with_later_stashes(stash, now.get(refs.STASH))
            for name, reason in _taken_up(own, repo, now):
                goal = str(by_key.pop(own[name].key).after or "")
                notes.append(f"{refs.short(name)} {reason}, so it stays")
                if _is_stranded(goal, repo, now, store):
                    home = new_ref_at(goal, name, repo, now)
                    by_key[home.key] = home
                    notes[-1] += f". Its earlier commits go on {refs.short(ref_name(home))}"
    return list(by_key.values()), notes


def _with_later_stashes(want: Delta, now: str | None) -> Delta:
    if now in (want.before, want.after):
        return want
    return want._replace(before=now, after=refs.merged_stashes(want.before, want.after, now))


def _taken_up(wants: dict[str, Delta], repo: GitDirs, now: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The names among these wants' refs, each with the reason."""
    moved = {name for name, want in wants.items() if now.get(name) not in (None, want.before, want.after)}
    head = wants["HEAD"].after if "HEAD" in wants.keys() - moved else now["HEAD"]
    checked_out = {refs.branch_of({"HEAD": str(head)}), *refs.checked_out_elsewhere(repo, now)}
    for name, want in wants.items():
        if name in moved:
            yield name, "has moved since"
        elif want.after is None and name in now and name in checked_out:
            yield name, "is checked out"


def new_ref_at(tip: str, name: str, repo: GitDirs, taken: Container[str]) -> Delta:
    """Under this name if that is free, and else beside it."""
    name = f"{refs.BRANCHES}detached" if name == "HEAD" else name
    names = chain((name, name + BEFORE_RESET), (f"{name}{BEFORE_RESET}-{number}" for number in count(2)))
    free = next(each for each in names if each not in taken)
    return Delta(Kind.REF, f"{repo.prefix}.git/{free}", None, tip, repo)


def was_made_by_us(name: str, log: Sequence[Move]) -> bool:
    """Whether this is a branch on which we have kept some commits, and that nobody has moved since."""
    is_named_so = name.startswith(RESCUED) or BEFORE_RESET in name
    return is_named_so and [(move.old, move.message) for move in log] == [("", refs.OUR_MESSAGE)]


def _is_stranded(goal: str, repo: GitDirs, now: dict[str, str], store: Store) -> bool:
    if not goal or goal.startswith(refs.SYMBOLIC):
        return False
    return bool(Commits(repo, store).graph(frozenset([goal]), refs.kept_tips(now)))
