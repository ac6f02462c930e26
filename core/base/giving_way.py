"""Letting the thread of an agent's terminal run while the engine is in a long loop.

Python passes the interpreter to a waiting thread only after a time in which its holder has made no system call. A loop
over files makes one every few microseconds, and would keep a key waiting until its end.
"""

import math
import time

_STRETCH = 0.001
_PAUSE = 0.0001
_due = math.inf


def set_wanted(is_wanted: bool) -> None:
    global _due
    _due = 0 if is_wanted else math.inf


def give_way() -> None:
    """Call once for each file."""
    global _due
    if time.monotonic() >= _due:
        time.sleep(_PAUSE)
        _due = max(_due, time.monotonic() + _STRETCH)
