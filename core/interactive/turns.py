"""Following an interactive agent's turns: the person's keys, and how long a turn may take."""

import select
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sssf.core.base.protocol.activity import Turn
from sssf.core.engine.hooks.hooks import Hooks
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import TimedOut

if TYPE_CHECKING:
    from sssf.core.terminal.server import TerminalServer


class TurnKeeper:
    """A sidecar, for as long as the agent lives."""

    def __init__(self, hooks: Hooks, terminal: "TerminalServer", turn_seconds: float) -> None:
        self._hooks = hooks
        self._terminal = terminal
        self._turn_seconds = turn_seconds
        self._worked = 0.0
        self._working_since: float | None = None

    def move_to(self, phase: Phase) -> None:
        """Call after the hooks have been moved, so that it acts on what they have just heard."""
        self._phase = phase
        phase.attach(self)

    def interests(self) -> Mapping[int, int]:
        return {self._terminal.descriptor: select.POLLIN}

    def due(self) -> float | None:
        if self._turn_seconds and self._working_since:
            return self._working_since + self._turn_seconds - self._worked
        return None

    def attend(self, ready: set[int]) -> None:
        for kind, pressed in self._terminal.take_keys():
            self._hooks.hear_key(kind, pressed)
        self._keep_time()

    def _keep_time(self) -> None:
        """The clock stands still during a pause and while the agent asks for permission, and restarts with a turn."""
        now = time.monotonic()
        turn = self._hooks.activity.turn
        if turn is Turn.IDLE:
            self._worked = 0
        elif self._working_since:
            self._worked += now - self._working_since
        processes = self._phase.processes
        is_working = turn is Turn.WORKING and processes.is_running and not processes.is_paused
        self._working_since = now if is_working else None
        if is_working and self._turn_seconds and self._worked >= self._turn_seconds:
            raise TimedOut(f"a turn timed out after {self._turn_seconds:g} s")
