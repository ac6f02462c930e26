"""Git blob ids of raw bytes.

Run as a script, this hashes a share of a large tree in a process of its own, so it imports only the
standard library.
"""

import errno
import hashlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Digest(Protocol):
        def update(self, data: bytes, /) -> None: ...

        def hexdigest(self) -> str: ...


CHUNK = 1 << 20
# Never follow a link or wait on a pipe that took a file's place since it was listed.
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def algorithm_of(oid: str) -> str:
    return "sha1" if len(oid) == 40 else "sha256"


def blob_digest(algorithm: str, size: int) -> "Digest":
    return hashlib.new(algorithm, b"blob %d\0" % size, usedforsecurity=False)


def hash_bytes(data: bytes, algorithm: str) -> str:
    digest = blob_digest(algorithm, len(data))
    digest.update(data)
    return digest.hexdigest()


def hash_path(path: str, size: int, algorithm: str) -> str:
    """The id of a file or link of this size; empty if it cannot be read or has shrunk."""
    try:
        try:
            descriptor = os.open(path, READ_FLAGS)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            return hash_bytes(os.fsencode(os.readlink(path)), algorithm)
        try:
            digest = blob_digest(algorithm, size)
            while size and (chunk := os.read(descriptor, min(size, CHUNK))):
                digest.update(chunk)
                size -= len(chunk)
            return "" if size else digest.hexdigest()
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def serve(algorithm: str) -> None:
    """Read `size path` records that end in NUL, and answer each with one line."""
    with open(sys.stdout.fileno(), "w", buffering=1 << 14) as answers:
        for record in os.fsdecode(sys.stdin.buffer.read()).split("\0")[:-1]:
            size, _, path = record.partition(" ")
            answers.write(hash_path(path, int(size), algorithm) + "\n")


if __name__ == "__main__":
    serve(sys.argv[1])
