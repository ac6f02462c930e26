"""The queue by which commands and signals reach the engine, from any thread."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sssf.core.base.protocol.commands import Command, CommandReply, Refused
from sssf.core.engine.failures import Stopped


class Pending(NamedTuple):
    """`phase` counts the phases that had started when the command was given. None is for whichever phase comes."""

    command: Command
    answer: Callable[[CommandReply], None] | None
    phase: int | None


class Controls:
    def __init__(self) -> None:
        self._pending: deque[Pending] = deque()
        self.descriptor, self._bell = os.pipe()
        for end in (self.descriptor, self._bell):
            os.set_blocking(end, False)
        self.stopping = False
        self.signal = 0
        self.is_output_held = False
        self._phase = 0

    def send(self, command: Command) -> None:
        """Give a command to the present phase from within this process. A refusal comes as a notice."""
        self.submit(Pending(command, None, self._phase))

    def submit(self, pending: Pending) -> None:
        self._pending.append(pending)
        self._ring()

    def stop(self, signal: int = 0) -> None:
        """Safe in a signal handler."""
        self.stopping = True
        self.signal = self.signal or signal
        self._ring()

    def hold_output(self, held: bool) -> None:
        """While our own output is not being read, the agent's is left in its pipes."""
        if held != self.is_output_held:
            self.is_output_held = held
            self._ring()

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b".")

    def check(self) -> None:
        if self.stopping:
            raise Stopped(f"interrupted by signal {self.signal}" if self.signal else "the operator quit")

    def begin_phase(self) -> None:
        """A key that was pressed for the last phase must not decide this one."""
        self._phase += 1
        self._ring()

    def take(self) -> Iterator[Pending]:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 1 << 16)
        while self._pending:
            pending = self._pending.popleft()
            if pending.phase in (None, self._phase):
                yield pending
            elif pending.answer:
                pending.answer(Refused("that key was for a phase which has ended"))

    def __del__(self) -> None:
        os.close(self.descriptor)
        os.close(self._bell)
