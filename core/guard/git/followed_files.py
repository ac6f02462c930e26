"""Parting what only followed HEAD, in one file and its index record, from what the agent wrote there."""

from contextlib import suppress
from functools import cached_property
from itertools import groupby

from sssf.core.base.errors import EXPECTED
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, compose, file_among, same
from sssf.core.base.model.merge import Conflict
from sssf.core.base.policy.boundary import Rule
from sssf.core.guard.authors.authors import Shares
from sssf.core.guard.git.following import Following
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.work_tree import WorkTreeVersions, blobs_in, record_of
from sssf.core.store.tree.git.commits import Edit

_MARKER = regex(rb"(<{7}|\|{7}|={7}|>{7})( .*)?")


class FollowedFiles:
    """For one look. `staged` are the changed index records, by the repository's own paths."""

    def __init__(self, moves: Moves, tree: WorkTreeVersions, following: Following, staged: dict[str, Delta]) -> None:
        self._moves = moves
        self._commits = moves.commits
        self._tree = tree
        self._following = following
        self._staged = staged

    def take_from(self, shares: Shares, path: str) -> list[Delta]:
        """Move out of the agent's share of this path whatever only followed, and return that."""
        self.add_taken_back(shares, path)
        if not shares.agents or path in self._following.misplaced:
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
            if path in self._following.by_turns and not same(start, delta.after):
                with suppress(*EXPECTED):
                    start = self._left_by_git_in_turns(path, delta, start, shares)
            if not same(delta.before, start):
                followed.append(delta._replace(after=start))
            if not same(start, delta.after):
                agents.append(delta._replace(before=start))
        shares.agents = agents
        if path in self._following.returned_drafts:
            shares.others = compose([*shares.others, *followed])
        if not agents:
            shares.author, shares.is_tangled = Author.OTHER, False
        return followed

    def _left_by_git_in_turns(self, path: str, delta: Delta, otherwise: Value, shares: Shares) -> Value:
        """Where others have moved HEAD too, each stretch of the agent's writes is matched with its own moves."""
        is_file = delta.kind is Kind.FILE
        whole = self._tree.delta_of(path) if is_file else self._staged.get(path)
        if not whole or whole.is_folder or self._following.is_guarded(path):
            return otherwise
        edits = self._following.by_turns[path]
        edits = self.reaching_the_file(edits, whole) if is_file else edits
        likely = [side for edit in edits for side in (edit.old, edit.new)]

        def blob_of(version: Value) -> Entry | None:
            if isinstance(version, Entry):
                return self._tree.as_blob(path, version, *likely)
            return next(iter(blobs_in(version)), None)

        parts = self._moves.authors.parts_with_contents(whole)
        runs = groupby(parts, key=lambda part: part.author is Author.OTHER)
        stretches = [list(run) for is_theirs, run in runs if not is_theirs]
        start = delta.after if stretches else otherwise
        for stretch in stretches:
            before, after = blob_of(stretch[0].before), blob_of(stretch[-1].after)
            reached, edits = _follow(edits, before, after)
            if reached == after:
                continue
            # Only a write of its own that came last of all can be told from what followed.
            if stretch[-1] is not parts[-1] or (edits and reached == before):
                return otherwise
            if reached != before:
                start = self._tree.as_file(reached, delta.old or delta.new) if is_file else record_of(reached)
            else:
                start = stretch[0].before if not before or before.oid else otherwise
        if is_file and stretches:
            shares.is_tangled = False
        return start

    def add_taken_back(self, shares: Shares, path: str) -> None:
        """What followed HEAD, and the agent then put back, is its write though it has no difference."""
        following = self._following
        if path not in following.edits or path in following.conflicts or path in following.misplaced:
            return
        if self._moves.turns and path not in following.by_turns:
            return
        if self._moves.comparison.is_half_way and path not in self._staged:
            # A rebase takes a commit's files away, and stages them again as they were.
            return
        with suppress(Conflict, *EXPECTED):
            has_added_file = not file_among(shares.agents) and self._add_file_taken_back(shares, path)
            if path not in self._staged and (has_added_file or self._was_checked_out(path)):
                self._add_record_taken_back(shares, path)

    def _add_file_taken_back(self, shares: Shares, path: str) -> bool:
        file = self._tree.delta_of(path)
        last = None if file.is_folder else self._moves.authors.last_part(file)
        if not last or not (last.command or self._was_checked_out(path)):
            return False
        file = file._replace(before=file.after)
        if same(self._file_left_by_git(path, file, shares), file.after):
            return False
        shares.agents.insert(0, file)
        shares.author, shares.command = last.author, last.command
        return True

    def _add_record_taken_back(self, shares: Shares, path: str) -> None:
        base = self._moves.comparison.base
        record = Delta(Kind.INDEX, self._tree.prefix + path, base.staged.get(path), base.staged.get(path), base.dirs)
        if self._record_left_by_git(path, record) != record.after and (last := self._moves.authors.last_part(record)):
            if not shares.agents:
                shares.author, shares.command = last.author, last.command
            shares.agents.append(record)

    def _was_checked_out(self, path: str) -> bool:
        """By git's own records, for want of the witness. A reset or a sparse checkout may leave the file alone."""
        moves, log = self._moves, self._moves.head_log
        record = str(self._staged[path].after) if path in self._staged else ""
        is_logged = bool(log) and log[-1].new == moves.head
        is_merging = bool(record) and moves.comparison.is_half_way
        was_reset = any(move.is_reset and path in self._commits.between(move.old or None, move.new) for move in log)
        return (is_logged or is_merging) and not was_reset and not record.startswith("S")

    def with_returned_draft(self, path: str, version: Entry | None) -> Entry | None:
        """A baseline that someone else's checkout left without the draft, with that put in again."""
        if not (draft := self._following.returned_drafts.get(path)):
            return version
        file = self._tree.delta_of(path)
        blob = self._tree.as_blob(path, version, draft.old, draft.new)
        with suppress(Conflict, *EXPECTED):
            if not self._commits.has_most_of(draft, blob):
                merged = self._commits.merged(draft.old, draft.new, blob)
                known = (each for each in (file.new, file.old) if self._tree.as_blob(path, each, merged) == merged)
                return next(known, None) or self._tree.as_file(merged, file.new)
        return version

    def _file_left_by_git(self, path: str, delta: Delta, shares: Shares) -> Entry | None:
        edits = self.reaching_the_file(self._following.edits.get(path, []), delta)
        is_stopped_at = path in self._following.conflicts and self._is_as_git_stopped(path, delta.new)
        if is_stopped_at and not self._following.is_guarded(path) and self._still_has_drafts(path):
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
        if path in self._following.conflicts and not self._following.is_guarded(path):
            return delta.after
        version = before = next(iter(blobs_in(delta.before)), None)
        for edit in self._following.edits.get(path, []):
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
        # To stage the version from before a pull is to stage the reverse of someone else's commit.
        is_outdated = path in self._following.edits and self._was_checked_out(path)
        heads = [moves.head] if is_outdated else [moves.old_head, moves.head]
        versions = [self._commits.at(head, path) for head in heads]
        drafts = self._tree.drafts_of(path)
        harmless = {record_of(each) for each in (*versions, self._tree.now(path), *(draft.new for draft in drafts))}
        harmless.update(record_of(edit.new) for edit in self._following.edits.get(path, []))
        return delta.after in harmless and (not delta.before or str(delta.before)[0] in "HI")


def _follow(edits: list[Edit], start: Entry | None, goal: Entry | None) -> tuple[Entry | None, list[Edit]]:
    """The version to which these edits lead from `start`, stopping at `goal`, and the edits that come later."""
    version, later = start, edits
    for position, edit in enumerate(edits):
        if edit.old == version:
            version, later = edit.new, edits[position + 1 :]
            if version == goal:
                break
    return version, later
