"""Whether what was in a file is still there after a change. Each measure has a budget."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import groupby

from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.diff import FEWEST_IN_A_BLOCK, is_binary
from sssf.core.guard.loss.encodings import in_one_encoding
from sssf.core.store.tree.hashing import READ_FLAGS

# A larger file is not compared line by line.
LARGEST_TEXT = 8 << 20
# A shorter line, or run of letters, could turn up anywhere by chance.
DISTINCTIVE = 8
# The budget for finding edited lines: a sample of the missing ones, each against the new lines nearest to it.
_SAMPLE = 20
_NEAREST = 80
_LONGEST_COMPARED = 200
_MOST_BLOCKS = 10
_STRETCH = 24
# Of a larger file, so many parts of so many bytes are compared.
_PARTS, _PART = 256, 4096
# Fewer words than this could all be in any file.
_FEWEST_WORDS = 12

_WORD = regex(rb"[\w\x80-\xff]+(?:\.\d+)?")
_VERSION = regex(rb"(?<![\d.])\d+\.\d+\.\d+(?!\.?\d)")
_NOT_IN_WORDS = bytes(byte for byte in range(128) if not _WORD.match(bytes([byte])))
# Git does not have the sides of one that sssf marked.
_CONFLICT = regex(rb"^<{7} (?!sssf_).*\n(?:(?![<>]{7} ).*\n)*+>{7} .*\n?", re.MULTILINE)


class Gone(IntEnum):
    NOTHING = 0
    A_BLOCK = 1
    MOST = 2


def what_is_gone(work: bytes, now: bytes, committed: bytes = b"", repeated: bytes = b"") -> Gone:
    """How much `now` lacks of the lines that `work` added to `committed`. A line that was edited is not gone.

    Where `now` is joined from several versions, each brings the lines of `repeated` again, and those are not edits.
    """
    work, now, committed = in_one_encoding(work, now, committed)
    if now.startswith(work):
        return Gone.NOTHING
    if is_binary(work) or is_binary(now):
        return Gone.MOST
    work_lines = lines_of(work)
    now_lines = lines_of(now)
    common = Counter(lines_of(committed))
    own = Counter(work_lines) - common
    present = Counter(now_lines) - common
    if not (missing := own - present):
        return Gone.NOTHING
    added = (present - own).keys() - set(lines_of(repeated))
    new_lines = _NewLines([line for line in now_lines if line in added])
    if 2 * missing.total() > own.total():
        unrecognised = missing.total() * (1 - new_lines.share_edited(list(missing.elements())))
        if 2 * unrecognised > own.total():
            return Gone.MOST
    vanished = [block for block in _blocks(work_lines, common) if 4 * sum(n in present for n in block) < len(block)]
    largest = sorted(vanished, key=len)[-_MOST_BLOCKS:]
    return Gone.A_BLOCK if any(4 * new_lines.share_edited(block) < 1 for block in largest) else Gone.NOTHING


def what_is_gone_or_undone(work: bytes, now: bytes, *committed: bytes) -> Gone:
    """For a `now` that is the file itself, and nothing else. The work may lie on any of the `committed` versions."""
    work, now, *bases = in_one_encoding(work, now, *committed)
    gone = what_is_gone(work, now, b"\n".join(bases))
    return gone or (Gone.MOST if all(is_undone(work, now, each) for each in bases) else Gone.NOTHING)


def has_most_lines(work: bytes, now: bytes, committed: bytes) -> bool:
    """Whether `now` has over half of the uncommitted lines as they were, and has lost no block of the rest."""
    own = set(lines_of(work)).difference(lines_of(committed))
    return 2 * len(own.intersection(lines_of(now))) > len(own) and not what_is_gone(work, now, committed)


def is_undone(work: bytes, now: bytes, committed: bytes) -> bool:
    """Whether the lines that `work` took out of `committed` are back, and none of its own is left.

    A stale copy does that, and its writer's new lines may well look like edits of the user's.
    """
    if not committed:
        return False
    before, edited, after = (Counter(lines_of(text)) for text in (committed, work, now))
    removed, own = before - edited, edited - before
    telling = sum(number for line, number in removed.items() if len(line) >= DISTINCTIVE)
    is_back = telling >= (1 if own else FEWEST_IN_A_BLOCK) and removed <= after - edited
    return is_back and not own & (after - before)


def lines_of(text: bytes) -> list[bytes]:
    """Without indentation, line endings and empty lines."""
    return list(filter(None, map(bytes.strip, text.splitlines())))


def letters_of(line: bytes) -> bytes:
    """What a formatter leaves of a line."""
    return line.translate(None, _NOT_IN_WORDS)


def words_of(lines: Iterable[bytes]) -> Counter[bytes]:
    return Counter(_WORD.findall(b"\n".join(lines)))


def has_most_words(words: Counter[bytes], found: Counter[bytes]) -> bool:
    """This finds lines that were moved and then each rewrapped or edited. `what_is_gone` must confirm that."""
    if len(words) < _FEWEST_WORDS or 5 * len(words.keys() & found.keys()) < 4 * len(words):
        return False
    return 4 * (words & found).total() >= 3 * words.total()


def is_lightly_edited(before: str, now: str) -> bool:
    """For text that is too large to compare by line. Its parts must be where they were, counted from either end."""
    with open(os.open(before, READ_FLAGS), "rb") as old, open(os.open(now, READ_FLAGS), "rb") as new:
        size = old.seek(0, os.SEEK_END)
        if (growth := new.seek(0, os.SEEK_END) - size) < -_LONGEST_COMPARED:
            return False
        changed = 0
        for start in range(0, size, size // _PARTS + 1):
            part = os.pread(old.fileno(), _PART, start)
            shifted = (os.pread(new.fileno(), len(part), max(0, start + shift)) for shift in (0, growth))
            changed += _PARTS if is_binary(part) else part not in shifted
        return changed < 2


def without_conflicts(text: bytes) -> bytes:
    """What is left when each of git's marked conflicts is cut out."""
    return _CONFLICT.sub(b"", text) if b"<<<<<<< " in text else text


def _blocks(lines: list[bytes], committed: Counter[bytes]) -> Iterator[list[bytes]]:
    """Each run of uncommitted lines. Lines of mere punctuation, such as a closing brace, are passed over."""
    for is_committed, run in groupby(filter(_WORD.search, lines) if committed else (), committed.__contains__):
        if not is_committed and len(block := list(run)) >= FEWEST_IN_A_BLOCK:
            yield block


class _NewLines:
    """The lines that a change brought, among which a missing line may live on in another form."""

    def __init__(self, lines: list[bytes]) -> None:
        self._lines = lines
        # A formatter may change the case of keywords and of hexadecimal digits.
        self._letters = letters_of(b"".join(lines)).lower()
        self._words: dict[int, frozenset[bytes]] = {}

    def share_edited(self, missing: list[bytes]) -> float:
        """The share of these lines that were rewrapped or edited, estimated from a sample."""
        sample = range(0, len(missing), -(-len(missing) // _SAMPLE))
        taken: set[int] = set()
        edited = 0
        for position in sample:
            letters = letters_of(missing[position]).lower()
            is_rewrapped = len(letters) >= DISTINCTIVE and letters in self._letters
            edited += is_rewrapped or self._take_edit_of(missing[position], position / len(missing), taken)
        return max(edited / len(sample), self._share_laid_out_anew(missing))

    def _share_laid_out_anew(self, missing: list[bytes]) -> float:
        """For lines that are too short or too long to be known again whole, as when JSON is minified or spread out."""
        letters = letters_of(b"".join(missing)).lower()
        if (last := len(letters) - _STRETCH) < _STRETCH:
            return 0
        starts = [last * number // (_SAMPLE - 1) for number in range(_SAMPLE)]
        found = sum(letters[start : start + _STRETCH] in self._letters for start in starts)
        return min(found / _SAMPLE, len(self._letters) / len(letters))

    def _take_edit_of(self, line: bytes, depth: float, taken: set[int]) -> bool:
        """A new line is an edit of this one if it extends it, or if the two share half of their words."""
        words = _words_in(line)
        first = max(0, min(int(depth * len(self._lines)) - _NEAREST // 2, len(self._lines) - _NEAREST))
        nearest = self._lines[first : first + _NEAREST]
        together = b"\n".join(nearest)
        if not _VERSION.search(line) and not any(part in together for part in (line, *words)):
            return False
        for number, candidate in enumerate(nearest, first):
            if (others := self._words.get(number)) is None:
                others = self._words[number] = _words_in(candidate)
            is_alike = 4 * len(words & others) >= len(words) + len(others) > 0
            if (is_alike or (len(line) > 3 and candidate.startswith(line))) and number not in taken:
                taken.add(number)
                return True
        return False


def _words_in(line: bytes) -> frozenset[bytes]:
    """One version is as good as another."""
    return frozenset(_WORD.findall(_VERSION.sub(b"0", line[:_LONGEST_COMPARED])))
