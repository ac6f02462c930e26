"""The files that the agent has put among the user's own outside the work tree. One may have what has gone."""

import os
from collections import deque
from collections.abc import Iterable

from sssf.core.base.system.witness.places import is_in_trash
from sssf.core.guard.authors.steps import Step

_MOST_REMEMBERED = 100_000
_MOST_LAST_WRITES = 10_000
_MOST_ALIKE = 4
_MOST_LATEST = 200
_MOST_RENAMES = 64


class MadeElsewhere:
    def __init__(self) -> None:
        # The latest few places for each size and name, and under the name "", for each size.
        self._places: dict[tuple[int, str], list[str]] = {}
        self._latest: deque[str] = deque(maxlen=_MOST_LATEST)
        self._renamed_folders: deque[tuple[str, str]] = deque(maxlen=_MOST_RENAMES)

    def note(self, place: str, size: int) -> None:
        self._latest.append(place)
        for key in ((size, os.path.basename(place)), (size, "")):
            if key in self._places or len(self._places) < _MOST_REMEMBERED:
                self._places[key] = list(dict.fromkeys([place, *self._places.get(key, ())]))[:_MOST_ALIKE]

    def note_renamed_folder(self, old: str, new: str) -> None:
        self._renamed_folders.append((f"{old}/", f"{new}/"))

    def latest(self) -> list[str]:
        return self._outside_the_trash(self._latest)

    @property
    def names(self) -> set[str]:
        return {name for _, name in self._places if name}

    def like(self, place: str, size: int) -> list[str]:
        """Other regular files that have this size now, those with the same name first."""
        alike = (each for name in (os.path.basename(place), "") for each in self._places.get((size, name), ()))
        files = (each for each in self._outside_the_trash(alike) if each != place and os.path.isfile(each))
        return [each for each in files if not os.path.islink(each) and os.path.getsize(each) == size]

    def _outside_the_trash(self, places: Iterable[str]) -> list[str]:
        """Where each of these is now, unless that is the trash."""
        return [place for place in dict.fromkeys(map(self._where_now, places)) if not is_in_trash(os.fsencode(place))]

    def _where_now(self, place: str) -> str:
        """A rename may have failed, or have come before the file was made."""
        for old, new in self._renamed_folders:
            if place.startswith(old) and not os.path.lexists(place):
                place = new + place.removeprefix(old)
        return place


class LastWrites(dict[str, Step]):
    """The agent's last write at each of those places. One that has only begun seems to have left no file."""

    def note(self, place: str, step: Step) -> None:
        if len(self) >= _MOST_LAST_WRITES:
            self.clear()
        self[place] = step

    def forget_below(self, folder: str) -> None:
        for place in [place for place in self if place.startswith(f"{folder}/")]:
            del self[place]
