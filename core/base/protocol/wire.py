"""The socket's format: a greeting that names the version, then frames of JSON, each after its length.

A message names its own class, which must be in this package. So a new one needs no registration.
"""

import importlib
import json
import re
import socket
import struct
from functools import cache
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from sssf.core.base.errors import SssfError
from sssf.core.base.plain_data import to_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter

# Raise it when a message changes so that the other side would misread it.
VERSION = 1
_LENGTH = struct.Struct("!I")
_PACKAGE = "sssf.core.base.protocol"

Message = TypeVar("Message")
Frame = dict[str, Any]


class ProtocolError(SssfError):
    """The other side sent what this side cannot read."""


class Channel:
    """One end of a connection. One thread may read while one other writes."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader: BinaryIO = connection.makefile("rb")

    def greet(self) -> None:
        self.socket.sendall(b"sssf %d\n" % VERSION)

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
        try:
            frame = json.loads(self._exactly(length))
        except (ValueError, RecursionError) as error:
            raise ProtocolError("a message is not JSON") from error
        if not isinstance(frame, dict):
            raise ProtocolError("a message is not a JSON object")
        return frame

    def _exactly(self, length: int) -> bytes:
        data = self._reader.read(length)
        if len(data) < length:
            raise EOFError
        return data

    def hang_up(self) -> None:
        """From any thread. It wakes whoever is reading or writing."""
        try:
            self.socket.shutdown(socket.SHUT_RDWR)
        except OSError:
            return

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


@cache
def adapter_for(kind: type) -> "TypeAdapter[list[Any]]":
    """Pydantic's own JSON cannot hold a path that is not UTF-8, so it is given what `json` has read."""
    from pydantic import TypeAdapter

    # Pydantic takes a config for a list of dataclasses, but not for a dataclass.
    return TypeAdapter(list[kind], config={"val_json_bytes": "base64"})  # type: ignore[valid-type]


def pack(message: object) -> Frame:
    kind: type = type(message)
    return {"type": f"{kind.__module__.removeprefix(_PACKAGE + '.')}.{kind.__name__}", "body": message}


def unpack(packed: object, base: type[Message]) -> Message:
    if not isinstance(packed, dict) or not (named := re.fullmatch(r"([a-z_]+)\.(\w+)", str(packed.get("type")))):
        raise ProtocolError("a message has no type")
    try:
        kind = getattr(importlib.import_module(f"{_PACKAGE}.{named[1]}"), named[2], None)
    except ModuleNotFoundError:
        kind = None
    if not isinstance(kind, type) or not issubclass(kind, base) or kind is base:
        raise ProtocolError(f"{named[0][:80]} is not a known {base.__name__}")
    known: type = kind
    try:
        message: Message = adapter_for(known).validate_python([packed.get("body")])[0]
    except ValueError as error:
        raise ProtocolError(f"a {named[0]} has the wrong fields") from error
    return message
