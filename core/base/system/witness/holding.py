"""Holding what a call is about to destroy, wherever the snapshot does not have it."""

import errno
import os
import stat
import time

from . import notes, packages, paths
from .dropping import dropped_with
from .held_files import FILES, HeldFiles, is_same_file
from .memory import Memory, OutsideWrites
from .places import (
    CACHE,
    CHURN,
    HISTORY,
    OURS,
    PACKAGES,
    PRECIOUS,
    SNAPSHOT,
    TOOLCHAIN,
    TOOLS,
    USERS,
    Places,
    is_history_folder,
    is_lasting_part_of_history,
    is_loose_or_packed_ref,
    is_object,
)
from .successors import Successors, git_folder_of
from .threads import Thread
from .writes import status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# What is copied of tools' files: each, and all together.
_LARGEST_OF_A_TOOL = 4 << 20
_BUDGET_OF_TOOLS = 32 << 20
_ANY_SIZE = 1 << 62
# An installer that writes its file twice within this time has patched nothing.
_INSTALLED_AFTER = 2_000_000_000
_TELL_OF_PACKAGES_EVERY = 0.2
_EDITED_UNHELD = frozenset((CACHE, SNAPSHOT, HISTORY, OURS))
_REMOVED_UNHELD = frozenset((CACHE, SNAPSHOT, PACKAGES, TOOLCHAIN))
_REPLACED_UNHELD = frozenset((CACHE, SNAPSHOT, HISTORY, TOOLCHAIN))
_MAY_HAVE_WORK = frozenset((*PRECIOUS, TOOLS))
_REMEMBERED_WHEN_MADE = frozenset((*PRECIOUS, TOOLS, CHURN))


class StateInDanger(Exception):
    """The call would destroy sssf's own state, and with it the means to bring anything back."""


class Holding:
    """Each method is called before the call is let through. `introduce` notes a thread's command line."""

    def __init__(
        self,
        log: notes.NoteWriter,
        introduce: "Callable[[Thread], None]",
        folder: bytes,
        places: Places,
        largest: int,
        budget: int,
    ) -> None:
        self._log = log
        self._introduce = introduce
        self._folder = folder
        self._places = places
        self._largest = largest
        self._budgets = {True: budget, False: _BUDGET_OF_TOOLS}
        self._held = HeldFiles(folder)
        self._memory = Memory(folder)
        self._successors = Successors(self._held, self._memory)
        self._environments: dict[bytes, float] = {}
        self._packages_told_of, self._packages_told_until = b"", 0.0
        self._began = time.time_ns()
        self.writes = OutsideWrites(log, self._memory)

    def _origin_and_kind(self, place: bytes) -> tuple[bytes, str]:
        """Where this lay when the run began, and the kind of that place."""
        origin = self._memory.origin_of(place)
        return origin, self._places.kind_of(origin) if self._folder else CACHE

    def _find(self, thread: Thread, place: bytes) -> tuple[bytes, str]:
        """The same for a place that is about to change. Among packages, that is also told of."""
        origin, kind = self._origin_and_kind(place)
        if kind == PACKAGES:
            self._tell_of_packages(thread, origin)
        return origin, kind

    def before_making(self, thread: Thread, place: bytes, is_folder: bool = False) -> None:
        origin, kind = self._find(thread, place)
        if kind in PRECIOUS and not is_folder:
            self._follow(thread, place, origin, kind, None)
        elif kind in _REMEMBERED_WHEN_MADE:
            self._memory.note_made(origin)
        elif kind == HISTORY and is_loose_or_packed_ref(origin) and not is_folder and not origin.endswith(b".lock"):
            self.writes.begin(place, None, thread)
        elif kind == HISTORY and is_object(origin):
            self._memory.note_made(origin)
        elif kind == HISTORY and origin.endswith(b"/.git/HEAD"):
            self._before_first_head(thread, git_folder_of(origin))
            # It may be part of a copy, by which a repository is being moved.
            self.writes.begin(place, None, thread)
        elif (
            kind == HISTORY and origin.endswith(b"/.git/config.lock") and not status_of(git_folder_of(place) + b"/HEAD")
        ):
            # A new git writes a repository's config before its HEAD.
            self._successors.note(git_folder_of(origin))
        elif kind == HISTORY and is_history_folder(origin) and not self._successors.has_predecessor(origin):
            self._memory.note_made(origin)

    def before_write(self, thread: Thread, place: bytes, status: os.stat_result | None, flags: int) -> None:
        """A call that changes a file in place or makes it. A change of mode has no `flags`."""
        if status and flags:
            self._before_edit(thread, place, status, flags)
        elif status:
            self._before_change_of_mode(thread, place, status)
        elif flags:
            self.before_making(thread, place)

    def before_link(self, place: bytes) -> None:
        """A write by the new name, as in a copy that `cp -al` made, would change this file too."""
        origin, kind = self._origin_and_kind(place)
        status = status_of(place) if kind in PRECIOUS else None
        if status and stat.S_ISREG(status.st_mode) and not self._can_go(place, origin, kind, status):
            self._memory.note_linked(place, status)

    def before_write_through_link(
        self, thread: Thread, place: bytes | None, status: os.stat_result, flags: int
    ) -> None:
        """Holds the file under the name from which the run linked it, if it did."""
        for source in set(self._memory.linked_from.get(status.st_ino, ())) - {place}:
            origin = self._memory.origin_of(source)
            if (there := status_of(source)) and os.path.samestat(there, status):
                self._before_edit(thread, source, status, flags)
            elif (held := self._held.status(origin)) and os.path.samestat(held, status):
                self._held.part_from_its_links(self._folder + FILES + origin, held)

    def before_write_to_history(self, place: bytes, status: os.stat_result) -> None:
        """A snapshot holds history by hard links, through which the write must not go."""
        try:
            self._held.part_from_its_links(place, status)
        except OSError as error:
            raise StateInDanger(place) from error

    def _before_change_of_mode(self, thread: Thread, place: bytes, status: os.stat_result) -> None:
        """Setting its times gives the run's own file a new version."""
        origin, kind = self._find(thread, place)
        if kind in PRECIOUS and stat.S_ISREG(status.st_mode) and self._is_own(place, origin, kind, status):
            self.writes.begin(place, status, thread)

    def _before_edit(self, thread: Thread, place: bytes, status: os.stat_result, flags: int) -> None:
        origin, kind = self._find(thread, place)
        self._tell_of_change(place)
        kind = self._kind_if_overwritten(origin, kind)
        if kind == OURS and flags & os.O_TRUNC:
            raise StateInDanger(place)
        if kind in _EDITED_UNHELD or not stat.S_ISREG(status.st_mode):
            return
        if kind in (PACKAGES, TOOLCHAIN) and not self._is_installed(status):
            return
        is_log = flags & os.O_APPEND and not flags & os.O_TRUNC
        if is_log and (kind in (TOOLS, CHURN, TOOLCHAIN) or status.st_size > _LARGEST_OF_A_TOOL):
            return
        is_safe = self._can_go(place, origin, kind, status) or self._hold(thread, place, origin, kind, status, False)
        if is_safe and kind in PRECIOUS:
            self._follow(thread, place, origin, kind, status)

    def before_removal(self, thread: Thread, place: bytes, status: os.stat_result) -> None:
        origin, kind = self._find(thread, place)
        # Our scratch folder may be written in, by a command of ours that the agent gives, but it must stay.
        if kind == OURS or (kind == CACHE and self._places.kind_of(origin.rpartition(b"/")[0]) == OURS):
            raise StateInDanger(place)
        self._hold_removed(thread, place, origin, kind, status)
        self._tell_of_change(place)

    def _hold_removed(self, thread: Thread, place: bytes, origin: bytes, kind: str, status: os.stat_result) -> None:
        if kind in _REMOVED_UNHELD or (kind in (HISTORY, TOOLS) and self._successors.includes(place, origin)):
            return
        if kind == HISTORY and self._was_made_in_the_work_tree(git_folder_of(origin)):
            return
        if stat.S_ISDIR(status.st_mode):
            self._hold_folder(thread, place, origin, kind, status)
        elif kind == HISTORY:
            self._tell_of_drop(thread, place, origin, b"")
            if not origin.endswith(b".lock") and b"/tmp_" not in origin[-24:]:
                self._hold(thread, place, origin, kind, status, goes=True)
        else:
            self._before_removal_of_file(thread, place, origin, kind, status)

    def _before_removal_of_file(
        self, thread: Thread, place: bytes, origin: bytes, kind: str, status: os.stat_result
    ) -> None:
        can_go = self._can_go(place, origin, kind, status)
        # A write that ended afterwards would seem to have left the file, and someone else to have removed it.
        self.writes.end_within(place, is_folder=False)
        if not can_go:
            self._hold(thread, place, origin, kind, status, goes=True)
        elif kind != CHURN and (held := self._held.status(origin)):
            self._tell(thread, origin, kind, held, 0)

    def before_rename(
        self, thread: Thread, old: bytes, moved: os.stat_result, new: bytes, replaced: os.stat_result | None
    ) -> None:
        source, source_kind = self._find(thread, old)
        target, kind = self._find(thread, new)
        if source_kind == OURS or (self._folder and paths.is_within(self._folder, old)):
            raise StateInDanger(old)
        if replaced and kind == OURS:
            raise StateInDanger(new)
        is_folder = stat.S_ISDIR(moved.st_mode)
        if kind == HISTORY and not replaced and target.endswith(b"/.git" if is_folder else b"/.git/HEAD"):
            self._before_first_head(thread, git_folder_of(target))
        if kind == HISTORY and not is_folder:
            self._tell_of_drop(thread, new, target, old)
        if replaced and not stat.S_ISDIR(replaced.st_mode) and not is_folder:
            kind = self._kind_if_overwritten(target, kind)
            self._hold_replaced(thread, new, target, kind, replaced)
        self.writes.end_within(new, is_folder)
        self._tell_of_change(new, is_folder)
        if source_kind == SNAPSHOT and kind == TOOLS and not is_folder:
            self._log.add(notes.MADE, new, notes.version_of(moved))
        if source_kind in (PACKAGES, TOOLCHAIN, CACHE) or (source_kind in (SNAPSHOT, HISTORY) and not is_folder):
            self._take_as_own(thread, old, new, kind, replaced, is_folder)
        elif is_folder:
            self.writes.end_within(old, is_folder)
            if source_kind in PRECIOUS and kind in PRECIOUS:
                self._log.add(notes.RENAMED, old, new)
            if source_kind == SNAPSHOT and kind in _MAY_HAVE_WORK:
                self._before_leaving_the_work_tree(old, new)
            self._move(thread, old, new, source, source_kind, moved, not self._memory.was_made(source))
        elif self._is_own(old, source, source_kind, moved):
            self._take_as_own(thread, old, new, kind, replaced, is_folder)
            if source_kind in PRECIOUS and self._held.status(source):
                self._move(thread, old, new, source, source_kind, moved, True)
        else:
            self._move(thread, old, new, source, source_kind, moved, True)
        self._tell_of_change(old, is_folder)

    def _before_leaving_the_work_tree(self, old: bytes, new: bytes) -> None:
        """For a folder. What the snapshot has of it may later make way for what was at its new place."""
        for name in paths.everything_in(old):
            if not (status := status_of(old + name)) or stat.S_ISDIR(status.st_mode):
                continue
            if stat.S_ISREG(status.st_mode):
                self._log.add(notes.MADE, new + name, notes.version_of(status))
            origin, kind = self._origin_and_kind(old + name)
            if kind in (SNAPSHOT, HISTORY):
                self._memory.note_made(origin, status)

    def _was_made_in_the_work_tree(self, git_folder: bytes) -> bool:
        checkout = git_folder.removesuffix(b"/.git")
        return self._memory.was_made(git_folder) and self._places.kind_of(checkout) == SNAPSHOT

    def _kind_if_overwritten(self, origin: bytes, kind: str) -> str:
        is_damage = kind == HISTORY and is_object(origin) and not self._memory.was_made(git_folder_of(origin))
        return USERS if is_damage else kind

    def _hold_replaced(self, thread: Thread, place: bytes, origin: bytes, kind: str, status: os.stat_result) -> None:
        if kind in _REPLACED_UNHELD or (kind == PACKAGES and not self._is_installed(status)):
            return
        if not self._can_go(place, origin, kind, status):
            self._hold(thread, place, origin, kind, status, goes=True)

    def _take_as_own(
        self, thread: Thread, old: bytes, new: bytes, kind: str, replaced: os.stat_result | None, is_folder: bool
    ) -> None:
        """What arrives was made by the run, or is safe without being held."""
        origin = self._memory.origin_of(new.rpartition(b"/")[0]) + b"/" + new.rpartition(b"/")[2]
        if kind in PRECIOUS and not is_folder:
            self._follow(thread, new, origin, kind, replaced)
        elif kind == HISTORY and is_loose_or_packed_ref(origin):
            # A restore tells by this whether anyone else has committed in a repository that the run made anew.
            self._memory.note_made(origin, status_of(old))
        elif kind == HISTORY and is_object(origin) and not replaced:
            self._memory.note_made(origin)
        elif kind in _REMEMBERED_WHEN_MADE and not replaced:
            self._memory.note_made(origin)
            for name in paths.everything_in(old) if is_folder else ():
                status = status_of(old + name)
                is_versioned = status and not stat.S_ISDIR(status.st_mode)
                is_precious = is_versioned and self._places.kind_of(origin + name) in PRECIOUS
                self._memory.note_made(origin + name, status if is_precious else None)

    def _move(
        self, thread: Thread, old: bytes, new: bytes, origin: bytes, kind: str, status: os.stat_result, is_told: bool
    ) -> None:
        self._memory.note_moved(old, new, status, stat.S_ISDIR(status.st_mode))
        if is_told and (kind in (*PRECIOUS, TOOLS) or is_history_folder(origin)):
            self._introduce(thread)
            self._log.add(notes.MOVED, origin, thread.id, kind, old, new, notes.version_of(status))

    def _before_first_head(self, thread: Thread, git_folder: bytes) -> None:
        self._successors.note(git_folder)
        # Its folder may have been emptied and not removed, and then nothing has been told of it.
        if self._held.status(git_folder + b"/HEAD") and not self._memory.was_made(git_folder):
            self._tell(thread, git_folder, HISTORY, os.lstat(self._folder + FILES + git_folder), 0)

    def _is_installed(self, status: os.stat_result) -> bool:
        return status.st_ctime_ns < max(self._began, time.time_ns() - _INSTALLED_AFTER)

    def _can_go(self, place: bytes, origin: bytes, kind: str, status: os.stat_result) -> bool:
        """Whether this need not be held. A copy that was handed over must not displace what was here before it."""
        if not self._is_own(place, origin, kind, status):
            return False
        return kind not in PRECIOUS or not self._memory.was_handed_over(status) or bool(self._held.status(origin))

    def _is_own(self, place: bytes, origin: bytes, kind: str, status: os.stat_result) -> bool:
        if kind in PRECIOUS:
            return self.writes.is_writing(place, status) or self._memory.was_made(origin, status)
        if origin.endswith(b"/.git/config"):
            # A successor's config has had this path too.
            return self._memory.was_made(git_folder_of(origin)) or self._successors.includes(place, origin)
        return self._memory.was_made(origin)

    def _follow(self, thread: Thread, place: bytes, origin: bytes, kind: str, status: os.stat_result | None) -> None:
        if place not in self.writes.reported and (held := self._held.status(origin)):
            self.writes.reported[place] = origin
            self._tell(thread, origin, kind, held, 0, is_followed=True)
        self.writes.begin(place, status, thread)

    def _hold(self, thread: Thread, place: bytes, origin: bytes, kind: str, status: os.stat_result, goes: bool) -> bool:
        """Returns whether this version is held now."""
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
            return False
        problem = 0
        try:
            if not (goes and self._link(place, origin)) and self._make_room(origin, kind, status, goes):
                self._copy(place, origin, kind, status, goes)
        except OSError as error:
            problem = error.errno or errno.EIO
        if kind in PRECIOUS or (not problem and kind not in (CHURN, HISTORY)):
            self._tell(thread, origin, kind, status, problem)
        return not problem

    def _link(self, place: bytes, origin: bytes) -> bool:
        try:
            self._held.link(place, origin)
        except OSError:
            return False
        return True

    def _make_room(self, origin: bytes, kind: str, status: os.stat_result, goes: bool) -> bool:
        """Returns False if what is held will do. Of a tool's file that is the first version; else the latest."""
        if not (held := self._held.status(origin)):
            return True
        if os.path.samestat(held, status) and not goes:
            # Its removal failed, and the link would now be written through.
            self._held.drop(origin)
        elif is_same_file(held, status) or kind not in (*PRECIOUS, HISTORY):
            return False
        elif kind == HISTORY:
            self._held.drop(origin)
        else:
            self._log.add(notes.SET_ASIDE, origin, self._held.set_aside(origin))
        return True

    def _copy(self, place: bytes, origin: bytes, kind: str, status: os.stat_result, goes: bool) -> None:
        if goes and self._link(place, origin):
            return
        is_precious = kind in (*PRECIOUS, HISTORY)
        if goes and is_precious:
            self._held.copy(place, origin, status, _ANY_SIZE)
            return
        largest = min(self._largest if is_precious else _LARGEST_OF_A_TOOL, self._budgets[is_precious])
        self._budgets[is_precious] -= self._held.copy(place, origin, status, largest)

    def _hold_folder(self, thread: Thread, place: bytes, origin: bytes, kind: str, status: os.stat_result) -> None:
        self._memory.forget_folders()
        if self._memory.was_made(origin) and not self._held.status(origin):
            return
        try:
            # Tools try to remove a folder in order to learn whether it is empty.
            if os.listdir(place):
                return
            self._held.keep_folder(origin, status)
        except OSError:
            return
        repository = origin.rpartition(b"/")[0] if is_lasting_part_of_history(origin) else origin
        is_told = kind in (*PRECIOUS, TOOLS) or is_history_folder(repository)
        if is_told and not self._memory.was_made(repository):
            self._tell(thread, origin, kind, status, 0)

    def _tell(
        self, thread: Thread, origin: bytes, kind: str, status: os.stat_result, problem: int, is_followed: bool = False
    ) -> None:
        self._introduce(thread)
        self._log.add(notes.TAKEN, origin, thread.id, kind, notes.version_of(status), problem, is_followed)

    def _tell_of_change(self, place: bytes, with_all_below: bool = False) -> None:
        """Held or not, it may have work that has gone from elsewhere. Call once any earlier write there has ended."""
        if self._folder and self._places.kind_of(place) in _MAY_HAVE_WORK:
            self._log.add(notes.CHANGING, place, with_all_below)

    def _tell_of_drop(self, thread: Thread, place: bytes, origin: bytes, replacement: bytes) -> None:
        for ref, lines in dropped_with(place, replacement).items():
            if lines and not (self._memory.was_made(git_folder_of(origin)) or self._successors.includes(place, origin)):
                self._introduce(thread)
                self._log.add(notes.DROPPED, ref, thread.id, lines)

    def _tell_of_packages(self, thread: Thread, origin: bytes) -> None:
        """Tells of the environment that this lies in. The first time, that is with the packages that it has."""
        now = time.monotonic()
        if now < self._packages_told_until and origin.startswith(self._packages_told_of):
            return
        environment = packages.environment_of(origin)
        told = self._environments.get(environment)
        if told is None or now > told + _TELL_OF_PACKAGES_EVERY:
            self._environments[environment] = now
            self._introduce(thread)
            listing = packages.installed(environment) if told is None else {}
            self._log.add(notes.PACKAGES, environment, thread.id, listing)
            self._packages_told_of, self._packages_told_until = environment + b"/", now + _TELL_OF_PACKAGES_EVERY
