"""Following each write to its end, and holding the file as it was before and after.

The kernel reports an attempt to write, and never a close. A write is over once its call has returned and nobody has
the file open for writing. The two versions then show what it changed, whoever edits the file before or afterwards.
"""

import fcntl
import os
import stat
import time

from . import notes
from .held_files import copy_to
from .threads import Call, Thread

# Larger files are not merged, so of those only a version that is removed, or is someone else's, is held.
LARGEST_COPY = 1 << 20
# A log that is appended to all day must not fill the disk with its versions.
_COPY_BUDGET = 128 << 20
_BUDGET_A_SECOND = 64 << 10
_MOST_REMEMBERED = 20_000
_LONGEST_REST = 0.1
_READ = os.O_RDONLY | os.O_NONBLOCK


class OpenWrite:
    """`name` leads to the file. A write that is known only by its inode keeps the file at hand as a `descriptor`."""

    def __init__(self, name: bytes, descriptor: int | None) -> None:
        self.name = name
        self.descriptor = descriptor
        self.began = self.next_look = time.monotonic()
        self.calls: dict[Thread, Call] = {}
        self.link = b""
        # Whether it found a large version of someone else's, and did not hold that.
        self.found_unheld = False
        self.last_seen: os.stat_result | None = None


def status_of(place: bytes) -> os.stat_result | None:
    try:
        return os.lstat(place)
    except (FileNotFoundError, NotADirectoryError):
        return None


class Writes:
    """`folder` takes large files. `largest` and `budget` limit its copies of those, each and together."""

    def __init__(self, log: notes.NoteWriter, folder: bytes, largest: int = 0, budget: int = 0) -> None:
        self._log = log
        self._folder = folder
        self._open: dict[bytes | int, OpenWrite] = {}
        self._copied: dict[bytes | int, notes.Version] = {}
        self._largest = largest
        self._budget_of_large = budget
        # The snapshot has any version from before then.
        self._began = time.time_ns() - 1_000_000_000
        # The large versions that the run wrote, over nothing that could be lost.
        self._own: dict[bytes | int, notes.Version] = {}
        self._budget_from = time.monotonic() - _COPY_BUDGET / _BUDGET_A_SECOND

    def __bool__(self) -> bool:
        return bool(self._open)

    def is_open(self, place: bytes) -> bool:
        return place in self._open

    def begin(
        self,
        place: bytes,
        status: os.stat_result | None,
        thread: Thread,
        *,
        unlinks: bool = False,
        destroys: bool = True,
        descriptor: int | None = None,
    ) -> None:
        """Call before the thread is let through. With a `descriptor`, which this takes over, it goes by the inode."""
        key = status.st_ino if status and descriptor is not None else place
        if not (write := self._open.get(key)):
            name = place if descriptor is None else b"/proc/self/fd/%d" % descriptor
            write = self._open[key] = OpenWrite(name, descriptor)
            if status and status.st_size > LARGEST_COPY and not unlinks and self._is_someone_elses(key, status):
                write.link = self._copy_large(name, status) if destroys else b""
                write.found_unheld = not write.link
            self._note_before(key, write, status, thread.id, unlinks)
        elif descriptor is not None:
            os.close(descriptor)
        write.last_seen = None
        write.next_look = 0
        write.calls[thread] = thread.call

    def _note_before(
        self, key: bytes | int, write: OpenWrite, status: os.stat_result | None, thread: int, unlinks: bool
    ) -> None:
        content = None
        if status and self._copied.pop(key, None) != notes.version_of(status):
            content = self._copy(write.name, status)
            if content is None and unlinks and stat.S_ISREG(status.st_mode):
                write.link = self._link(write.name, status)
        version = notes.version_of(status, content is not None, write.link)
        self._log.add(notes.BEGAN, key, thread, version, content=content or b"")

    def _copy(self, name: bytes, status: os.stat_result, descriptor: int | None = None) -> bytes | None:
        try:
            if stat.S_ISLNK(status.st_mode):
                return os.readlink(name)
            if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_COPY or not self._afford(status.st_size):
                return None
            source = os.open(name, _READ) if descriptor is None else descriptor
            try:
                content = os.read(source, status.st_size + 1)
            finally:
                if descriptor is None:
                    os.close(source)
        except OSError:
            return None
        return content if len(content) == status.st_size else None

    def _is_someone_elses(self, key: bytes | int, status: os.stat_result) -> bool:
        is_new = stat.S_ISREG(status.st_mode) and status.st_ctime_ns > self._began
        return bool(self._largest) and is_new and self._own.get(key) != notes.version_of(status)

    def _copy_large(self, name: bytes, status: os.stat_result) -> bytes:
        copy = b"copy-%d" % time.monotonic_ns()
        largest = min(self._largest, self._budget_of_large)
        try:
            self._budget_of_large -= copy_to(
                self._folder + b"/" + copy, self._folder + b"/copying", name, status, largest
            )
        except OSError:
            return b""
        return copy

    def _afford(self, size: int) -> bool:
        now = time.monotonic()
        spent_until = max(self._budget_from, now - _COPY_BUDGET / _BUDGET_A_SECOND) + size / _BUDGET_A_SECOND
        if spent_until <= now:
            self._budget_from = spent_until
        return spent_until <= now

    def _link(self, name: bytes, status: os.stat_result) -> bytes:
        link = b"%d-%d" % (status.st_ino, time.monotonic_ns())
        try:
            os.link(name, self._folder + b"/" + link)
        except OSError:
            return b""
        return link

    def hold_tables(self, reftable: bytes) -> None:
        """Call as their list is replaced: the tables of both its versions are there then, and none ever changes."""
        held = self._folder + b"/" + notes.TABLES
        os.makedirs(held, exist_ok=True)
        for name in os.listdir(reftable):
            place, kept = reftable + b"/" + name, held + b"/" + name
            if name.endswith(b".ref") and not status_of(kept) and (status := status_of(place)):
                try:
                    os.link(place, kept)
                except OSError:
                    copy_to(kept, self._folder + b"/copying", place, status, status.st_size)

    def end_finished(self) -> None:
        now = time.monotonic()
        for key, write in list(self._open.items()):
            if write.calls:
                write.calls = {thread: call for thread, call in write.calls.items() if thread.is_in(call)}
            if not write.calls and write.next_look <= now and not self._end(key, write, by_force=False):
                write.next_look = now + min(_LONGEST_REST, (now - write.began) / 4)

    def end_all(self) -> None:
        """Call once no process is left."""
        for key, write in list(self._open.items()):
            self._end(key, write, by_force=True)

    def _end(self, key: bytes | int, write: OpenWrite, by_force: bool) -> bool:
        """Returns False if the write may still be going on."""
        content = None
        try:
            status = status_of(write.name) if write.descriptor is None else os.fstat(write.descriptor)
            if write.last_seen and not (status and status.st_ino == write.last_seen.st_ino):
                # No call of ours did that, so someone else has replaced the file that was being written.
                status = write.last_seen
            elif status and stat.S_ISREG(status.st_mode) and not by_force:
                write.last_seen = status
                status, content = self._read_if_closed(write.name)
            elif status:
                content = self._copy(write.name, status)
        except OSError:
            if not by_force:
                return False
            self._note_unread(key)
            self._forget(key, write, None, False)
            return True
        self._note_after(key, write, status, content)
        self._forget(key, write, status, content is not None)
        return True

    def _note_after(
        self, key: bytes | int, write: OpenWrite, status: os.stat_result | None, content: bytes | None
    ) -> None:
        # Git never writes its index in place, so a link holds it. Each entry's author is read from those versions.
        link = self._link(write.name, status) if status and content is None and write.name.endswith(b"/index") else b""
        self._log.add(notes.ENDED, key, notes.version_of(status, content is not None, link), content=content or b"")

    def _note_unread(self, key: bytes | int) -> None:
        self._log.add(notes.ENDED_UNREAD, key)

    def _read_if_closed(self, name: bytes) -> tuple[os.stat_result, bytes | None]:
        """The kernel grants a lease only while nobody has the file open for writing, nor mapped. Closing ends it."""
        descriptor = os.open(name, _READ)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            status = os.fstat(descriptor)
            return status, self._copy(name, status, descriptor)
        finally:
            os.close(descriptor)

    def _forget(self, key: bytes | int, write: OpenWrite, status: os.stat_result | None, is_copied: bool) -> None:
        del self._open[key]
        if write.descriptor is not None:
            os.close(write.descriptor)
        if write.link and status and write.link.startswith(b"%d-" % status.st_ino):
            # The file was not removed after all, and gzip refuses one that has another link.
            os.unlink(self._folder + b"/" + write.link)
        if is_copied or (status and status.st_size > LARGEST_COPY and not write.found_unheld):
            remembered = self._copied if is_copied else self._own
            if len(remembered) >= _MOST_REMEMBERED:
                remembered.clear()
            remembered[key] = notes.version_of(status)
