"""The app: its stack of screens, and the run that it shows. Each screen is imported when it is first opened."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from textual import on
from textual.message import Message
from textual.screen import Screen

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.errors import EXPECTED, explain
from sssf.core.base.protocol.requests import Interactive, RunRequest
from sssf.tui.screens.base import ActionScreen
from sssf.tui.shell import Shell
from sssf.tui.terminal.driver import InputTapped, TappedDriver

if TYPE_CHECKING:
    from sssf.core.api.live import LiveRun
    from sssf.core.config.loading import Config


class Signalled(Message):
    """A signal has asked the app to close."""


class Supervisor(Shell, inherit_bindings=False):
    CSS_PATH = "app.tcss"

    def __init__(self, config: "Config | None", first: Callable[["Supervisor"], object]) -> None:
        """`first` opens the first screen."""
        super().__init__(TappedDriver)
        self.config = config
        # Where the config is, for when it was not given.
        self._checkout: tuple[Path, Path | None] | None = None
        self._first = first
        self._run_screen: Screen[None] | None = None

    def on_mount(self) -> None:
        self._first(self)
        if not self._run_screen:
            self._hold_input(False)

    def _hold_input(self, held: bool) -> None:
        if isinstance(self.terminal_driver, TappedDriver):
            self.terminal_driver.holds_input = held

    @on(InputTapped)
    async def _pass_on_input(self, tapped: InputTapped) -> None:
        await tapped.tap(tapped.piece)

    @on(Signalled)
    def _close(self) -> None:
        self.exit()

    def start(self, request: RunRequest) -> None:
        if not self.handle:
            self.show_run(RunHandle.start(request, attended=True))

    def attach(self, run: "LiveRun") -> None:
        if not self.handle:
            self.show_run(RunHandle.attach(run.card))

    def show_run(self, handle: RunHandle, hint: str = "") -> None:
        from sssf.tui.screens.run.screen import RunScreen

        self.handle = handle
        handle.begin()
        # What is typed ahead is meant for the agent, whose pane takes it once it is open. The review would act on it.
        self._hold_input(handle.kind == Interactive.__name__)
        self._run_screen = RunScreen(handle, hint)
        self.push_screen(self._run_screen)

    def leave_run(self) -> None:
        if self._is_first(self._run_screen):
            self.exit()
            return
        self._drop_run()
        while self.has_screen_below:
            self.pop_screen()

    def run_aborted(self, handle: RunHandle) -> None:
        assert handle.state.aborted
        if self._is_first(self._run_screen):
            self.exit()
            return
        self._drop_run()
        self._complain(handle.state.aborted.message)

    def _is_first(self, screen: Screen[None] | None) -> bool:
        return self.screen_stack[1] is screen

    def _drop_run(self) -> None:
        if self.handle:
            self.handle.close()
        while self._run_screen in self.screen_stack:
            self.pop_screen()
        self.handle = None
        self._run_screen = None
        self._hold_input(False)

    def _complain(self, text: str) -> None:
        if isinstance(self.screen, ActionScreen):
            self.screen.say(text, "warning")

    def _checkout_of_the_run(self) -> tuple[Path, Path | None] | None:
        if self.config or not self.handle or not self.handle.state.root:
            return None
        file = self.handle.state.config_file
        return Path(self.handle.state.root), Path(file) if file else None

    def open_board(self, root: Path, config_file: Path | None = None) -> None:
        """The config is read only when it is needed, since a live run's agent may have broken it."""
        from sssf.tui.screens.board.screen import BoardScreen

        self._checkout = (root, config_file)
        self.push_screen(BoardScreen(root))

    def _open(self, screen_for: Callable[["Config"], Screen[None]]) -> None:
        from sssf.core.config.loading import Config

        try:
            if checkout := self._checkout or self._checkout_of_the_run():
                self.config = Config.load(*checkout)
            if self.config:
                self.push_screen(screen_for(self.config))
        except EXPECTED as error:
            self._complain(explain(error))

    def open_history(self) -> None:
        """It is most wanted just when an agent has broken something, so it does without the config if it must."""
        from sssf.core.api.history import Past
        from sssf.core.config.loading import Config
        from sssf.tui.screens.history.screen import HistoryScreen

        past = Past.of(self.config) if self.config else None
        if checkout := self._checkout or self._checkout_of_the_run():
            try:
                past = Past.of(Config.load(*checkout))
            except EXPECTED:
                past = Past(checkout[0])
        if past:
            self.config = past.config
            self.push_screen(HistoryScreen(past))

    def open_timeline(self, root: Path, run: str, path: str = "") -> None:
        from sssf.tui.screens.timeline import TimelineScreen

        self.push_screen(TimelineScreen(root, run, path))

    def open_outbox(self) -> None:
        from sssf.tui.screens.outbox import OutboxScreen

        self._open(OutboxScreen)

    def open_start(self) -> None:
        from sssf.tui.screens.start import StartScreen

        self._open(StartScreen)
