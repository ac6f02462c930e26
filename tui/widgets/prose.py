"""Panes of wrapped text: a fixed page, and the agent's live feed."""

import json
import textwrap
from collections import deque
from collections.abc import Callable, Iterable

from rich.cells import cell_len, chop_cells
from rich.style import Style
from rich.text import Text

from sssf.core.base.text import visible
from sssf.tui.widgets.lines import Lines, joined, plain

_KEPT_LINES = 2000
_LONGEST = 2000
_LONGEST_ENVELOPE = 200


class Page(Lines):
    """`write` is called again when the width or the theme changes."""

    has_cursor = False

    def __init__(self, name: str, title: str = "") -> None:
        super().__init__(name, title)
        self._write: Callable[[int], Iterable[Text]] = lambda width: ()
        self._lines: list[Text] = []

    def show(self, write: Callable[[int], Iterable[Text]]) -> None:
        self._write = write
        self.rewrite()

    def rewrite(self) -> None:
        width = self.text_width
        self._lines = [part for line in self._write(width) for part in wrapped(line, width, self)]
        self.redraw()

    def on_resize(self) -> None:
        self.rewrite()

    @property
    def length(self) -> int:
        return len(self._lines)

    def line(self, index: int, width: int) -> Text:
        return joined(" ", self._lines[index])


def hanging(lead: Text, text: str, width: int, style: Style | str = "") -> Iterable[Text]:
    """Text that wraps beside its label, not under it."""
    for number, line in enumerate(textwrap.wrap(visible(text), max(10, width - lead.cell_len))):
        yield joined(" " * lead.cell_len if number else lead, plain(line, style))


def wrapped(line: Text, width: int, pane: Lines) -> Iterable[Text]:
    return [line] if line.cell_len <= width else line[: _LONGEST * 2].wrap(pane.app.console, width)


def _is_json_object(lines: Iterable[str]) -> bool:
    try:
        return isinstance(json.loads("\n".join(lines).strip().removesuffix("```")), dict)
    except (ValueError, RecursionError):
        return False


class Feed(Lines):
    """Follows its end unless the reader has scrolled up. Each line is kept with its colour's name."""

    has_cursor = False

    def __init__(self, name: str, title: str, empty: str) -> None:
        super().__init__(name, title, empty)
        self._said: deque[tuple[str, str]] = deque(maxlen=_KEPT_LINES)
        self._lines: list[tuple[str, str]] = []
        self._unfinished = ["", ""]
        self._following = True

    def add(self, text: str, ink: str = "text") -> None:
        for line in text.rsplit("\n", _KEPT_LINES)[-_KEPT_LINES:]:
            self._said.append((line := line[:_LONGEST], ink))
            self._lines += ((part, ink) for part in self._wrap(line))

    def stream(self, text: str, is_error: bool) -> None:
        whole, newline, rest = (self._unfinished[is_error] + text).rpartition("\n")
        self._unfinished[is_error] = rest[-_LONGEST:]
        if newline:
            self.add(whole)

    def end_lines(self) -> None:
        for rest in filter(None, self._unfinished):
            self.add(rest)
        self._unfinished = ["", ""]

    def drop_final_json(self) -> None:
        """An envelope that ends the output, bare or in a fence, is left out once it is shown parsed."""
        said = list(self._said)
        for start in range(len(said) - 1, max(-1, len(said) - _LONGEST_ENVELOPE), -1):
            if said[start][0].lstrip().startswith("{") and _is_json_object(line for line, _ in said[start:]):
                if start and said[start - 1][0].lstrip().startswith("```"):
                    start -= 1
                self._said = deque(said[:start], maxlen=_KEPT_LINES)
                self.on_resize()
                return

    def _wrap(self, line: str) -> list[str]:
        # A progress bar redraws its line with CR, and the last drawing is the one that counts.
        line = visible(line.rstrip("\r").rpartition("\r")[2].expandtabs(4))
        width = self.text_width
        if cell_len(line) <= width:
            return [line]
        if len(line) > 4 * width:
            return chop_cells(line, width)
        return [part.plain for part in Text(line).wrap(self.app.console, width)]

    def settle(self) -> None:
        """Call after adding."""
        dropped = max(0, len(self._lines) - 2 * _KEPT_LINES)
        del self._lines[:dropped]
        self.redraw(self.length if self._following else self.top - dropped)

    def on_resize(self) -> None:
        self._lines = [(part, ink) for line, ink in self._said for part in self._wrap(line)]
        self.settle()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._following = new_value >= self.length - self.room

    @property
    def _tail(self) -> list[tuple[str, str]]:
        return [(self._wrap(rest)[-1], "text") for rest in self._unfinished if rest]

    @property
    def length(self) -> int:
        return len(self._lines) + sum(map(bool, self._unfinished))

    def line(self, index: int, width: int) -> Text:
        text, ink = self._lines[index] if index < len(self._lines) else self._tail[index - len(self._lines)]
        return joined(" ", (text, self.palette.style(ink)))
