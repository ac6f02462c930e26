"""All of a run's changes as one diff, file after file."""

import re
from collections.abc import Iterable, Sequence

from sssf.core.api import worktrees
from sssf.core.api.board import BoardRow
from sssf.core.api.host.handle import RunHandle
from sssf.core.base.model.change import Change
from sssf.core.base.model.diff import Line, parse_patch
from sssf.core.base.text import count, decode, encode, visible
from sssf.tui.widgets.diffview import DiffDocument
from sssf.tui.wording import LETTERS, from_home

_MOST_FILES = 40
_MOST_LINES = 400
_MOST_SHARED = 5

# A heading, and the lines of the diff below it.
Section = tuple[str, Sequence[Line]]


def _words(row: BoardRow) -> list[tuple[str, str]]:
    words = []
    if row.task and row.task.problem and not row.run:
        words += [(line, "breach") for line in row.task.problem.splitlines()[:8]]
    for path, others in list(row.shared.items())[:_MOST_SHARED]:
        words.append((f"{path} is also changed by {', '.join(others)}.", "warning"))
    if len(row.shared) > _MOST_SHARED:
        words.append((f"So are {len(row.shared) - _MOST_SHARED:,} more.", "warning"))
    return words


def _heading(text: str, hunk: int) -> Line:
    return Line("@", 0, 0, encode(visible(text)), hunk)


def _document(row: BoardRow, sections: Iterable[Section], total: int) -> DiffDocument:
    lines: list[Line] = []
    headings = set()
    for number, (heading, diff) in enumerate(sections):
        headings.add(len(lines))
        lines.append(_heading(f"── {heading}", number))
        lines += (line._replace(hunk=number) for line in diff[:_MOST_LINES])
        if len(diff) > _MOST_LINES:
            lines.append(_heading(f"and {count(len(diff) - _MOST_LINES, 'more line')}", number))
    if total > _MOST_FILES:
        lines.append(_heading(f"── and {count(total - _MOST_FILES, 'more file')}", _MOST_FILES))
    words = _words(row) if total else [*_words(row), ("Nothing has changed.", "muted")]
    return DiffDocument(row.id, f"Changes of {row.id}", words=words, lines=lines, headings=headings)


def _section(change: Change, handle: RunHandle) -> Section:
    heading = f"{LETTERS[change.kind]} {from_home(change.path)}"
    if change.is_open_breach:
        heading += f"  BREACH: {change.verdict.reason}"
    if change.is_open_loss:
        heading += "  LOST"
    if change.secret:
        return f"{heading}  (it may hold secrets)", []
    content = handle.diff(change)
    if not content.diff:
        return f"{heading}  {' '.join(content.words)}", []
    return heading, content.diff.lines()


def of_live_run(row: BoardRow, changes: list[Change], handle: RunHandle) -> DiffDocument:
    shown = [change for change in changes if change.stands or change.is_open_breach or change.is_open_loss]
    return _document(row, (_section(change, handle) for change in shown[:_MOST_FILES]), len(shown))


def _section_of_patch(patch: bytes) -> Section:
    header, found, hunks = patch.partition(b"\n@@ ")
    # The first line gives the same name twice, as a/NAME and b/NAME.
    names = decode(header.partition(b"\n")[0])
    path = names[: len(names) // 2].strip('"').removeprefix("a/")
    letter = "M"
    if b"\nnew file" in header:
        letter = "A"
    elif b"\ndeleted file" in header:
        letter = "D"
    return f"{letter} {path}", parse_patch(b"@@ " + hunks) if found else []


def of_task(row: BoardRow, task: worktrees.Task) -> DiffDocument:
    patches = re.split(rb"(?m)^diff --git ", worktrees.patch(task))[1:]
    return _document(row, map(_section_of_patch, patches[:_MOST_FILES]), len(patches))
