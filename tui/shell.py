"""What screens and widgets may ask of the app. It knows no screen, so all of them can import it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, cast

from textual.driver import Driver
from textual.message_pump import MessagePump
from textual.screen import ModalScreen

from sssf.core.base.text import visible
from sssf.tui.actions import ACTIONS
from sssf.tui.palette import NO_COLOUR
from sssf.tui.preferences import Preferences
from sssf.tui.textual_private import PrivateApp

if TYPE_CHECKING:
    from sssf.core.api.host.handle import RunHandle
    from sssf.core.api.live import LiveRun
    from sssf.core.base.protocol.requests import RunRequest
    from sssf.core.config.loading import Config

_SAVE_TITLE = "\x1b[22;0t"
_RESTORE_TITLE = "\x1b[23;0t"


class Shell(PrivateApp, inherit_bindings=False):
    """It owns the theme and the alerts. `Supervisor` adds the ways from one screen to another."""

    ENABLE_COMMAND_PALETTE = False

    def __init__(self, driver_class: type[Driver] | None = None) -> None:
        # With this, Textual answers NO_COLOR with no colours at all, not with greys.
        super().__init__(driver_class=driver_class, ansi_color=NO_COLOUR or None)
        self.preferences = Preferences.load()
        self.window_title = ""
        self.config: Config | None = None
        # The run on the screen. It stays set if the app closes from there.
        self.handle: RunHandle | None = None
        self.editing = False
        # Printed once the app has closed.
        self.farewell = ""
        self.animation_level = "none"
        self._use_theme(self.preferences.theme)

    def on_mount(self) -> None:
        keys = self.preferences.keys
        self.set_keymap({action.id: ",".join(keys[action.id]) for action in ACTIONS if keys[action.id] != action.keys})
        self._write(_SAVE_TITLE)

    def on_unmount(self) -> None:
        self._write(_RESTORE_TITLE)

    def start(self, request: "RunRequest") -> None:
        raise NotImplementedError

    def attach(self, run: "LiveRun") -> None:
        raise NotImplementedError

    def leave_run(self) -> None:
        """Back to the board if the run was opened from there, or else out of the app. A live run goes on."""
        raise NotImplementedError

    def run_aborted(self, handle: "RunHandle") -> None:
        raise NotImplementedError

    def open_history(self) -> None:
        raise NotImplementedError

    def open_timeline(self, root: Path, run: str, path: str = "") -> None:
        raise NotImplementedError

    def open_outbox(self) -> None:
        raise NotImplementedError

    def open_start(self) -> None:
        raise NotImplementedError

    @property
    def has_screen_below(self) -> bool:
        return len(self.screen_stack) > 2

    def close_dialogs(self) -> None:
        while isinstance(self.screen, ModalScreen):
            self.pop_screen()

    def _use_theme(self, name: str) -> None:
        self.palette = self.preferences.palette(name)
        theme = self.palette.textual()
        self.register_theme(theme)
        self.theme = theme.name

    def choose_theme(self, name: str) -> None:
        self._use_theme(name)
        for screen in self.screen_stack:
            for widget in screen.query(".pane, .bar"):
                getattr(widget, "rewrite", widget.refresh)()
        self.preferences.remember(name)

    def _write(self, sequence: str) -> None:
        if self.terminal_driver:
            self.terminal_driver.write(sequence)

    def set_window_title(self, text: str) -> None:
        if text != self.window_title:
            self.window_title = text
            self._write(f"\x1b]2;sssf: {visible(text)}\x07")

    def alert(self, text: str) -> None:
        """A bell, and a desktop notification in the form that this terminal knows."""
        self.bell()
        if "VTE_VERSION" in os.environ or os.environ.get("TERM", "").startswith(("foot", "rxvt")):
            self._write(f"\x1b]777;notify;sssf;{visible(text)}\x07")
        else:
            self._write(f"\x1b]9;sssf: {visible(text)}\x07")


def shell_of(node: MessagePump) -> Shell:
    return cast(Shell, node.app)
