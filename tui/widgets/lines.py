"""The base of every pane: it draws only the lines that are in view, from text that is never markup."""

import sys

from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from sssf.core.base.text import visible
from sssf.tui.palette import Palette
from sssf.tui.shell import shell_of


def plain(text: object, style: Style | str = "") -> Text:
    return Text(visible(str(text)), style, end="")


def joined(*parts: Text | str | tuple[str, Style]) -> Text:
    """Each part is made safe to show."""
    line = Text(end="")
    for part in parts:
        if isinstance(part, tuple):
            text, style = part
            line.append_text(plain(text, style))
        else:
            line.append_text(part if isinstance(part, Text) else plain(part))
    return line


def spread(left: Text, right: Text, width: int) -> Text:
    """Both on one line. The left gives way."""
    left = left.copy()
    left.truncate(max(0, width - right.cell_len), overflow="ellipsis", pad=True)
    return joined(left, right)


class Lines(ScrollView, can_focus=True, inherit_bindings=False):
    """Subclasses give `length` and `line`. With `has_cursor` off, moving scrolls."""

    ALLOW_SELECT = False
    has_cursor = True

    class Moved(Message):
        def __init__(self, pane: "Lines") -> None:
            super().__init__()
            self.pane = pane

    def __init__(self, name: str, title: str = "", empty: str = "") -> None:
        super().__init__(id=name, classes="pane")
        self.cursor = 0
        self.empty = empty
        self._title = ""
        self._filled = sys.maxsize
        self._width = 0
        self.set_title(title)

    @property
    def palette(self) -> Palette:
        return shell_of(self).palette

    @property
    def length(self) -> int:
        raise NotImplementedError

    def line(self, index: int, width: int) -> Text:
        raise NotImplementedError

    def paper(self, index: int) -> str:
        """The background colour of a line."""
        return "background"

    def set_title(self, title: str) -> None:
        if title != self._title:
            self._title = title
            self.border_title = plain(f"{title}\N{NO-BREAK SPACE}")

    @property
    def top(self) -> int:
        return self.scroll_offset.y

    @property
    def room(self) -> int:
        return max(1, self.scrollable_content_region.height)

    def _measure(self) -> None:
        """A new size has the whole screen laid out again. A pane needs that only to grow, or to gain its scrollbar."""
        grows = self.styles.height is not None and self.styles.height.is_auto
        height = self.length if grows or self.length > self.room else 0
        if self.show_vertical_scrollbar and min(height, self.virtual_size.height) > self.room:
            self.set_reactive(Lines.virtual_size, Size(0, height))
            self.vertical_scrollbar.window_virtual_size = height
            self.scroll_y = self.validate_scroll_y(self.scroll_y)
        else:
            self.virtual_size = Size(0, height)

    def on_resize(self) -> None:
        self._width = self.size.width or self._width
        self._measure()

    @property
    def text_width(self) -> int:
        """What to wrap to. A pane that is hidden, or not yet laid out, has no size."""
        return max(20, (self.size.width or self._width or self.app.size.width) - 3)

    def render_lines(self, crop: Region) -> list[Strip]:
        """A pane that was hidden does not always get a `Resize` as it appears."""
        if self.size.width != self._width:
            self._width = self.size.width
            self.post_message(events.Resize(self.size, self.virtual_size))
        return super().render_lines(crop)

    def redraw(self, top: int | None = None) -> None:
        self.cursor = max(0, min(self.cursor, self.length - 1))
        self._measure()
        if top is not None and top != self.top:
            self.scroll_target_y = self.scroll_y = max(0, min(top, self.length - self.room))
        self._repaint()

    def _repaint(self) -> None:
        """Blank lines below a short content stay as they are. An empty pane has its words, of any length."""
        filled = self.length or sys.maxsize
        lines = max(filled, self._filled)
        self._filled = filled
        if lines < self.room and not self.top:
            self.refresh_lines(0, lines)
        else:
            self.refresh()

    def go_to(self, index: int, lead: int = 0) -> None:
        """`lead` is how many lines to show after it, if there is room."""
        if not self.has_cursor:
            self.redraw(max(0, index))
            return
        self.cursor = index = max(0, min(index, self.length - 1))
        self.redraw(min(index, max(self.top, index + lead - self.room + 1)))
        self.post_message(self.Moved(self))

    def move(self, lines: int) -> None:
        self.go_to((self.cursor if self.has_cursor else self.top) + lines)

    def on_click(self, event: events.Click) -> None:
        if self.has_cursor and (offset := event.get_content_offset(self)) and self.top + offset.y < self.length:
            self.go_to(self.top + offset.y)

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = self.top + y
        width = self.scrollable_content_region.width
        palette = self.palette
        text = Text()
        paper = "background"
        if index >= self.length and (self.length or not self.empty):
            return Strip.blank(width, palette.style("text", paper))
        if index < self.length:
            text = self.line(index, width)
            paper = self.paper(index)
        else:
            wrapped = plain(self.empty).wrap(self.app.console, max(10, width - 2))
            text = joined(" ", (wrapped[y].plain, palette.style("muted"))) if y < len(wrapped) else text
        base = palette.style("text", paper)
        return Strip(list(joined(text).render(self.app.console))).apply_style(base).crop_extend(0, width, base)
