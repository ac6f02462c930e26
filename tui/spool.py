"""Printing that never makes the engine wait, though a pager or Ctrl+S may leave our output unread."""

import os
import threading
from collections import deque
from collections.abc import Callable

from sssf.tui import console

_MOST_WAITING = 1 << 20


class Spool:
    """One thread writes to each distinct destination, so a blocked stdout does not hold up stderr.

    Nothing is dropped. `hold` is told when to stop reading the agent's output, which then waits as in a pipeline.
    """

    def __init__(self, hold: Callable[[bool], None]) -> None:
        self._hold = hold
        self._changed = threading.Condition()
        self._waiting = 0
        out: deque[tuple[int, bytes]] = deque()
        self._queues = {1: out, 2: out if os.path.sameopenfile(1, 2) else deque()}
        self._start(out)
        if self._queues[2] is not out:
            self._start(self._queues[2])

    def _start(self, queue: deque[tuple[int, bytes]]) -> None:
        threading.Thread(target=self._print, args=(queue,), name="spool", daemon=True).start()

    def put(self, descriptor: int, data: bytes) -> None:
        with self._changed:
            self._queues[descriptor].append((descriptor, data))
            self._count(len(data))

    def _count(self, more: int) -> None:
        self._waiting += more
        self._hold(self._waiting > _MOST_WAITING)
        self._changed.notify_all()

    def _print(self, queue: deque[tuple[int, bytes]]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: queue)
                descriptor, data = queue.popleft()
            console.put(descriptor, data)
            with self._changed:
                self._count(-len(data))

    def drain(self, give_up: Callable[[], bool]) -> None:
        """Wait until all is printed. `give_up` is asked each time that a second has passed."""
        with self._changed:
            while not self._changed.wait_for(lambda: not self._waiting, 1) and not give_up():
                pass
