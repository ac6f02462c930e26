"""Whether a move of a ref dropped someone else's commits or stashes, with their changes carried nowhere."""

from functools import cached_property

from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.provenance import Provenance, stashed_edits
from sssf.core.guard.git.work_tree import WorkTreeVersions
from sssf.core.store.tree.git import losses, refs
from sssf.core.store.tree.git.commits import Edit

_MOST_COMPARED = 200


class Dropped:
    def __init__(self, moves: Moves, provenance: Provenance, tree: WorkTreeVersions) -> None:
        self._moves = moves
        self._commits = moves.commits
        self._provenance = provenance
        self._tree = tree

    @cached_property
    def _kept_tips(self) -> frozenset[str]:
        """A stash leads to the commit on which it was made, but nobody would look for that there."""
        return frozenset([*refs.tips(self._moves.now | {refs.STASH: ""}), *self._moves.remotes.values()])

    @cached_property
    def _homes(self) -> list[str | None]:
        """The commits in which changes may live on."""
        moves = self._moves
        branches = (moves.now.get(name) for name in moves.moved if name.startswith(refs.BRANCHES))
        trunks = (tip for tip in moves.trunks if tip in self._kept_tips)
        return list(dict.fromkeys([moves.head, *filter(None, branches), *trunks]))

    def commit_from(self, tip: str | None) -> str:
        """The newest of the commits that went with this old tip and are carried nowhere, if any."""
        moves, commits = self._moves, self._commits
        if not tip or not (stranded := commits.graph(frozenset([tip]), self._kept_tips)):
            return ""
        own = self._provenance.own_below([tip])
        homes = self._homes
        for commit, (parents, origin) in stranded.items():
            if commit in own or len(parents) > 1:
                continue
            paths = set(commits.between(parents[0] if parents else None, commit))
            if not paths or self._has_successor(commit, origin, paths):
                continue
            if not any(self._are_carried(paths, tip, home) for home in homes):
                is_copied = any(
                    not losses.lacks_copies(moves.comparison.base.dirs, home, tip) for home in homes if home
                )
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

    def _are_carried(self, paths: set[str], tip: str, home: str | None) -> bool:
        net = self._commits.between(self._commits.fork(tip, home), tip)
        edits = [net[path] for path in sorted(paths & net.keys())]
        differing = [edit for edit in edits if self._commits.at(home, edit.path) != edit.new]
        return all(self._lives_on(edit, home) for edit in differing[:_MOST_COMPARED])

    def _lives_on(self, edit: Edit, home: str | None) -> bool:
        """In that commit, in the file itself or in a new stash."""
        has_it = self._commits.has_most_of
        if has_it(edit, self._commits.at(home, edit.path)) or has_it(edit, self._tree.now(edit.path)):
            return True
        return any(has_it(edit, stashed.new) for stashed in self._newly_stashed.get(edit.path, ()))

    @cached_property
    def _newly_stashed(self) -> dict[str, list[Edit]]:
        found: dict[str, list[Edit]] = {}
        for stash in self._moves.stashes_in(self._moves.now, self._moves.comparison.base.refs):
            for edit in stashed_edits(self._moves, stash):
                found.setdefault(edit.path, []).append(edit)
        return found

    def stash(self) -> str:
        """A stash of the user's that is gone, and whose edits are nowhere."""
        moves = self._moves
        for stash in moves.stashes_in(moves.before, moves.now):
            edits = {edit.path: edit for edit in stashed_edits(moves, stash)}.values()
            if not all(any(self._lives_on(edit, home) for home in self._homes) for edit in edits):
                return stash
        return ""
