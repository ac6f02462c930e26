"""Hearing each call: finding the file that it means, and noting that before the call is let through."""

import errno
import os
import select
import stat
import sys
import time

from . import calls, notes, paths, servers
from .folders import FOLLOWED, IN_BULK, UNWATCHED, Folders
from .gate import Gate, TooSoon
from .holding import Holding, StateInDanger
from .places import Places, is_history_in_a_link
from .seccomp import Requests
from .threads import Call, Thread, read_proc
from .writes import Writes, status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INT = 2**32 - 1
_CURRENT_FOLDER = -100 & _INT
_UNIX, _INTERNET, _INTERNET_6 = 1, 2, 10
_OPENAT2 = calls.CALLS["openat2"]
_RENAMEAT2 = calls.CALLS["renameat2"].numbers.get(os.uname().machine)
_NO_REPLACE, _EXCHANGE = 1, 2
_LOOK_EVERY_MS = 5
# For how many seconds what is known of folders is trusted, and of bulk folders and threads.
_FOLDERS_LAST = 0.05
_THREADS_LAST = 1.0
_ON_A_NAME = (calls.MAKES, calls.MAKES_FOLDER, calls.REMOVES)
_ON_A_SOCKET = (calls.BINDS, calls.CONNECTS)
# With these the call fails too, or its thread has gone. Any other error leaves us not knowing what it wrote.
_CALL_FAILS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EFAULT, errno.ESRCH, errno.EBADF)


class Listener:
    """`settings` are the fields of `process.WitnessSettings`."""

    def __init__(self, requests: Requests, command: int, settings: "dict[str, Any]") -> None:
        log = settings["log"]
        self._requests = requests
        self._command = command
        self._log = notes.NoteWriter(log)
        self._writes = Writes(self._log, os.fsencode(os.path.dirname(log)), *settings["copy_limits"])
        self._places = places = Places(settings["home"], settings["kinds"], settings["caches"])
        self._holding = Holding(self._log, self._introduce, settings["held"], places, *settings["copy_limits"])
        self._gate = Gate(settings["trees"], places) if settings["awaits_snapshot"] else None
        self._watch(settings["trees"], settings["bulk"])
        self._touched: set[bytes] = set()
        self._threads: dict[int, Thread] = {}
        self._recent_callers: set[int] = set()
        self._unheard: dict[int, float] = {}
        self._folders_until = self._threads_until = self._next_look = 0.0

    def _watch(self, trees: list[bytes], bulk: set[bytes]) -> None:
        self._trees = set(trees)
        self._folders = Folders(trees, bulk)
        self._devices = {os.stat(tree).st_dev for tree in trees if os.path.exists(tree)}

    def listen(self, *descriptors: int) -> set[int]:
        """Until one of these becomes readable, or no process is left. Returns those that are readable."""
        all_writes = (self._writes, self._holding.writes)
        a_call_waits = [(self._requests.listener, select.POLLIN)]
        poll = select.poll()
        for descriptor in (self._requests.listener, *descriptors):
            poll.register(descriptor, select.POLLIN)
        ready: list[tuple[int, int]] = []
        while True:
            ready = poll.poll(_LOOK_EVERY_MS if ready or any(all_writes) else None)
            now = time.monotonic()
            if now > self._folders_until:
                self._forget(now)
            if ready == a_call_waits:
                self._receive_one()
            elif ready:
                return {descriptor for descriptor, _ in ready}.intersection(descriptors)
            if now > self._next_look:
                for writes in all_writes:
                    writes.end_finished()
                self._next_look = time.monotonic() + _LOOK_EVERY_MS / 1000

    def open_gate(self, settings: "dict[str, Any]") -> None:
        """The snapshot has been taken, and these settings follow from it."""
        assert self._gate
        waiting, self._gate = self._gate.waiting, None
        self._places.begin_anew(settings["kinds"])
        self._watch(settings["trees"], settings["bulk"])
        for received in waiting:
            self._hear_and_answer(*received)

    def close(self) -> None:
        """Call once no process is left."""
        self._holding.writes.end_all()
        self._writes.end_all()

    def _forget(self, now: float) -> None:
        self._folders_until = now + _FOLDERS_LAST
        self._folders.forget_most()
        self._touched.clear()
        self._requests.share_a_processor(len(self._recent_callers) < 2)
        self._recent_callers.clear()
        if now > self._threads_until:
            self._threads_until = now + _THREADS_LAST
            self._folders.forget_all()
            self._threads.clear()
            self._unheard.clear()

    def _receive_one(self) -> None:
        try:
            received = self._requests.receive()
        except OSError:
            return
        try:
            self._hear_and_answer(*received)
        except TooSoon:
            assert self._gate
            self._gate.waiting.append(received)

    def _pass_gate(self, place: bytes | None) -> None:
        if self._gate:
            self._gate.check(place)

    def _hear_and_answer(self, request: int, number: int, meaning: calls.SystemCall | None, call: Call) -> None:
        thread = self._threads.get(number) or self._threads.setdefault(number, Thread(number))
        thread.call = call
        self._recent_callers.add(number)
        try:
            self._hear(thread, meaning, call[1])
        except StateInDanger as refused:
            self._log.add(notes.REFUSED, refused.args[0])
            self._requests.answer(request, errno.EPERM)
            return
        except OSError as error:
            if error.errno not in _CALL_FAILS:
                self._note_unheard(thread, b"")
        self._requests.answer(request)

    def _hear(self, thread: Thread, call: calls.SystemCall | None, arguments: tuple[int, ...]) -> None:
        if not call or (effect := call.effect) == calls.HIDES:
            return self._note_unheard(thread, b"")
        if effect in _ON_A_SOCKET:
            return self._hear_socket(thread, effect, arguments)
        start, path = self._named(thread, arguments, call.folder, call.path)
        if effect == calls.WRITES:
            flags = os.O_WRONLY | os.O_TRUNC if call.flags is None else arguments[call.flags]
            if call is _OPENAT2:
                flags = int.from_bytes(self._requests.bytes_at(thread.id, arguments[2], 8), sys.byteorder)
            if not flags & calls.WRITE_FLAGS or flags & os.O_DIRECTORY:
                return None
            if flags & os.O_EXCL and flags & os.O_CREAT:
                return self._hear_entry(thread, start, path, calls.MAKES)
            return self._hear_edit(thread, start, path, flags)
        if effect in _ON_A_NAME:
            return self._hear_entry(thread, start, path, effect)
        if effect == calls.EXECUTES:
            return self._hear_start(thread, start, path)
        if effect == calls.CHANGES_MODE:
            return self._hear_edit(thread, start, path, 0)
        second = (None, 1) if call.folder is None else (2, 3)
        hear = self._hear_rename if effect == calls.RENAMES else self._hear_link
        return hear(thread, (start, path), self._named(thread, arguments, *second))

    def _named(
        self, thread: Thread, arguments: tuple[int, ...], folder_at: int | None, path_at: int | None
    ) -> tuple[bytes, bytes]:
        """The entry in /proc from which a call's path begins, and that path."""
        address = 0 if path_at is None else arguments[path_at]
        path = self._requests.text_at(thread.id, address) if address else b""
        if path[:1] == b"/":
            return thread.root, path
        if folder_at is None or (folder := arguments[folder_at] & _INT) == _CURRENT_FOLDER:
            return thread.cwd, path
        return b"/proc/%d/fd/%d" % (thread.id, folder), path

    def _hear_entry(self, thread: Thread, start: bytes, path: bytes, effect: str) -> None:
        """A call that makes or removes a name."""
        place, watch = self._folders.place(thread.id, start, path)
        if not place:
            return self._pass_gate(None)
        status = status_of(place)
        if status and effect == calls.REMOVES:
            self._pass_gate(place)
            self._holding.before_removal(thread, place, status)
            if stat.S_ISDIR(status.st_mode):
                self._folders.forget(status)
        elif not status and effect != calls.REMOVES:
            self._pass_gate(place)
            self._holding.before_making(thread, place, effect == calls.MAKES_FOLDER)
        elif status and not self._writes.is_open(place):
            return None
        return self._begin(thread, place, watch, status, unlinks=True)

    def _hear_link(self, thread: Thread, old: tuple[bytes, bytes], new: tuple[bytes, bytes]) -> None:
        self._hear_entry(thread, *new, calls.MAKES)
        if source := self._folders.place(thread.id, *old)[0]:
            self._holding.before_link(source)

    def _hear_edit(self, thread: Thread, start: bytes, path: bytes, flags: int) -> None:
        """A call that follows links, and changes a file in place or makes it. A change of mode has no `flags`."""
        if path == b"/dev/null" and stat.S_ISCHR(os.lstat(start + path).st_mode):
            return None
        place, watch = self._folders.place(thread.id, start, path)
        status = status_of(place) if place else None
        if place:
            self._pass_gate(place)
        if flags and place and status and is_history_in_a_link(place, status) and os.access(place, os.W_OK):
            self._holding.before_write_to_history(place, status)
            status = status_of(place)
        if not place or (status and not _has_one_name(status)) or place[:6] == b"/proc/":
            return self._hear_edit_by_another_name(thread, start, path, flags)
        self._holding.before_write(thread, place, status, flags)
        destroys = watch == FOLLOWED and flags & (os.O_APPEND | os.O_TRUNC) != os.O_APPEND
        if watch == IN_BULK and status and stat.S_ISREG(status.st_mode):
            watch = FOLLOWED
        return self._begin(thread, place, watch, status, destroys=destroys)

    def _hear_edit_by_another_name(self, thread: Thread, start: bytes, path: bytes, flags: int) -> None:
        """Through a symbolic link, a hard link, a descriptor or a mounted file."""
        descriptor, name = paths.follow(thread.id, start, path, follows_last=True)
        try:
            try:
                file = os.open(name, os.O_PATH, dir_fd=descriptor) if name else os.dup(descriptor)
            except FileNotFoundError:
                self._pass_gate(None)
                if folder := self._folders.names.of(thread.id, descriptor, os.fstat(descriptor)):
                    self._holding.before_write(thread, folder.rstrip(b"/") + b"/" + name, None, flags)
                    self._begin(thread, folder.rstrip(b"/") + b"/" + name, self._folders.watch_of(folder), None)
                return
        finally:
            os.close(descriptor)
        try:
            status = os.fstat(file)
            if status.st_dev not in self._devices and not stat.S_ISREG(status.st_mode):
                return
            place = self._folders.names.of(thread.id, file, status)
            self._pass_gate(place if _has_one_name(status) else None)
            if flags and not _has_one_name(status):
                self._holding.before_write_through_link(thread, place, status, flags)
            if place:
                self._holding.before_write(thread, place, status, flags)
            if place and _has_one_name(status):
                self._begin(thread, place, FOLLOWED if self._folders.watch_of(place) else UNWATCHED, status)
            elif stat.S_ISREG(status.st_mode) and status.st_nlink and status.st_dev in self._devices:
                self._introduce(thread)
                self._writes.begin(b"", status, thread, descriptor=os.dup(file))
        finally:
            os.close(file)

    def _hear_rename(self, thread: Thread, old: tuple[bytes, bytes], new: tuple[bytes, bytes]) -> None:
        """A folder's rename is a write to all that is in it, at both places. The two may also be exchanged."""
        sides = [self._folders.place(thread.id, *old), self._folders.place(thread.id, *new)]
        (source, _), (target, _) = sides
        self._pass_gate(source)
        self._pass_gate(target)
        moved, replaced = statuses = [status_of(place) if place else None for place in (source, target)]
        flags = thread.call[1][4] if thread.call[0] == _RENAMEAT2 else 0
        # `mv a folder` first tries to take the folder's own name, which fails.
        will_fail = replaced and flags & _NO_REPLACE
        if source and moved and target and not will_fail:
            self._holding.before_rename(thread, source, moved, target, replaced)
            if replaced and flags & _EXCHANGE and stat.S_ISREG(replaced.st_mode):
                self._holding.before_making(thread, source)
        below: list[bytes] = []
        for (place, watch), status, is_replaced in zip(sides, statuses, (False, True), strict=True):
            if place:
                self._begin(thread, place, watch, status, unlinks=is_replaced)
            if status and not stat.S_ISREG(status.st_mode):
                self._folders.forget_all()
            if place and status and stat.S_ISDIR(status.st_mode) and not will_fail and any(watch for _, watch in sides):
                below += paths.everything_in(place)
        for inner in [place + name for place, _ in sides if place for name in below]:
            if watch := self._folders.watch_of(inner.rpartition(b"/")[0]):
                self._begin(thread, inner, watch, status_of(inner))
        if target and target.endswith(b"/reftable/tables.list") and self._writes.is_open(target):
            self._writes.hold_tables(target.removesuffix(b"/tables.list"))

    def _begin(
        self,
        thread: Thread,
        place: bytes,
        watch: int,
        status: os.stat_result | None,
        unlinks: bool = False,
        destroys: bool = True,
    ) -> None:
        if watch == UNWATCHED:
            if place not in self._trees:
                return
            watch = FOLLOWED
        if not thread.is_introduced:
            self._introduce(thread)
        if watch == FOLLOWED or self._writes.is_open(place):
            self._writes.begin(place, status, thread, unlinks=unlinks, destroys=destroys)
        elif (folder := place.rpartition(b"/")[0]) not in self._touched:
            self._touched.add(folder)
            self._log.add(notes.TOUCHED, place, thread.id)

    def _hear_socket(self, thread: Thread, effect: str, arguments: tuple[int, ...]) -> None:
        address = self._requests.bytes_at(thread.id, arguments[1], arguments[2] % 256)
        family = int.from_bytes(address[:2], sys.byteorder)
        name = address[2:].partition(b"\0")[0] if family == _UNIX else b""
        if effect == calls.BINDS:
            if name:
                self._hear_entry(thread, thread.root if name.startswith(b"/") else thread.cwd, name, calls.MAKES)
        elif family == _UNIX or (family in (_INTERNET, _INTERNET_6) and _is_loopback(family, address)):
            port = 0 if family == _UNIX else int.from_bytes(address[2:4])
            if port != 53 and (server := servers.server_behind(read_proc(thread.id, b"cmdline"), name, port)):
                self._note_unheard(thread, server)

    def _hear_start(self, thread: Thread, start: bytes, path: bytes) -> None:
        thread.is_introduced = False
        # What the last program wrote is over by now, and must not become one write with what this one does.
        self._next_look = 0.0
        try:
            status = os.stat(start + b"/" + path)
        except OSError:
            return
        if status.st_mode & stat.S_ISUID and status.st_uid != os.geteuid():
            self._log.add(notes.PRIVILEGED, thread.id, path)

    def _note_unheard(self, thread: Thread, server: bytes) -> None:
        self._pass_gate(None)
        now = time.monotonic()
        if server or now > self._unheard.get(thread.id, 0) + _FOLDERS_LAST:
            self._unheard[thread.id] = now
            self._introduce(thread)
            self._log.add(notes.UNHEARD, thread.id, server)

    def _introduce(self, thread: Thread) -> None:
        if not thread.is_introduced:
            thread.is_introduced = True
            try:
                line, starts = read_proc(thread.id, b"cmdline"), thread.starts_up_to(self._command)
            except (OSError, IndexError):
                line, starts = b"", ()
            self._log.add(notes.COMMAND, thread.id, line, starts)


def _has_one_name(status: os.stat_result) -> bool:
    return not stat.S_ISLNK(status.st_mode) and (status.st_nlink == 1 or not stat.S_ISREG(status.st_mode))


def _is_loopback(family: int, address: bytes) -> bool:
    if family == _INTERNET:
        return address[4:5] in (b"\0", b"\x7f")
    host = address[8:24]
    return host[:15] == bytes(15) or host[:13] == bytes(10) + b"\xff\xff\x7f"
