"""Whether a move of a ref dropped someone else's commits or stashes, with their changes carried nowhere."""

from functools import cached_property

from sssf.core.guard.git.carried import Carried
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.provenance import Provenance
from sssf.core.guard.git.work_tree import WorkTreeVersions
from sssf.core.store.tree.git import refs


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
        branches = (moves.now.get(name) for name in moves.moved if name.startswith(refs.BRANCHES))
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
        origins = {origin, *(graph[each].origin for each in amended if each in graph)}
        for each in graph.reach(self._kept_tips):
            parents = graph[each].parents
            if graph[each].origin in origins and not paths.isdisjoint(
                self._commits.between(parents[0] if parents else None, each)
            ):
                return True
        return False

    def stash(self) -> str:
        """A stash of the user's that is gone, and whose edits are nowhere."""
        gone = self._moves.stashes_in(self._moves.before, self._moves.now)
        return next((stash for stash in gone if not self._carried.has_stash(stash)), "")
