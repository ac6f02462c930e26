"""The files that the agent has put among the user's own outside the work tree. One may be a copy of what has gone."""

import os
from collections import deque

_MOST_REMEMBERED = 100_000
_MOST_ALIKE = 4
_MOST_LATEST = 20


class MadeElsewhere:
    def __init__(self) -> None:
        # The latest few places for each size and name, and under the name "", for each size.
        self._places: dict[tuple[int, str], list[str]] = {}
        self.latest: deque[str] = deque(maxlen=_MOST_LATEST)

    def note(self, place: str, size: int) -> None:
        self.latest.append(place)
        for key in ((size, os.path.basename(place)), (size, "")):
            if key in self._places or len(self._places) < _MOST_REMEMBERED:
                self._places[key] = list(dict.fromkeys([place, *self._places.get(key, ())]))[:_MOST_ALIKE]

    def like(self, place: str, size: int) -> list[str]:
        """Other regular files that have this size now, those with the same name first."""
        alike = (each for name in (os.path.basename(place), "") for each in self._places.get((size, name), ()))
        files = (each for each in dict.fromkeys(alike) if each != place and os.path.isfile(each))
        return [each for each in files if not os.path.islink(each) and os.path.getsize(each) == size]
