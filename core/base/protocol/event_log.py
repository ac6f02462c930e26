"""A run's events so far, thinned to what draws the screen from nothing. Adding one never waits for a reader."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from sssf.core.base.protocol.events import Event, Keep

# Of each kind of event that is kept while it is recent, in characters.
_RECENT = 256 << 10
_COST_OF_AN_EVENT = 100


class Logged(NamedTuple):
    """`at` is from `time.monotonic`, which is the same clock in every process."""

    number: int
    at: float
    event: Event


class EventLog:
    """Each reader keeps the number that it has reached, so a slow one skips what has been outdated meanwhile."""

    def __init__(self) -> None:
        self._events: OrderedDict[int, Logged] = OrderedDict()
        self._of_kind: dict[type[Event], deque[int]] = {}
        self._sizes: dict[type[Event], int] = {}
        self._news = threading.Condition()
        self.last = 0
        self.is_closed = False

    def add(self, event: Event, at: float | None = None) -> None:
        with self._news:
            self.last += 1
            self._events[self.last] = Logged(self.last, time.monotonic() if at is None else at, event)
            if event.KEEP is not Keep.ALWAYS:
                self._thin(event)
            self._news.notify_all()

    def extend(self, news: Iterable[tuple[float, Event]]) -> None:
        """A reader gets all of them or none."""
        with self._news:
            for at, event in news:
                self.add(event, at)

    def _thin(self, newest: Event) -> None:
        kind = type(newest)
        numbers = self._of_kind.setdefault(kind, deque())
        numbers.append(self.last)
        size = self._sizes.get(kind, 0) + _size(newest)
        while len(numbers) > 1 and (newest.KEEP is Keep.LATEST or size > _RECENT):
            size -= _size(self._events.pop(numbers.popleft()).event)
        self._sizes[kind] = size

    def close(self) -> None:
        with self._news:
            self.is_closed = True
            self._news.notify_all()

    def after(self, number: int) -> list[Logged]:
        with self._news:
            newest_first = takewhile(lambda logged: logged.number > number, reversed(self._events.values()))
            return list(newest_first)[::-1]

    def wait_for_more(self, number: int, seconds: float | None = None) -> list[Logged]:
        """Empty if the log is closed and has no more, or the time has passed."""
        with self._news:
            self._news.wait_for(lambda: self.last > number or self.is_closed, seconds)
            return self.after(number)


def _size(event: Event) -> int:
    return _COST_OF_AN_EVENT + len(getattr(event, "text", ""))
