"""The fate of what this repository does not track: ignored files and folders, and the files of other checkouts."""

import os
from collections.abc import Container
from contextlib import suppress
from functools import cache

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.text import count, size
from sssf.core.guard.judge import Fate
from sssf.core.guard.loss import credentials
from sssf.core.guard.loss.built import is_built
from sssf.core.guard.loss.checkout_history import CheckoutHistory
from sssf.core.guard.loss.remains import Remains, file_in, same_bytes
from sssf.core.guard.loss.search import ContentSearch
from sssf.core.guard.loss.sightings import Sightings
from sssf.core.guard.loss.similarity import LARGEST_TEXT
from sssf.core.guard.loss.written import WrittenFiles
from sssf.core.guard.options import UsersWork
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.checkouts import Checkouts
from sssf.core.guard.snapshot.scope import history_folder
from sssf.core.store.tree.held import entry_at
from sssf.core.store.tree.manifest import Closed

_MAY_BE_OUTPUT = "Its name suggests a tool's output, so it is not marked LOST."
_IS_BUILT = "It looks like a build's output, so it is not marked LOST."


class IgnoredFiles:
    """`adopted` are the paths whose baseline has moved during this phase, to a version of the user's."""

    def __init__(
        self,
        scanner: Scanner,
        users_work: UsersWork,
        adopted: Container[str],
        *,
        checkouts: Checkouts,
        written: WrittenFiles,
        search: ContentSearch,
        remains: Remains,
        sightings: Sightings,
    ) -> None:
        self._scope = scanner.scope
        self._differences = scanner.differences
        self._authors = scanner.authors
        self._store = scanner.snapshotter.store
        self._users_work = users_work
        self._adopted = adopted
        self._checkouts = checkouts
        self._written = written
        self._search = search
        self._remains = remains
        self._sightings = sightings
        self._history_of = cache(CheckoutHistory)
        self._new_place_of = cache(self._find_new_place)
        # Where each file was last found. A folder's row names only one of its files.
        self.new_paths: dict[str, str] = {}

    def begin_look(self) -> None:
        self._history_of.cache_clear()
        self._new_place_of.cache_clear()
        if self._scope.is_full_scan:
            self._checkouts.forget_what_git_has()

    def of_unentered_folder(self, file: Delta) -> Fate:
        snapshot = self._scope.snapshot
        boundary = self._scope.boundary
        path = file.path
        folder = snapshot.manifest[path]
        is_replaced = not file.new or not file.new.is_folder or file.new.oid not in ("", folder.entry.oid)
        if not is_replaced or boundary.is_noise(path):
            return Fate()
        # A snapshot with no time is from before ignored data was held.
        is_data = path in snapshot.crowded or (not snapshot.taken and folder.closed is not Closed.NOISE)
        if is_data and not boundary.may_be_output_folder(path):
            return Fate("This ignored folder was removed. What it held is not in the snapshot.", True, unheld=(path,))
        why = "it has too many files" if is_data else "a tool can rebuild it"
        return Fate(f"Removed or made afresh. It is not held, since {why}.", unheld=(path,), is_rebuilt=file.is_folder)

    def of_data_folder(self, deltas: tuple[Delta, ...]) -> Fate:
        files = [(delta, old) for delta in deltas if (old := file_in(delta.old))]
        moved_to = ""
        is_lost = is_replaced = False
        in_git = self._checkouts.recoverable_in_later_worktrees({delta.path: old for delta, old in files})
        for delta in (delta for delta, _ in files if delta.path not in in_git):
            fate = self._sightings.review(delta, self.of_file(delta))
            moved_to = moved_to or fate.moved_to
            is_lost |= fate.lost
            is_replaced |= fate.replaced_ignored
            if is_lost and (moved_to or not self._scope.is_full_scan):
                break
        if not is_lost and not is_replaced:
            return Fate(moved_to=moved_to)
        not_held = (delta.path for delta, old in files if not self._differences.is_held(old))
        unheld = tuple(path for path in not_held if not self._scope.is_disposable(path))
        total = size(sum(old.size for _, old in files))
        which = "ignored folder" if self._scope.closed_by_rules(deltas[0].path) else "folder"
        is_there = deltas[0].is_folder and deltas[0].new
        happened = f"Removed or overwritten in this {which}:" if is_there else f"This {which} was removed, with"
        note = f"{happened} {count(len(files), 'file')} ({total})."
        if not is_lost and self._scope.may_be_output(deltas[0].path):
            note += f" {_MAY_BE_OUTPUT}"
        return Fate(note, is_lost, moved_to, unheld, replaced_ignored=not is_lost)

    def of_file(self, file: Delta) -> Fate:
        path = file.path
        self.new_paths.pop(path, None)
        old = file_in(file.old)
        now = file_in(file.new)
        if not old or not old.size or same_bytes(old, now):
            return Fate()
        if path not in self._adopted and not self._users_work.version_of(path):
            return Fate()
        if self._scope.is_disposable(path) or self._remains.is_users_side_file(file):
            return Fate()
        in_checkout = bool(self._checkout_of(path))
        harmless = Fate(replaced_ignored=self._was_edited_by_the_agent(path, old))
        if (in_checkout and self._is_recoverable(file, old)) or (now and self._remains.was_added_to(path, old, now)):
            return harmless
        which = "ignored file" if self._scope.facts(path).ignored else "file"
        happened = f"This {which} was {'overwritten' if now else 'deleted'}."
        if self._scope.may_be_output(path):
            return Fate(f"{happened} {_MAY_BE_OUTPUT}", replaced_ignored=True)
        git_folder = history_folder(path)
        new_place = self._new_place_of(git_folder) if git_folder.endswith("/.git") else ""
        if os.path.isabs(new_place):
            moved_to = new_place + path.removeprefix(git_folder)
            return Fate(f"Moved to {moved_to}.", moved_to=moved_to, replaced_ignored=True)
        if path.endswith("/.git/HEAD") and not new_place:
            return Fate(happened, lost=True)
        committed = self._committed_in_its_checkout(file, old) if in_checkout else None
        # In a worktree someone else may be working, and may well rewrite a line of their own.
        base = None if self._checkouts.is_in_a_live_worktree(path) else committed
        if now and now.oid != committed and not self._remains.gone_from(file, old, base):
            if not committed and self._has_lost_a_credential(path, old, now):
                return Fate("A key or a password in this ignored file is gone.", lost=True)
            return harmless if in_checkout else Fate(replaced_ignored=True)
        if in_checkout and self._was_committed_with_edits(file, old):
            return Fate()
        if found := self._search.find(file, old, committed):
            self.new_paths[path] = found.moved_to
            return found._replace(replaced_ignored=not self._differences.new_path_of(old))
        if self._is_built(path, old):
            return Fate(f"{happened} {_IS_BUILT}", replaced_ignored=True)
        return Fate(happened, lost=True)

    def _was_edited_by_the_agent(self, path: str, old: Entry) -> bool:
        """Then a restore takes that back, though nothing is lost. It leaves output, and what a checkout's git did."""
        if not self._authors.last_command(path) or self._authors.was_written_only_by_a_vcs(path):
            return False
        return self._differences.is_held(old) and not (self._scope.may_be_output(path) or history_folder(path))

    def later_checkout_of(self, path: str) -> str:
        """For a file that someone else has made during the phase, as by a clone."""
        return self._checkouts.later_of(path) if path in self._adopted else ""

    def _checkout_of(self, path: str) -> str:
        return self.later_checkout_of(path) or self._checkouts.of(path)

    def _is_recoverable(self, file: Delta, old: Entry) -> bool:
        """In another checkout, as in ours, only uncommitted work can be lost. Git's own files come and go."""
        if not self.later_checkout_of(file.path):
            return self._checkouts.is_recoverable(file.path, old)
        if history_folder(file.path):
            return self._authors.was_written_only_by_a_vcs(file.path)
        return old.oid in self._history_around(file.path)[0].recently_checked_out

    def _find_new_place(self, git_folder: str) -> str:
        """Most repositories have the same HEAD, so a copy counts only if all of git's other files came with it."""
        manifest = self._scope.snapshot.manifest
        path = f"{git_folder}/HEAD"
        if not (head := file_in(manifest.entry(path))) or path not in self._differences.files:
            return ""
        for copy in self._written.with_all_of(path, f"{self._store.blobs}/{head.oid}", head):
            place = os.path.dirname(self._written.place(copy))
            now = entry_at(self._written.place(copy))
            is_renamed = now and (now.inode, now.mtime) == (head.inode, head.mtime)
            names = (each.removeprefix(git_folder) for each, entry in manifest.below(git_folder) if entry.has_bytes)
            if is_renamed or all(os.path.lexists(place + name) for name in names):
                return os.path.dirname(copy)
        return ""

    def _is_built(self, path: str, old: Entry) -> bool:
        """In another checkout, a file that is not ignored there is someone's work, whatever made it."""
        checkout = self._checkouts.of(path)
        is_ignored = not checkout or self._checkouts.ignores(checkout, path)
        return is_ignored and is_built(self._written.place(path), f"{self._store.blobs}/{old.oid}")

    def _has_lost_a_credential(self, path: str, old: Entry, now: Entry) -> bool:
        with suppress(*EXPECTED):
            if max(old.size, now.size) <= credentials.LARGEST_SETTINGS:
                before, after = self._remains.held(old), self._remains.on_disk(path)
                return credentials.has_lost_one(before, after, self._written.lines)
        return False

    def _history_around(self, path: str) -> tuple[CheckoutHistory, str]:
        """Of the checkout that this lies in, with its path there."""
        checkout = self._checkout_of(path)
        return self._history_of(f"{self._scope.root}/{checkout}", self._scope.snapshot.taken), path.removeprefix(
            f"{checkout}/"
        )

    def _committed_in_its_checkout(self, file: Delta, old: Entry) -> str | None:
        history, inner = self._history_around(file.path)
        with suppress(*EXPECTED):
            may_be_tracked = file.new or history.has_known(inner)
            if old.size <= LARGEST_TEXT and may_be_tracked and (base := history.base(inner, old)):
                return self._store.put_bytes(base, self._scope.snapshot.algorithm)
        return None

    def _was_committed_with_edits(self, file: Delta, old: Entry) -> bool:
        history, inner = self._history_around(file.path)
        with suppress(*EXPECTED):
            if old.size <= LARGEST_TEXT and history.has_known(inner):
                now = self._remains.on_disk(file.path) if file.new else b""
                return history.has_taken_in(inner, old, self._remains.held(old), now)
        return False
