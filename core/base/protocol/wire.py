"""The one way in which messages cross between our processes.

A message is a dataclass, sent as JSON with its class's name, and checked by msgspec when it is read. A `Channel` sends
a greeting with the version, and then frames, each after its length. A pipe or a non-blocking socket takes one a line.
"""

import importlib
import json
import re
import socket
import struct
from types import UnionType
from typing import Any, BinaryIO, TypeVar, cast, get_args

from sssf.core.base.errors import SssfError
from sssf.core.base.plain_data import to_json

# Raise it when a message changes so that the other side would misread it.
VERSION = 2
_LENGTH = struct.Struct("!I")
_PACKAGE = "sssf.core.base.protocol"

Message = TypeVar("Message")
Frame = dict[str, Any]


class ProtocolError(SssfError, ValueError):
    """The other side sent what this side cannot read."""


class Channel:
    """One end of a connection. One thread may read while one other writes."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader: BinaryIO = connection.makefile("rb")

    def greet(self, version: int | None = None) -> None:
        self.socket.sendall(b"sssf %d\n" % (version or VERSION))

    def read_greeting(self) -> int:
        """The other side's version. This line is the same in every version."""
        if not (line := self._reader.readline(16)):
            raise EOFError
        if not (greeting := re.fullmatch(rb"sssf (\d+)\n", line)):
            raise ProtocolError("that is not sssf's protocol")
        return int(greeting[1])

    def write(self, frame: Frame) -> None:
        data = to_json(frame).encode()
        self.socket.sendall(_LENGTH.pack(len(data)) + data)

    def read(self, largest: int | None = None) -> Frame:
        (length,) = _LENGTH.unpack(self._exactly(_LENGTH.size))
        if largest is not None and length > largest:
            raise ProtocolError(f"a message of {length:,} bytes is over the limit of {largest:,}")
        return _parse(self._exactly(length))

    def _exactly(self, length: int) -> bytes:
        data = self._reader.read(length)
        if len(data) < length:
            raise EOFError
        return data

    def hang_up(self) -> None:
        """Close the connection from any thread, and wake whoever is reading or writing."""
        try:
            self.socket.shutdown(socket.SHUT_RDWR)
        except OSError:
            return

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


def _parse(data: bytes) -> Frame:
    try:
        frame = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ProtocolError("a message is not JSON") from error
    if not isinstance(frame, dict):
        raise ProtocolError("a message is not a JSON object")
    return frame


def _name_of(kind: type) -> str:
    return f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"


def pack(message: object) -> Frame:
    return {"type": _name_of(type(message)), "body": message}


def unpack(packed: object, base: type[Message]) -> Message:
    """Any subclass of `base` in this package, so a new event or command needs no registration."""
    name = _type_of(packed)
    module, _, class_name = name.partition(".")
    try:
        kind = getattr(importlib.import_module(f"{_PACKAGE}.{module}"), class_name, None)
    except ModuleNotFoundError:
        kind = None
    if not isinstance(kind, type) or not issubclass(kind, base) or kind is base:
        raise ProtocolError(f"{name[:80]} is not a known {base.__name__}")
    message: Message = unpack_one_of(packed, kind)
    return message


def unpack_one_of(packed: Any, kinds: type | UnionType) -> Any:
    """Unpack a message that must be of one of the classes in a union."""
    # A run that nobody attaches to reads no message.
    import msgspec

    name = _type_of(packed)
    if not (kind := next((each for each in get_args(kinds) or [kinds] if _name_of(cast(type, each)) == name), None)):
        raise ProtocolError(f"{name[:80]} is not taken here")
    try:
        # Its own JSON cannot hold a path that is not UTF-8, so it is given what `json` has read.
        return msgspec.convert(packed.get("body"), kind, str_keys=True)
    except ValueError as error:
        raise ProtocolError(f"a {name} has the wrong fields") from error


def _type_of(packed: object) -> str:
    if not isinstance(packed, dict) or not re.fullmatch(r"[a-z_]+\.\w+", name := str(packed.get("type"))):
        raise ProtocolError("a message has no type")
    return name


def to_line(message: object) -> bytes:
    return f"{to_json(pack(message))}\n".encode()


def from_line(line: bytes, kinds: type | UnionType) -> Any:
    return unpack_one_of(_parse(line), kinds)
