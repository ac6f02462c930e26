"""Following the file in which a CLI keeps its conversation."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# The entries that matter are short, and come last.
_MOST_READ = 256 << 10


class Transcript:
    """Reads what is added from now on."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.since = time.time()
        self._offset = 0
        with suppress(OSError, ValueError):
            self._offset = os.stat(path).st_size

    def has_new_entry(self, wanted: Callable[[dict[str, Any]], bool]) -> bool:
        """`wanted` may take an entry's shape for granted: one of another shape is passed over."""
        for line in self._new_lines():
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                if wanted(json.loads(line)):
                    return True
        return False

    def _new_lines(self) -> list[bytes]:
        try:
            with open(os.open(self.path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                start = max(self._offset, os.fstat(file.fileno()).st_size - _MOST_READ)
                file.seek(start)
                data = file.read(_MOST_READ)
        except (OSError, ValueError):
            return []
        whole = data[: data.rfind(b"\n") + 1]
        self._offset = start + len(whole)
        return whole.splitlines()
