"""The attended operator: it runs the engine on a thread, and hands its events to the screen in batches."""

import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from sssf.core.engine.controls import Controls
from sssf.core.protocol import events
from sssf.core.protocol.report import RunReport

if TYPE_CHECKING:
    from sssf.core.engine.run import Job

# The screen shows only the end of the output, so what it has no time for is dropped.
_PENDING_OUTPUT = 256 << 10


class Session:
    attended = True

    def __init__(self, job: "Job") -> None:
        self.controls = Controls()
        self.report: RunReport | None = None
        self.error: BaseException | None = None
        self.finished = threading.Event()
        self._job = job
        self._events: deque[events.Event] = deque()
        self._pending_output = 0
        self._lock = threading.Lock()
        self._wake: Callable[[], object] = lambda: None
        self._thread = threading.Thread(target=self._run, name="engine")

    def start(self, wake: Callable[[], object]) -> None:
        """`wake` is called, from the engine's thread, when there is something to `take` and when the job ends."""
        self._wake = wake
        self._thread.start()

    def _run(self) -> None:
        try:
            self.report = self._job(self, self.controls)
        except BaseException as error:
            self.error = error
        self.finished.set()
        self._wake()

    def notify(self, event: events.Event) -> None:
        with self._lock:
            was_empty, last = not self._events, self._events[-1] if self._events else None
            if isinstance(event, events.OutputArrived | events.AgentActed):
                self._pending_output += len(event.text) + 100
                if self._pending_output > 2 * _PENDING_OUTPUT:
                    self._drop_old_output()
            elif isinstance(event, events.ChangesUpdated | events.SnapshotAdvanced) and type(last) is type(event):
                self._events.pop()
            self._events.append(event)
        if was_empty:
            self._wake()

    def _drop_old_output(self) -> None:
        kept: deque[events.Event] = deque()
        self._pending_output = 0
        for event in reversed(self._events):
            if isinstance(event, events.OutputArrived | events.AgentActed):
                if self._pending_output + len(event.text) > _PENDING_OUTPUT:
                    self._pending_output = _PENDING_OUTPUT
                    continue
                self._pending_output += len(event.text) + 100
            kept.appendleft(event)
        self._events = kept

    def take(self) -> deque[events.Event]:
        with self._lock:
            taken, self._events, self._pending_output = self._events, deque(), 0
        return taken

    def end(self) -> None:
        """However the app closed, the phase is failed properly before the process exits."""
        if self._thread.ident:
            self.controls.stop()
            self._thread.join()
