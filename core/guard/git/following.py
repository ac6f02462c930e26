"""The files that only followed HEAD to other people's commits. Those changes are not the agent's writes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, compose, file_among, same
from sssf.core.base.model.merge import Conflict
from sssf.core.base.policy.boundary import Rule
from sssf.core.guard.authors.authors import Shares
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.provenance import Provenance
from sssf.core.guard.git.work_tree import WorkTreeVersions, blobs_in, record_of
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Edit, by_path

_MARKER = regex(rb"(<{7}|\|{7}|={7}|>{7})( .*)?")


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
    def returned_drafts(self) -> dict[str, Edit]:
        """The user's swept drafts that are in the files again. Whoever checked them out, they are still the user's."""
        drafts = (drafts[-1] for drafts in self._provenance.swept.values())
        return {each.path: each for each in drafts if self._commits.has_most_of(each, self._tree.now(each.path))}

    def with_returned_draft(self, path: str, version: Entry | None) -> Entry | None:
        if draft := self.returned_drafts.get(path):
            first, now = self._tree.delta_of(path).old, self._tree.delta_of(path).new
            blob = self._tree.as_blob(path, version, draft.old, draft.new)
            if not self._commits.has_most_of(draft, blob):
                with suppress(Conflict, *EXPECTED):
                    merged = self._commits.merged(draft.old, draft.new, blob)
                    known = (each for each in (now, first) if self._tree.as_blob(path, each, merged) == merged)
                    return next(known, None) or self._tree.as_file(merged, now)
        return version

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

    def add_taken_back(self, shares: Shares, path: str) -> None:
        """A file that followed HEAD, and that the agent then put back, is its write though it has no difference."""
        if file_among(shares.agents) or path not in self.edits or path in self.conflicts or path in self.misplaced:
            return
        if self._moves.comparison.is_half_way and path not in self._staged:
            # A rebase takes a commit's files away, and stages them again as they were.
            return
        file = self._tree.delta_of(path)
        last = None if file.is_folder else self._moves.authors.last_part(file)
        if not last or not (last.command or self._was_checked_out(path)):
            return
        file = file._replace(before=file.after)
        with suppress(Conflict, *EXPECTED):
            if not same(self._file_left_by_git(path, file, shares), file.after):
                base = self._moves.comparison.base
                record = base.staged.get(path)
                staged = [] if path in self._staged else [Delta(Kind.INDEX, file.path, record, record, base.dirs)]
                shares.agents = [file, *shares.agents, *staged]
                shares.author, shares.command = last.author, last.command

    def _was_checked_out(self, path: str) -> bool:
        """By git's own records, for want of the witness. A reset or a sparse checkout may leave the file alone."""
        moves, log = self._moves, self._moves.head_log
        record = str(self._staged[path].after) if path in self._staged else ""
        is_logged = bool(log) and log[-1].new == moves.head
        is_merging = bool(record) and moves.comparison.is_half_way
        was_reset = any(move.is_reset and path in self._commits.between(move.old or None, move.new) for move in log)
        return (is_logged or is_merging) and not was_reset and not record.startswith("S")

    def take_from(self, shares: Shares, path: str) -> list[Delta]:
        """Move out of the agent's share of this path whatever only followed, and return that."""
        self.add_taken_back(shares, path)
        if not shares.agents or path in self.misplaced:
            return []
        followed = []
        agents = []
        for delta in shares.agents:
            start = delta.before
            with suppress(Conflict, *EXPECTED):
                if delta.kind is Kind.FILE:
                    start = self.with_returned_draft(path, self._file_left_by_git(path, delta, shares))
                elif delta.kind is Kind.INDEX:
                    start = self._record_left_by_git(path, delta)
            if not same(delta.before, start):
                followed.append(delta._replace(after=start))
            if not same(start, delta.after):
                agents.append(delta._replace(before=start))
        shares.agents = agents
        if path in self.returned_drafts:
            shares.others = compose([*shares.others, *followed])
        if not agents:
            shares.author, shares.is_tangled = Author.OTHER, False
        return followed

    def _file_left_by_git(self, path: str, delta: Delta, shares: Shares) -> Entry | None:
        edits = self.reaching_the_file(self.edits.get(path, []), delta)
        is_stopped_at = path in self.conflicts and self._is_as_git_stopped(path, delta.new)
        if is_stopped_at and not self.is_guarded(path) and self._still_has_drafts(path):
            return delta.new
        if not edits:
            return delta.old
        newest = edits[-1].new
        versions = [(delta.old, edits[0].old), *((version, newest) for version in shares.written)]
        if shares.is_tangled and all(self._is_checkout(path, *pair) for pair in versions):
            # Whoever edited the new lines afterwards, it was not the agent.
            return delta.new
        before = version = self._tree.as_blob(path, delta.old, *(edit.old for edit in edits), newest)
        for edit in edits:
            version = self._commits.merged(edit.old, edit.new, version)
        if version == before:
            return delta.old
        if self._tree.as_blob(path, delta.new, version) == version:
            return delta.new
        return self._tree.as_file(version, delta.old or delta.new)

    def _still_has_drafts(self, path: str) -> bool:
        """The agent may have wiped the user's lines before git came to write the file."""
        drafts = (draft for draft in self._tree.drafts_of(path) if draft.new)
        return all(self._commits.has_most_of(draft, self._tree.now(path)) for draft in drafts)

    def reaching_the_file(self, edits: list[Edit], file: Delta) -> list[Edit]:
        """A reset without `--hard` leaves its commits' lines in the file. They do not become the agent's by that."""
        return [edit for edit in edits if edit.path not in self._in_reset_commits or not self._lacks(file, edit)]

    @cached_property
    def _in_reset_commits(self) -> set[str]:
        moves, commits = self._moves, self._commits
        agents = (move for move in moves.head_log if move not in moves.others_head_log)
        resets = [(move.old or moves.old_head, move.new) for move in agents if move.is_reset]
        return {path for old, new in resets for path in commits.between(commits.fork(old, new), old)}

    @cached_property
    def uncommitted_again(self) -> set[str]:
        """The paths of the commits that someone else has reset away. Only the files may have that work now."""
        moves, commits = self._moves, self._commits
        kept = refs.kept_tips(moves.now | moves.remotes)
        resets = (move for move in moves.others_head_log if move.is_reset and move.old)
        dropped = (move for move in resets if commits.graph(frozenset([move.old]), kept))
        return {path for move in dropped for path in commits.between(commits.fork(move.old, move.new), move.old)}

    def _lacks(self, file: Delta, edit: Edit) -> bool:
        now = self._tree.as_blob(edit.path, self._tree.held(edit.path, file.new), edit.old, edit.new)
        return self._commits.has_most_of(Edit(edit.path, edit.new, edit.old), now)

    def _is_checkout(self, path: str, version: Value, blob: Entry | None) -> bool:
        return not isinstance(version, Entry) or self._tree.as_blob(path, version, blob) == blob

    def _is_as_git_stopped(self, path: str, file: Entry | None) -> bool:
        """Whether a file in conflict has only git's markers and lines from the sides."""
        sides = blobs_in(self._staged[path].after)
        if not file or not file.has_bytes:
            return False
        if self._tree.as_blob(path, file, *sides) in sides[1:] and len(sides) < 3:
            return True
        lines = set(self._tree.content(path, file).splitlines())
        extra = lines.difference(*(self._commits.read(side.oid).splitlines() for side in sides))
        return bool(extra) and all(map(_MARKER.fullmatch, extra))

    def _record_left_by_git(self, path: str, delta: Delta) -> Value:
        if path in self.conflicts and not self.is_guarded(path):
            return delta.after
        version = before = next(iter(blobs_in(delta.before)), None)
        for edit in self.edits.get(path, []):
            version = self._commits.merged(edit.old, edit.new, version)
        if version == before:
            return delta.before
        # A sparse checkout gives new entries a flag of its own.
        return delta.after if blobs_in(delta.after) == [version] else record_of(version)

    def is_only_restaged(self, path: str, delta: Delta) -> bool:
        """Whether an index record went between HEAD's version and the user's own, which writes and loses nothing."""
        moves = self._moves
        if self._tree.verdict_on(path).rule is Rule.FORBIDDEN or self._tree.is_secret(path):
            return False
        versions = (self._commits.at(moves.old_head, path), self._commits.at(moves.head, path))
        drafts = self._tree.drafts_of(path)
        harmless = {record_of(each) for each in (*versions, self._tree.now(path), *(draft.new for draft in drafts))}
        harmless.update(record_of(edit.new) for edit in self.edits.get(path, []))
        return delta.after in harmless and (not delta.before or str(delta.before)[0] in "HI")
