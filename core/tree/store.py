"""The private store: our own copies of files, and a pool of hard links to git's object files."""

import io
import os
import secrets
import shutil
import subprocess
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sssf.core.errors import StoreError, explain
from sssf.core.tree.git import command as git
from sssf.core.tree.hashing import CHUNK, READ_FLAGS, algorithm_of, blob_digest, hash_bytes, hash_path

Sink = Callable[[bytes], object]
# Past this many new files, one sync of everything is quicker than a sync of each.
_SYNC_EACH = 500


def is_whole_pack(pack: Path) -> bool:
    """A pack is named for the checksum that it ends with."""
    with pack.open("rb") as file:
        file.seek(max(0, pack.stat().st_size - 32))
        return file.read().hex().endswith(pack.stem.rpartition("-")[2])


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.blobs = folder / "blobs"
        self.scratch = folder / "scratch"
        for place in (self.blobs, self.scratch):
            place.mkdir(parents=True, exist_ok=True)
        self._unsynced: list[Path] = []
        self._readers: dict[str, subprocess.Popen[bytes]] = {}
        self._reading = threading.Lock()

    def pool(self, algorithm: str) -> Path:
        folder = self.folder / f"pool-{algorithm}"
        if not (folder / "HEAD").exists() or not (folder / "objects/pack").exists():
            git.make_bare(folder, algorithm)
        return folder

    def put_bytes(self, data: bytes, algorithm: str) -> str:
        oid = hash_bytes(data, algorithm)
        if hash_path(str(self.blobs / oid), len(data), algorithm) != oid:
            self.put_stream(io.BytesIO(data), algorithm)
        return oid

    def put_stream(self, source: BinaryIO, algorithm: str) -> tuple[str, int]:
        """Keep what can be read from `source`, and return its id and size."""
        temporary = self.scratch / secrets.token_hex(8)
        try:
            with temporary.open("xb") as copy:
                shutil.copyfileobj(source, copy, CHUNK)
                size = copy.tell()
            oid = hash_path(str(temporary), size, algorithm)
            temporary.replace(self.blobs / oid)
        except OSError as error:
            temporary.unlink(missing_ok=True)
            raise StoreError(f"cannot save a copy in {self.folder}: {error.strerror or explain(error)}") from error
        self._unsynced.append(self.blobs / oid)
        return oid, size

    def put_path(self, path: str, algorithm: str) -> tuple[str, int]:
        if os.path.islink(path):
            return self.put_stream(io.BytesIO(os.fsencode(os.readlink(path))), algorithm)
        with open(os.open(path, READ_FLAGS), "rb") as source:
            return self.put_stream(source, algorithm)

    def sync(self) -> None:
        """Make new copies survive a power cut. Call this before anything relies on them."""
        if len(self._unsynced) > _SYNC_EACH:
            os.sync()
        elif self._unsynced:
            for path in (*self._unsynced, self.blobs):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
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
        return {oid for oid in absent if not (self.blobs / oid).exists()}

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
        if (self.blobs / oid).exists():
            with (self.blobs / oid).open("rb") as file:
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
        while self._readers:
            reader = self._readers.popitem()[1]
            with suppress(BrokenPipeError), reader:
                reader.kill()
