"""What every screen has: a handler for each of its keys, a footer, and a thread for slow work."""

import gc
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import on
from textual.screen import Screen
from textual.widget import Widget

from sssf.core.base.errors import EXPECTED, explain
from sssf.tui import actions
from sssf.tui.background import Background, WorkDone, WorkFailed
from sssf.tui.palette import Palette
from sssf.tui.shell import Shell, shell_of
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.footer import KeyBar, ShownKey, StatusLine
from sssf.tui.widgets.lines import Lines

_WIDE = 110
_TALL = 30
Reason = Callable[[], str]

_FREED_AFTER = 1.0


class Handler(NamedTuple):
    """What one action does on one screen.

    While `why_not` gives a reason, the key leaves the footer, and pressing it shows that reason. `why_not_yet` is for a
    reason that passes within a moment, so the key stays. `label` can replace the usual one; an empty one hides the key.
    """

    do: Callable[[], object]
    why_not: Reason = lambda: ""
    label: Callable[[], str | None] = lambda: None
    why_not_yet: Reason = lambda: ""


Handlers = dict[str, Handler]


def needs(condition: Callable[[], object], reason: str) -> Reason:
    return lambda: "" if condition() else reason


def first_of(*reasons: Reason) -> Reason:
    return lambda: next(filter(None, (reason() for reason in reasons)), "")


class ActionScreen(Screen[None], inherit_bindings=False):
    """A subclass names its `SCOPE` in `actions`, and gives the handlers of that scope's own actions."""

    SCOPE: ClassVar[str]
    ALLOW_IN_MAXIMIZED_VIEW = "#header, #status, #keys"
    ESCAPE_TO_MINIMIZE = False

    def __init__(self) -> None:
        super().__init__()
        self.background = Background(self)
        self.status = StatusLine(self.advice, self.update_bars)
        self._key_bar = KeyBar(self.footer_keys, self.action_do)

    @property
    def supervisor(self) -> Shell:
        return shell_of(self)

    @property
    def palette(self) -> Palette:
        return self.supervisor.palette

    @property
    def was_opened_from_another(self) -> bool:
        """The first screen of the stack is Textual's own empty one."""
        return self in self.app.screen_stack[2:]

    def footer(self) -> Iterable[Widget]:
        return self.status, self._key_bar

    def advice(self) -> Text:
        """What the status line says when there is no news."""
        return Text()

    def own_handlers(self) -> Handlers:
        raise NotImplementedError

    @cached_property
    def handlers(self) -> Handlers:
        shared = {
            "down": Handler(partial(self._move, lines=1)),
            "up": Handler(partial(self._move, lines=-1)),
            "page_down": Handler(partial(self._move, pages=1)),
            "page_up": Handler(partial(self._move, pages=-1)),
            "top": Handler(partial(self._move, lines=-sys.maxsize)),
            "bottom": Handler(partial(self._move, lines=sys.maxsize)),
            "next_pane": Handler(self.focus_next),
            "previous_pane": Handler(self.focus_previous),
            "back": Handler(self.close),
            "quit": Handler(self.close_or_exit, label=lambda: "back" if self.was_opened_from_another else None),
            "help": Handler(self._show_help),
            "theme": Handler(self._choose_theme),
            "commands": Handler(self._choose_action),
            "history": Handler(self.supervisor.open_history),
            "outbox": Handler(self.supervisor.open_outbox),
        }
        found = shared | self.own_handlers()
        return {action.id: found[action.id] for action in actions.of(self.SCOPE)}

    def key(self, action: str) -> str:
        return actions.shown(self.supervisor.preferences.keys[action])[0]

    def action_do(self, action: str) -> None:
        self.status.news = None
        handler = self.handlers[action]
        if reason := handler.why_not() or handler.why_not_yet():
            self.say(reason, "refusal")
        else:
            handler.do()
        self.update_bars()

    def footer_keys(self) -> tuple[Text, list[ShownKey]]:
        """What stands before the keys, and those that apply now."""
        keys = []
        for action in actions.of(self.SCOPE):
            handler = self.handlers[action.id]
            label = handler.label()
            if (label := action.label if label is None else label) and not handler.why_not():
                keys.append(ShownKey(action.id, self.key(action.id), label))
        return Text(), keys

    def say(self, text: str, level: str = "info") -> None:
        self.status.say(text, level)

    def confirm(self, question: str, details: Iterable[str], then: Callable[[], object]) -> None:
        from sssf.tui.screens.dialogs import Confirm

        def answered(yes: bool | None) -> None:
            if yes:
                then()

        self.app.push_screen(Confirm(question, *details), answered)

    def ask(self, title: str, hint: str, value: str, then: Callable[[str], None]) -> None:
        """`then` is not called if the person cancels."""
        from sssf.tui.screens.dialogs import Ask

        self.app.push_screen(Ask(title, hint, value), lambda text: None if text is None else then(text))

    def update_bars(self) -> None:
        if self.is_mounted:
            self.status.fit(self.room)
            for bar in self.query(Bar):
                bar.update()

    @on(WorkDone)
    def _deliver(self, done: WorkDone) -> None:
        if self.is_attached:
            done.receiver(done.result)

    @on(WorkFailed)
    def _report_failure(self, failed: WorkFailed) -> None:
        if not isinstance(failed.error, EXPECTED):
            raise failed.error
        if self.is_attached:
            self.say(explain(failed.error), "warning")

    @property
    def room(self) -> int:
        """The columns that the screen's own panes have."""
        return self.app.size.width

    def on_resize(self) -> None:
        self.fit()

    def fit(self) -> None:
        self.set_class(self.room >= _WIDE, "wide")
        self.set_class(self.app.size.height < _TALL, "short")

    def on_descendant_focus(self) -> None:
        self.update_bars()

    def on_screen_resume(self) -> None:
        self.update_bars()

    def _move(self, lines: int = 0, pages: int = 0) -> None:
        if isinstance(pane := self.focused, Lines):
            pane.move(lines + pages * max(1, pane.room - 1))

    def on_unmount(self) -> None:
        # Widgets refer to each other, so only a full collection frees a screen, and those are otherwise rare.
        # A timer that was set from here would itself keep the screen.
        self.app.call_later(self.app.set_timer, _FREED_AFTER, gc.collect)

    def close(self) -> None:
        if self.supervisor.has_screen_below:
            self.app.pop_screen()

    def close_or_exit(self) -> None:
        if self.supervisor.has_screen_below:
            self.app.pop_screen()
        else:
            self.app.exit()

    def _show_help(self) -> None:
        from sssf.tui.screens.dialogs import Help

        self.app.push_screen(Help(self.SCOPE))

    def _choose_theme(self) -> None:
        from sssf.tui.screens.dialogs import Choose

        names = list(self.supervisor.preferences.themes)
        chooser = Choose("Theme", [(name, "in use" if name == self.palette.name else "", name) for name in names])
        self.app.push_screen(chooser, self._use_theme)

    def _use_theme(self, name: str | None) -> None:
        try:
            if name:
                self.supervisor.choose_theme(name)
        except EXPECTED as error:
            self.say(explain(error), "warning")

    def _choose_action(self) -> None:
        from sssf.tui.screens.dialogs import Choose

        usable = [a for a in actions.of(self.SCOPE) if a.id != "commands" and not self.handlers[a.id].why_not()]
        chooser = Choose("Actions", [(action.help, self.key(action.id), action.id) for action in usable])
        self.app.push_screen(chooser, lambda name: self.action_do(name) if name else None)
