"""An interactive agent's side of the run screen: its terminal, the line below it, and who has the keyboard."""

import time
from functools import partial

from rich.text import Text
from textual import events, on
from textual.containers import Container

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.protocol import terminal as wire
from sssf.core.base.protocol.activity import AgentActivity, Turn
from sssf.core.base.protocol.commands import Approve
from sssf.core.base.protocol.events import AuthorsKnown, DecisionDue, Event, PhaseEnded, State
from sssf.core.base.protocol.interactive import ProgramExited, TerminalOpened
from sssf.core.base.protocol.report import Status
from sssf.core.base.text import count, visible
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, first_of, needs
from sssf.tui.screens.run.commands import RunCommands
from sssf.tui.screens.run.wording import window_title
from sssf.tui.terminal import wording
from sssf.tui.terminal.driver import key_events
from sssf.tui.terminal.layout import SIDE_BY_SIDE
from sssf.tui.terminal.outside import Outside, copy_locally
from sssf.tui.terminal.pane import TerminalPane
from sssf.tui.terminal.rhythm import Rhythm
from sssf.tui.terminal.sequences import Piece, SequenceKind
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import joined, plain, spread


class AgentPanel(Container):
    """Textual's focus always stays in the review. Keys for the agent are taken before Textual sees them.

    `warning` is a line for the screen to place above the review.
    """

    def __init__(self, screen: ActionScreen, handle: RunHandle, commands: RunCommands) -> None:
        self.pane = TerminalPane(self._hear_terminal)
        self.line = Bar("line", self._write_line)
        super().__init__(self.pane, self.line, id="side")
        self._screen = screen
        self._handle = handle
        self._state = handle.state
        self._commands = commands
        self.warning = Bar("doubt", self._write_warning)
        self.warning.display = False
        self.rhythm = Rhythm()
        self._outside = Outside(screen.supervisor.terminal_driver, self.pane.send)
        self._wants_solo = False
        self._agent_thinks_it_is_focused = False

    def open(self) -> None:
        """Call when the screen is mounted."""
        self._screen.add_class("interactive")
        self.give_keyboard(to_agent=True)
        self.watch(self.app, "app_focus", self.mirror, init=False)
        # The agent starts when it has heard about the terminal, so the pane's size must have gone first.
        self._screen.call_after_refresh(self._outside.open, self._take_input)

    def on_unmount(self) -> None:
        self._outside.close(self._take_input)

    def handlers(self, usual: Handlers) -> Handlers:
        """The handlers that differ from the `usual` ones of a run with no terminal."""
        approve = usual["approve"]
        is_wide = needs(lambda: self.app.size.width >= SIDE_BY_SIDE, "the window is too narrow to show both")
        return {
            "switch": Handler(self._switch),
            "solo": Handler(self._toggle_solo, is_wide),
            "approve": approve._replace(
                why_not=lambda: self._why_not_accept() if self._is_alive else approve.why_not(),
                label=lambda: "accept",
            ),
            "fail": usual["fail"]._replace(label=lambda: ""),
            "comment": Handler(partial(self._commands.write_comment, self._send_comment), self._why_not_comment),
            "send_back": Handler(
                self._send_comment, first_of(self._why_not_comment, lambda: "each comment is sent as it is written")
            ),
        }

    @property
    def _program(self) -> str:
        return wording.program(self._state)

    @property
    def _is_alive(self) -> bool:
        return self._state.is_live and not self._state.latest(ProgramExited) and not self._state.due

    def _why_not_accept(self) -> str:
        if (activity := self._state.latest(AgentActivity)) and activity.turn is not Turn.IDLE:
            return f"{self._program} is in the middle of a turn"
        return self._handle.why_not(Approve, due=DecisionDue()) or (
            "" if self._state.changes else "nothing has changed"
        )

    def _why_not_comment(self) -> str:
        if not self._is_alive:
            return f"{self._program} has exited"
        return "" if self._state.latest(AgentActivity) else f"{self._program} has no hooks to be told through"

    def _send_comment(self) -> None:
        self._commands.tell_the_agent(self._program)

    @property
    def has_keyboard(self) -> bool:
        return self.pane.has_keyboard

    @property
    def is_solo(self) -> bool:
        """Whether only the side that has the keyboard is shown."""
        return self._wants_solo or self.app.size.width < SIDE_BY_SIDE

    @property
    def _is_typing(self) -> bool:
        return self.has_keyboard and self._screen.is_active

    def lay_out(self) -> None:
        self._screen.set_class(self.is_solo, "solo")
        self._screen.set_class(self.has_keyboard, "typing")
        self._screen.call_after_refresh(self.mirror)

    def give_keyboard(self, to_agent: bool) -> None:
        if to_agent and self._screen.maximized:
            self._screen.minimize()
        self.pane.has_keyboard = to_agent
        self._screen.fit()
        self.mirror()
        self._screen.update_bars()

    def _switch(self) -> None:
        self.give_keyboard(not self.has_keyboard)

    def _toggle_solo(self) -> None:
        self._wants_solo = not self._wants_solo
        self.give_keyboard(to_agent=self._wants_solo)

    @on(TerminalPane.Clicked)
    def _take_the_keyboard(self) -> None:
        self.give_keyboard(to_agent=True)

    async def _take_input(self, piece: Piece) -> None:
        if piece.kind is SequenceKind.ANSWER:
            self._outside.hear(piece.text)
            self.mirror()
        elif piece.kind is SequenceKind.PASTE and self._is_typing:
            self.pane.send(wire.Pasted(piece.text))
        elif piece.kind is SequenceKind.PASTE:
            await self.app.on_event(events.Paste(piece.text))
        else:
            await self._route_key(piece.text)

    async def _route_key(self, text: str) -> None:
        keys = key_events(text)
        if self._screen.is_active and any(map(self._is_switch, keys)):
            self._switch()
        elif self._is_typing:
            self.pane.send(wire.Typed(text))
            self.rhythm.note_key(time.monotonic())
        else:
            for key in keys:
                key.set_sender(self.app)
                await self.app.on_event(key)

    def _is_switch(self, key: events.Key) -> bool:
        return key.key in self._screen.supervisor.preferences.keys["switch"]

    def take_untapped(self, key: events.Key) -> None:
        """Pass on a key from a driver that has no tap."""
        if self.has_keyboard and not self._outside.is_tapped and not self._is_switch(key):
            key.stop()
            self.pane.send(wire.Typed(key.character or ("\r" if key.key == "enter" else "")))

    def mirror(self) -> None:
        """Give the user's terminal the agent's cursor and key protocol, while the agent has the keyboard."""
        frame, is_typing = self.pane.frame, self._is_typing
        cursor = frame.cursor if is_typing else None
        if cursor:
            self.app.cursor_position = place = self.pane.region.offset + (cursor.x, cursor.y)  # noqa: RUF005
            self._outside.move_cursor(place.x, place.y)
        self._outside.mirror(frame.key_flags if is_typing else None, cursor.shape if cursor else None)
        if (is_focused := is_typing and self.app.app_focus) != self._agent_thinks_it_is_focused:
            self._agent_thinks_it_is_focused = is_focused
            self.pane.send(wire.Focused(is_focused))

    def _hear_terminal(self, message: wire.Output) -> None:
        match message:
            case wire.Frame():
                self.mirror()
                self.line.update()
                self._screen.supervisor.set_window_title(self.window_title)
            case wire.Effect("bell"):
                self.app.bell()
            case wire.Effect("notify", text):
                self._screen.supervisor.alert(text)
            case wire.Effect("copy", text):
                self.app.copy_to_clipboard(text)
                copy_locally(text)
            case wire.Effect("progress", parameters):
                self._outside.show_progress(parameters)

    @property
    def window_title(self) -> str:
        state = self._state
        ours, title = window_title(state), self.pane.frame.title
        if not title or state.is_over:
            return ours
        return f"{ours} · {title}" if state.open_breaches or state.tally.losses or state.due else title

    def react(self, event: Event, is_past: bool) -> None:
        match event:
            case TerminalOpened(address=address):
                self.run_worker(self.pane.follow(address))
            case AuthorsKnown():
                self.warning.display = bool(wording.doubt(self._state))
            case DecisionDue():
                self.give_keyboard(to_agent=False)
            case PhaseEnded(report) if report.status is Status.SUCCESS and not self._state.latest(ProgramExited):
                if not is_past:
                    self._screen.say("Accepted the work so far.")

    def end(self) -> None:
        """What the program left on its terminal is printed once the app has closed."""
        if exited := self._state.latest(ProgramExited):
            lines = [visible(line) for line in exited.last_words.split("\n")]
            self._screen.supervisor.farewell = "\n".join(lines) + "\n" if any(lines) else ""
        self.give_keyboard(to_agent=False)

    def _write_line(self, width: int) -> Text:
        palette = self._screen.palette
        left = plain(f" {self._program} ", palette.style("muted"))
        right = Text()
        if self.has_keyboard:
            left = wording.keyboard_badge(self._program, palette)
            right = joined(" ", (self._screen.key("switch"), palette.style("accent", bold=True)), " review ")
        self.line.targets = [(range(width), self._switch)]
        alarms = wording.alarms(self._state, palette) if self.is_solo else Text()
        return spread(joined(left, alarms, " ", self._news()), right, width)

    def _news(self) -> Text:
        state, style = self._state, self._screen.palette.style
        if scrolled := self.pane.frame.scrolled:
            return plain(f"scrolled back {count(scrolled, 'line')}", style("warning"))
        if not self.is_solo or state.state is State.PAUSED:
            return plain(wording.activity(state), style("muted"))
        if path := wording.first_alarm(state):
            return plain(path, style(bold=True))
        if self._screen.status.news or state.snapshot:
            return self._screen.status.text()
        changed = sum(change.stands for change in state.changes)
        return plain(f"{count(changed, 'change')} · {wording.activity(state)}", style("muted"))

    def _write_warning(self, width: int) -> Text:
        return plain(f" {wording.doubt(self._state)}", self._screen.palette.style("warning"))

    def footer_prefix(self) -> Text:
        screen = self._screen
        if self.has_keyboard:
            return plain(f" {screen.key('switch')} or a click brings the keyboard here", screen.palette.style("muted"))
        return wording.keyboard_badge("review", screen.palette)

    def advice(self) -> Text:
        screen = self._screen
        if self.has_keyboard or screen.handlers["approve"].why_not():
            return Text()
        return plain(f"{screen.key('approve')} accepts the work so far, and goes on.", screen.palette.style("muted"))
