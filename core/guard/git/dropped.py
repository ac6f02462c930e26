"""Whether a move of a ref dropped someone else's commits or stashes, with their changes carried nowhere."""

from collections.abc import Container, Iterator
from functools import cached_property

from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.system.witness.dropping import BEFORE_RESET
from sssf.core.base.text import name_or_count
from sssf.core.guard.git.carried import Carried
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.provenance import Provenance
from sssf.core.guard.git.work_tree import WorkTreeVersions
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.later_work import RESCUED, new_ref_at
from sssf.core.store.tree.present import ref_name

_DROPPED = Verdict(Rule.GIT, False, "commits that no branch has now")


class Dropped:
    def __init__(self, moves: Moves, provenance: Provenance, tree: WorkTreeVersions) -> None:
        self._moves = moves
        self._commits = moves.commits
        self._provenance = provenance
        self._tree = tree

    @cached_property
    def _kept_tips(self) -> frozenset[str]:
        return refs.kept_tips(self._moves.now | self._moves.remotes)

    @cached_property
    def _carried(self) -> Carried:
        moves = self._moves
        names = (*moves.moved, *(name for name, shares in moves.shares.items() if shares.covered))
        branches = (moves.now.get(name) for name in names if name.startswith(refs.BRANCHES))
        trunks = (tip for tip in moves.trunks if tip in self._kept_tips)
        homes = list(dict.fromkeys([moves.head, *filter(None, branches), *trunks]))
        new_stashes = moves.stashes_in(moves.now, moves.comparison.base.refs)
        return Carried(self._commits, homes, new_stashes, lambda path: [self._tree.now(path)])

    def commit_from(self, tip: str | None) -> str:
        """The newest of the commits that went with this old tip and are carried nowhere, if any."""
        commits = self._commits
        if not tip or not (stranded := commits.graph(frozenset([tip]), self._kept_tips)):
            return ""
        own = self._provenance.own_below([tip])
        for commit, (parents, origin) in stranded.items():
            if commit in own or len(parents) > 1:
                continue
            paths = set(commits.between(parents[0] if parents else None, commit))
            if not paths or self._has_successor(commit, origin, paths):
                continue
            if not self._carried.has_changes(paths, tip, stranded.base):
                homes = filter(None, self._carried.homes)
                is_copied = any(not commits.lacks_copies(home, tip) for home in homes)
                return "" if is_copied else commit
        return ""

    def _has_successor(self, commit: str, origin: str, paths: set[str]) -> bool:
        """Whether it was amended or replayed, even with other lines, as after a conflict."""
        amended = {commit}
        for move in self._moves.head_log:
            if move.old in amended and move.message.startswith(("commit (amend)", "rebase (fixup)", "rebase (squash)")):
                amended.add(move.new)
        graph = self._provenance.graph
        # A rebase may have left the amended commit on no branch either.
        known = graph | self._commits.graph(frozenset(amended), self._kept_tips)
        origins = {origin, *(known[each].origin for each in amended if each in known)}
        for each in graph.reach(self._kept_tips):
            parents = graph[each].parents
            if graph[each].origin in origins and not paths.isdisjoint(
                self._commits.between(parents[0] if parents else None, each)
            ):
                return True
        return False

    def stashes(self) -> Iterator[str]:
        """The user's that are gone, and whose edits are nowhere."""
        gone = self._moves.stashes_in(self._moves.before, self._moves.now)
        return (stash for stash in gone if stash not in self._kept_tips and not self._carried.has_stash(stash))

    def lost_from_refs(self, tangled: Container[str]) -> Iterator[Change]:
        """A row for each ref that the agent dropped work from, and that cannot go back.

        Someone has moved it since, or its operation is `tangled`. So the row is that of a new branch.
        """
        moves = self._moves
        for name in (name for name in moves.shares if name.startswith(refs.BRANCHES)):
            ways = [*moves.shares[name].covered, *(moves.shares[name].agents if name in tangled else ())]
            if tip := next((str(way.before) for way in ways if self._drops_work(way)), ""):
                taken = f"The agent took {self._commits.describe(tip)} off {refs.short(name)}"
                yield self._loss(tip, name + BEFORE_RESET, f"{taken}, which someone else has used since.")
        for stash in self.stashes() if refs.STASH in tangled else ():
            dropped = f"The agent dropped the stash {self._commits.describe(stash)}"
            yield self._loss(stash, RESCUED + refs.short(stash), f"{dropped}, and the list cannot go back.")

    def lost_drafts(self, swept: dict[str, set[str]]) -> Iterator[Change]:
        """Rows for the agent's commits that have the only copy of the user's drafts, and are on no branch."""
        kept = self._kept_tips
        for commit, paths in reversed(swept.items()):
            stranded = self._commits.graph(frozenset([commit]), kept)
            if commit in stranded and not self._is_carried(commit, stranded[commit].origin, paths, stranded.base):
                kept |= {commit}
                drafts = name_or_count(sorted(self._tree.prefix + path for path in paths))
                what = f"Your uncommitted work in {drafts} is only in the agent's {self._commits.describe(commit)}"
                yield self._loss(commit, RESCUED + refs.short(commit), f"{what}, which no branch has now.")

    def _is_carried(self, commit: str, origin: str, paths: set[str], base: str | None) -> bool:
        return self._has_successor(commit, origin, paths) or self._carried.has_changes(paths, commit, base)

    def _loss(self, tip: str, name: str, what_happened: str) -> Change:
        comparison = self._moves.comparison
        way = new_ref_at(tip, name, comparison.base.dirs, self._moves.now).inverse()
        note = f"{what_happened} It comes back as the branch {refs.short(ref_name(way))}."
        return Change(way.path, (way, comparison.objects_delta()), _DROPPED, lost=True, left_alone=True, note=note)

    def _drops_work(self, way: Delta) -> bool:
        """What the agent's own result still had, someone else has dropped."""
        tip, result = str(way.before or ""), str(way.after or "")
        if (result and self._commits.leads_to(result, tip)) or not self.commit_from(tip):
            return False
        if not result:
            return True
        fork = self._commits.fork(tip, result)
        in_result = Carried(self._commits, [result], [], lambda path: [])
        return not in_result.has_changes(set(self._commits.between(fork, tip)), tip, fork)
