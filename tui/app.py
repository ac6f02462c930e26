"""The app: it owns the theme, the alerts and the stack of screens."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.app import App
from textual.screen import ModalScreen

from sssf.core.errors import EXPECTED, explain
from sssf.core.text import visible
from sssf.tui.actions import ACTIONS
from sssf.tui.palette import NO_COLOUR
from sssf.tui.preferences import Preferences
from sssf.tui.screens.base import ActionScreen

if TYPE_CHECKING:
    from sssf.core.config.loading import Config
    from sssf.core.engine.run import Job
    from sssf.tui.session import Session

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class Supervisor(App[None], inherit_bindings=False):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, config: "Config | None", first: Callable[["Supervisor"], object]) -> None:
        """`first` opens the first screen."""
        # With this, Textual answers NO_COLOR with no colours at all, not with greys.
        super().__init__(ansi_color=NO_COLOUR or None)
        self.config, self._first = config, first
        self.session: Session | None = None
        self.preferences = Preferences.load()
        self.window_title = ""
        self.editing = False
        self.crash: Exception | None = None
        self.animation_level = "none"
        self._use_theme(self.preferences.theme)

    def on_mount(self) -> None:
        keys = self.preferences.keys
        self.set_keymap({action.id: ",".join(keys[action.id]) for action in ACTIONS if keys[action.id] != action.keys})
        self._write(_SAVE_TITLE)
        self._first(self)

    def on_unmount(self) -> None:
        self._write(_RESTORE_TITLE)

    def _fatal_error(self) -> None:
        """Textual's own report loads more code before it closes, and hangs if an agent has removed that code."""
        self.crash = self._exception
        self._close_messages_no_wait()

    def start(self, job: "Job", hint: str = "") -> None:
        from sssf.tui.screens.run.screen import RunScreen
        from sssf.tui.session import Session

        if not self.session:
            self.session = Session(job)
            screen = RunScreen(self.session, hint)
            self.switch_screen(screen) if len(self.screen_stack) > 1 else self.push_screen(screen)

    @property
    def has_screen_below(self) -> bool:
        return len(self.screen_stack) > 2

    def close_dialogs(self) -> None:
        while isinstance(self.screen, ModalScreen):
            self.pop_screen()

    def _use_theme(self, name: str) -> None:
        self.palette = self.preferences.palette(name)
        self.register_theme(theme := self.palette.textual())
        self.theme = theme.name

    def choose_theme(self, name: str) -> None:
        try:
            self._use_theme(name)
            self.preferences.remember(name)
        except EXPECTED as error:
            if isinstance(self.screen, ActionScreen):
                self.screen.say(explain(error), "warning")
        for widget in (widget for screen in self.screen_stack for widget in screen.query(".pane, .bar")):
            getattr(widget, "rewrite", widget.refresh)()

    def _write(self, sequence: str) -> None:
        if self._driver:
            self._driver.write(sequence)

    def set_window_title(self, text: str) -> None:
        if text != self.window_title:
            self.window_title = text
            self._write(f"\x1b]2;sssf: {visible(text)}\x07")

    def alert(self, text: str) -> None:
        """A bell, and a desktop notification in the form that this terminal knows."""
        self.bell()
        term, text = os.environ.get("TERM", ""), visible(text)
        is_777 = "VTE_VERSION" in os.environ or term.startswith(("foot", "rxvt"))
        self._write(f"\x1b]777;notify;sssf;{text}\x07" if is_777 else f"\x1b]9;sssf: {text}\x07")
