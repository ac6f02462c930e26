"""Work that must stay off the UI thread, where only the latest request matters."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from textual.events import Callback
from textual.message_pump import MessagePump

from sssf.core.api.errors import EXPECTED, explain

Result = TypeVar("Result")


class Background:
    """One thread. A request replaces a waiting one of the same name."""

    def __init__(self, owner: MessagePump, complain: Callable[[str], None]) -> None:
        self._owner = owner
        self._complain = complain
        self._waiting: dict[str, tuple[Callable[[], Any], Callable[[Any], None]]] = {}
        self._lock = threading.Lock()
        self._forgotten: dict[str, int] = {}
        self._working = False

    def ask(self, name: str, work: Callable[[], Result], then: Callable[[Result], None]) -> None:
        asked_after = self._forgotten.get(name)

        def unless_forgotten(result: Result) -> None:
            if self._forgotten.get(name) == asked_after:
                then(result)

        with self._lock:
            self._waiting[name] = (work, unless_forgotten)
            if not self._working:
                self._working = True
                threading.Thread(target=self._work, daemon=True).start()

    def forget(self, *names: str) -> None:
        """What was asked for under these names is not wanted any more, even if it is under way."""
        with self._lock:
            for name in names:
                self._waiting.pop(name, None)
                self._forgotten[name] = self._forgotten.get(name, 0) + 1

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
                self._deliver(then, work())
            except EXPECTED as error:
                self._deliver(self._complain, explain(error))
            except Exception as error:
                self._deliver(_raise, error)

    def _deliver(self, receiver: Callable[[Any], None], value: object) -> None:
        self._owner.post_message(Callback(lambda: receiver(value)))


def _raise(error: Exception) -> None:
    raise error
