"""What other people's commits have done to each path, as the agent moved HEAD. Those edits are not its writes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.model.merge import Conflict
from sssf.core.base.policy.boundary import Rule
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.provenance import Provenance
from sssf.core.guard.git.work_tree import WorkTreeVersions, blobs_in
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Edit, by_path


class Following:
    """For one look. `staged` are the changed index records, by the repository's own paths."""

    def __init__(self, moves: Moves, provenance: Provenance, tree: WorkTreeVersions, staged: dict[str, Delta]) -> None:
        self._moves = moves
        self._commits = moves.commits
        self._provenance = provenance
        self._tree = tree
        self._staged = staged

    @cached_property
    def edits(self) -> dict[str, list[Edit]]:
        """By path: what others' commits have done to it, in the agent's moves of HEAD and in a merge under way."""
        return by_path([*self.stranded, *self.undoable])

    @cached_property
    def undoable(self) -> list[Edit]:
        """Those that go back if the agent's move of HEAD does."""
        steps = [edit for start, end in self._moves.head_moves for edit in self._others_edits(start, end)]
        return [*steps, *self._staged_from_others()]

    @cached_property
    def stranded(self) -> list[Edit]:
        """Those of the moves that someone else has gone away from, to a commit that has them too."""
        moves = self._moves
        heads = {moves.old_head, moves.head}
        found = []
        for start, end in moves.stranded_moves:
            is_built_on = self._commits.leads_to(moves.head, end)
            edits = self._others_edits(start, end)
            found += [edit for edit in edits if is_built_on or any(self._has(head, edit) for head in heads)]
        known = set(self.undoable)
        return [edit for edit in dict.fromkeys(found) if edit not in known]

    @cached_property
    def by_turns(self) -> dict[str, list[Edit]]:
        """By path: those of each of the agent's turns, wherever someone else took HEAD in between or afterwards."""
        return by_path(edit for start, end in self._moves.turns for edit in self._others_edits(start, end))

    @cached_property
    def returned_drafts(self) -> dict[str, Edit]:
        """The user's swept drafts that are in the files again. Whoever checked them out, they are still the user's."""
        latest = (drafts[-1] for drafts in self._provenance.swept_by_path.values())
        return {each.path: each for each in latest if self._commits.has_most_of(each, self._tree.now(each.path))}

    def _has(self, commit: str | None, edit: Edit) -> bool:
        version = self._commits.at(commit, edit.path)
        with suppress(Conflict):
            return self._commits.merged(edit.old, edit.new, version) == version
        return False

    @cached_property
    def conflicts(self) -> set[str]:
        """The paths at which git has stopped for an answer. Not where a side is the agent's own uncommitted text."""
        records = {path: str(delta.after) for path, delta in self._staged.items() if delta.after}
        sides = {path: blobs_in(record)[-1] for path, record in records.items() if not record.endswith(" 0")}
        if self._moves.comparison.is_half_way:
            return set(sides)
        return self._provenance.known_among(sides)

    def _others_edits(self, start: str | None, end: str | None) -> Iterator[Edit]:
        own: dict[str, list[tuple[str, Edit]]] = {}
        earlier = self._provenance.graph.reach([start])
        for commit in self._provenance.own_below([end]):
            for written in () if commit in earlier else self._provenance.written_in(commit):
                own.setdefault(written.edit.path, []).append((commit, written.edit))
        for path, edit in self._commits.between(start, end).items():
            if path in own:
                edit = edit._replace(new=self._without(own[path], edit, start, end))
            # `git checkout --orphan` leaves the files and the index as they are.
            if edit.old != edit.new and (end or path in self._staged):
                yield edit

    def _without(self, own: list[tuple[str, Edit]], whole: Edit, start: str | None, end: str | None) -> Entry | None:
        """The version at `end`, had the agent not made these edits, which come newest first."""
        commits, graph = self._commits, self._provenance.graph
        version = whole.new
        for commit, edit in own:
            if len(parents := graph[commit].parents) > 1:
                # It settled a conflict, so the side that came in is what others wrote.
                return commits.at(parents[-1], edit.path)
            try:
                version = commits.merged(edit.new, edit.old, version)
            except Conflict:
                return whole.old
        is_same_branch = refs.branch_of(self._moves.before) == refs.branch_of(self._moves.now)
        if version != whole.old and is_same_branch and (fork := commits.fork(start, end)) != start:
            # An amended commit has the user's lines together with the agent's, and only the agent's are to go.
            with suppress(Conflict):
                return commits.merged(commits.at(fork, whole.path), version, whole.old)
        return version

    def _staged_from_others(self) -> Iterator[Edit]:
        """What a merge, a rebase or a cherry-pick has staged, where it has not come to its commit."""
        moves = self._moves
        if not moves.comparison.is_half_way:
            return
        edits = []
        for path in self._staged.keys() - self.conflicts:
            staged = next(iter(blobs_in(self._staged[path].after)), None)
            if staged != (committed := self._commits.at(moves.head, path)):
                edits.append(Edit(path, committed, staged))
        own = set(self._provenance.not_carried_over(edits, moves.head))
        yield from (edit for edit in edits if edit not in own)

    def is_guarded(self, path: str) -> bool:
        verdict = self._tree.verdict_on(path)
        return verdict.breach and verdict.rule in (Rule.PROTECTED, Rule.FORBIDDEN)

    @cached_property
    def misplaced(self) -> list[str]:
        """The protected paths that have moved, other than forward with their upstream."""
        guarded = filter(self.is_guarded, self.edits)
        return sorted(path for path in guarded if not self._has_moved_forward(path))

    def _has_moved_forward(self, path: str) -> bool:
        moves, commits = self._moves, self._commits
        first, last = self.edits[path][0].old, self.edits[path][-1].new
        if first == last:
            return True
        every_move = [*(moves.stranded_moves if self.stranded else ()), *moves.head_moves]
        start = every_move[0][0] if every_move else moves.head
        for trunk in moves.trunks:
            reached = trunk if last != commits.at(moves.head, path) else commits.fork(moves.head, trunk)
            upstream = Edit(path, commits.at(commits.fork(start, reached), path), commits.at(reached, path))
            if upstream.old != upstream.new and commits.is_same_change(Edit(path, first, last), upstream):
                return True
        return False

    @cached_property
    def uncommitted_again(self) -> set[str]:
        """The paths of the commits that someone else has reset away. Only the files may have that work now."""
        moves, commits = self._moves, self._commits
        kept = refs.kept_tips(moves.now | moves.remotes)
        resets = (move for move in moves.others_head_log if move.is_reset and move.old)
        dropped = (move for move in resets if commits.graph(frozenset([move.old]), kept))
        return {path for move in dropped for path in commits.between(commits.fork(move.old, move.new), move.old)}
