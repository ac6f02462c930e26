"""One look at what the agent has done to one repository's history, and what that means for its files."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Entry, ancestors
from sssf.core.guard.authors.authors import Shares
from sssf.core.guard.git.followed_files import FollowedFiles
from sssf.core.guard.git.following import Following
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.git.operations import Operation, Operations
from sssf.core.guard.git.provenance import Provenance
from sssf.core.guard.git.undoing import Undoing
from sssf.core.guard.git.work_tree import WorkTreeVersions
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.commits import Edit


class Look:
    """Paths given to it and by it are those of the whole tree."""

    def __init__(
        self,
        known: SnapshotFacts,
        moves: Moves,
        tree: WorkTreeVersions,
        staged: Mapping[str, Delta],
        in_progress: Shares,
        edits_by_commit: dict[str, list[Edit]],
    ) -> None:
        self._moves = moves
        self._tree = tree
        self._prefix = prefix = tree.prefix
        self._staged = {path.removeprefix(prefix): delta for path, delta in staged.items()}
        provenance = Provenance(moves, tree, edits_by_commit)
        self._following = Following(moves, provenance, tree, self._staged)
        self._files = FollowedFiles(moves, tree, self._following, self._staged)
        operations = Operations(known.boundary, moves, provenance, tree, self._following, in_progress)
        self.operations = operations.all
        self.losses = operations.losses
        # Where commits were dropped, the files that went back with them are the agent's doing.
        has_dropped_work = any(each.moves_head and each.has_dropped_work for each in self.operations)
        following = self._following
        followed = () if has_dropped_work else (*following.edits, *following.conflicts, *following.by_turns)
        self.followed = {prefix + path for path in (*followed, *following.returned_drafts)}
        self.folders = {folder for path in self.followed for folder in ancestors(path)}

    @property
    def names(self) -> set[str]:
        """The refs that its operations account for."""
        return {name for operation in self.operations for name in operation.names}

    @property
    def fingerprint(self) -> object:
        """While this stays, so does what the look says of each file."""
        moves, following = self._moves, self._following
        return moves.head, moves.old_head, moves.turns, following.edits, self.followed, following.misplaced

    def take_followed(self, path: str, shares: Shares) -> list[Delta]:
        if path in self.folders and shares.agents and all(map(_came_or_went, shares.agents)):
            # Git makes a folder for its files, and removes it with the last of them. A new one still goes with those.
            removed = [each for each in shares.agents if not each.new]
            shares.agents, shares.author = [], Author.OTHER
            return removed
        return self._files.take_from(shares, path.removeprefix(self._prefix)) if path in self.followed else []

    def _followed_edits(self, path: str) -> list[Edit]:
        return self._following.edits.get(path.removeprefix(self._prefix), []) if path in self.followed else []

    def followed_version(self, path: str) -> str:
        edits = self._followed_edits(path)
        with suppress(*EXPECTED):
            if edits and path.removeprefix(self._prefix) in self._following.uncommitted_again:
                return ""
            # The store gets the content too, since it is the base against which a loss is measured.
            if edits and (held := self._tree.as_file(edits[-1].new, None)):
                return held.oid
        return ""

    def has_followed_removal(self, path: str) -> bool:
        edits = self._followed_edits(path)
        return bool(edits and not edits[-1].new)

    def is_only_restaged(self, delta: Delta) -> bool:
        return self._files.is_only_restaged(delta.path.removeprefix(self._prefix), delta)

    def tied_to(self, paths: Collection[str]) -> set[str]:
        """The rows that must go back if these do."""
        inner = {path.removeprefix(self._prefix) for path in paths}
        chosen = [each for each in self.operations if each.row.path in paths or not inner.isdisjoint(each.paths)]
        if any(each.moves_head for each in chosen):
            chosen += filter(self._rests_on_head, self.operations)
        rows = {row.path for each in chosen for row in (each.row, *each.breaches)}
        return rows | {self._prefix + path for each in chosen if each.moves_head for path in each.paths}

    def files_going_with(self, paths: Collection[str]) -> set[str]:
        """Those that only followed HEAD, if that goes back with these rows."""
        return self.followed if any(each.moves_head and each.row.path in paths for each in self.operations) else set()

    def _rests_on_head(self, operation: Operation) -> bool:
        """A stash made way for the move or was popped after it, and a deleted branch may have been merged by it."""
        return any(name == refs.STASH or name not in self._moves.now for name in operation.names)

    def wants_with(
        self, paths: Collection[str], shares_at: Callable[[str], Shares], goals: Mapping[str, Entry | None]
    ) -> list[Delta]:
        """What else must be done as the rows with these paths are put back. They give git's own files their `goals`."""
        if not (chosen := [each for each in self.operations if each.row.path in paths]):
            return []
        undoing = Undoing(self._moves, self._tree, self._following, self._files, shares_at, paths)
        return list(undoing.wants(chosen, list(self._staged), goals))


def _came_or_went(delta: Delta) -> bool:
    return delta.is_folder and not (delta.old and delta.new)
