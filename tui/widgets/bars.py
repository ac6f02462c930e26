"""One-line widgets: headers, the status line and the footer of keys."""

from collections.abc import Callable

from rich.text import Text
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from sssf.tui.shell import shell_of
from sssf.tui.widgets.lines import joined


class Bar(Widget):
    """`write` is given the width. It may fill `targets` with the columns at which a click does something."""

    ALLOW_SELECT = False

    def __init__(self, name: str, write: Callable[[int], Text], paper: str = "surface") -> None:
        super().__init__(id=name, classes="bar")
        self._write = write
        self._paper = paper
        self._drawn: tuple[Text, object] | None = None
        self.targets: list[tuple[range, Callable[[], object]]] = []

    def update(self) -> None:
        """Repaints only if there is something new to see."""
        if self._drawn != (self._write(self.size.width), shell_of(self).palette):
            self.refresh()

    def render_line(self, y: int) -> Strip:
        palette = shell_of(self).palette
        width = self.size.width
        self._drawn = (text := self._write(width), palette)
        base = palette.style("text", self._paper)
        line = joined(text)
        lines = line.wrap(self.app.console, max(1, width)) if self.size.height > 1 else [line]
        line = lines[y] if y < len(lines) else Text()
        line.truncate(width, overflow="ellipsis")
        return Strip(list(line.render(self.app.console))).apply_style(base).crop_extend(0, width, base)

    def on_click(self, event: events.Click) -> None:
        for columns, action in self.targets:
            if event.x in columns:
                action()
