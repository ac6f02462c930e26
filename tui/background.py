"""Work that must stay off the UI thread, where only the latest request matters."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from textual.message import Message
from textual.message_pump import MessagePump

from sssf.core.base.lazy_dataclass import dataclass

Result = TypeVar("Result")


@dataclass
class WorkDone(Message, bubble=False):
    """The screen hands `result` to `receiver`, on the UI thread."""

    receiver: Callable[[Any], None]
    result: object


@dataclass
class WorkFailed(Message, bubble=False):
    error: Exception


class Background:
    """One thread that works for a screen. A request replaces a waiting one of the same name."""

    def __init__(self, screen: MessagePump) -> None:
        self._screen = screen
        self._waiting: dict[str, tuple[Callable[[], Any], Callable[[Any], None]]] = {}
        self._lock = threading.Lock()
        self._times_cancelled: dict[str, int] = {}
        self._working = False

    def ask(self, name: str, work: Callable[[], Result], then: Callable[[Result], None]) -> None:
        times_cancelled = self._times_cancelled.get(name)

        def unless_cancelled(result: Result) -> None:
            if self._times_cancelled.get(name) == times_cancelled:
                then(result)

        with self._lock:
            self._waiting[name] = (work, unless_cancelled)
            if not self._working:
                self._working = True
                threading.Thread(target=self._work, daemon=True).start()

    def cancel(self, *names: str) -> None:
        """Drop what was asked for under these names, even if it is under way."""
        with self._lock:
            for name in names:
                self._waiting.pop(name, None)
                self._times_cancelled[name] = self._times_cancelled.get(name, 0) + 1

    @property
    def is_idle(self) -> bool:
        return not self._working

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._working = False
                    return
                work, then = self._waiting.pop(next(iter(self._waiting)))
            try:
                self._screen.post_message(WorkDone(then, work()))
            except Exception as error:
                self._screen.post_message(WorkFailed(error))
