"""The files of one repository's work tree, as git would store them."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.policy.boundary import Verdict
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.git.moves import Moves
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git.commits import Edit, as_git_has_it

_LARGEST_READ = 4 << 20


def record_of(blob: Entry | None) -> str | None:
    """The index record of a file that is staged as this."""
    return f"H {blob.mode:o} {blob.oid} 0" if blob else None


def blobs_in(record: object) -> list[Entry]:
    """One for each stage of an index record."""
    stages = (line.split() for line in str(record or "").splitlines())
    return [Entry(int(mode, 8), oid) for _, mode, oid, _ in stages]


class WorkTreeVersions:
    """Paths are the repository's own. `files` are the whole tree's changes."""

    def __init__(self, known: SnapshotFacts, moves: Moves, files: Mapping[str, Delta]) -> None:
        self._known = known
        self._moves = moves
        self._commits = moves.commits
        self._files = files
        self.prefix = moves.comparison.base.dirs.prefix
        self._drafts: dict[str, list[Edit]] = {}

    def verdict_on(self, path: str) -> Verdict:
        return self._known.boundary.judge(self.prefix + path, self._known.facts(self.prefix + path))

    def is_secret(self, path: str) -> bool:
        return self._known.boundary.is_secret(self.prefix + path, self._known.facts(self.prefix + path))

    def without_agent(self, delta: Delta) -> Entry | None:
        """What this file would be by now had only others changed it."""
        others = self._moves.authors.shares([delta]).others
        return others[-1].new if others else delta.old

    def is_tangled(self, path: str) -> bool:
        return self._moves.authors.shares([self.delta_of(path)]).is_tangled

    def delta_of(self, path: str) -> Delta:
        """From the snapshot to now."""
        whole = self.prefix + path
        entry = self._known.snapshot.manifest.entry(whole)
        return self._files.get(whole) or Delta(Kind.FILE, whole, entry, entry)

    def now(self, path: str) -> Entry | None:
        """The file as it was last seen, with its content held so that it can be compared."""
        entry = self.delta_of(path).new
        return self.as_blob(path, self.held(path, entry), self._commits.at(self._moves.head, path))

    def held(self, path: str, entry: Entry | None) -> Entry | None:
        base = self._moves.comparison.base
        if entry and entry.has_bytes and self.prefix + path in self._files and not base.store.has_copy(entry.oid):
            with suppress(*EXPECTED):
                return base.store.hold(self._place(path), base.dirs.algorithm, entry)
        return entry

    def path_of(self, place: str) -> str:
        return place.removeprefix(f"{self._known.root}/")

    def _place(self, path: str) -> str:
        return os.path.join(self._known.root, self.prefix + path)

    def drafts_of(self, path: str) -> list[Edit]:
        """The user's uncommitted work on this path: in the file, and in the index."""
        if path not in self._drafts:
            committed = self._commits.at(self._moves.old_head, path)
            versions = [self.as_blob(path, self.without_agent(self.delta_of(path)), committed)]
            if self._moves.old_head == (base := self._moves.comparison.base).head:
                versions += blobs_in(base.staged.get(path))
            self._drafts[path] = [Edit(path, committed, each) for each in dict.fromkeys(versions) if each != committed]
        return self._drafts[path]

    def draft_in(self, committed: Edit) -> Edit | None:
        """The part of a commit's edit that was uncommitted at the snapshot. All, if the agent never wrote the file."""
        path = committed.path
        if not self._moves.authors.may_have_written(self.prefix + path):
            return committed
        at_first = self._commits.at(self._moves.comparison.base.head, path)
        draft = Edit(path, at_first, self.as_blob(path, self.delta_of(path).old, at_first))
        has_it = self._commits.has_most_of
        is_in_it = draft.old != draft.new and has_it(draft, committed.new) and not has_it(draft, committed.old)
        return draft if is_in_it else None

    def as_blob(self, path: str, entry: Entry | None, *likely: Entry | None) -> Entry | None:
        """One of the `likely` blobs if the file is a checkout of it, whatever its filters and line endings."""
        if not (blob := as_git_has_it(entry)):
            return None
        assert entry
        comparison = self._moves.comparison
        for each in filter(None, likely):
            if each.oid == blob.oid:
                return blob
        for each in filter(None, likely):
            if any(index.vouches(path, entry, each.oid) for index in (comparison.base.index, comparison.index)):
                return each
            with suppress(*EXPECTED):
                if entry.size <= _LARGEST_READ and self._commits.is_with_other_line_ends(
                    self.content(path, entry), each
                ):
                    return blob._replace(oid=each.oid)
        return blob

    def content(self, path: str, entry: Entry) -> bytes:
        store = self._moves.comparison.base.store
        if entry == self.delta_of(path).new and not entry.is_link and not store.has_copy(entry.oid):
            return read_start(self._place(path), _LARGEST_READ)
        return store.read(entry.oid)

    def as_file(self, blob: Entry | None, like: Entry | None) -> Entry | None:
        """A file with this content, held in the store, and with the permissions of `like` where git allows."""
        if not blob:
            return None
        base = self._moves.comparison.base
        is_alike = like and (as_git_has_it(like) or like).mode == blob.mode
        mode = like.mode if like and is_alike else blob.mode | (0o777 if stat.S_ISLNK(blob.mode) else 0)
        return base.store.hold_bytes(self._commits.read(blob.oid), mode, base.dirs.algorithm)
