"""A list whose selection and scroll position stay put while its rows change."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from rich.text import Text

from sssf.tui.widgets.lines import Lines, joined

Row = TypeVar("Row")


class RowList(Lines, Generic[Row]):
    def __init__(
        self, name: str, title: str, key: Callable[[Row], Hashable], draw: Callable[[Row, int], Text], empty: str = ""
    ) -> None:
        super().__init__(name, title, empty)
        self._key = key
        self._draw = draw
        self.rows: Sequence[Row] = ()

    @property
    def length(self) -> int:
        return len(self.rows)

    @property
    def selected(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def in_view(self) -> Sequence[Row]:
        return self.rows[self.top : self.top + max(self.room, self.app.size.height)]

    def set_rows(self, rows: Sequence[Row], keep: bool = True) -> None:
        old = self.selected
        top = self.top
        self.rows = rows
        if not keep:
            self.cursor = top = 0
        elif old is not None:
            wanted = self._key(old)
            found = next((index for index, row in enumerate(rows) if self._key(row) == wanted), self.cursor)
            # At the very top, stay there so that a new breach is seen. Elsewhere, hold the selection still.
            if top or (self.cursor < self.room <= found):
                top += found - self.cursor if top else found - self.room + 1
            self.cursor = found
        self.redraw(max(0, top))

    def line(self, index: int, width: int) -> Text:
        mark = "▌" if index == self.cursor else " "
        ink = self.palette.style("accent" if self.has_focus else "muted")
        return joined((mark, ink), self._draw(self.rows[index], width - 2))

    def paper(self, index: int) -> str:
        if index != self.cursor:
            return "background"
        return "selection" if self.has_focus else "surface"
