"""Work that shares the engine's thread and its poll loop, such as a socket for hooks or an agent's terminal."""

from collections.abc import Mapping
from typing import Protocol


class Sidecar(Protocol):
    def interests(self) -> Mapping[int, int]:
        """Descriptors, each with the `select.POLL*` events to wake for."""

    def due(self) -> float | None:
        """The `time.monotonic` value at which to wake in any case."""

    def attend(self, ready: set[int]) -> None:
        """Called on every turn of the loop, after the tree is looked at and before what was found is shown.

        It must not block.
        """
