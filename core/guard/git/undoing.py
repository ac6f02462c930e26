"""What must go back together with an operation's refs, so that an undo is whole."""

import os
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Delta, Entry, Kind, file_among
from sssf.core.base.model.merge import Conflict
from sssf.core.guard.authors.authors import Shares
from sssf.core.guard.git.followed_files import FollowedFiles
from sssf.core.guard.git.following import Following
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.operations import Operation
from sssf.core.guard.git.work_tree import WorkTreeVersions, record_of
from sssf.core.store.tree.git import refs, settings
from sssf.core.store.tree.git.commits import Edit, by_path


class Undoing:
    """The agent's own edits stay in the files, as uncommitted work, wherever they fit without the operation.

    `shares_at` gives the agent's whole share in a path of the tree. `chosen` are the paths that go back entirely.
    """

    def __init__(
        self,
        moves: Moves,
        tree: WorkTreeVersions,
        following: Following,
        files: FollowedFiles,
        shares_at: Callable[[str], Shares],
        chosen: Container[str],
    ) -> None:
        self._moves = moves
        self._commits = moves.commits
        self._tree = tree
        self._following = following
        self._files = files
        self._shares_at = shares_at
        self._chosen = chosen

    def wants(
        self, operations: list[Operation], staged: list[str], goals: Mapping[str, Entry | None]
    ) -> Iterator[Delta]:
        """`staged` are the repository's paths whose index records have changed."""
        moves = self._moves
        moves_head = any(operation.moves_head for operation in operations)
        names = {name for operation in operations for name in operation.names}
        drafts = {path for operation in operations for path in operation.drafts}
        came_in = by_path(self._following.undoable if moves_head else ())
        stranded = {edit.path for edit in self._following.stranded}
        for stash in moves.stashes_in(moves.before, moves.now) if refs.STASH in names else ():
            for edit in {edit.path: edit for edit in moves.commits.stashed_in(stash)}.values():
                came_in.setdefault(edit.path, []).append(edit)
        conflicts = self._following.conflicts if moves_head or refs.STASH in names else set()
        for path in {*came_in, *drafts, *conflicts, *(staged if moves_head else ())}:
            shares = self._shares_at(self._tree.prefix + path)
            self._files.add_taken_back(shares, path)
            for want in (delta.inverse() for delta in shares.agents if delta.kind is Kind.INDEX):
                # Someone else's HEAD has this path as it followed, so the snapshot's record would stage the reverse.
                yield (
                    want._replace(after=record_of(self._commits.at(moves.old_head, path))) if path in stranded else want
                )
            if not (file := file_among(shares.agents)) or shares.is_tangled:
                continue
            if file.path in self._chosen or path in conflicts:
                yield file.inverse()._replace(after=self._files.with_returned_draft(path, file.old))
            elif path in came_in or path in drafts:
                edits = self._files.reaching_the_file(came_in.get(path, []), file)
                yield file.inverse()._replace(after=self._goal(path, file, edits, path in drafts))
        with suppress(*EXPECTED):
            yield from self._branch_settings(names, goals)

    def _goal(self, path: str, file: Delta, came_in: list[Edit], had_draft: bool) -> Entry | None:
        commits, tree = self._commits, self._tree
        known = [side for edit in came_in for side in (edit.old, edit.new)]
        known += (commits.at(commit, path) for commit in (self._moves.old_head, self._moves.head))
        before = tree.as_blob(path, file.old, *known)
        version = now = tree.as_blob(path, tree.held(path, file.new), *known)
        try:
            for edit in reversed(came_in):
                version = commits.merged(edit.new, edit.old, version)
            draft = Edit(path, commits.at(self._moves.old_head, path), before)
            if had_draft and draft.old != draft.new and not commits.has_most_of(draft, version):
                version = commits.merged(draft.old, draft.new, version)
            return (
                file.old
                if version == before
                else file.new
                if version == now
                else tree.as_file(version, file.old or file.new)
            )
        except (Conflict, *EXPECTED):
            return file.old

    def _branch_settings(self, names: set[str], goals: Mapping[str, Entry | None]) -> Iterator[Delta]:
        """Git keeps a branch's upstream in its config, and moves or removes it with the branch."""
        base = self._moves.comparison.base
        place = f"{base.dirs.common_dir}/config"
        path = self._tree.path_of(place)
        if not (held := self._tree.without_agent(self._moves.comparison.file_delta(place))):
            return
        # Other keys may be going back at the same time.
        so_far = goals.get(path)
        content = base.store.read(so_far.oid) if so_far else Path(place).read_bytes()
        old, new = settings.parse(base.store.read(held.oid)), settings.parse(content)
        came_or_went = {name for name in names if (name in self._moves.before) != (name in self._moves.now)}
        sections = {f"branch.{name.removeprefix(refs.BRANCHES)}" for name in came_or_went}
        differing = settings.differing(old, new)
        if keys := {key for key in differing if key.rpartition(".")[0] in sections}:
            now = Entry.of(os.lstat(place))
            mended = settings.edited(content, {key: old.get(key, []) for key in sorted(keys)}, base.store)
            goal = (
                held if keys == differing else base.store.hold_bytes(mended, (so_far or now).mode, base.dirs.algorithm)
            )
            yield Delta(Kind.FILE, path, now, goal)
