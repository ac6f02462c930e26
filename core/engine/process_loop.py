"""Following one phase's commands: their pipes, their time limits, and pausing them."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.protocol.events import Event, State, StateChanged
from sssf.core.base.system import process
from sssf.core.base.system.process import RunningCommand
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Tail

# Called with each chunk and whether it is from stderr. An empty chunk ends a stream.
Listener = Callable[[bytes, bool], None]
# Given descriptors and the longest to wait, in seconds. Returns those that are ready.
Wait = Callable[[list[int], float], set[int]]
# One turn of watching and obeying. Returns True to stop following a command that is still alive.
Attend = Callable[[set[int]], bool]

# How long a CLI may stay alive after it has given its result.
_LINGER = 2.0
_LONGEST_WAIT = 60.0
_SESSIONS_EVERY = 0.5


class TimedOut(PhaseFailed):
    pass


def exit_problem(name: str, status: int) -> str:
    if status < 0:
        return f"{name} was killed by signal {-status}"
    return f"{name} exited {status}" if status else ""


def never() -> bool:
    return False


@dataclass(frozen=True)
class Limits:
    """Seconds, with 0 for none. Time spent paused counts only against `deadline`, a `time.monotonic` value.

    A `shared` total is for all such commands of the phase together, as an agent's tries are.
    While `is_busy`, as with a tool call open, silence is not idleness.
    """

    total: float = 0
    idle: float = 0
    deadline: float = 0
    shared: bool = True
    is_busy: Callable[[], bool] = never


class ProcessLoop:
    def __init__(self, notify: Callable[[Event], None], wait: Wait, is_output_held: Callable[[], bool]) -> None:
        self._notify = notify
        self._wait = wait
        self._is_output_held = is_output_held
        self.log = Tail()
        self._running: RunningCommand | None = None
        self._paused_at: float | None = None
        self._paused_for = 0.0
        self._ran_for = 0.0
        self._active = 0.0

    @property
    def is_running(self) -> bool:
        return self._running is not None

    @property
    def running(self) -> RunningCommand | None:
        return self._running

    @property
    def is_paused(self) -> bool:
        return self._paused_at is not None

    def has_exited(self) -> bool:
        """Whether the command that is being followed has, though the loop has yet to learn of it."""
        return bool(self._running and self._running.has_exited())

    def follow(
        self,
        running: RunningCommand,
        limits: Limits,
        listener: Listener,
        is_finished: Callable[[], bool],
        attend: Attend,
    ) -> int | None:
        """Returns the exit status, or None if `attend` let go of it. Only then is any of its processes left."""
        self._running = running
        began = self._clock()
        let_go = False
        try:
            self._notify(StateChanged(State.RUNNING))
            status = self._loop(running, limits, listener, is_finished, attend)
            if let_go := status is None:
                self.resume()
        finally:
            survivors = [] if let_go else running.end_tree()
            self._resume_clock()
            self._running = None
            if limits.shared:
                self._ran_for += self._clock() - began
            if not let_go:
                self._drain(running, listener)
                running.close()
            self._notify(StateChanged(State.WORKING))
        if survivors:
            raise PhaseFailed(f"could not end process {', '.join(map(str, survivors))}, which may still be writing")
        return status

    def _loop(
        self,
        running: RunningCommand,
        limits: Limits,
        listener: Listener,
        is_finished: Callable[[], bool],
        attend: Attend,
    ) -> int | None:
        self.note_activity()
        end = self._active + limits.total - (self._ran_for if limits.shared else 0)
        finished_at = sessions_at = 0.0
        while True:
            clock = self._clock()
            finished_at = (finished_at or clock) if is_finished() else 0
            if finished_at and clock >= finished_at + _LINGER:
                return 0
            wait = self._time_left(limits, end)
            if finished_at:
                wait = min(wait, 0.2)
            if not process.HAS_SUBREAPER:
                wait = min(wait, _SESSIONS_EVERY)
                if clock >= sessions_at:
                    running.follow_sessions()
                    sessions_at = clock + _SESSIONS_EVERY
            is_held = self._is_output_held()
            pipes = [] if is_held else list(running.pipes)
            ready = self._wait([*pipes, running.report], max(wait, 0.05) if self.is_paused else wait)
            if is_held:
                self.note_activity()
            for descriptor in ready & running.pipes.keys():
                self._read(running, descriptor, listener)
            if attend(ready):
                return None
            if running.report in ready:
                return running.exit_status()

    def _time_left(self, limits: Limits, end: float) -> float:
        """The seconds until the nearest limit. Raises if one has passed."""
        if limits.is_busy():
            self.note_activity()
        left = {}
        if limits.total:
            left[f"timed out after {limits.total:g} s"] = end - self._clock()
        if limits.idle:
            left[f"timed out: silent for {limits.idle:g} s"] = self._active + limits.idle - self._clock()
        if limits.deadline:
            left["ran out of time"] = limits.deadline - time.monotonic()
        for reason, seconds in left.items():
            if seconds < 0:
                raise TimedOut(reason)
        return min([_LONGEST_WAIT, *left.values()])

    def _read(self, running: RunningCommand, descriptor: int, listener: Listener) -> bool:
        try:
            chunk = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return False
        self.note_activity()
        self.log.add(chunk)
        listener(chunk, running.pipes[descriptor] if chunk else running.pipes.pop(descriptor))
        return bool(chunk)

    def _drain(self, running: RunningCommand, listener: Listener) -> None:
        """What a pipe holds is all there is, unless a process that we could not end still writes."""
        for descriptor in list(running.pipes):
            with suppress(PhaseFailed):
                for _ in range(64):
                    if not self._read(running, descriptor, listener):
                        break
                if descriptor in running.pipes:
                    listener(b"", running.pipes.pop(descriptor))

    def note_activity(self) -> None:
        self._active = self._clock()

    def restart_clock(self) -> None:
        """A round that the operator asked for gets the whole time limit again."""
        self._ran_for = 0

    def _clock(self) -> float:
        return (self._paused_at or time.monotonic()) - self._paused_for

    def pause(self) -> None:
        if self._running and not self.is_paused:
            self._running.tree.freeze()
            self._paused_at = time.monotonic()
            self._notify(StateChanged(State.PAUSED))

    def _resume_clock(self) -> None:
        if self._paused_at:
            self._paused_for += time.monotonic() - self._paused_at
            self._paused_at = None

    def resume(self) -> None:
        if self._running and self.is_paused:
            self._running.tree.thaw()
            self._resume_clock()
            self._notify(StateChanged(State.RUNNING))

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """So that the agent cannot write between our saving a file and our replacing it."""
        running = None if self.is_paused else self._running
        if running:
            running.tree.freeze()
        try:
            yield
        finally:
            if running:
                running.tree.thaw()
