"""Whether an object file still holds what its name or its checksum says."""

import hashlib
import os
import zlib
from functools import lru_cache
from typing import BinaryIO

_CHUNK = 1 << 20


def is_sound(folder: str, name: str, algorithm: str) -> bool:
    """`name` is relative to a git folder. A file that a repack has just taken away is not unsound."""
    try:
        status = os.stat(f"{folder}/{name}")
        return _verify(folder, name, algorithm, (status.st_ino, status.st_size, status.st_mtime_ns))
    except FileNotFoundError:
        return True
    except (OSError, zlib.error):
        return False


@lru_cache(maxsize=4096)
def _verify(folder: str, name: str, algorithm: str, stat: tuple[int, int, int]) -> bool:
    if name.endswith(".promisor") or name.startswith("lfs/objects/logs/"):
        return True
    with open(f"{folder}/{name}", "rb") as file:
        if name.startswith("lfs/"):
            return hashlib.file_digest(file, "sha256").hexdigest() == os.path.basename(name)
        if name.startswith(("objects/pack/", "objects/info/")):
            return _ends_with_its_checksum(file, algorithm)
        return _inflated_id(file, algorithm) == name.removeprefix("objects/").replace("/", "")


def _ends_with_its_checksum(file: BinaryIO, algorithm: str) -> bool:
    digest = hashlib.new(algorithm)
    left = os.fstat(file.fileno()).st_size - digest.digest_size
    while left > 0 and (chunk := file.read(min(left, _CHUNK))):
        digest.update(chunk)
        left -= len(chunk)
    return file.read() == digest.digest()


def _inflated_id(file: BinaryIO, algorithm: str) -> str:
    digest = hashlib.new(algorithm)
    inflater = zlib.decompressobj()
    # Small pieces, since each can inflate a thousandfold.
    while chunk := file.read(1 << 14):
        digest.update(inflater.decompress(chunk))
    return digest.hexdigest() if inflater.eof and not inflater.unused_data else ""
