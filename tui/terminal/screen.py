"""The screen of an interactive run: the agent's terminal, and beside or beneath it the run screen."""

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Container

from sssf.core.api.changes import Change
from sssf.core.api.runs import RunHandle
from sssf.core.api.text import count, visible
from sssf.core.base.protocol import terminal as wire
from sssf.core.base.protocol.activity import AgentActivity, Turn
from sssf.core.base.protocol.commands import Approve
from sssf.core.base.protocol.events import DecisionDue, Event, PhaseEnded, State
from sssf.core.base.protocol.interactive import DoubtChanged, ProgramExited, Remark, TerminalOpened
from sssf.core.base.protocol.report import Status
from sssf.tui import actions
from sssf.tui.screens.run.screen import RunScreen
from sssf.tui.terminal import wording
from sssf.tui.terminal.driver import key_events
from sssf.tui.terminal.outside import Outside
from sssf.tui.terminal.pane import TerminalPane
from sssf.tui.terminal.sequences import Kind, Piece
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.lines import joined, plain, spread

_SIDE_BY_SIDE = 120


class InteractiveScreen(RunScreen, inherit_bindings=False):
    """Textual's focus always stays in the review. Whether the agent has the keyboard is decided before it."""

    BINDINGS = actions.bindings(actions.RUN)
    CSS = """
    InteractiveScreen { layers: review agent; }
    InteractiveScreen #header { dock: none; }
    InteractiveScreen #feed { display: none; }
    InteractiveScreen.run #below { display: none; }
    InteractiveScreen.run.with-result #below { display: block; height: 3; min-height: 3; }
    #side { dock: left; width: 50%; height: 100%; border-right: solid $panel; }
    #agent { height: 1fr; }
    InteractiveScreen.solo #side { display: none; }
    InteractiveScreen.solo.typing #side { display: block; layer: agent; width: 100%; border: none; }
    InteractiveScreen.typing .pane:focus {
        border-top: solid $panel;
        border-title-color: $text-muted;
        border-title-style: none;
    }
    """

    def __init__(self, handle: RunHandle, hint: str = "") -> None:
        super().__init__(handle, hint)
        self.pane = TerminalPane(self._hear_terminal)
        self._line = Bar("line", self._write_line)
        self._doubt = Bar("doubt", self._write_doubt)
        self._doubt.display = False
        self._outside = Outside(self.supervisor.terminal_driver, self.pane.send)
        self._wants_solo = False
        self._was_reviewed = False
        self._is_focused = False

    def compose(self) -> ComposeResult:
        yield Container(self.pane, self._line, id="side")
        for widget in super().compose():
            yield widget
            if widget.id == "strip":
                yield self._doubt

    def on_mount(self) -> None:
        self._give_keyboard(to_agent=True)
        self.watch(self.app, "app_focus", self._mirror, init=False)
        # The agent starts when it has heard about the terminal, so the pane's size must have gone first.
        self.call_after_refresh(self._outside.open, self._tap)

    def on_unmount(self) -> None:
        self._outside.close(self._tap)

    def on_resize(self) -> None:
        self._lay_out()

    def on_screen_suspend(self) -> None:
        self._mirror()

    def on_screen_resume(self) -> None:
        self._mirror()

    @property
    def _is_solo(self) -> bool:
        """Whether only the one that has the keyboard is shown."""
        return self._wants_solo or self.app.size.width < _SIDE_BY_SIDE

    @property
    def room(self) -> int:
        return self.app.size.width if self._is_solo else self.app.size.width // 2

    def _lay_out(self) -> None:
        self.set_class(self._is_solo, "solo")
        self.set_class(self.pane.has_keyboard, "typing")
        self.fit()
        self.call_after_refresh(self._mirror)

    @property
    def _is_typing(self) -> bool:
        return self.pane.has_keyboard and self.is_active

    def _give_keyboard(self, to_agent: bool) -> None:
        if to_agent and self.maximized:
            self.minimize()
        self.pane.has_keyboard = to_agent
        self._lay_out()
        self._mirror()
        self.update_bars()

    def do_switch(self) -> None:
        self._give_keyboard(not self.pane.has_keyboard)

    def do_solo(self) -> None:
        self._wants_solo = not self._wants_solo
        self._give_keyboard(to_agent=self._wants_solo)

    def on_terminal_pane_clicked(self) -> None:
        self._give_keyboard(to_agent=True)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self.pane.has_keyboard and event.widget is not self._line:
            self._give_keyboard(to_agent=False)

    async def _tap(self, piece: Piece) -> None:
        if piece.kind is Kind.ANSWER:
            self._outside.hear(piece.text)
            self._mirror()
        elif piece.kind is Kind.PASTE and self._is_typing:
            self.pane.send(wire.Pasted(piece.text))
        elif piece.kind is Kind.PASTE:
            await self.app.on_event(events.Paste(piece.text))
        else:
            await self._route_key(piece.text)

    async def _route_key(self, text: str) -> None:
        keys = key_events(text)
        if self.is_active and any(map(self._is_switch, keys)):
            self.do_switch()
        elif self._is_typing:
            self.pane.send(wire.Typed(text))
        else:
            for key in keys:
                key.set_sender(self.app)
                await self.app.on_event(key)

    def _is_switch(self, key: events.Key) -> bool:
        return key.key in self.supervisor.preferences.keys["switch"]

    def on_key(self, event: events.Key) -> None:
        """For keys that come before the tap is in place, or from a driver that has none."""
        if self.pane.has_keyboard and not self._outside.is_tapped and not self._is_switch(event):
            event.stop()
            self.pane.send(wire.Typed(event.character or ("\r" if event.key == "enter" else "")))

    def _mirror(self) -> None:
        """Make the user's terminal stand in for the agent's while that has the keyboard."""
        frame, is_typing = self.pane.frame, self._is_typing
        cursor = frame.cursor if is_typing else None
        if cursor:
            self.app.cursor_position = place = self.pane.region.offset + (cursor.x, cursor.y)  # noqa: RUF005
            self._outside.move_cursor(place.x, place.y)
        self._outside.mirror(frame.key_flags if is_typing else None, cursor.shape if cursor else None)
        if (is_focused := is_typing and self.app.app_focus) != self._is_focused:
            self._is_focused = is_focused
            self.pane.send(wire.Focused(is_focused))

    def _hear_terminal(self, message: wire.Output) -> None:
        match message:
            case wire.Frame():
                self._mirror()
                self._line.update()
                self.supervisor.set_window_title(self.window_title())
            case wire.Effect("bell"):
                self.app.bell()
            case wire.Effect("notify", text):
                self.supervisor.alert(text)
            case wire.Effect("copy", text):
                self.app.copy_to_clipboard(text)
            case wire.Effect("progress", parameters):
                self._outside.show_progress(parameters)

    def window_title(self) -> str:
        ours, title = super().window_title(), self.pane.frame.title
        if not title or self.state.is_over:
            return ours
        has_news = self.state.open_breaches or self.state.tally.losses or self.state.due
        return f"{ours} · {title}" if has_news else title

    def _react(self, event: Event) -> None:
        super()._react(event)
        match event:
            case TerminalOpened(address=address):
                self.run_worker(self.pane.follow(address))
            case DoubtChanged(reason):
                self._doubt.display = bool(reason)
            case DecisionDue():
                self._was_reviewed = True
                self._give_keyboard(to_agent=False)
            case PhaseEnded(report) if report.status is Status.SUCCESS and not self.state.latest(ProgramExited):
                if not self.is_catching_up:
                    self.say("Accepted the work so far.")

    def catch_up(self) -> None:
        earlier = self.state.changes
        super().catch_up()
        if self.pane.has_keyboard and self.state.changes is not earlier:
            self._follow(earlier)

    def _follow(self, earlier: list[Change]) -> None:
        """Nobody is steering the review, so it shows the latest change. A breach is listed first, and so wins."""
        known = {change.key: change.deltas for change in earlier}
        for index, row in enumerate(self.files.rows):
            if isinstance(row, Change) and row.stands and known.get(row.key) != row.deltas:
                self.files.go_to(index)
                return

    def _end(self) -> None:
        if exited := self.state.latest(ProgramExited):
            lines = [visible(line) for line in exited.last_words.split("\n")]
            self.supervisor.farewell = "\n".join(lines) + "\n" if any(lines) else ""
        self._give_keyboard(to_agent=False)
        if self.state.report and not self._was_reviewed:
            self.supervisor.leave_run()
        else:
            super()._end()

    def _write_line(self, width: int) -> Text:
        state, style = self.state, self.palette.style
        name = wording.program(state)
        left = plain(f" {name} ", style("muted"))
        right = Text()
        if self.pane.has_keyboard:
            left = wording.keyboard_badge(name, self.palette)
            right = joined(" ", (self.key("switch"), style("accent", bold=True)), " review ")
        self._line.targets = [(range(width), self.do_switch)]
        alarms = wording.alarms(state, self.palette) if self._is_solo else Text()
        return spread(joined(left, alarms, " ", self._news()), right, width)

    def _news(self) -> Text:
        state, style = self.state, self.palette.style
        if scrolled := self.pane.frame.scrolled:
            return plain(f"scrolled back {count(scrolled, 'line')}", style("warning"))
        if not self._is_solo or state.state is State.PAUSED:
            return plain(wording.activity(state), style("muted"))
        if path := wording.first_alarm(state):
            return plain(path, style(bold=True))
        if self._said or state.snapshot:
            return self._write_status(0)[1:]
        changed = sum(change.stands for change in state.changes)
        return plain(f"{count(changed, 'change')} · {wording.activity(state)}", style("muted"))

    def _write_keys(self, width: int) -> Text:
        if self.pane.has_keyboard:
            self._keys.targets = []
            return plain(f" {self.key('switch')} or a click brings the keyboard here", self.palette.style("muted"))
        badge = wording.keyboard_badge("review", self.palette)
        keys = super()._write_keys(width - badge.cell_len)
        shift = badge.cell_len
        self._keys.targets = [(range(at.start + shift, at.stop + shift), act) for at, act in self._keys.targets]
        return joined(badge, keys)

    def _write_doubt(self, width: int) -> Text:
        return plain(f" {wording.doubt(self.state)}", self.palette.style("warning"))

    def advice(self) -> Text:
        advice = super().advice()
        if advice or self.pane.has_keyboard or self.why_not("approve"):
            return advice
        return plain(f"{self.key('approve')} accepts the work so far, and goes on.", self.palette.style("muted"))

    def label(self, action: actions.Action) -> str:
        match action.id:
            case "switch":
                return "agent"
            case "approve" if not self.state.due:
                return "accept"
        return super().label(action)

    def why_not(self, action: str) -> str:
        state = self.state
        is_alive = state.is_live and not state.latest(ProgramExited)
        match action:
            case "switch":
                return ""
            case "solo":
                return "the window is too narrow to show both" if self.app.size.width < _SIDE_BY_SIDE else ""
            case "approve" if is_alive:
                return self._why_not_accept()
            case "comment" | "send_back" if not is_alive:
                return f"{wording.program(state)} has exited"
            case "comment" | "send_back" if not state.latest(AgentActivity):
                return f"{wording.program(state)} has no hooks to be told through"
            case "comment":
                return ""
            case "send_back":
                return "" if self.comments else "each comment is sent as it is written"
        return super().why_not(action)

    def _why_not_accept(self) -> str:
        state = self.state
        if (activity := state.latest(AgentActivity)) and activity.turn is not Turn.IDLE:
            return f"{wording.program(state)} is in the middle of a turn"
        return self.handle.why_not(Approve, due=DecisionDue()) or ("" if state.changes else "nothing has changed")

    def comment_written(self) -> None:
        self.do_send_back()

    def do_send_back(self) -> None:
        comments, self.comments = tuple(self.comments), []
        told = f"{wording.program(self.state)} will be told before its next request."
        self.send(Remark(comments), lambda: self.say(told))
