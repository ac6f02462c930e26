"""The two lines at the foot of every screen: the status line, and the keys that apply now."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rich.text import Text

from sssf.tui.shell import shell_of
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import joined, spread

TIME_TO_READ = 4.0
_TIME_FOR_A_WARNING = 12.0
_INKS = {"info": "good", "warning": "warning", "refusal": "warning"}
_ALWAYS_SHOWN = ("switch", "help")
# These follow, on the right, as far as the selected row's keys leave room.
_SHOWN_NEXT = ("quit", "detach")
_FOR_THE_ROW = ("revert", "restore_lost", "waive", "mine", "revert_breaches", "approve", "undo", "comment")


class News(NamedTuple):
    text: str
    level: str


class StatusLine(Bar):
    """Shows the latest news for a while, and the screen's advice when there is none. `on_change` hears of either."""

    def __init__(self, advice: Callable[[], Text], on_change: Callable[[], None]) -> None:
        super().__init__("status", lambda width: joined(" ", self.text()), "background")
        self._advice = advice
        self._on_change = on_change
        self.news: News | None = None

    def text(self) -> Text:
        if not self.news:
            return self._advice()
        return joined((self.news.text, shell_of(self).palette.style(_INKS[self.news.level], bold=True)))

    def say(self, text: str, level: str) -> None:
        text = " ".join(text.split("\n"))
        self.news = News(f"Refused: {text}" if level == "refusal" else text, level)
        # A refusal stays until the next key or the next news, so that a key never seems to have done nothing.
        if level != "refusal":
            self._clear_after(TIME_TO_READ if level == "info" else _TIME_FOR_A_WARNING)
        self._on_change()

    def _clear_after(self, seconds: float) -> None:
        self.screen.set_timer(seconds, partial(self._clear, self.news))

    def _clear(self, news: News | None) -> None:
        if self.news is news:
            self.news = None
            self._on_change()

    def clear_refusal(self) -> None:
        if self.news and self.news.level == "refusal":
            self._clear(self.news)

    def make_way_for_advice(self) -> None:
        """A refusal may have come only this instant, so it gets time to be read."""
        if self.news and self.news.level == "refusal":
            self._clear_after(TIME_TO_READ)
        else:
            self._clear(self.news)

    def fit(self, width: int) -> None:
        """News may take up to three lines. Wrapping at spaces needs about a tenth more room."""
        needed = min(3, 1 + (self.text().cell_len + 1) * 11 // 10 // max(20, width)) if self.news else 1
        if self.size.height != needed:
            self.styles.height = needed


class ShownKey(NamedTuple):
    action: str
    key: str
    label: str


class KeyBar(Bar):
    """Lists as many keys as fit, after a prefix. A click on one calls `press` with its action."""

    def __init__(self, content: Callable[[], tuple[Text, list[ShownKey]]], press: Callable[[str], None]) -> None:
        super().__init__("keys", self._text)
        self._content = content
        self._press = press
        self._laid_out = Text()
        self._laid_out_for: object = None

    def _text(self, width: int) -> Text:
        """It is asked for at every change to the tree, and seldom differs."""
        prefix, keys = self._content()
        wanted = (width, shell_of(self).palette, prefix.plain, keys)
        if wanted != self._laid_out_for:
            self._laid_out_for = wanted
            self._laid_out = self._lay_out(prefix, keys, width)
        return self._laid_out

    def _lay_out(self, prefix: Text, keys: list[ShownKey], width: int) -> Text:
        accent = shell_of(self).palette.style("accent", bold=True)
        items = {key.action: joined(" ", (key.key, accent), f" {key.label} ") for key in keys}

        def place(action: str, column: int) -> Text:
            self.targets.append((range(column, column + items[action].cell_len), partial(self._press, action)))
            return items[action]

        self.targets = []
        room = width - sum(item.cell_len for action, item in items.items() if action in _ALWAYS_SHOWN)
        needed = prefix.cell_len + sum(item.cell_len for action, item in items.items() if action in _FOR_THE_ROW)
        on_the_right = [*_ALWAYS_SHOWN]
        for action in _SHOWN_NEXT:
            if action in items and needed + items[action].cell_len <= room:
                on_the_right.append(action)
                room -= items[action].cell_len
        pinned = [action for action in items if action in on_the_right]
        left = joined(prefix)
        for action, item in items.items():
            if action in (*_ALWAYS_SHOWN, *_SHOWN_NEXT) or left.cell_len + item.cell_len > room:
                break
            left.append_text(place(action, left.cell_len))
        right = Text()
        for action in pinned:
            right.append_text(place(action, room + right.cell_len))
        return spread(left, right, width)
