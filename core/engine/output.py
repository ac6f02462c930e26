"""A command's output, kept within a bound."""

import codecs
from collections.abc import Callable

from sssf.core.base.protocol.events import Event, OutputArrived

KEPT = 2 << 20


class Tail:
    """The last bytes of a stream."""

    def __init__(self, limit: int = KEPT) -> None:
        self._limit, self._data = limit, bytearray()

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        del self._data[: -self._limit]

    @property
    def data(self) -> bytes:
        return bytes(self._data)

    @property
    def text(self) -> str:
        return self._data.decode(errors="replace")


class Echo:
    """Shows a command's output to the operator as it is."""

    def __init__(self, notify: Callable[[Event], None]) -> None:
        self._notify = notify
        self._decoders = [codecs.getincrementaldecoder("utf-8")("surrogateescape") for _ in range(2)]

    def __call__(self, chunk: bytes, is_error: bool) -> None:
        if text := self._decoders[is_error].decode(chunk, final=not chunk):
            self._notify(OutputArrived(text, is_error))
