"""Telling when the user's only copy of something has been destroyed."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.diff import is_binary
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.system.open_files import database_of, is_database
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.git.judge import GitJudge
from sssf.core.guard.loss.extraction import Extractions
from sssf.core.guard.loss.similarity import is_mostly_gone, keeps_every_row, lost_most_rows, without_conflicts
from sssf.core.guard.snapshot.checkouts import Checkouts
from sssf.core.guard.snapshot.differences import Differences
from sssf.core.guard.snapshot.scope import Knowledge
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.git.state import GitState
from sssf.core.store.tree.hashing import SMALL, hash_bytes, hash_path
from sssf.core.store.tree.store import Store

_LARGEST_TEXT = 8 << 20
# How many new files are searched for one that was moved and then edited.
_MOST_SEARCHED = 20


class Fate(NamedTuple):
    """What became of something that only the user had. With neither field, it is still there, or never was."""

    loss: str = ""
    moved_to: str = ""


class Losses:
    """`origin` knows the run's first snapshot. `agent_made` is what the run itself left uncommitted since.

    `users_versions` are files as the user changed them in an earlier phase, which stand in for the first snapshot's.
    """

    def __init__(
        self,
        origin: Knowledge,
        differences: Differences,
        checkouts: Checkouts,
        git: GitJudge,
        store: Store,
        agent_made: Collection[tuple[str, str]],
        users_versions: Mapping[str, Entry | None],
    ) -> None:
        self._origin = origin
        self._differences = differences
        self._checkouts = checkouts
        self._git = git
        self._store = store
        self._agent_made = agent_made
        self._users_versions = users_versions
        self._extractions = Extractions(origin, differences, store)

    def _users_version(self, path: str) -> Entry | None:
        return self._users_versions.get(path, self._origin.snapshot.manifest.entry(path))

    def had_nothing_at(self, file: Delta) -> bool:
        """A quick test for the commonest case, a new file. One that HEAD has undoes the user's deletion of it."""
        if file.old or database_of(file.path) != file.path or self._users_version(file.path):
            return False
        repo, inner = self._origin.as_tracked(file.path)
        return not repo.committed(inner)

    def of_work(self, file: Delta, adopted: bool) -> Fate:
        """For a file that git does not ignore. With `adopted`, the user has called its earlier content theirs."""
        work = _file_in(file.old if adopted else self._users_version(file.path))
        now = _file_in(file.new)
        if _same_bytes(file.old, now) or _same_bytes(work, now) or (work and (file.path, work.oid) in self._agent_made):
            return Fate()
        repo, inner = self._origin.as_tracked(file.path)
        if not work and not repo.committed(inner):
            return Fate()
        if _is_committed(repo, repo.index, inner, work, lambda: self._held(work)):
            return Fate()
        if self._is_spent_companion(file):
            return Fate()
        if not now:
            loss = "Your uncommitted work was deleted."
        elif _is_committed(repo, self._git.index_now(repo), inner, now, lambda: self._on_disk(file.path)):
            loss = "Your uncommitted work was put back to HEAD."
        elif work and self._is_rewritten(file, work, now, repo.committed(inner)):
            loss = "Most of your uncommitted work in this file is gone."
        else:
            return Fate()
        if not work:
            return Fate(loss)
        if now and self._is_resolved(file.path, work, repo.committed(inner)):
            return Fate()
        if self._git.has_committed(file.path, work.oid, repo):
            return Fate()
        fate = self._unless_moved(file, work, loss)
        if fate.loss and (destination := self._extractions.destination(file, work, repo.committed(inner))):
            return Fate(moved_to=destination)
        return fate

    def of_ignored(self, file: Delta, adopted: bool, thorough: bool) -> Fate:
        old = _file_in(file.old)
        now = _file_in(file.new)
        if not old or not old.size or _same_bytes(old, now):
            return Fate()
        if not adopted and not self._users_version(file.path):
            return Fate()
        if self._origin.boundary.is_rebuildable_file(file.path) or self._is_spent_companion(file):
            return Fate()
        if self._checkouts.of(file.path):
            is_gone = self._is_gone_from_checkout(file, old, now)
        else:
            is_gone = not now or not self._was_added_to(file.path, old, now, thorough)
        if not is_gone:
            return Fate()
        return self._unless_moved(file, old, f"This ignored file was {'overwritten' if now else 'deleted'}.")

    def of_start_up_file(self, file: Delta) -> Fate:
        """Installers append to these, and `git config --global` edits a line."""
        old = file.old
        if not old or not old.size or _same_bytes(old, file.new):
            return Fate()
        if not file.new:
            return Fate("This start-up file was deleted.")
        if old.is_link or file.new.is_link or not file.new.has_bytes:
            return Fate("This start-up file was replaced.")
        with suppress(*EXPECTED):
            if not is_mostly_gone(self._held(old), self._on_disk(file.path)):
                return Fate()
        return Fate(f"This start-up file was {'rewritten' if file.new.size else 'emptied'}.")

    def is_wiped(self, file: Delta) -> bool:
        """For a file that a server rewrites all day, where only a drastic change means anything."""
        if not file.old or not file.new or database_of(file.path) != file.path:
            return False
        place = os.path.join(self._origin.root, file.path)
        if 2 * file.new.size < file.old.size:
            return True
        return is_database(place) and lost_most_rows(self._store.blobs / file.old.oid, Path(place))

    def is_back_to_git(self, path: str, now: Entry | None) -> bool:
        """Whether a file is as a checkout or a clean would leave it."""
        repo, inner = self._origin.as_tracked(path)
        return not now or _is_committed(repo, self._git.index_now(repo), inner, now, lambda: self._on_disk(path))

    def _is_resolved(self, path: str, work: Entry, committed: str | None) -> bool:
        """Git has both sides of a conflict. Only the lines around its markers can be the user's only copy."""
        if not committed or work.size > _LARGEST_TEXT:
            return False
        with suppress(*EXPECTED):
            text = self._held(work)
            around = without_conflicts(text)
            return around != text and not is_mostly_gone(around, self._on_disk(path), self._store.read(committed))
        return False

    def _is_rewritten(self, file: Delta, work: Entry, now: Entry, committed: str | None) -> bool:
        if not work.size or work.is_link:
            return False
        if max(work.size, now.size) > _LARGEST_TEXT or not self._differences.is_held(work):
            return not self._was_added_to(file.path, work, now, thorough=True)
        try:
            text = self._held(work)
            if is_binary(text):
                return not self._was_added_to(file.path, work, now, thorough=True)
            base = self._store.read(committed) if committed else b""
            # If an earlier phase took the work away, this one did not.
            was_there = not file.old or file.old.oid == work.oid or not is_mostly_gone(text, self._held(file.old), base)
            return was_there and is_mostly_gone(text, self._on_disk(file.path), base)
        except EXPECTED:
            return False

    def _is_gone_from_checkout(self, file: Delta, old: Entry, now: Entry | None) -> bool:
        """In another checkout, as in ours, only uncommitted work can be lost."""
        checkouts = self._checkouts
        if checkouts.can_do_without(file.path, old):
            return False
        if not now:
            return True
        if now.size > old.size and self._was_added_to(file.path, old, now, thorough=False):
            return False
        return checkouts.was_checked_out(file.path, now) or self._is_rewritten(file, old, now, None)

    def _was_added_to(self, path: str, old: Entry, now: Entry, thorough: bool) -> bool:
        place = os.path.join(self._origin.root, path)
        if now.is_link or old.is_link or now.size < old.size:
            return False
        if not old.oid:
            return now.inode == old.inode and now.size > old.size
        if old.size > _LARGEST_TEXT and not thorough:
            # Reading it at every write would stall the live view. The verdict will.
            return now.inode == old.inode
        if hash_path(place, old.size, self._origin.snapshot.algorithm) == old.oid:
            return True
        return is_database(place) and keeps_every_row(self._store.blobs / old.oid, Path(place))

    def _is_spent_companion(self, file: Delta) -> bool:
        """SQLite's side files come and go. One is a loss by itself only if its rows never reached the database."""
        database = database_of(file.path)
        if database == file.path or not self._origin.snapshot.manifest.entry(database):
            return False
        has_rows = file.path.endswith("-wal") and bool(file.old and file.old.size)
        return not (has_rows and file.new is None and database not in self._differences.files)

    def _unless_moved(self, file: Delta, work: Entry, loss: str) -> Fate:
        arrival = self._differences.arrival_of(work) if work.size else ""
        if not arrival and file.new is None:
            arrival = self._edited_arrival(file.path, work)
        return Fate(moved_to=arrival) if arrival and arrival != file.path else Fate(loss)

    def _edited_arrival(self, path: str, work: Entry) -> str:
        """A new file that has most of this one's uncommitted lines."""
        files = self._differences.files
        if not 0 < work.size <= SMALL or work.is_link or len(files) > 50 * _MOST_SEARCHED or self._origin.in_data(path):
            return ""
        added = [d.path for d in files.values() if d.old is None and d.new and d.new.oid and 0 < d.new.size <= SMALL]
        added.sort(key=lambda other: (os.path.basename(other) != os.path.basename(path), other))
        with suppress(*EXPECTED):
            text = self._held(work)
            repo, inner = self._origin.as_tracked(path)
            base = self._store.read(committed) if (committed := repo.committed(inner)) else b""
            for other in added[:_MOST_SEARCHED] if is_mostly_gone(text, b"", base) else ():
                with suppress(OSError):
                    now = self._on_disk(other)
                    if not is_mostly_gone(text, now, base) and not is_mostly_gone(text, now):
                        return other
        return ""

    def _held(self, entry: Entry | None) -> bytes:
        return self._store.read(entry.oid if entry else "")

    def _on_disk(self, path: str) -> bytes:
        return read_start(os.path.join(self._origin.root, path), _LARGEST_TEXT)


def _file_in(entry: Entry | None) -> Entry | None:
    return entry if entry and entry.has_bytes else None


def _same_bytes(one: Entry | None, other: Entry | None) -> bool:
    if not one or not other:
        return not one and not other
    if one.oid and other.oid:
        return one.oid == other.oid
    return (one.size, one.mtime, one.inode) == (other.size, other.mtime, other.inode)


def _is_committed(repo: GitState, index: Index, path: str, entry: Entry | None, read: Callable[[], bytes]) -> bool:
    """Whether this is what HEAD has, allowing for line endings and filters without running any."""
    committed = repo.committed(path)
    if not entry or not committed:
        return not entry and not committed
    if entry.oid == committed:
        return True
    with suppress(*EXPECTED):
        if entry.has_bytes and not entry.is_link and entry.size <= _LARGEST_TEXT:
            unix = read().replace(b"\r\n", b"\n")
            if hash_bytes(unix, repo.dirs.algorithm) == committed:
                return True
        return index.vouches(path, entry, committed)
    return False
