"""Git blob ids of raw bytes.

Run as a script, this reads folders for a scan of a large tree, so it imports only the standard library.
"""

import errno
import hashlib
import marshal
import os
import stat
import struct
import sys
import time
from itertools import starmap
from operator import attrgetter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol

    class Digest(Protocol):
        def update(self, data: bytes, /) -> None: ...

        def hexdigest(self) -> str: ...


CHUNK = 1 << 17
_TICK = 64 << 20
# A file up to this size is always read. A larger one is read only if it matters.
SMALL = 1 << 20
# Mode, size, mtime, ctime and inode.
STAT = struct.Struct("<IqqqQ")
FIELDS = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
# Never follow a link or wait on a pipe that took a file's place since it was listed.
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# A folder's packed stats and ids, whether any of them needs another look, and its largest file.
Reading = tuple[bytes, bytes, bool, int]


def is_settled(ctime: int) -> bool:
    """Whether a later write is sure to move this ctime. Whole seconds mark a coarse file system."""
    margin = 50_000_000 if ctime % 1_000_000_000 else 2_100_000_000
    return ctime < time.time_ns() - margin


def algorithm_of(oid: str) -> str:
    return "sha1" if len(oid) == 40 else "sha256"


def blob_digest(algorithm: str, size: int) -> "Digest":
    return (hashlib.sha1 if algorithm == "sha1" else hashlib.sha256)(b"blob %d\0" % size, usedforsecurity=False)


def hash_bytes(data: bytes, algorithm: str) -> str:
    digest = blob_digest(algorithm, len(data))
    digest.update(data)
    return digest.hexdigest()


def hash_path(
    path: str, size: int, algorithm: str, folder: int | None = None, tick: "Callable[[int], None] | None" = None
) -> str:
    """The id of a file or link of this size; empty if it cannot be read or has shrunk.

    `tick` is told now and then how many bytes are left.
    """
    try:
        try:
            descriptor = os.open(path, READ_FLAGS, dir_fd=folder)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            return hash_bytes(os.fsencode(os.readlink(path, dir_fd=folder)), algorithm)
        try:
            return hash_open_file(descriptor, size, algorithm, tick)
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def hash_open_file(descriptor: int, size: int, algorithm: str, tick: "Callable[[int], None] | None" = None) -> str:
    digest = blob_digest(algorithm, size)
    while size and (chunk := os.read(descriptor, min(size, CHUNK))):
        digest.update(chunk)
        size -= len(chunk)
        if tick and size % _TICK < CHUNK <= size:
            tick(size)
    return "" if size else digest.hexdigest()


def packed_stats(names: tuple[str, ...], lstat: "Callable[[str], os.stat_result]" = os.lstat) -> bytes:
    return b"".join(starmap(STAT.pack, map(FIELDS, map(lstat, names))))


def _hash_small_files(folder: int, names: tuple[str, ...], algorithm: str) -> Reading:
    stats = []
    oids = []
    has_unsure_stats = False
    largest = 0
    unread = "0" * len(hash_bytes(b"", algorithm))
    for name in names:
        mode, size, mtime, ctime, inode = FIELDS(os.lstat(name, dir_fd=folder))
        settled = is_settled(ctime)
        has_bytes = stat.S_ISREG(mode) or stat.S_ISLNK(mode)
        oid = hash_path(name, size, algorithm, folder) if has_bytes and size <= SMALL else ""
        stats.append(STAT.pack(mode, size, mtime, ctime if oid and settled else 0, inode))
        oids.append(oid or unread)
        has_unsure_stats = has_unsure_stats or not oid or not settled
        largest = max(largest, size)
    return b"".join(stats), bytes.fromhex("".join(oids)), has_unsure_stats, largest


def _read_folder(place: str, names: tuple[str, ...], algorithm: str) -> Reading | None:
    """With no algorithm, only the stats are read. None if the folder changed under us."""
    try:
        folder = os.open(place, FOLDER_FLAGS)
        try:
            if algorithm:
                return _hash_small_files(folder, names, algorithm)
            # Naming the folder in each call would make it an eighth slower.
            os.fchdir(folder)
            return packed_stats(names), b"", False, 0
        finally:
            os.close(folder)
    except OSError:
        return None


if __name__ == "__main__":
    while length := int.from_bytes(sys.stdin.buffer.read(8)):
        folders = marshal.loads(sys.stdin.buffer.read(length))
        answer = marshal.dumps([_read_folder(place, names, sys.argv[1]) for place, names in folders])
        sys.stdout.buffer.write(len(answer).to_bytes(8) + answer)
        sys.stdout.buffer.flush()
