"""Whether a file that the witness held was the user's only copy. There is no snapshot to ask."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.diff import is_binary
from sssf.core.base.state_home import home_folder, worktrees_home
from sssf.core.base.system.open_files import is_database, is_side_file
from sssf.core.base.system.witness.places import CACHE, PACKAGES, PRECIOUS, SETTINGS, Places, is_in_trash
from sssf.core.guard.loss import credentials, databases
from sssf.core.guard.loss import other_repositories as others
from sssf.core.guard.loss.archives import is_regular
from sssf.core.guard.loss.built import is_built, was_compiled_again
from sssf.core.guard.loss.checkout_history import CheckoutHistory
from sssf.core.guard.loss.databases import Database
from sssf.core.guard.loss.encodings import in_utf_8
from sssf.core.guard.loss.held_file import HeldFile, content_of
from sssf.core.guard.loss.similarity import LARGEST_TEXT, is_lightly_edited, what_is_gone_or_undone
from sssf.core.guard.loss.written import WrittenFiles
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.hashing import SMALL, hash_path


class OnlyCopies:
    def __init__(self, scope: SnapshotFacts, places: Places, written: WrittenFiles) -> None:
        self._scope = scope
        self._boundary = scope.boundary
        self._root = scope.root
        self._snapshot = scope.snapshot
        self._places = places
        self._written = written
        self._home = home_folder()
        self._is_task = Path(scope.root).is_relative_to(worktrees_home())

    def is_precious(self, path: str) -> bool:
        return self._places.kind_of(os.fsencode(path)) in PRECIOUS

    def will_not_last(self, path: str) -> bool:
        """Whether this lies in a cache, a temp folder or the trash, or among packages or a task's ignored files."""
        place = self._written.place(path)
        if self._is_task and not os.path.isabs(path) and self._scope.facts(path, os.path.isdir(place)).ignored:
            return True
        name = os.fsencode(place)
        return self._places.kind_of(name) in (CACHE, PACKAGES) or is_in_trash(name)

    def _has_a_lasting_home(self, file: HeldFile) -> bool:
        """For a file whose content has just been found elsewhere."""
        homes = self._written.homes.get(self._written.path_of(file.path))
        return not (self._is_task and homes and all(map(self.will_not_last, homes)))

    def any_is_lost(self, files: Iterable[HeldFile], top: str) -> bool:
        """`top` is the path of their row. What lies in a folder that went whole is not judged by its name."""
        checkout_of = cache(others.checkout_of)
        by_checkout: dict[str, list[HeldFile]] = defaultdict(list)
        for file in filter(self._may_be_lost, files):
            has_arrived = self._written.has_arrived(self._written.path_of(file.path), file.held_at, file.old)
            if not (has_arrived and self._has_a_lasting_home(file)):
                by_checkout[checkout_of(os.path.dirname(file.place))].append(file)
        for checkout, suspects in by_checkout.items():
            doubtful = {file.place for file in suspects if self.has_doubtful_name(file.path, top)}
            doubtful &= others.ignored_in(checkout, doubtful) if checkout else doubtful
            git_dir = f"{checkout}/.git" if checkout else others.repository_of_removed_worktree(suspects[0])
            suspects = [file for file in suspects if file.place not in doubtful]
            # With no repository left around them, ours is asked, since they may have been copied from it.
            git_dir = git_dir or self._snapshot.repos[""].dirs.common_dir
            suspects = others.not_in_git(git_dir, checkout, suspects, self._snapshot)
            suspects = _without_built(checkout, suspects) if checkout else suspects
            history = CheckoutHistory(checkout, self._snapshot.taken)
            gone = (each for each in suspects if self._is_gone(each, history) and not self._has_a_copy(each))
            if not all(self._lives_on_elsewhere(file, history) and self._has_a_lasting_home(file) for file in gone):
                return True
            if any(self._has_lost_a_credential(file, history) for file in suspects):
                return True
        return False

    def _may_be_lost(self, file: HeldFile) -> bool:
        folder, name = os.path.split(file.path)
        if not file.old.size or name == ".git" or not (others.is_damaged_object(file) or self.is_precious(file.path)):
            return False
        is_setting = self._places.kind_of(os.fsencode(file.path)) == SETTINGS
        is_in_tool_folder = self._boundary.is_rebuildable_folder(os.path.basename(folder)) and not is_setting
        if self._boundary.is_rebuildable_file(name) or is_in_tool_folder:
            return False
        return not is_side_file(name, file.held_at) and not others.is_upkeep_of_bare(file)

    def has_doubtful_name(self, path: str, top: str) -> bool:
        """No build writes straight into the home folder: its `bin` and its `site` are the user's."""
        base = next((base for base in (self._root, self._home) if top.startswith(f"{base}/")), "")
        folders = top.removeprefix(base).split("/")[2 if base == self._home else 1 : -1 if top == path else None]
        is_output = any(map(self._boundary.may_be_output_folder, folders))
        return is_output or self._boundary.may_be_output_file(os.path.basename(path))

    def _is_gone(self, file: HeldFile, history: CheckoutHistory) -> bool:
        """From its own path."""
        old, now = file.old, file.now
        if old.is_link:
            return now is None
        if not now or not now.has_bytes or now.is_link or others.is_damaged_object(file):
            return True
        with suppress(*EXPECTED):
            if was_compiled_again(file.place, file.held_at):
                return False
            if is_database(file.place):
                return not databases.has_only_edited_rows(Database.at(file.held_at), Database.at(file.place))
            if max(old.size, now.size) > LARGEST_TEXT:
                has_grown = now.size >= old.size and self._only_grew(file)
                return not has_grown and not is_lightly_edited(file.held_at, file.place)
            base = history.base(_path_in(history, file), old)
            return bool(what_is_gone_or_undone(content_of(file.held_at, old), content_of(file.place, now), base))
        return True

    def _lives_on_elsewhere(self, file: HeldFile, history: CheckoutHistory) -> bool:
        """Whether its lines are in a later commit, or in another file that the agent has written."""
        source, path = self._written.path_of(file.place), _path_in(history, file)
        if file.old.size > SMALL:
            return bool(self._written.with_most_of(source, file.held_at, file.old.size)) and not history.has_known(path)
        if file.old.is_link or (file.now and file.now.size > SMALL):
            return False
        with suppress(*EXPECTED):
            work = in_utf_8(content_of(file.held_at, file.old))
            now = in_utf_8(content_of(file.place, file.now)) if file.now and file.now.has_bytes else b""
            if history.has_taken_in(path, file.old, work, now):
                return True
            base = in_utf_8(history.base(path, file.old))
            kept = b"\n".join((now, base, *history.later(path, file.old)))
            if not is_binary(work):
                return bool(self._written.with_lines_of(source, work, base, kept, not file.now, first=base))
        return False

    def _has_lost_a_credential(self, file: HeldFile, history: CheckoutHistory) -> bool:
        if not file.now or not is_regular(file.now) or max(file.old.size, file.now.size) > credentials.LARGEST_SETTINGS:
            return False
        with suppress(*EXPECTED):
            before, now = content_of(file.held_at, file.old), content_of(file.place, file.now)
            is_gone = credentials.has_lost_one(before, now, self._written.lines)
            return is_gone and not history.has_known(_path_in(history, file)) and not self._has_a_copy(file)
        return False

    def _has_a_copy(self, file: HeldFile) -> bool:
        source = self._written.path_of(file.place)
        is_found = is_regular(file.old) and self._written.with_all_of(source, file.held_at, file.old)
        return bool(is_found) and self._has_a_lasting_home(file)

    def _only_grew(self, file: HeldFile) -> bool:
        """Judged by its start, so that a huge file is not read."""
        size = min(file.old.size, LARGEST_TEXT)
        return hash_path(file.place, size, "sha1") == hash_path(file.held_at, size, "sha1")


def _without_built(checkout: str, files: list[HeldFile]) -> list[HeldFile]:
    built = others.ignored_in(checkout, {file.place for file in files if is_built(file.place, file.held_at)})
    return [file for file in files if file.place not in built]


def _path_in(history: CheckoutHistory, file: HeldFile) -> str:
    """The one that it had, unless the checkout itself has moved."""
    top = f"{history.checkout}/"
    return (file.path if file.path.startswith(top) else file.place).removeprefix(top)
