"""What every screen shares: actions, the footer, the status line, and moving about."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.screen import Screen
from textual.widget import Widget

from sssf.core.api.errors import EXPECTED, explain
from sssf.tui import actions
from sssf.tui.background import Background
from sssf.tui.palette import Palette
from sssf.tui.shell import Shell, shell_of
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import Lines, joined, spread

_INKS = {"info": "good", "warning": "warning", "refusal": "warning"}
_ALWAYS_IN_THE_FOOTER = ("detach", "help", "quit")
_WIDE = 110
_TALL = 30
TIME_TO_READ = 4.0


class ActionScreen(Screen[None], inherit_bindings=False):
    """The action `x` calls `do_x`, unless `why_not` gives a reason, which is then shown."""

    SCOPE: ClassVar[str]

    def __init__(self) -> None:
        super().__init__()
        self.background = Background(self, partial(self.say, level="warning"))
        self._said: tuple[str, str] | None = None
        self._status = Bar("status", self._write_status, "background")
        self._keys = Bar("keys", self._write_keys)
        self._keys_text = Text()
        self._keys_written_for: object = None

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
        return self._status, self._keys

    def why_not(self, action: str) -> str:
        return ""

    def why_not_yet(self, action: str) -> str:
        """A reason that passes within a moment. The action stays in the footer."""
        return ""

    def label(self, action: actions.Action) -> str:
        return "back" if action.id == "quit" and self.was_opened_from_another else action.label

    def advice(self) -> Text:
        """What the status line says when there is no news."""
        return Text()

    def key(self, action: str) -> str:
        return actions.shown(self.supervisor.preferences.keys[action])[0]

    def action_do(self, action: str) -> None:
        self._said = None
        if reason := self.why_not(action) or self.why_not_yet(action):
            self.say(reason, "refusal")
        else:
            getattr(self, f"do_{action}")()
        self.update_bars()

    def say(self, text: str, level: str = "info") -> None:
        text = " ".join(text.split("\n"))
        self._said = said = (f"Refused: {text}" if level == "refusal" else text, _INKS[level])
        # A refusal stays until the next key or the next news, so that a key never seems to have done nothing.
        if level != "refusal":
            self.set_timer(TIME_TO_READ if level == "info" else 12, lambda: self._unsay(said))
        self.update_bars()

    def _unsay(self, said: tuple[str, str] | None) -> None:
        if self._said is said:
            self._said = None
            self.update_bars()

    @property
    def _shows_a_refusal(self) -> bool:
        return bool(self._said and self._said[0].startswith("Refused: "))

    def clear_refusal(self) -> None:
        if self._shows_a_refusal:
            self._unsay(self._said)

    def make_way_for_advice(self) -> None:
        """A refusal may have come only this instant, so it gets time to be read."""
        if self._shows_a_refusal:
            self.set_timer(TIME_TO_READ, partial(self._unsay, self._said))
        else:
            self._unsay(self._said)

    def update_bars(self) -> None:
        if self.is_mounted:
            needed = 1
            if self._said:
                # Wrapping at spaces takes about a tenth more room.
                needed = min(3, 1 + self._write_status(0).cell_len * 11 // 10 // max(20, self.room))
            if self._status.size.height != needed:
                self._status.styles.height = needed
            for bar in self.query(Bar):
                bar.update()

    def _write_status(self, width: int) -> Text:
        if not self._said:
            return joined(" ", self.advice())
        text, ink = self._said
        return joined(" ", (text, self.palette.style(ink, bold=True)))

    def _write_keys(self, width: int) -> Text:
        """It is asked for at every change to the tree, and seldom differs."""
        usable = [action for action in actions.of(self.SCOPE) if self.label(action) and not self.why_not(action.id)]
        wanted = (width, self.palette, [(self.key(action.id), self.label(action)) for action in usable])
        if wanted != self._keys_written_for:
            self._keys_written_for = wanted
            self._keys_text = self._lay_out_keys(usable, width)
        return self._keys_text

    def _lay_out_keys(self, usable: list[actions.Action], width: int) -> Text:
        def item(action: actions.Action) -> Text:
            return joined(
                " ", (self.key(action.id), self.palette.style("accent", bold=True)), f" {self.label(action)} "
            )

        def place(action: actions.Action, column: int) -> Text:
            text = item(action)
            self._keys.targets.append((range(column, column + text.cell_len), partial(self.action_do, action.id)))
            return text

        self._keys.targets = []
        pinned = [action for action in usable if action.id in _ALWAYS_IN_THE_FOOTER]
        room = width - sum(item(action).cell_len for action in pinned)
        left = Text()
        for action in usable:
            if action in pinned or left.cell_len + item(action).cell_len > room:
                break
            left.append_text(place(action, left.cell_len))
        right = Text()
        for action in pinned:
            right.append_text(place(action, room + right.cell_len))
        return spread(left, right, width)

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

    def _move(self, lines: float, pages: int = 0) -> None:
        if isinstance(pane := self.focused, Lines):
            pane.move(int(lines) + pages * max(1, pane.room - 1))

    def do_down(self) -> None:
        self._move(1)

    def do_up(self) -> None:
        self._move(-1)

    def do_page_down(self) -> None:
        self._move(0, 1)

    def do_page_up(self) -> None:
        self._move(0, -1)

    def do_top(self) -> None:
        self._move(-1e9)

    def do_bottom(self) -> None:
        self._move(1e9)

    def do_next_pane(self) -> None:
        self.focus_next()

    def do_previous_pane(self) -> None:
        self.focus_previous()

    def do_back(self) -> None:
        if self.supervisor.has_screen_below:
            self.app.pop_screen()

    def do_quit(self) -> None:
        if self.supervisor.has_screen_below:
            self.app.pop_screen()
        else:
            self.app.exit()

    def do_help(self) -> None:
        from sssf.tui.screens.dialogs import Help

        self.app.push_screen(Help(self.SCOPE))

    def do_theme(self) -> None:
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

    def do_commands(self) -> None:
        from sssf.tui.screens.dialogs import Choose

        usable = [
            action for action in actions.of(self.SCOPE) if action.id != "commands" and not self.why_not(action.id)
        ]
        chooser = Choose("Actions", [(action.help, self.key(action.id), action.id) for action in usable])
        self.app.push_screen(chooser, lambda name: self.action_do(name) if name else None)

    def do_history(self) -> None:
        self.supervisor.open_history()

    def do_outbox(self) -> None:
        self.supervisor.open_outbox()
