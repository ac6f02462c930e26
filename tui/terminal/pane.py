"""The pane that shows an agent's terminal, and sends it the mouse and its size."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

from rich.cells import cell_len, set_cell_size
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.filter import ANSIToTruecolor, LineFilter
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from sssf.core.base.protocol import terminal as wire
from sssf.core.base.protocol.terminal import Attribute, Colour, Effect, Frame, Pointed, Row, StyledText
from sssf.core.base.protocol.wire import from_line, to_line
from sssf.core.base.system import sockets

_LONGEST_MESSAGE = 1 << 27
_WHEEL = {events.MouseScrollUp: 4, events.MouseScrollDown: 5, events.MouseScrollLeft: 6, events.MouseScrollRight: 7}


def _colour(colour: Colour) -> Color:
    if colour is None:
        return Color.default()
    return Color.from_ansi(colour) if isinstance(colour, int) else Color.parse(colour)


@lru_cache(maxsize=4096)
def _style(ink: Colour = None, paper: Colour = None, attributes: int = 0, link: str = "") -> Style:
    has = Attribute(attributes)
    return Style(
        color=_colour(ink),
        bgcolor=_colour(paper),
        bold=Attribute.BOLD in has,
        dim=Attribute.FAINT in has,
        italic=Attribute.ITALIC in has,
        underline=Attribute.UNDERLINE in has,
        blink=Attribute.BLINK in has,
        reverse=Attribute.INVERSE in has,
        conceal=Attribute.INVISIBLE in has,
        strike=Attribute.STRIKETHROUGH in has,
        overline=Attribute.OVERLINE in has,
        link=link or None,
    )


def _segment(span: StyledText) -> Segment:
    """Where Rich and the emulator disagree on a width, the emulator's holds, or the review beside it would shift."""
    text = span.text if cell_len(span.text) == span.cells else set_cell_size(span.text, span.cells)
    return Segment(text, _style(span.ink, span.paper, span.attributes, span.link))


def strip_of(row: Row) -> Strip:
    return Strip(map(_segment, row), sum(span.cells for span in row))


class TerminalPane(Widget):
    """`frame` is the latest, and `told` is called with each message once the pane has taken it in."""

    ALLOW_SELECT = False

    class Clicked(Message):
        pass

    def __init__(self, told: Callable[[wire.Output], None]) -> None:
        super().__init__(id="agent")
        self.auto_links = False
        self.frame = Frame()
        self.has_keyboard = False
        self._told = told
        self._strips: dict[int, Strip] = {}
        self._writer: asyncio.StreamWriter | None = None
        self._early: list[wire.Input] = []
        self._held_button = 0

    async def follow(self, address: str) -> None:
        """Show the terminal until it closes."""
        with suppress(OSError):
            connection = sockets.connect(Path(address))
            reader, self._writer = await asyncio.open_unix_connection(sock=connection, limit=_LONGEST_MESSAGE)
            try:
                for message in self._early:
                    self.send(message)
                while (line := await reader.readline()).endswith(b"\n"):
                    self._take(from_line(line, wire.Output))
                    # Reading what is already buffered does not yield, and keys must get their turn.
                    await asyncio.sleep(0)
            finally:
                self._writer.close()

    def send(self, message: wire.Input) -> None:
        if not self._writer:
            self._early.append(message)
        elif not self._writer.is_closing():
            self._writer.write(to_line(message))

    def _take(self, message: wire.Output) -> None:
        if not isinstance(message, Effect):
            if message.height != self.frame.height:
                self.refresh()
            self.frame = message
            for y, row in message.rows.items():
                self._strips[y] = strip_of(row)
                self.refresh(Region(0, y, self.size.width, 1))
        self._told(message)

    def get_line_filters(self) -> Sequence[LineFilter]:
        """The agent's colours are the user's terminal's, and not those of our theme."""
        return [each for each in super().get_line_filters() if not isinstance(each, ANSIToTruecolor)]

    def render_line(self, y: int) -> Strip:
        strip = self._strips.get(y) if y < self.frame.height else None
        return (strip or Strip([])).crop_extend(0, self.size.width, _style())

    def on_resize(self, event: events.Resize) -> None:
        if event.size.area:
            self.send(wire.Resized(event.size.width, event.size.height))

    def _point(self, action: Literal["press", "release", "move"], button: int, event: events.MouseEvent) -> None:
        event.stop()
        self.send(Pointed(action, button, event.x, event.y, shift=event.shift, alt=event.meta, ctrl=event.ctrl))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        event.stop()
        # The click that brings the keyboard here must not also answer a prompt.
        if not self.has_keyboard:
            self.post_message(self.Clicked())
            return
        self._held_button = event.button
        self.capture_mouse()
        self._point("press", event.button, event)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self._held_button:
            self._point("release", self._held_button, event)
            self._held_button = 0
            self.release_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._point("move", self._held_button, event)

    def _turn_wheel(self, event: events.MouseEvent) -> None:
        self._point("press", _WHEEL[type(event)], event)

    on_mouse_scroll_up = on_mouse_scroll_down = on_mouse_scroll_left = on_mouse_scroll_right = _turn_wheel
