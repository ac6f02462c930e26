"""Separating the agent's part of a change from everyone else's. Nothing here reads the disk.

A path's history is a chain: its baseline, the steps that are known, and what is there now. Wherever one link does
not meet the next, someone changed the path unheard.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from enum import Enum, auto
from typing import Literal, NamedTuple

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, Entry, Value, same
from sssf.core.base.model.merge import Conflict


class Unknown(Enum):
    VALUE = auto()


# As a step's `before`, it is what the step before left. As its `after`, it is what comes next.
UNKNOWN: Literal[Unknown.VALUE] = Unknown.VALUE
# Carries the change from its first value to its second over to its third, or raises Conflict.
Merge = Callable[[Value, Value, Value], Value]


class HeardProgram(NamedTuple):
    """`starts` are when its process and each of that one's ancestors below the agent began, youngest first."""

    line: str = ""
    starts: tuple[int, ...] = ()

    @property
    def program(self) -> str:
        """Such as `git`, for its helpers too."""
        return os.path.basename(self.line.partition(" ")[0]).partition("-")[0]


@dataclass(slots=True)
class Step:
    """A known change to one path. `unheard` made whatever changed between the step before and this one."""

    order: int
    before: Value | Unknown
    after: Value | Unknown
    unheard: Author
    command: HeardProgram = field(default_factory=HeardProgram)
    # When it ended, in nanoseconds. 0 while it goes on.
    ended: int = 0

    @property
    def is_ours(self) -> bool:
        """Only what sssf does itself has no command."""
        return self.command == HeardProgram()

    def has_left(self, version: Value) -> bool:
        return self.after is not UNKNOWN and is_same_version(self.after, version)


class Part(NamedTuple):
    author: Author
    before: Value
    after: Value
    command: str = ""
    # A revert or an undo.
    is_ours: bool = False

    def as_delta(self, whole: Delta) -> Delta:
        return whole._replace(before=self.before, after=self.after)


@dataclass
class Separation:
    """`without_agent` is what the path would hold had the agent done nothing. `author` is OTHER if that is all.

    `overlapping` are others' edits that could not be carried over. `covered` is what the agent changed before someone
    else gave the path a value that cannot be merged, such as a branch's.
    """

    without_agent: Value
    author: Author = Author.OTHER
    command: str = ""
    overlapping: list[Part] = field(default_factory=list)
    covered: list[Part] = field(default_factory=list)
    # Others' edits that the agent then wiped. They are in `without_agent`.
    wiped: list[Part] = field(default_factory=list)


def is_same_version(one: Value, other: Value) -> bool:
    """By content where both are known, and else by what `stat` says."""
    if isinstance(one, Entry) and isinstance(other, Entry) and not one.has_bytes:
        return one.mode == other.mode
    return same(one, other)


def parts_of(
    base: Value, steps: Sequence[Step], now: Value, unheard: Author, author_of: Callable[[HeardProgram], Author]
) -> Iterator[Part]:
    """Every change from `base` to `now`, in order. `unheard` made whatever came after the last step."""
    last = base
    for position, step in enumerate(steps):
        before = last if step.before is UNKNOWN else step.before
        if not is_same_version(last, before):
            yield Part(step.unheard, last, before)
        if step.after is UNKNOWN:
            later = (value for each in steps[position + 1 :] for value in (each.before, each.after))
            last = next((value for value in later if value is not UNKNOWN), now)
        else:
            last = step.after
        if step.before is not step.after or step.after is UNKNOWN:
            yield Part(author_of(step.command), before, last, step.command.line, step.is_ours)
    if not is_same_version(last, now):
        yield Part(unheard, last, now)


def separate(result: Separation, parts: Iterable[Part], merge: Merge, is_list: bool = False) -> Separation:
    """Goes on from `result`, which it may change."""
    for part in parts:
        if part.author is not Author.OTHER:
            result.author = Author.UNSURE if Author.UNSURE in (result.author, part.author) else Author.AGENT
            result.command = part.command or result.command
        elif result.author is Author.OTHER or is_same_version(part.after, result.without_agent):
            result = Separation(part.after, covered=result.covered)
        elif is_list or _can_hold_both(part):
            try:
                result.without_agent = merge(part.before, part.after, result.without_agent)
            except Conflict:
                result.overlapping.append(part)
        else:
            covered = Part(result.author, result.without_agent, part.before, result.command)
            result = Separation(part.after, covered=[*result.covered, covered])
    return result


def _can_hold_both(part: Part) -> bool:
    """Only a file that was edited can still have some of the agent's work in it."""
    return all(isinstance(value, Entry) and value.has_bytes for value in (part.before, part.after))
