"""The private store: our own copies of files, and a pool of hard links to git's object files."""

import fcntl
import os
import secrets
import shutil
import signal
import stat
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sssf.core.base.errors import StoreError, explain
from sssf.core.base.giving_way import give_way
from sssf.core.base.json_file import flush_to_disk
from sssf.core.base.model.entry import Entry
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.own_files import read_start
from sssf.core.base.system.witness.held_files import FICLONE
from sssf.core.store.tree.hashing import (
    CHUNK,
    READ_FLAGS,
    algorithm_of,
    blob_digest,
    hash_bytes,
    hash_open_file,
    hash_path,
    is_settled,
)

Sink = Callable[[bytes], object]
# Past this many new files, one sync of everything is quicker than a sync of each.
_SYNC_EACH = 500


def is_whole_pack(pack: Path) -> bool:
    """A pack is named for the checksum that it ends with."""
    with pack.open("rb") as file:
        file.seek(max(0, pack.stat().st_size - 32))
        return file.read().hex().endswith(pack.stem.rpartition("-")[2])


def _is_file_of_size(place: str, size: int) -> bool:
    try:
        status = os.lstat(place)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_size == size


def _is_alone_with(descriptor: int, oid: str) -> bool:
    """Whether this open file has that content, one name and no writer. Writers wait until it is closed."""
    # A lease is granted only while nobody has the file open for writing. Its usual signal would end us.
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    status = os.fstat(descriptor)
    is_whole = hash_open_file(descriptor, status.st_size, algorithm_of(oid)) == oid
    return is_whole and status.st_nlink == 1 and fcntl.fcntl(descriptor, fcntl.F_GETLEASE) == fcntl.F_RDLCK


def _clone_on_macos(source: BinaryIO, target: str) -> bool:
    """clonefile makes a new file, so it is made beside the target and renamed over it."""
    import ctypes

    current_folder = -2
    beside = f"{target}.clone"
    if ctypes.CDLL(None).fclonefileat(source.fileno(), current_folder, os.fsencode(beside), 0):
        return False
    os.replace(beside, target)
    return True


def _clone_or_copy(source: BinaryIO, copy: BinaryIO) -> None:
    """On Btrfs, XFS and APFS a clone shares the blocks, and still survives a write to the original."""
    if sys.platform == "darwin" and _clone_on_macos(source, copy.name):
        return
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(copy, FICLONE, source.fileno())
            return
    shutil.copyfileobj(source, copy, CHUNK)


def _sync_file_system_of(folder: Path) -> None:
    """Where it can be, only that one: another may be a slow stick, or a dead mount."""
    if sys.platform != "linux":
        return os.sync()
    import ctypes

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)


def _end(readers: dict[str, "subprocess.Popen[bytes]"]) -> None:
    while readers:
        reader = readers.popitem()[1]
        with suppress(BrokenPipeError), reader:
            reader.kill()


class Store:
    """`other_stores` gives those of the repository's other work trees. What one of them has is linked, not copied."""

    def __init__(self, folder: Path, other_stores: Callable[[], list[Path]] = list) -> None:
        self.folder = folder
        self.other_stores = other_stores
        self.blobs = folder / "blobs"
        self.scratch = folder / "scratch"
        # What the witness held, in a folder for each run.
        self.held = folder / "held"
        for place in (self.blobs, self.scratch):
            if place.is_symlink():
                raise StoreError(f"{place} is a symlink, which sssf did not make and will not write through")
            place.mkdir(parents=True, exist_ok=True)
        self._unsynced: set[str] = set()
        self._readers: dict[str, subprocess.Popen[bytes]] = {}
        self._reading = threading.Lock()
        # Screens read a store on other threads, so none of them can tell when it may be closed.
        weakref.finalize(self, _end, self._readers).atexit = False

    def pool(self, algorithm: str) -> Path:
        folder = self.folder / f"pool-{algorithm}"
        if not (folder / "HEAD").exists() or not (folder / "objects/pack").exists():
            if problem := git.version_problem():
                raise StoreError(problem)
            git.make_bare(folder, algorithm)
        return folder

    def with_pool(self, repo: git.GitDirs) -> dict[str, str]:
        """Variables that aim git at this repository, and let it read what has been pruned there since it was held."""
        return git.inside(repo) | git.also_reading(f"{self.pool(repo.algorithm)}/objects")

    def has_copy(self, oid: str) -> bool:
        """Whether the content is among our own copies. It may be in the pool otherwise."""
        return bool(oid) and os.access(f"{self.blobs}/{oid}", os.F_OK)

    def put_bytes(self, data: bytes, algorithm: str) -> str:
        oid = hash_bytes(data, algorithm)
        place = f"{self.blobs}/{oid}"
        if not _is_file_of_size(place, len(data)) or hash_path(place, len(data), algorithm) != oid:
            with self._temporary() as (name, copy):
                copy.write(data)
                copy.flush()
                os.replace(name, place)
            self._unsynced.add(place)
        return oid

    def put_stream(self, source: BinaryIO, algorithm: str) -> tuple[str, int]:
        """Keep what can be read from `source`, and return its id and size."""
        return self._put(lambda copy: shutil.copyfileobj(source, copy, CHUNK), algorithm)

    def hold(self, place: str, algorithm: str, seen: Entry | None = None) -> Entry:
        """Keep a copy of this file or link, and return its entry. `seen` is the entry from an earlier look at it."""
        give_way()
        if not seen:
            seen = Entry.of(os.lstat(place))
            seen = seen if is_settled(seen.ctime) else seen._replace(ctime=0)
        oid, size = self._put_path(place, algorithm)
        # If it has been written since it was seen, that stat cannot vouch for these bytes.
        return seen._replace(oid=oid, size=size, ctime=seen.ctime if seen.oid in ("", oid) else 0)

    def move_in(self, place: str, oid: str) -> bool:
        """Move a file here, if it has this content and nothing else can write to it. Returns whether it did."""
        if sys.platform != "linux":
            return False
        try:
            descriptor = os.open(place, READ_FLAGS)
            try:
                if not _is_alone_with(descriptor, oid):
                    return False
                os.rename(place, copy := f"{self.blobs}/{oid}")
            finally:
                os.close(descriptor)
        except OSError:
            return False
        self._unsynced.add(copy)
        return True

    def hold_bytes(self, data: bytes, mode: int, algorithm: str) -> Entry:
        """Keep content that is in no file yet, and return the entry of a file that would have it."""
        return Entry(mode, self.put_bytes(data, algorithm), len(data))

    def _put_path(self, path: str, algorithm: str) -> tuple[str, int]:
        if os.path.islink(path):
            data = os.fsencode(os.readlink(path))
            return self.put_bytes(data, algorithm), len(data)
        with open(os.open(path, READ_FLAGS), "rb", buffering=0) as source:
            if os.fstat(source.fileno()).st_size > CHUNK:
                return self._put(lambda copy: _clone_or_copy(source, copy), algorithm)
            data = source.readall()
        return self.put_bytes(data, algorithm), len(data)

    def write_note(self, name: str, data: bytes) -> None:
        """Replace a small file of the store's own, whole, and never through a link."""
        with self._temporary() as (temporary, file):
            file.write(data)
            file.flush()
            os.replace(temporary, self.folder / name)

    def _put(self, fill: Callable[[BinaryIO], None], algorithm: str) -> tuple[str, int]:
        """The id is that of the copy, which cannot change while it is read."""
        with self._temporary() as (name, copy):
            fill(copy)
            copy.flush()
            size = os.stat(name).st_size
            oid = hash_path(name, size, algorithm)
            os.replace(name, f"{self.blobs}/{oid}")
        self._unsynced.add(f"{self.blobs}/{oid}")
        return oid, size

    @contextmanager
    def _temporary(self) -> Iterator[tuple[str, BinaryIO]]:
        name = f"{self.scratch}/{secrets.token_hex(8)}"
        try:
            with open(name, "xb") as file:
                yield name, file
        except OSError as error:
            with suppress(OSError):
                os.unlink(name)
            raise StoreError(f"cannot save a copy in {self.folder}: {error.strerror or explain(error)}") from error

    def sync(self) -> None:
        """Make new copies survive a power cut. Call this before anything relies on them."""
        if len(self._unsynced) > _SYNC_EACH:
            _sync_file_system_of(self.blobs)
        elif self._unsynced:
            for path in (*self._unsynced, str(self.blobs)):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    # One flush of the drive, after the last of them, does for all.
                    (flush_to_disk if path == str(self.blobs) else os.fsync)(descriptor)
                finally:
                    os.close(descriptor)
        self._unsynced.clear()

    def missing(self, oids: Collection[str], algorithm: str, pool: Path | None = None) -> set[str]:
        if not oids:
            return set()
        answer = git.git(
            "cat-file",
            "--batch-check=%(objectname)",
            "--buffer",
            env={"GIT_DIR": str(pool or self.pool(algorithm)), **git.NO_USER_CONFIG},
            stdin="\n".join(oids).encode() + b"\n",
        )
        absent = (line.split()[0] for line in answer.decode().splitlines() if line.endswith("missing"))
        return self._link_from_other_stores({oid for oid in absent if not self.has_copy(oid)})

    def _link_from_other_stores(self, oids: set[str]) -> set[str]:
        """Returns the ids of which no other store has an undamaged copy."""
        for other in self.other_stores() if oids else ():
            with suppress(OSError):
                for oid in oids.intersection(os.listdir(other / "blobs")):
                    theirs = other / "blobs" / oid
                    if hash_path(str(theirs), theirs.stat().st_size, algorithm_of(oid)) == oid:
                        os.link(theirs, self.blobs / oid)
                        oids.remove(oid)
        return oids

    def drop_damaged(self) -> None:
        """Forget copies that no longer match their names and packs that were cut short, so they are held anew."""
        for blob in self.blobs.iterdir():
            if hash_path(str(blob), blob.stat().st_size, algorithm_of(blob.name)) != blob.name:
                blob.unlink()
        for pack in self.folder.glob("pool-*/objects/pack/*.pack"):
            if not is_whole_pack(pack):
                for part in pack.parent.glob(f"{pack.stem}.*"):
                    part.unlink()

    def read(self, oid: str) -> bytes:
        chunks: list[bytes] = []
        self.copy_to(oid, chunks.append)
        return b"".join(chunks)

    def read_start(self, oid: str) -> bytes:
        """Enough to tell what kind of file it is."""
        return read_start(f"{self.blobs}/{oid}", 16) if self.has_copy(oid) else self.read(oid)[:16]

    def read_or_empty(self, oid: str | None) -> bytes:
        """No id stands for a file that does not exist."""
        return self.read(oid) if oid else b""

    def copy_to(self, oid: str, sink: Sink) -> None:
        """Hand the content to `sink`, and raise afterwards unless it was whole."""
        with self._open(oid) as (read, size):
            digest = blob_digest(algorithm_of(oid), size)
            while size and (chunk := read(min(size, CHUNK))):
                digest.update(chunk)
                sink(chunk)
                size -= len(chunk)
            if digest.hexdigest() != oid:
                raise StoreError("its saved copy is damaged")

    @contextmanager
    def _open(self, oid: str) -> Iterator[tuple[Callable[[int], bytes], int]]:
        if not oid:
            raise StoreError("its content is not held")
        if self.has_copy(oid):
            with open(f"{self.blobs}/{oid}", "rb", buffering=0) as file:
                yield file.read, os.fstat(file.fileno()).st_size
            return
        with self._reading:
            reader = self._reader(algorithm_of(oid))
            assert reader.stdin and reader.stdout
            try:
                os.write(reader.stdin.fileno(), oid.encode() + b"\n")
                header = reader.stdout.readline().split()
                if len(header) == 3:
                    yield reader.stdout.read, int(header[2])
                    reader.stdout.read(1)
                    return
            except BaseException:
                self.close()
                raise
            if not header:
                self.close()
            raise StoreError("its content is not held, or its saved copy is missing")

    def _reader(self, algorithm: str) -> "subprocess.Popen[bytes]":
        if algorithm not in self._readers:
            self._readers[algorithm] = subprocess.Popen(
                [*git.QUIET, "cat-file", "--batch"],
                cwd="/",
                env=git.environment({"GIT_DIR": str(self.pool(algorithm)), **git.NO_USER_CONFIG}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        return self._readers[algorithm]

    def close(self) -> None:
        _end(self._readers)
