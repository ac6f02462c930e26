"""Running one phase's commands: their pipes, their time limits, and pausing them."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Tail
from sssf.core.process import Family, ProcessTree
from sssf.core.protocol.events import Event, State, StateChanged

# Called with each chunk and whether it is from stderr. An empty chunk ends a stream.
Listener = Callable[[bytes, bool], None]
# How long a CLI may stay alive after it has given its result.
_LINGER = 2.0


class TimedOut(PhaseFailed):
    pass


@dataclass(frozen=True)
class Limits:
    """Seconds, with 0 for none. Time spent paused counts only against `deadline`, a `time.monotonic` value.

    A `shared` total is for all such commands of the phase together, as an agent's tries are.
    """

    total: float = 0
    idle: float = 0
    deadline: float = 0
    shared: bool = True


class ProcessLoop:
    """Between reads it calls `wait`, with its descriptors and the longest to wait, and then `attend`."""

    def __init__(
        self,
        notify: Callable[[Event], None],
        wait: Callable[[list[int], float], set[int]],
        attend: Callable[[set[int]], object],
    ) -> None:
        self._notify, self._wait, self._attend = notify, wait, attend
        self.log = Tail()
        self._family: Family | None = None
        self._pipes: dict[int, bool] = {}
        self._paused_at: float | None = None
        self._paused_for = self._ran_for = self._active = 0.0

    @property
    def is_running(self) -> bool:
        return self._family is not None

    @property
    def is_paused(self) -> bool:
        return self._paused_at is not None

    def run(
        self,
        tree: ProcessTree,
        started: Callable[[], None],
        limits: Limits,
        listener: Listener,
        is_finished: Callable[[], bool],
    ) -> int:
        """When this returns or raises, none of the tree's processes is left."""
        self._family, self._pipes, began = tree.family, {tree.stdout: False, tree.stderr: True}, self._clock()
        try:
            started()
            self._notify(StateChanged(State.RUNNING))
            status = self._follow(tree, limits, listener, is_finished)
        finally:
            survivors = tree.family.end()
            self._resume_clock()
            self._family = None
            self._ran_for += (self._clock() - began) * limits.shared
            for descriptor in list(self._pipes):
                # What the pipe holds is all there is, unless a process that we could not end still writes.
                with suppress(PhaseFailed):
                    for _ in range(64):
                        if not self._read(descriptor, listener):
                            break
                    if descriptor in self._pipes:
                        listener(b"", self._pipes.pop(descriptor))
            tree.close()
            self._notify(StateChanged(State.WORKING))
        if survivors:
            raise PhaseFailed(f"could not end process {', '.join(map(str, survivors))}, which may still be writing")
        return status

    def _follow(self, tree: ProcessTree, limits: Limits, listener: Listener, is_finished: Callable[[], bool]) -> int:
        self.note_activity()
        end = self._active + limits.total - self._ran_for * limits.shared
        finished_at = 0.0
        while True:
            clock = self._clock()
            finished_at = finished_at or (clock if is_finished() else 0)
            if finished_at and clock >= finished_at + _LINGER:
                return 0
            left = {
                f"timed out after {limits.total:g} s": limits.total and end - clock,
                f"timed out: silent for {limits.idle:g} s": limits.idle and limits.idle - clock + self._active,
                "ran out of time": limits.deadline and limits.deadline - time.monotonic(),
            }
            for reason, seconds in left.items():
                if seconds < 0:
                    raise TimedOut(reason)
            wait = min(*(seconds or 60 for seconds in left.values()), 0.2 if finished_at else 60)
            ready = self._wait([*self._pipes, tree.report], max(wait, 0.05) if self.is_paused else wait)
            for descriptor in ready & self._pipes.keys():
                self._read(descriptor, listener)
            self._attend(ready)
            if tree.report in ready:
                return tree.exit_status()

    def _read(self, descriptor: int, listener: Listener) -> bool:
        try:
            chunk = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return False
        self.note_activity()
        self.log.add(chunk)
        listener(chunk, self._pipes[descriptor] if chunk else self._pipes.pop(descriptor))
        return bool(chunk)

    def note_activity(self) -> None:
        self._active = self._clock()

    def restart_clock(self) -> None:
        """A round that the operator asked for gets the whole time limit again."""
        self._ran_for = 0

    def _clock(self) -> float:
        return (self._paused_at or time.monotonic()) - self._paused_for

    def pause(self) -> None:
        if self._family and not self.is_paused:
            self._family.freeze()
            self._paused_at = time.monotonic()
            self._notify(StateChanged(State.PAUSED))

    def _resume_clock(self) -> None:
        if self._paused_at:
            self._paused_for += time.monotonic() - self._paused_at
            self._paused_at = None

    def resume(self) -> None:
        if self._family and self.is_paused:
            self._family.thaw()
            self._resume_clock()
            self._notify(StateChanged(State.RUNNING))

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """So that the agent cannot write between our saving a file and our replacing it."""
        family = None if self.is_paused else self._family
        if family:
            family.freeze()
        try:
            yield
        finally:
            if family:
                family.thaw()
