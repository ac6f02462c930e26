"""The board's list, with two lines for each run."""

from collections.abc import Sequence

from rich.text import Text

from sssf.core.api.board import BoardRow
from sssf.core.base.text import count
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.wording import dollars, duration, one_line

_STATE_WIDTH = 11
_STATE_INKS = {"to land": "good", "failed": "breach", "conflict": "breach", "not landed": "breach"}


class TaskList(Lines):
    """The cursor is always on the first line of a row."""

    def __init__(self) -> None:
        super().__init__("tasks", "Runs")
        self.rows: Sequence[BoardRow] = ()

    @property
    def length(self) -> int:
        return 2 * len(self.rows)

    @property
    def selected(self) -> BoardRow | None:
        return self.rows[self.cursor // 2] if self.rows else None

    def set_rows(self, rows: Sequence[BoardRow]) -> None:
        """The cursor stays with its run, wherever that goes."""
        if rows == self.rows:
            return
        before = self.selected
        self.rows = rows
        ids = [row.id for row in rows]
        index = ids.index(before.id) if before and before.id in ids else min(self.cursor // 2, len(rows) - 1)
        self.cursor = 2 * max(0, index)
        self.set_title(f"Runs ({len(rows)})")
        self.redraw(min(self.cursor, max(self.top, self.cursor + 2 - self.room)))

    def go_to(self, index: int, lead: int = 0) -> None:
        index = max(0, min(index, self.length - 1))
        super().go_to(index - index % 2, lead=1)

    def move(self, lines: int) -> None:
        self.go_to(self.cursor + (2 * lines if abs(lines) == 1 else lines))

    def paper(self, index: int) -> str:
        if index // 2 != self.cursor // 2:
            return "background"
        return "selection" if self.has_focus else "surface"

    def line(self, index: int, width: int) -> Text:
        row = self.rows[index // 2]
        mark = "▌" if index // 2 == self.cursor // 2 else " "
        text = self._facts(row, width - 2) if index % 2 else self._heading(row, width - 2)
        return joined((mark, self.palette.style("accent" if self.has_focus else "muted")), text)

    def _heading(self, row: BoardRow, width: int) -> Text:
        palette = self.palette
        if row.needs:
            state = plain(f"{row.state.upper():^{_STATE_WIDTH}}", palette.badge(_STATE_INKS.get(row.state, "warning")))
        else:
            state = plain(f"{row.state:^{_STATE_WIDTH}}", palette.style("accent"))
        marks = Text()
        if row.breaches:
            marks = joined(marks, " ", (f" {count(row.breaches, 'breach')} ", palette.badge("breach")))
        if row.losses:
            marks = joined(marks, " ", (f" {row.losses:,} LOST ", palette.badge("warning")))
        return spread(joined(state, " ", (one_line(row.title), palette.style(bold=bool(row.needs)))), marks, width)

    def _facts(self, row: BoardRow, width: int) -> Text:
        muted = self.palette.style("muted")
        who = " · ".join(filter(None, (row.agent, row.branch or "detached HEAD")))
        figures = "  ".join(filter(None, (count(row.files, "file"), duration(row.seconds), dollars(row.cost))))
        overlap = plain(" overlaps " if row.shared else "", self.palette.style("warning", bold=True))
        return spread(plain(f"  {who}", muted), joined(overlap, (f" {figures}", muted)), width)
