"""The logs in a reftable, as gitformat-reftable lays them out.

They are read here because no git command shows a ref's old value, or an entry whose commit has been pruned.
"""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.text import decode

# Git may merge a table away between our reading its name and opening it.
_ATTEMPTS = 3
_LOG_BLOCK = b"g"
# From a table's end, where its footer says at which byte the logs begin.
_LOGS_POSITION = slice(-20, -12)


class Update(NamedTuple):
    """Git numbers the updates of all refs in one series."""

    ref: str
    number: int


class LogRecord(NamedTuple):
    old: str
    new: str
    message: str


def last_number(listed: bytes) -> int:
    """Of the updates in a version of `tables.list`. A table is named for its first update and its last."""
    return max((int(number, 16) for number in re.findall(rb"-0x([0-9a-f]+)", listed)), default=0)


def logs_after(listed: bytes, tables_list: str) -> dict[Update, LogRecord]:
    """What has been logged since that version of the list. A newer table overrides an older one's records."""
    for _ in range(_ATTEMPTS):
        found: dict[Update, LogRecord | None] = {}
        with suppress(OSError, ValueError, LookupError, OverflowError, zlib.error):
            number = last_number(listed)
            for name in Path(tables_list).read_bytes().split():
                if last_number(name) > number:
                    found |= _records_after(number, Path(tables_list).with_name(decode(name)))
            return {update: record for update, record in found.items() if record}
    return {}


@lru_cache(64)
def _records_after(number: int, table: Path) -> dict[Update, LogRecord | None]:
    """A table never changes."""
    content = table.read_bytes()
    header_size = 24 if content[4] == 1 else 28
    id_size = 32 if content[24:header_size] == b"s256" else 20
    # With 0 there, the table either begins with its logs or has none.
    position = int.from_bytes(content[_LOGS_POSITION]) or header_size
    stream = io.BytesIO(content)
    stream.seek(position)
    found: dict[Update, LogRecord | None] = {}
    while stream.read(4)[:1] == _LOG_BLOCK:
        found.update(each for each in _records_in(_inflated(stream), id_size) if each[0].number > number)
    return found


def _inflated(stream: io.BytesIO) -> bytes:
    """Only inflating a block tells where it ends."""
    inflater = zlib.decompressobj()
    block = b""
    while not inflater.eof and (chunk := stream.read(4096)):
        block += inflater.decompress(chunk)
    stream.seek(-len(inflater.unused_data), io.SEEK_CUR)
    return block


def _records_in(block: bytes, id_size: int) -> Iterator[tuple[Update, LogRecord | None]]:
    end = len(block) - 2 - 3 * int.from_bytes(block[-2:])
    stream = io.BytesIO(block)
    key = b""
    while stream.tell() < end:
        shared_length = _varint(stream)
        own_length, has_data = divmod(_varint(stream), 8)
        key = key[:shared_length] + stream.read(own_length)
        update = Update(decode(key[:-9]), 2**64 - 1 - int.from_bytes(key[-8:]))
        yield update, _record(stream, id_size) if has_data else None


def _record(stream: io.BytesIO, id_size: int) -> LogRecord:
    old, new = stream.read(id_size).hex(), stream.read(id_size).hex()
    _name, _email, _time, _zone = _text(stream), _text(stream), _varint(stream), stream.read(2)
    return LogRecord(old, new, _text(stream).rstrip("\n"))


def _text(stream: io.BytesIO) -> str:
    return decode(stream.read(_varint(stream)))


def _varint(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    value = byte & 0x7F
    while byte & 0x80:
        byte = stream.read(1)[0]
        value = (value + 1) << 7 | byte & 0x7F
    return value
