"""Line differences between two byte strings, exact enough to take back one hunk."""

import difflib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sssf.core.errors import GitError
from sssf.core.text import decode
from sssf.core.tree.git import command as git

CONTEXT = 3
# difflib is quadratic, so anything longer goes to git, which costs a process.
_SHORT = 120
_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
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


@dataclass(frozen=True)
class TextDiff:
    old: list[bytes]
    new: list[bytes]
    spans: list[Span]

    @classmethod
    def between(cls, before: bytes, after: bytes) -> "TextDiff":
        old, new = _LINE.findall(before), _LINE.findall(after)
        return cls(old, new, _spans(old, new))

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
        first, last = hunk[0], hunk[-1]
        kept = self.new[: first.new_start] + self.old[first.old_start : last.old_end] + self.new[last.new_end :]
        return b"".join(kept)

    def lines(self, context: int = CONTEXT) -> list[Line]:
        """Hunks keep their numbers at any context, so that showing more never makes a revert take more."""
        numbers = {span: number for number, hunk in enumerate(self.hunks()) for span in hunk}
        lines: list[Line] = []
        for group in self.hunks(context):
            first, last = group[0], group[-1]
            lead, tail = min(context, first.old_start), min(context, len(self.old) - last.old_end)
            old, new = first.old_start - lead, first.new_start - lead
            olds, news = last.old_end + tail - old, last.new_end + tail - new
            header = b"@@ -%d,%d +%d,%d @@\n" % (old + bool(olds), olds, new + bool(news), news)
            lines.append(Line("@", 0, 0, header, numbers[first]))
            for span in group:
                number = numbers[span]
                lines += self._unchanged(old, new, span.old_start - old, number)
                lines += [Line("-", n + 1, 0, self.old[n], number) for n in range(span.old_start, span.old_end)]
                lines += [Line("+", 0, n + 1, self.new[n], number) for n in range(span.new_start, span.new_end)]
                old, new = span.old_end, span.new_end
            lines += self._unchanged(old, new, tail, numbers[last])
        return lines

    def _unchanged(self, old: int, new: int, length: int, hunk: int) -> list[Line]:
        return [Line(" ", old + n + 1, new + n + 1, self.old[old + n], hunk) for n in range(length)]

    def patch(self) -> bytes:
        return b"".join(
            (b"" if line.sign == "@" else line.sign.encode()) + line.text + _NO_NEWLINE * (line.text[-1:] != b"\n")
            for line in self.lines()
        )


def parse_patch(patch: bytes) -> list[Line]:
    lines: list[Line] = []
    old, new, hunk = 0, 0, -1
    for text in _LINE.findall(patch):
        sign = chr(text[0])
        if header := _HEADER.match(text):
            old, new, hunk = int(header[1]), int(header[3]), hunk + 1
            lines.append(Line("@", 0, 0, text, hunk))
        elif sign == "\\":
            lines[-1] = lines[-1]._replace(text=lines[-1].text[:-1])
        else:
            lines.append(Line(sign, old * (sign != "+"), new * (sign != "-"), text[1:], hunk))
            old, new = old + (sign != "+"), new + (sign != "-")
    return lines


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


def _spans(old: list[bytes], new: list[bytes]) -> list[Span]:
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    if not left or not right:
        found = [(0, len(left), 0, len(right))] if left or right else []
    elif len(left) + len(right) <= _SHORT:
        opcodes = difflib.SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
        found = [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]
    else:
        found = _ask_git(b"".join(left), b"".join(right))
    return [Span(*(edge + head for edge in edges)) for edges in found]


def _ask_git(before: bytes, after: bytes) -> list[tuple[int, int, int, int]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").write_bytes(before)
        Path(folder, "b").write_bytes(after)
        options = ("--no-index", "--text", "--no-ext-diff", "--no-textconv", "--no-color", "-U0")
        result = git.attempt("diff", *options, "a", "b", cwd=folder, env={"GIT_DIR": folder, **git.NO_USER_CONFIG})
    if result.returncode > 1:
        raise GitError(f"git diff failed: {decode(result.stderr).strip()}")
    found = []
    for old, old_length, new, new_length in _HEADER.findall(result.stdout):
        olds, news = int(old_length or 1), int(new_length or 1)
        old_start, new_start = int(old) - bool(olds), int(new) - bool(news)
        found.append((old_start, old_start + olds, new_start, new_start + news))
    return found
