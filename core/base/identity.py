"""Comparing two versions of a long list, of which only a few items have been replaced."""

from collections.abc import Iterable
from itertools import compress, count
from operator import is_not
from typing import TypeVar

Item = TypeVar("Item")


def gone_and_new(before: list[Item], now: list[Item]) -> tuple[list[Item], list[Item]]:
    """The items that only one of the lists has. They are told apart by identity, so none is hashed or compared."""
    shorter = min(len(before), len(now))
    head = _in_common(before, now, shorter)
    tail = min(_in_common(reversed(before), reversed(now), shorter), shorter - head)
    before, now = before[head : len(before) - tail], now[head : len(now) - tail]
    kept = set(map(id, before)).intersection(map(id, now))
    return [item for item in before if id(item) not in kept], [item for item in now if id(item) not in kept]


def _in_common(one: Iterable[Item], other: Iterable[Item], at_most: int) -> int:
    """How many items the two share at their start."""
    return next(compress(count(), map(is_not, one, other)), at_most)
