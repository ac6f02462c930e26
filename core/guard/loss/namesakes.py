"""Which files of a folder are named as copies: `report (1).pdf`, `cart_old.py` and `cart.py.orig` are."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

_MOST_COPIES = 20


class Namesakes:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in self._names:
            self._by_stem[os.path.splitext(name)[0]].append(name)

    def originals_of(self, name: str) -> list[str]:
        alike = (each for end in range(1, len(name)) for each in self._by_stem.get(name[:end], ()))
        return [each for each in alike if _is_copy(name, each)]

    def copies_of(self, name: str) -> list[str]:
        nearest = (bisect_left(self._names, start) for start in (name, os.path.splitext(name)[0]))
        alike = (each for first in nearest for each in self._names[first : first + _MOST_COPIES])
        return [each for each in dict.fromkeys(alike) if _is_copy(each, name)]


def _is_copy(name: str, original: str) -> bool:
    stem, suffix = os.path.splitext(original)
    return len(name) > len(original) and name.startswith(stem) and suffix in name


def beside(place: str) -> list[str]:
    """The places of this file's copies and originals, by their names alone."""
    folder, name = os.path.split(place)
    with suppress(OSError):
        names = _in_folder(folder, os.stat(folder).st_mtime_ns)
        return [f"{folder}/{each}" for each in (*names.copies_of(name), *names.originals_of(name))]
    return []


@lru_cache(8)
def _in_folder(folder: str, changed_at: int) -> Namesakes:
    return Namesakes(os.listdir(folder))
