"""Which commits are the agent's, and which of their changes it wrote itself rather than carried over."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from sssf.core.base.errors import GitError
from sssf.core.base.model.entry import Entry
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.swept import swept_drafts
from sssf.core.guard.git.work_tree import WorkTreeVersions
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Edit, Graph, by_path

# How many runs of others' changes to one file are tried as the source of an edit, as in a squash.
_MOST_TRIED = 300


class Written(NamedTuple):
    """A change that no one else's commit has. `is_users` if it is just the user's uncommitted work.

    `holds_users` is also true where the agent's own edit is mixed with that work.
    """

    edit: Edit
    is_users: bool = False
    holds_users: bool = False


class Provenance:
    """For one look. `known` keeps, from look to look, the edits of each commit that are not carried over."""

    def __init__(self, moves: Moves, tree: WorkTreeVersions, known: dict[str, list[Edit]]) -> None:
        self._moves = moves
        self._commits = moves.commits
        self._tree = tree
        self._known = known
        self._written: dict[str, list[Written]] = {}
        self._swept_by_commit = swept_drafts(moves, tree)
        self.swept_by_path = by_path(chain(*self._swept_by_commit.values()))

    def drafts_only_in_commits(self) -> dict[str, set[str]]:
        """By commit, oldest first: the paths of the swept drafts that no file has now, nor anyone else's commit."""
        found: dict[str, set[str]] = {}
        with suppress(GitError):
            for commit, drafts in self._swept_by_commit.items():
                gone = [draft for draft in drafts if not self._commits.has_most_of(draft, self._tree.now(draft.path))]
                if only_here := self.not_carried_over(gone, commit):
                    found[commit] = {draft.path for draft in only_here}
        return found

    @cached_property
    def _others_tips(self) -> frozenset[str]:
        moves = self._moves
        elsewhere = moves.comparison.now.elsewhere if moves.comparison.base.is_shared else ()
        return frozenset([*refs.tips(moves.before), *(moves.now[name] for name in elsewhere if name in moves.now)])

    @cached_property
    def graph(self) -> Graph:
        """All that is new since the snapshot, whoever made it."""
        moves = self._moves
        tips = {*refs.tips(moves.now), *moves.pushes.values(), *self._others_tips, *moves.fetched}
        tips.update(end for _, end in (*moves.stranded_moves, *moves.turns) if end)
        return self._commits.graph(frozenset(tips), frozenset(refs.tips(moves.comparison.base.refs)))

    @cached_property
    def _made_here(self) -> set[str]:
        """By the log of this work tree's HEAD. What it pushed came from no fetch, though a later one brings it back."""
        moves = self._moves
        pushed = {move.new for log in moves.comparison.logs.values() for move in log if move.is_push}
        made = {move.new for move in moves.head_log if move.makes_a_commit}
        return made if moves.comparison.base.is_shared else made | (pushed - moves.fetched)

    @cached_property
    def _not_own(self) -> set[str]:
        fetched = self.graph.reach(self._moves.fetched) - self._made_here
        theirs = {move.new for move in self._moves.others_head_log if move.makes_a_commit}
        return fetched | theirs | (self.graph.reach(self._others_tips) - self._made_on_its_branches())

    def _made_on_its_branches(self) -> set[str]:
        """The commits that stay the agent's, though someone else's commit or branch now leads to them."""
        moves = self._moves
        rebased = {
            move.new for move in moves.head_log if move.makes_a_commit and move.message.startswith(("rebase", "pull"))
        }
        found: set[str] = set()
        for name, shares in moves.shares.items():
            if (
                name.startswith(refs.BRANCHES)
                and (stretches := [*moves.covered(name), *shares.agents])
                and moves.is_agents(name)
            ):
                log = moves.comparison.logs.get(name, ())
                made = {move.new for move in log if move.makes_a_commit} | rebased
                made -= self.graph.reach(move.new for move in log if move.makes_a_branch)
                for delta in stretches:
                    found |= made & self.graph.reach([str(delta.after)]) - self.graph.reach([str(delta.before)])
        return found

    def own_below(self, tips: Iterable[str | None], only_if_seen_made: bool = False) -> list[str]:
        """The agent's commits that these tips lead to, newest first."""
        own = self.graph.reach(tips) - self._not_own
        if only_if_seen_made:
            own &= self._made_here
        return [commit for commit in self.graph if commit in own] if own else []

    def written_in(self, commit: str) -> list[Written]:
        if commit not in self._written:
            if commit not in self._known:
                self._known[commit] = self.not_carried_over(self._edits_of(commit), commit, self._made_after(commit))
            self._written[commit] = list(map(self._with_users_part, self._known[commit]))
        return self._written[commit]

    def _made_after(self, commit: str) -> set[str]:
        made = [move.new for move in self._moves.head_log if move.makes_a_commit]
        return set(made[made.index(commit) :]) if commit in made else set()

    def written_in_stash(self, stash: str) -> list[Written]:
        if stash not in self._written:
            edits = list(self._moves.commits.stashed_in(stash))
            base = self._commits.parents(stash)[:1]
            self._written[stash] = list(map(self._with_users_part, self.not_carried_over(edits, *base)))
        return self._written[stash]

    def _edits_of(self, commit: str) -> list[Edit]:
        parents = self.graph[commit].parents
        if len(parents) > 1:
            return self._commits.made_in_merge(commit, parents)
        return list(self._commits.between(parents[0] if parents else None, commit).values())

    def not_carried_over(self, edits: list[Edit], commit: str | None = None, later: Iterable[str] = ()) -> list[Edit]:
        """Without those that repeat someone else's commits, as a rebase, a cherry-pick or a squash does.

        The `later` commits may repeat these edits, but are not their source.
        """
        if not edits:
            return []
        tips = self._others_tips.union(self._moves.fetched, refs.tips(self._moves.comparison.base.refs))
        # Others' tips may have the agent's commits below them. Repeating those is still its own work.
        own = self.graph.reach(tips) - self._not_own
        found = self._commits.edits_elsewhere(tips, commit, [edit.path for edit in edits], skipped=own.union(later))
        return [edit for edit in edits if not self._repeats(edit, found.get(edit.path, []))]

    def known_among(self, versions: dict[str, Entry]) -> set[str]:
        """The paths whose version is from a commit, a stash or the user's draft."""
        if not versions:
            return set()
        moves, commits = self._moves, self._commits
        tips = {*refs.tips(moves.before), *refs.tips(moves.now), *moves.fetched}
        stashes = {
            stash for each in (moves.before, moves.now) for stash in refs.stashes_only_in(each.get(refs.STASH), None)
        }
        edits = chain(
            *commits.edits_elsewhere(tips, None, list(versions), skipped=()).values(),
            *map(commits.stashed_in, [*stashes, *moves.comparison.autostashes]),
            *map(self._tree.drafts_of, versions),
        )
        return {edit.path for edit in edits if edit.path in versions and versions[edit.path] in (edit.old, edit.new)}

    def _repeats(self, edit: Edit, earlier: list[Edit]) -> bool:
        lengths = range(len(earlier))
        runs = (
            first._replace(new=last.new)
            for length in lengths
            for first, last in zip(earlier, earlier[length:], strict=False)
        )
        return any(self._commits.is_same_change(edit, run) for run in islice(runs, _MOST_TRIED))

    def _with_users_part(self, edit: Edit) -> Written:
        drafts = [*self._tree.drafts_of(edit.path), *self.swept_by_path.get(edit.path, ())]
        if any(self._commits.is_same_change(edit, draft) for draft in drafts):
            return Written(edit, is_users=True, holds_users=True)
        has_it = (self._commits.has_most_of(d, edit.new) and not self._commits.has_most_of(d, edit.old) for d in drafts)
        return Written(edit, holds_users=any(has_it))
