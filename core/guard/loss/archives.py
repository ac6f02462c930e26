"""Whether a compressed file or an archive holds a file's very bytes. Each reads no more than a limit."""

import importlib
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

from sssf.core.base.model.diff import is_binary
from sssf.core.base.model.entry import Entry
from sssf.core.store.tree.hashing import CHUNK, blob_digest

# The module that reads each. It is imported when it is needed, and Python has the last one from 3.14 on.
COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".lzma": "lzma", ".zst": "compression.zstd"}
_TARS = (".tar", ".tgz", ".tbz2", ".txz", *(f".tar{suffix}" for suffix in COMPRESSORS))


class Members(NamedTuple):
    """An archive's files that are not empty: by each one's content id, its name and size."""

    files: dict[str, tuple[str, int]]
    are_all: bool


def is_packed(name: str) -> bool:
    return has_many_files(name) or name.lower().endswith(tuple(COMPRESSORS))


def has_many_files(name: str) -> bool:
    return name.lower().endswith((".zip", *_TARS))


def twins_of(path: str) -> Iterator[tuple[str, str]]:
    """The paths that compressing or uncompressing it would give, each after the compressor's suffix."""
    stem, suffix = os.path.splitext(path)
    if suffix in COMPRESSORS:
        yield suffix, stem
    elif suffix == ".tgz":
        yield ".gz", f"{stem}.tar"
    else:
        yield from ((each, path + each) for each in COMPRESSORS)


def id_when_unpacked(place: str, suffix: str, size: int, algorithm: str) -> str:
    """Empty unless it unpacks to this size."""
    with _suppressing_damage(), _open_compressed(place, suffix) as content:
        return _id_of(content, size, algorithm)
    return ""


def texts_in(place: str, name: str, largest: int, most_bytes: int) -> dict[str, bytes]:
    """By name, its files of text up to the `largest` size, as far as the limit reaches."""
    found = {}
    with _suppressing_damage():
        for member, size, opened in _members(place, name, most_bytes):
            most_bytes -= size + 512
            if most_bytes < 0:
                break
            if size <= largest and (content := opened()):
                with content:
                    found[member] = content.read()
        return {member: text for member, text in found.items() if not is_binary(text)}
    return {}


def members_of(place: str, name: str, algorithm: str, most_bytes: int) -> Members:
    """As far as the limit reaches. `name` tells its format. A damaged archive vouches for nothing."""
    found = {}
    with _suppressing_damage():
        for member, size, opened in _members(place, name, most_bytes):
            most_bytes -= size + 512
            if most_bytes < 0:
                break
            if size and (content := opened()):
                with content:
                    found[_id_of(content, size, algorithm)] = (member, size)
        is_whole = found.pop("", None) is None
        return Members(found, is_whole and most_bytes >= 0)
    return Members({}, False)


def first_name_in(place: str, name: str) -> str:
    """The last part of its first file's name. That takes next to no reading."""
    if not has_many_files(name):
        return os.path.splitext(os.path.basename(name))[0]
    with _suppressing_damage():
        return next((os.path.basename(member) for member, size, _ in _members(place, name, 0) if size), "")
    return ""


def is_regular(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISREG(entry.mode)


def _members(place: str, name: str, most_bytes: int) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | None]]]:
    import tarfile
    import zipfile

    stem, suffix = os.path.splitext(os.path.basename(name))
    if suffix.lower() == ".zip":
        with zipfile.ZipFile(place) as zipped:
            yield from ((each.filename, each.file_size, partial(zipped.open, each)) for each in zipped.infolist())
    elif name.lower().endswith(_TARS):
        with tarfile.open(place) as tarred:
            yield from ((each.name, each.size, partial(tarred.extractfile, each)) for each in tarred if each.isfile())
    else:
        opened = partial(_open_compressed, place, suffix.lower())
        with opened() as content:
            size = content.seek(most_bytes)
        yield stem, size, opened


def _open_compressed(place: str, suffix: str) -> IO[bytes]:
    content: IO[bytes] = importlib.import_module(COMPRESSORS[suffix]).open(place)
    return content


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
