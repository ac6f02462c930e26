"""Hearing each call: finding the file that it means, and noting that before the call is let through."""

import errno
import os
import select
import stat
import sys
import time

from . import calls, notes, paths, servers
from .holding import Holding, StateInDanger
from .places import Places
from .seccomp import Requests
from .writes import Writes, read_proc, status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CURRENT_FOLDER = -100
_UNIX, _INTERNET, _INTERNET_6 = 1, 2, 10
_OPENAT2 = calls.CALLS["openat2"]
_RENAMEAT2 = calls.CALLS["renameat2"].numbers.get(os.uname().machine)
_NO_REPLACE = 1
_LOOK_EVERY = 0.005
# Others can move a folder at any time, so what is known of folders is soon forgotten.
_FOLDERS_LAST = 0.05
_THREADS_LAST = 5.0
_DEEPEST_ANCESTRY = 64
# With these the call fails too, or its thread has gone. Any other error leaves us not knowing what it wrote.
_CALL_FAILS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EFAULT, errno.ESRCH, errno.EBADF)

# How closely the writes in a folder are followed.
_UNWATCHED, _IN_BULK, _FOLLOWED = range(3)


class Listener:
    """`settings` are the fields of `process.WitnessSettings`."""

    def __init__(self, requests: Requests, command: int, settings: "dict[str, Any]") -> None:
        log, trees, bulk = settings["log"], settings["trees"], settings["bulk"]
        self._requests = requests
        self._command = command
        self._trees = set(trees)
        self._bulk = bulk
        self._tree_prefixes = [tree.rstrip(b"/") + b"/" for tree in trees]
        self._bulk_prefixes = tuple(folder + b"/" for folder in bulk if folder.startswith(b"/"))
        self._log = notes.NoteWriter(log)
        self._writes = Writes(self._log, os.fsencode(os.path.dirname(log)))
        places = Places(settings["home"], settings["kinds"], settings["caches"])
        self._holding = Holding(self._log, self._introduce, settings["held"], places, *settings["copy_limits"])
        self._names = paths.RealNames(trees)
        self._devices = {os.stat(tree).st_dev for tree in trees if os.path.exists(tree)}
        # By a folder's device and inode, and then by how it was named: its real name, and how it is watched.
        self._folders: dict[tuple[int, int], dict[bytes, tuple[bytes | None, int]]] = {}
        self._touched: set[bytes] = set()
        self._threads: set[int] = set()
        self._unheard: dict[int, float] = {}
        self._call: tuple[int, int, tuple[int, ...]] = (0, 0, ())

    def listen(self, finished: int) -> None:
        """Until the descriptor `finished` becomes readable, which says that no process is left."""
        requests, writes, own_writes = self._requests, self._writes, self._holding.writes
        poll = select.poll()
        for descriptor in (requests.listener, finished):
            poll.register(descriptor, select.POLLIN)
        looked_at = folders_at = threads_at = 0.0
        while True:
            ready = poll.poll(_LOOK_EVERY * 1000 if writes or own_writes else None)
            now = time.monotonic()
            if now > folders_at + _FOLDERS_LAST:
                folders_at = now
                self._folders.clear()
                self._touched.clear()
                self._names.forget_mounts()
                if now > threads_at + _THREADS_LAST:
                    threads_at = now
                    self._threads.clear()
                    self._unheard.clear()
            if ready and ready[0] != (requests.listener, select.POLLIN):
                own_writes.end_all()
                return writes.end_all()
            if ready:
                self._hear_one()
            if now > looked_at + _LOOK_EVERY:
                writes.end_finished()
                own_writes.end_finished()
                looked_at = time.monotonic()

    def _hear_one(self) -> None:
        try:
            request, thread, number, call, arguments = self._requests.receive()
        except OSError:
            return
        self._writes.next_call(thread)
        self._holding.writes.next_call(thread)
        self._call = (thread, number, arguments)
        try:
            if call and call.effect != calls.HIDES:
                self._hear(thread, call, arguments)
            else:
                self._note_unheard(thread, b"")
        except StateInDanger as refused:
            self._log.add(notes.REFUSED, refused.args[0])
            self._requests.refuse(request)
            return
        except OSError as error:
            if error.errno not in _CALL_FAILS:
                self._note_unheard(thread, b"")
        self._requests.let_through(request)

    def _hear(self, thread: int, call: calls.SystemCall, arguments: tuple[int, ...]) -> None:
        effect = call.effect
        if effect in (calls.BINDS, calls.CONNECTS):
            return self._hear_socket(thread, effect, arguments)
        start, path = self._named(thread, arguments, call.folder, call.path)
        if effect == calls.EXECUTES:
            return self._hear_start(thread, start, path)
        if effect == calls.RENAMES:
            second = (None, 1) if call.folder is None else (2, 3)
            return self._hear_rename(thread, (start, path), self._named(thread, arguments, *second))
        flags = 0
        if effect == calls.WRITES:
            flags = os.O_WRONLY | os.O_TRUNC if call.flags is None else arguments[call.flags]
            if call is _OPENAT2:
                flags = int.from_bytes(self._requests.bytes_at(thread, arguments[2], 8), sys.byteorder)
            if not flags & calls.WRITE_FLAGS or flags & os.O_DIRECTORY:
                return None
            if flags & os.O_EXCL and flags & os.O_CREAT:
                effect = calls.MAKES
        if effect in (calls.MAKES, calls.MAKES_FOLDER, calls.REMOVES):
            return self._hear_entry(thread, start, path, effect)
        return self._hear_edit(thread, start, path, flags)

    def _named(
        self, thread: int, arguments: tuple[int, ...], folder_at: int | None, path_at: int | None
    ) -> tuple[bytes, bytes]:
        """The entry in /proc from which a call's path begins, and that path."""
        address = 0 if path_at is None else arguments[path_at]
        path = self._requests.text_at(thread, address) if address else b""
        if path.startswith(b"/"):
            return b"/proc/%d/root" % thread, path
        folder = _CURRENT_FOLDER if folder_at is None else (arguments[folder_at] + 2**31) % 2**32 - 2**31
        return b"/proc/%d/cwd" % thread if folder == _CURRENT_FOLDER else b"/proc/%d/fd/%d" % (thread, folder), path

    def _place(self, thread: int, start: bytes, path: bytes) -> tuple[bytes | None, int]:
        """Where a path leads, without following its last name, and how closely that is watched."""
        folder, _, name = path.rpartition(b"/")
        known = None
        if name not in (b"", b".", b"..") and not folder.startswith((b"/proc/", b"/dev")):
            known = self._usual_folder(thread, start, folder)
        if not known:
            descriptor, name = paths.follow(thread, start, path, follows_last=False)
            known = self._folder_of(thread, descriptor, folder if name else None)
        real, watch = known
        return (real.rstrip(b"/") + b"/" + name if real and name else real), watch

    def _usual_folder(self, thread: int, start: bytes, folder: bytes) -> tuple[bytes | None, int] | None:
        """One that is known, or that is reached through no link. A link may mean something else to us."""
        try:
            status = os.stat(start + b"/" + folder)
            if known := self._folders.get((status.st_dev, status.st_ino), {}).get(folder):
                return known
            descriptor = os.open(start + b"/" + folder, os.O_PATH)
        except OSError:
            return None
        if not folder or paths.name_of(descriptor) == folder:
            return self._folder_of(thread, descriptor, folder)
        os.close(descriptor)
        return None

    def _folder_of(self, thread: int, descriptor: int, named: bytes | None) -> tuple[bytes | None, int]:
        """Closes the descriptor, and remembers the folder as it was `named`."""
        try:
            real = self._names.of(thread, descriptor)
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)
        known = real, self._watch_of(real)
        if named is not None:
            self._folders.setdefault((status.st_dev, status.st_ino), {})[named] = known
        return known

    def _watch_of(self, folder: bytes | None) -> int:
        below = folder + b"/" if folder else b""
        for tree in self._tree_prefixes:
            if below.startswith(tree):
                is_bulk = below.startswith(self._bulk_prefixes) or not self._bulk.isdisjoint(
                    below[len(tree) :].split(b"/")
                )
                return _IN_BULK if is_bulk else _FOLLOWED
        return _UNWATCHED

    def _hear_entry(self, thread: int, start: bytes, path: bytes, effect: str) -> None:
        """A call that makes or removes a name."""
        place, watch = self._place(thread, start, path)
        if not place:
            return
        status = status_of(place)
        if status and effect == calls.REMOVES:
            self._holding.before_removal(self._call, place, status)
        elif not status and effect != calls.REMOVES:
            self._holding.before_making(self._call, place, effect == calls.MAKES_FOLDER)
        if status and effect == calls.REMOVES:
            # A removed folder's inode is soon another's.
            self._folders.pop((status.st_dev, status.st_ino), None)
        if not status or effect == calls.REMOVES or self._writes.is_open(place):
            self._begin(thread, place, watch, status, unlinks=True)

    def _hear_edit(self, thread: int, start: bytes, path: bytes, flags: int) -> None:
        """A call that follows links, and changes a file in place or makes it. A change of mode has no `flags`."""
        if path == b"/dev/null" and stat.S_ISCHR(os.lstat(start + path).st_mode):
            return None
        place, watch = self._place(thread, start, path)
        status = status_of(place) if place else None
        if not place or (status and not _has_one_name(status)) or place.startswith(b"/proc/"):
            return self._hear_edit_by_another_name(thread, start, path, flags)
        self._hold_edited(place, status, flags)
        if status and stat.S_ISREG(status.st_mode) and watch == _IN_BULK:
            watch = _FOLLOWED
        return self._begin(thread, place, watch, status)

    def _hold_edited(self, place: bytes, status: os.stat_result | None, flags: int) -> None:
        if status and flags:
            self._holding.before_edit(self._call, place, status, flags)
        elif status:
            self._holding.before_change_of_mode(self._call, place, status)
        elif flags:
            self._holding.before_making(self._call, place)

    def _hear_edit_by_another_name(self, thread: int, start: bytes, path: bytes, flags: int) -> None:
        """Through a symbolic link, a hard link, a descriptor or a mounted file."""
        descriptor, name = paths.follow(thread, start, path, follows_last=True)
        try:
            try:
                file = os.open(name, os.O_PATH, dir_fd=descriptor) if name else os.dup(descriptor)
            except FileNotFoundError:
                if folder := self._names.of(thread, descriptor):
                    self._hold_edited(folder.rstrip(b"/") + b"/" + name, None, flags)
                    self._begin(thread, folder.rstrip(b"/") + b"/" + name, self._watch_of(folder), None)
                return
        finally:
            os.close(descriptor)
        try:
            status = os.fstat(file)
            if status.st_dev not in self._devices and not stat.S_ISREG(status.st_mode):
                return
            place = self._names.of(thread, file)
            if place:
                self._hold_edited(place, status, flags)
            if place and _has_one_name(status):
                self._begin(thread, place, _FOLLOWED if self._watch_of(place) else _UNWATCHED, status)
            elif stat.S_ISREG(status.st_mode) and status.st_nlink and status.st_dev in self._devices:
                self._introduce(thread)
                self._writes.begin(b"", status, self._call, descriptor=os.dup(file))
        finally:
            os.close(file)

    def _hear_rename(self, thread: int, old: tuple[bytes, bytes], new: tuple[bytes, bytes]) -> None:
        """A folder's rename is a write to all that is in it, at both places. The two may also be exchanged."""
        sides = [self._place(thread, *old), self._place(thread, *new)]
        (source, _), (target, _) = sides
        moved, replaced = statuses = [status_of(place) if place else None for place in (source, target)]
        will_fail = replaced and self._call[1] == _RENAMEAT2 and self._call[2][4] & _NO_REPLACE
        if source and moved and target and not will_fail:
            self._holding.before_rename(self._call, source, moved, target, replaced)
        below: list[bytes] = []
        for (place, watch), status, is_replaced in zip(sides, statuses, (False, True), strict=True):
            if place:
                self._begin(thread, place, watch, status, unlinks=is_replaced)
            if status and not stat.S_ISREG(status.st_mode):
                self._folders.clear()
            if place and status and stat.S_ISDIR(status.st_mode) and any(watch for _, watch in sides):
                below += paths.everything_in(place)
        for inner in [place + name for place, _ in sides if place for name in below]:
            if watch := self._watch_of(inner.rpartition(b"/")[0]):
                self._begin(thread, inner, watch, status_of(inner))

    def _begin(
        self, thread: int, place: bytes, watch: int, status: os.stat_result | None, unlinks: bool = False
    ) -> None:
        if watch == _UNWATCHED:
            if place not in self._trees:
                return
            watch = _FOLLOWED
        self._introduce(thread)
        if watch == _FOLLOWED or self._writes.is_open(place):
            self._writes.begin(place, status, self._call, unlinks=unlinks)
        elif (folder := place.rpartition(b"/")[0]) not in self._touched:
            self._touched.add(folder)
            self._log.add(notes.TOUCHED, place, thread)

    def _hear_socket(self, thread: int, effect: str, arguments: tuple[int, ...]) -> None:
        address = self._requests.bytes_at(thread, arguments[1], arguments[2] % 256)
        family = int.from_bytes(address[:2], sys.byteorder)
        name = address[2:].partition(b"\0")[0] if family == _UNIX else b""
        if effect == calls.BINDS:
            if name:
                start = b"/proc/%d/root" if name.startswith(b"/") else b"/proc/%d/cwd"
                self._hear_entry(thread, start % thread, name, calls.MAKES)
        elif family == _UNIX or (family in (_INTERNET, _INTERNET_6) and _is_loopback(family, address)):
            port = 0 if family == _UNIX else int.from_bytes(address[2:4])
            if port != 53 and (server := servers.server_behind(read_proc(thread, b"cmdline"), name, port)):
                self._note_unheard(thread, server)

    def _hear_start(self, thread: int, start: bytes, path: bytes) -> None:
        self._threads.discard(thread)
        try:
            status = os.stat(start + b"/" + path)
        except OSError:
            return
        if status.st_mode & stat.S_ISUID and status.st_uid != os.geteuid():
            self._log.add(notes.PRIVILEGED, thread, path)

    def _note_unheard(self, thread: int, server: bytes) -> None:
        now = time.monotonic()
        if server or now > self._unheard.get(thread, 0) + _FOLDERS_LAST:
            self._unheard[thread] = now
            self._introduce(thread)
            self._log.add(notes.UNHEARD, thread, server)

    def _introduce(self, thread: int) -> None:
        if thread not in self._threads:
            self._threads.add(thread)
            try:
                line, starts = read_proc(thread, b"cmdline"), self._starts_up_to_the_command(thread)
            except (OSError, IndexError):
                line, starts = b"", ()
            self._log.add(notes.COMMAND, thread, line, starts)

    def _starts_up_to_the_command(self, process: int) -> tuple[int, ...]:
        """When the process and its ancestors began, in clock ticks since boot. Nothing, for one that has detached."""
        starts: list[int] = []
        for _ in range(_DEEPEST_ANCESTRY):
            if process == self._command:
                return tuple(starts)
            process = int(read_proc(process, b"status").partition(b"\nTgid:")[2].split()[0])
            fields = read_proc(process, b"stat").rpartition(b")")[2].split()
            starts.append(int(fields[19]))
            if (process := int(fields[1])) == os.getpid():
                break
        return ()


def _has_one_name(status: os.stat_result) -> bool:
    return not stat.S_ISLNK(status.st_mode) and (status.st_nlink == 1 or not stat.S_ISREG(status.st_mode))


def _is_loopback(family: int, address: bytes) -> bool:
    if family == _INTERNET:
        return address[4:5] in (b"\0", b"\x7f")
    host = address[8:24]
    return host[:15] == bytes(15) or host[:13] == bytes(10) + b"\xff\xff\x7f"
