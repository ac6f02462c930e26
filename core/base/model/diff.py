"""Line differences between two byte strings, exact enough to take back one hunk."""

import difflib
import io
import re
import tempfile
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import GitError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.lazy_regex import regex
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode

CONTEXT = 3
# So many lines in a row are a block, such as a function.
FEWEST_IN_A_BLOCK = 3
# difflib is quadratic, so anything longer goes to git, which costs a process.
_SHORT = 120
# Git needs over 100 bytes a line. Past this, all from the first difference to the last is shown as replaced.
_TOO_LONG = 600_000
MOST_LINES = 200_000
_HEADER = regex(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


class Span(NamedTuple):
    """Old lines [old_start, old_end) became new lines [new_start, new_end), counted from 0."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class Line(NamedTuple):
    """`sign` is a space, + or -; or @ for the start of a hunk. Numbers count from 1, and 0 means none."""

    sign: str
    old: int
    new: int
    text: bytes
    hunk: int


class TextLines:
    """The lines of a text, at four bytes each on top of the text itself."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._starts = array("I", accumulate(map(len, io.BytesIO(data)), initial=0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: int) -> bytes:
        return self.between(number, number + 1)

    def between(self, start: int, end: int) -> bytes:
        return self.data[self._starts[start] : self._starts[end]]

    def last(self, number: int) -> bytes:
        return self.between(len(self) - number, len(self))


@dataclass(frozen=True)
class TextDiff:
    old: TextLines
    new: TextLines
    spans: list[Span]

    @classmethod
    def between(cls, before: bytes, after: bytes) -> "TextDiff":
        return cls.between_each([(before, after)])[0]

    @classmethod
    def between_each(cls, pairs: Iterable[tuple[bytes, bytes]]) -> list["TextDiff"]:
        """One process of git's does for all of them."""
        diffs = []
        for_git = []
        for before, after in pairs:
            old = TextLines(before)
            new = TextLines(after)
            whole = _all_that_differs(old, new)
            removed, added = whole.old_end - whole.old_start, whole.new_end - whole.new_start
            diffs.append(diff := cls(old, new, []))
            if not removed or not added or removed + added > _TOO_LONG:
                diff.spans.extend([whole] if removed or added else [])
            elif removed + added <= _SHORT:
                diff.spans.extend(_ask_difflib(old, new, whole))
            else:
                for_git.append((diff, whole))
        for (diff, _), spans in zip(for_git, _ask_git(for_git) if for_git else (), strict=True):
            diff.spans.extend(spans)
        return diffs

    @property
    def added(self) -> int:
        return sum(span.new_end - span.new_start for span in self.spans)

    @property
    def removed(self) -> int:
        return sum(span.old_end - span.old_start for span in self.spans)

    def hunks(self, context: int = CONTEXT) -> list[list[Span]]:
        hunks: list[list[Span]] = []
        for span in self.spans:
            if hunks and span.old_start - hunks[-1][-1].old_end <= 2 * context:
                hunks[-1].append(span)
            else:
                hunks.append([span])
        return hunks

    def without(self, hunk: Sequence[Span]) -> bytes:
        above = self.new.between(0, hunk[0].new_start)
        original = self.old.between(hunk[0].old_start, hunk[-1].old_end)
        below = self.new.between(hunk[-1].new_end, len(self.new))
        return above + original + below

    def lines(self, context: int = CONTEXT) -> list[Line]:
        """The lines to draw. A diff that is too long ends with a heading that says so, as part of the last hunk."""
        remaining = self._each_line(context)
        lines = list(islice(remaining, MOST_LINES))
        if next(remaining, None):
            lines.append(
                Line("@", 0, 0, f"@@ only the first {MOST_LINES:,} lines are shown\n".encode(), lines[-1].hunk)
            )
        return lines

    def patch(self, limit: int | None = None) -> bytes:
        """With a `limit`, it stops at the line that takes it past that many bytes."""
        patch = bytearray()
        for block in self._each_block(CONTEXT):
            sign = b"" if block.sign == "@" else block.sign.encode()
            patch += sign + block.text.removesuffix(b"\n").replace(b"\n", b"\n" + sign)
            patch += b"\n" if block.text.endswith(b"\n") else _NO_NEWLINE
            if limit is not None and len(patch) > limit:
                return bytes(patch[: patch.index(b"\n", limit) + 1])
        return bytes(patch)

    def _each_line(self, context: int) -> Iterator[Line]:
        for sign, old, new, block, hunk in self._each_block(context):
            for offset, text in enumerate(io.BytesIO(block)):
                yield Line(sign, old and old + offset, new and new + offset, text, hunk)

    def _each_block(self, context: int) -> Iterator[Line]:
        """Each run of lines with one sign, as one. Its numbers are those of its first line."""
        # Hunks keep their numbers at any context, so that showing more never makes a revert take more.
        numbers = {span: number for number, hunk in enumerate(self.hunks()) for span in hunk}
        for group in self.hunks(context):
            first = group[0]
            last = group[-1]
            lead = min(context, first.old_start)
            tail = min(context, len(self.old) - last.old_end)
            old = first.old_start - lead
            new = first.new_start - lead
            header = f"@@ -{_range(old, last.old_end + tail)} +{_range(new, last.new_end + tail)} @@\n"
            yield Line("@", 0, 0, header.encode(), numbers[first])
            for span in group:
                number = numbers[span]
                if unchanged := self.old.between(old, span.old_start):
                    yield Line(" ", old + 1, new + 1, unchanged, number)
                if removed := self.old.between(span.old_start, span.old_end):
                    yield Line("-", span.old_start + 1, 0, removed, number)
                if added := self.new.between(span.new_start, span.new_end):
                    yield Line("+", 0, span.new_start + 1, added, number)
                old = span.old_end
                new = span.new_end
            if tail:
                yield Line(" ", old + 1, new + 1, self.old.between(old, old + tail), numbers[last])


def _range(start: int, end: int) -> str:
    """In a hunk's header, an empty range names the line before it."""
    return f"{start + 1},{end - start}" if end > start else f"{start},0"


def _from_range(first: bytes, length: bytes) -> tuple[int, int]:
    size = int(length or 1)
    start = int(first) - 1 if size else int(first)
    return start, start + size


def parse_patch(patch: bytes) -> list[Line]:
    lines: list[Line] = []
    old = new = 0
    hunk = -1
    for text in io.BytesIO(patch):
        sign = chr(text[0])
        if header := _HEADER.match(text):
            old = int(header[1])
            new = int(header[3])
            hunk += 1
            lines.append(Line("@", 0, 0, text, hunk))
        elif sign == "\\":
            lines[-1] = lines[-1]._replace(text=lines[-1].text[:-1])
        else:
            lines.append(Line(sign, 0 if sign == "+" else old, 0 if sign == "-" else new, text[1:], hunk))
            if sign != "+":
                old += 1
            if sign != "-":
                new += 1
    return lines


def adds_a_block(before: bytes, after: bytes) -> bool:
    return len(set(after.splitlines()) - set(before.splitlines())) >= FEWEST_IN_A_BLOCK


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


def _all_that_differs(old: TextLines, new: TextLines) -> Span:
    """From the first difference to the last."""
    shorter = min(len(old), len(new))
    head = bisect_left(range(1, shorter + 1), True, key=lambda n: old.between(0, n) != new.between(0, n))
    tail = bisect_left(range(1, shorter - head + 1), True, key=lambda n: old.last(n) != new.last(n))
    return Span(head, len(old) - tail, head, len(new) - tail)


def _within(whole: Span, *edges: int) -> Span:
    return Span(*(whole.old_start + edge for edge in edges))


def _ask_difflib(old: TextLines, new: TextLines, whole: Span) -> list[Span]:
    left = [old[number] for number in range(whole.old_start, whole.old_end)]
    right = [new[number] for number in range(whole.new_start, whole.new_end)]
    steps = difflib.SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
    return [_within(whole, *edges) for verb, *edges in steps if verb != "equal"]


def _ask_git(questions: list[tuple[TextDiff, Span]]) -> list[list[Span]]:
    with tempfile.TemporaryDirectory() as folder:
        for side in "ab":
            Path(folder, side).mkdir()
        for number, (diff, whole) in enumerate(questions):
            Path(folder, f"a/{number:09}").write_bytes(diff.old.between(whole.old_start, whole.old_end))
            Path(folder, f"b/{number:09}").write_bytes(diff.new.between(whole.new_start, whole.new_end))
        options = ("--no-index", "--text", "--no-ext-diff", "--no-textconv", "--no-color", "-U0")
        result = git.attempt("diff", *options, "a", "b", cwd=folder, env={"GIT_DIR": folder, **git.NO_USER_CONFIG})
    patches = (b"\n" + result.stdout).split(b"\ndiff --git ")[1:]
    if result.returncode > 1 or len(patches) != len(questions):
        raise GitError(f"git diff failed: {decode(result.stderr).strip()}")
    return [
        [
            _within(whole, *_from_range(old, old_length), *_from_range(new, new_length))
            for old, old_length, new, new_length in _HEADER.findall(patch)
        ]
        for (_, whole), patch in zip(questions, patches, strict=True)
    ]
