"""The queue by which commands and signals reach the engine, from any thread."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from sssf.core.engine.failures import Stopped
from sssf.core.protocol.commands import Command


class Controls:
    def __init__(self) -> None:
        self._commands: deque[Command] = deque()
        self.descriptor, self._bell = os.pipe()
        for end in (self.descriptor, self._bell):
            os.set_blocking(end, False)
        self.stopping = False
        self.signal = 0

    def send(self, command: Command) -> None:
        self._commands.append(command)
        self._ring()

    def stop(self, signal: int = 0) -> None:
        """Safe in a signal handler."""
        self.stopping, self.signal = True, self.signal or signal
        self._ring()

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b".")

    def check(self) -> None:
        if self.stopping:
            raise Stopped(f"interrupted by signal {self.signal}" if self.signal else "the operator quit")

    def take(self) -> Iterator[Command]:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 1 << 16)
        while self._commands:
            yield self._commands.popleft()

    def __del__(self) -> None:
        os.close(self.descriptor)
        os.close(self._bell)
