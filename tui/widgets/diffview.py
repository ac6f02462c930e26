"""A diff, unified or side by side."""

from collections.abc import Hashable
from dataclasses import field
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.diff import Line
from sssf.core.base.text import decode, encode, visible
from sssf.tui.palette import NO_COLOUR
from sssf.tui.widgets import syntax
from sssf.tui.widgets.lines import Lines, joined, plain
from sssf.tui.widgets.prose import wrapped

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_BLOCK = 48
_SHOWN_BYTES = 20_000
_TINTS = {"+": ("added_line", "added_word", "good"), "-": ("removed_line", "removed_word", "breach")}


@dataclass
class DiffDocument:
    """`words` stand above the lines, each with its colour's name. Build it off the UI thread."""

    key: Hashable = None
    title: str = ""
    path: str = ""
    words: list[tuple[str, str]] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    # In a diff of several files, the lines that name one.
    headings: set[int] = field(default_factory=set)
    # What marks each hunk as viewed. If there is only one, it stands for all of them.
    marks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # The rows of the side-by-side view, as indexes into `lines`; and each changed line's opposite.
        self.pairs: list[tuple[int | None, int | None]] = []
        self.opposite: dict[int, int] = {}
        lines = self.lines
        for changed, run in groupby(range(len(lines)), lambda index: lines[index].sign in "+-"):
            indexes = list(run)
            if not changed:
                self.pairs += zip(indexes, indexes, strict=True)
                continue
            old, new = ([index for index in indexes if lines[index].sign == sign] for sign in "-+")
            self.pairs += zip_longest(old, new)
            self.opposite.update(zip(old, new, strict=False))
            self.opposite.update(zip(new, old, strict=False))
        self.digits = len(
            str(max((max(line.old, line.new) for line in lines[-2:] + lines[:: 1 + len(lines) // 1000]), default=0))
        )


class DiffView(Lines):
    def __init__(self, name: str = "diff", empty: str = "") -> None:
        super().__init__(name, "Diff", empty)
        self.document = DiffDocument()
        self.side_by_side = False
        self.needle = ""
        self.commented: set[int] = set()
        self.viewed: frozenset[str] = frozenset()
        self._lexer: Lexer | None = None
        self._inks: dict[int, syntax.Inks] = {}
        self._head: list[Text] = []
        self._left = 0

    def show(self, document: DiffDocument, lexer: "Lexer | None" = None) -> None:
        same = document.key == self.document.key
        self.document = document
        self._lexer = lexer
        self._inks = {}
        self.set_title(document.title or "Diff")
        if not same:
            self.cursor = self._left = 0
        self.rewrite(None if same else 0)

    def colour_with(self, lexer: "Lexer | None") -> None:
        self._lexer = lexer
        self._inks = {}
        self.refresh()

    def rewrite(self, top: int | None = None) -> None:
        width = self.text_width
        words = (plain(text, self.palette.style(ink, bold=ink == "breach")) for text, ink in self.document.words)
        self._head = [joined(" ", part) for line in words for part in wrapped(line, width, self)]
        self.redraw(top)

    def on_resize(self) -> None:
        self.rewrite()

    @property
    def length(self) -> int:
        return len(self._head) + len(self.document.pairs if self.side_by_side else self.document.lines)

    def _indexes(self, row: int) -> list[int]:
        if (row := row - len(self._head)) < 0 or row + len(self._head) >= self.length:
            return []
        return [index for index in self.document.pairs[row] if index is not None] if self.side_by_side else [row]

    def _row_of(self, index: int) -> int:
        pairs = enumerate(self.document.pairs)
        return len(self._head) + (next(row for row, pair in pairs if index in pair) if self.side_by_side else index)

    @property
    def current(self) -> Line | None:
        """The line at the cursor: the new one, where there are two."""
        return self.document.lines[indexes[-1]] if (indexes := self._indexes(self.cursor)) else None

    @property
    def hunk(self) -> int | None:
        lines = self.document.lines
        return (self.current or lines[0]).hunk if lines else None

    def toggle_sides(self) -> None:
        indexes = self._indexes(self.cursor)
        offset = self.cursor - self.top
        self.side_by_side = not self.side_by_side
        self.cursor = self._row_of(indexes[0]) if indexes else self.cursor
        self.redraw(self.cursor - offset)

    def go_to_hunk(self, number: int) -> bool:
        lines = enumerate(self.document.lines)
        if (index := next((i for i, line in lines if line.hunk == number and line.sign in "+-"), None)) is None:
            return False
        self.go_to(self._row_of(index), lead=self.room - 5)
        return True

    def find_next(self) -> bool:
        lines = self.document.lines
        needle = encode(self.needle).lower()
        start = max(self._indexes(self.cursor), default=-1) + 1
        for index in (*range(start, len(lines)), *range(start)):
            if needle in lines[index].text.lower():
                self.go_to(self._row_of(index), lead=self.room // 2)
                return True
        return False

    def shift(self, columns: int) -> None:
        self._left = max(0, self._left + columns)
        self.refresh()

    def line(self, index: int, width: int) -> Text:
        if index < len(self._head):
            return self._head[index]
        lines = self.document.lines
        indexes = self._indexes(index)
        palette = self.palette
        line = lines[indexes[-1]]
        mark = self._mark(index, line)
        edge = plain(mark, palette.style({"✎": "warning", "✓": "good"}.get(mark, "accent")))
        if line.sign == "@":
            style = (
                palette.style("accent", bold=True) if indexes[-1] in self.document.headings else palette.style("muted")
            )
            return joined(edge, (decode(line.text).strip(), style))
        if not self.side_by_side:
            return joined(edge, self._cell(indexes[0], (line.old, line.new), width - 1))
        old, new = self.document.pairs[index - len(self._head)]
        half = (width - 2) // 2
        left = " " * half if old is None else self._cell(old, (lines[old].old,), half)
        right = "" if new is None else self._cell(new, (lines[new].new,), width - 2 - half)
        return joined(edge, left, ("│", palette.style("muted")), right)

    def _mark(self, index: int, line: Line) -> str:
        if self.has_focus and index == self.cursor:
            return "▌"
        if line.new in self.commented:
            return "✎"
        if (marks := self.document.marks) and marks[min(line.hunk, len(marks) - 1)] in self.viewed:
            return "✓"
        return "│" if self.has_focus and line.hunk == self.hunk else " "

    def _text(self, index: int) -> str:
        raw = self.document.lines[index].text[:_SHOWN_BYTES].removesuffix(b"\n")
        return visible(decode(raw).expandtabs(4))

    def _cell(self, index: int, numbers: tuple[int, ...], width: int) -> Text:
        line = self.document.lines[index]
        palette = self.palette
        digits = self.document.digits + 1
        paper, stress, ink = _TINTS.get(line.sign, ("background", "", "muted"))
        code = Text(text := self._text(index), end="")
        for start, end, name in self._inks_of(index):
            code.stylize(palette.style(name), start, end)
        if (other := self.document.opposite.get(index)) is not None:
            pair = (text, self._text(other)) if line.sign == "-" else (self._text(other), text)
            for start, end in syntax.changed_words(*pair)[line.sign == "+"]:
                code.stylize(
                    Style(bold=True, underline=True) if NO_COLOUR else palette.style("", stress, True), start, end
                )
        if self.needle:
            code.highlight_words([self.needle], palette.badge("warning"), case_sensitive=False)
        if not line.text.endswith(b"\n"):
            code.append("  (no newline at the end)", palette.style("muted"))
        gutter = "".join(f"{number or '':>{digits}}" for number in numbers)
        shown = code[self._left : self._left + width] if self._left < len(code) else ""
        cell = joined((gutter, palette.style("muted")), (f" {line.sign} ", palette.style(ink, bold=True)), shown)
        cell.truncate(width, overflow="ellipsis", pad=True)
        cell.stylize_before(palette.style("", paper))
        return cell

    def _inks_of(self, index: int) -> syntax.Inks:
        """Lines are coloured a block at a time, each side by itself, so that a string may span lines."""
        if self._lexer and index not in self._inks:
            lines = self.document.lines
            start = index - index % _BLOCK
            for _, run in groupby(range(start, min(start + _BLOCK, len(lines))), lambda each: lines[each].sign == "@"):
                indexes = list(run)
                for signs in (" -", " +"):
                    side = [each for each in indexes if lines[each].sign in signs]
                    self._inks.update(zip(side, syntax.colour([*map(self._text, side)], self._lexer), strict=True))
        return self._inks.get(index, [])
