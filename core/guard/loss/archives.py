"""Whether a compressed file or an archive holds a file's very bytes. Each reads no more than a limit."""

import importlib
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO

from sssf.core.base.model.entry import Entry
from sssf.core.store.tree.hashing import CHUNK, blob_digest

# The module that reads each. It is imported when it is needed, and Python has the last one from 3.14 on.
COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".lzma": "lzma", ".zst": "compression.zstd"}
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def unpacks_to(place: str, suffix: str, wanted: Entry, algorithm: str) -> bool:
    """For a `wanted` file that was never read, the right size has to do."""
    with _suppressing_damage(), importlib.import_module(COMPRESSORS[suffix]).open(place) as content:
        oid = _id_of(content, wanted.size, algorithm)
        return bool(oid) and wanted.oid in ("", oid)
    return False


def ids_in_archive(place: str, algorithm: str, most_bytes: int) -> frozenset[str]:
    """The content ids of its files, as far as the limit reaches. A damaged archive vouches for nothing."""
    found = set()
    with _suppressing_damage():
        for size, opened in _members(place):
            most_bytes -= size + 512
            if most_bytes < 0:
                break
            if content := opened():
                with content:
                    found.add(_id_of(content, size, algorithm))
        return frozenset(found - {""})
    return frozenset()


def is_regular(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISREG(entry.mode)


def _members(place: str) -> Iterator[tuple[int, Callable[[], IO[bytes] | None]]]:
    import tarfile
    import zipfile

    if place.endswith(".zip"):
        with zipfile.ZipFile(place) as zipped:
            yield from ((member.file_size, partial(zipped.open, member)) for member in zipped.infolist())
    else:
        with tarfile.open(place) as tarred:
            yield from ((member.size, partial(tarred.extractfile, member)) for member in tarred if member.isfile())


def _id_of(content: IO[bytes], size: int, algorithm: str) -> str:
    """Empty unless the content has exactly this size."""
    digest = blob_digest(algorithm, size)
    while size and (chunk := content.read(min(size, CHUNK))):
        digest.update(chunk)
        size -= len(chunk)
    return "" if size or content.read(1) else digest.hexdigest()


def _suppressing_damage() -> suppress:
    import lzma
    import tarfile
    import zipfile

    # A zip file raises RuntimeError if it is encrypted, or compressed in a way that Python lacks.
    of_formats = (zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, RuntimeError, ValueError)
    return suppress(OSError, EOFError, ImportError, *of_formats)
