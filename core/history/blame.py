"""Finding, in a file as it is now, the lines that each phase's patch added. Nothing here reads the disk.

A patch is found by its content, so it does not matter what has been committed, rebased or landed since.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author
from sssf.core.base.model.diff import Line
from sssf.core.base.model.origin import Origin

_HAS_SUBSTANCE = re.compile(rb"[\w\x80-\xff]").search
# Work that is not known to have come here counts if so much of it is here.
_MOST_OF_IT = 0.8


@dataclass
class PhasePatch:
    """What one phase did to the file. `origins` are by the number of an added line, where they differ from `origin`.

    It is `in_doubt` if it was made in another work tree and not landed, only queued, or restored.
    """

    run: str
    model: str
    started: float
    lines: list[Line]
    origin: Origin
    origins: dict[int, Origin]
    in_doubt: bool = False


class LastCommit(NamedTuple):
    """The one that last changed a line. `runs` are those that its message names."""

    id: str
    at: int
    runs: frozenset[str]


class Claim(NamedTuple):
    patch: PhasePatch
    origin: Origin


class _Found(NamedTuple):
    """A patch's line is at `place` in the file, among `size` lines that still follow each other."""

    line: Line
    place: int
    size: int


def claims_on(
    lines: Sequence[bytes], commits: Sequence[LastCommit | None], patches: Sequence[PhasePatch]
) -> list[Claim | None]:
    """For each line, the phase that wrote it, if any did. `commits` has an item for each line."""
    finder = _Finder([line.rstrip(b"\r\n") for line in lines])
    claims: list[Claim | None] = [None] * len(lines)
    ranks: dict[int, tuple[bool, bool, bool, float]] = {}
    for patch in patches:
        found = [each for _, hunk in groupby(patch.lines, lambda line: line.hunk) for each in finder.find(list(hunk))]
        is_here = not patch.in_doubt or len(found) >= _MOST_OF_IT * sum(line.sign == "+" for line in patch.lines)
        for line, index, size in found:
            origin = patch.origins.get(line.new, patch.origin)
            if origin.author is Author.OTHER:
                continue
            commit = commits[index]
            is_named = bool(commit and patch.run in commit.runs)
            was_there_before = commit and commit.at < int(patch.started)
            rank = (size > 1, is_named or not patch.in_doubt, is_named, patch.started)
            if (is_here or is_named) and not was_there_before and (index not in ranks or rank > ranks[index]):
                ranks[index] = rank
                claims[index] = Claim(patch, origin)
    return claims


class _Finder:
    def __init__(self, texts: list[bytes]) -> None:
        self._texts = texts
        self._places: dict[bytes, list[int]] = {}
        for index, text in enumerate(texts):
            self._places.setdefault(text, []).append(index)
        self._matcher = SequenceMatcher[bytes](None, [], texts)

    def find(self, hunk: list[Line]) -> Iterator[_Found]:
        """The hunk's added lines that are still there."""
        lines = [line for line in hunk if line.sign in " +"]
        if not any(line.sign == "+" for line in lines):
            return
        texts = [line.text.rstrip(b"\r\n") for line in lines]
        for start, index, size in self._whole(texts, lines[0].new - 1) or self._in_pieces(texts):
            block = range(start, start + size)
            added = [position for position in block if lines[position].sign == "+"]
            # A blank line or a brace alone could be anybody's, unless all around it is as it was.
            is_enclosed = (start == 0 or lines[start].sign == " ") and (
                block.stop == len(lines) or lines[block[-1]].sign == " "
            )
            if is_enclosed or any(_HAS_SUBSTANCE(texts[position]) for position in added):
                yield from (_Found(lines[position], index + position - start, size) for position in added)

    def _whole(self, texts: list[bytes], was_at: int) -> list[tuple[int, int, int]]:
        """If the hunk is intact: the place nearest to where it was."""
        rarest = min(range(len(texts)), key=lambda position: len(self._places.get(texts[position], ())))
        starts = (index - rarest for index in self._places.get(texts[rarest], ()) if index >= rarest)
        for start in sorted(starts, key=lambda start: abs(start - was_at)):
            if self._texts[start : start + len(texts)] == texts:
                return [(0, start, len(texts))]
        return []

    def _in_pieces(self, texts: list[bytes]) -> list[tuple[int, int, int]]:
        """A piece counts if one of its lines is nowhere else in the file, or it lies between two pieces that count."""
        self._matcher.set_seq1(texts)
        blocks = self._matcher.get_matching_blocks()[:-1]
        sure = [
            number for number, (start, _, size) in enumerate(blocks) if self._are_telling(texts[start : start + size])
        ]
        return [(start, index, size) for start, index, size in blocks[sure[0] : sure[-1] + 1]] if sure else []

    def _are_telling(self, texts: list[bytes]) -> bool:
        substantial = [text for text in texts if _HAS_SUBSTANCE(text)]
        return len(substantial) > 2 or any(len(self._places[text]) == 1 for text in substantial)
