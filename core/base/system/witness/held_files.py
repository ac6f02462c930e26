"""The folder in which a run's held files lie, each under the path that it had.

The folder is its own index, so a kill at any moment loses nothing. A file that goes is held by a hard link, which
costs nothing at any size. One that is written in place, or lies on another file system, is cloned or copied.
"""

import errno
import fcntl
import os
import stat
import time

FILES = b"/files"
# A version that a later one of the user's has displaced, under the time at which it was.
EARLIER = b"/earlier"
FICLONE = 0x40049409
# A copy never takes the last of the disk.
_LEFT_FREE = 256 << 20
_MOST_REMEMBERED = 50_000


def is_same_file(one: os.stat_result, other: os.stat_result) -> bool:
    """A link and a copy both keep these."""
    return (one.st_mode, one.st_size, one.st_mtime_ns) == (other.st_mode, other.st_size, other.st_mtime_ns)


def copy_to(target: bytes, unfinished: bytes, place: bytes, status: os.stat_result, largest: int) -> int:
    """By way of the name `unfinished`. Returns how many bytes that took."""
    if os.path.lexists(unfinished):
        os.unlink(unfinished)
    try:
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(place), unfinished)
            taken = 0
        else:
            taken = _copy_bytes(place, unfinished, status, largest)
        if os.geteuid() == 0:
            os.lchown(unfinished, status.st_uid, status.st_gid)
        os.utime(unfinished, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
        os.rename(unfinished, target)
    finally:
        if os.path.lexists(unfinished):
            os.unlink(unfinished)
    return taken


def _copy_bytes(place: bytes, target: bytes, status: os.stat_result, largest: int) -> int:
    with open(os.open(place, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as source, open(target, "xb", 0) as copy:
        os.fchmod(copy.fileno(), stat.S_IMODE(status.st_mode))
        try:
            fcntl.ioctl(copy, FICLONE, source.fileno())
            return 0
        except OSError:
            disk = os.fstatvfs(copy.fileno())
        if status.st_size > largest:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        if status.st_size > disk.f_bavail * disk.f_frsize - min(_LEFT_FREE, 4 * status.st_size):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        left = status.st_size
        while left > 0 and (sent := os.sendfile(copy.fileno(), source.fileno(), None, left)):
            left -= sent
    return status.st_size


class HeldFiles:
    """`origin` is always the path that a file had when the run began, and `place` the one that it has now."""

    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self._files = folder + FILES
        self._made: set[bytes] = set()

    def status(self, origin: bytes) -> os.stat_result | None:
        try:
            return os.lstat(self._files + origin)
        except OSError:
            return None

    def link(self, place: bytes, origin: bytes) -> None:
        """Raises FileExistsError if a version is held already."""
        target = self._files + origin
        self._make_folder(target.rpartition(b"/")[0])
        try:
            os.link(place, target, follow_symlinks=False)
        except FileNotFoundError:
            # A restore has taken the folder back.
            self._made.clear()
            self._make_folder(target.rpartition(b"/")[0])
            os.link(place, target, follow_symlinks=False)

    def copy(self, place: bytes, origin: bytes, status: os.stat_result, largest: int) -> int:
        """Returns how many bytes that took. A clone takes none, and may be of any size."""
        self._made.clear()
        self._make_folder((self._files + origin).rpartition(b"/")[0])
        return copy_to(self._files + origin, self._folder + b"/copying", place, status, largest)

    def part_from_its_links(self, place: bytes, status: os.stat_result) -> None:
        """Puts a copy in its place, so that a write to it leaves what its other names hold."""
        copy_to(place, place.rpartition(b"/")[0] + b"/tmp_sssf", place, status, status.st_size)

    def keep_folder(self, origin: bytes, status: os.stat_result) -> None:
        self._made.discard(self._files + origin)
        self._make_folder(self._files + origin)
        os.chmod(self._files + origin, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        if os.geteuid() == 0:
            os.lchown(self._files + origin, status.st_uid, status.st_gid)

    def drop(self, origin: bytes) -> None:
        os.unlink(self._files + origin)

    def set_aside(self, origin: bytes) -> bytes:
        """Returns where it is now."""
        aside = b"%s%s/%d%s" % (self._folder, EARLIER, time.time_ns(), origin)
        os.makedirs(aside.rpartition(b"/")[0], 0o700)
        os.rename(self._files + origin, aside)
        return aside

    def _make_folder(self, folder: bytes) -> None:
        if folder not in self._made:
            if len(self._made) > _MOST_REMEMBERED:
                self._made.clear()
            os.makedirs(folder, 0o700, exist_ok=True)
            self._made.add(folder)
