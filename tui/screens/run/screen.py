"""The run screen. It follows a run's events, and puts together the changes, the feed and an agent's terminal."""

import time
from typing import TYPE_CHECKING

from rich.text import Text
from textual import events as terminal_events
from textual import on
from textual.app import ComposeResult
from textual.containers import Container
from textual.message import Message

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.protocol import events
from sssf.core.base.protocol.commands import Order, Refused
from sssf.core.base.protocol.requests import Interactive
from sssf.tui import actions
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, first_of, needs
from sssf.tui.screens.run import wording
from sssf.tui.screens.run.changes import ChangeBrowser
from sssf.tui.screens.run.commands import CommandAnswered, CommentsSent, RunCommands
from sssf.tui.screens.run.origins import HunkOrigins
from sssf.tui.screens.run.review import ReviewAids
from sssf.tui.screens.run.summary import SummaryScreen
from sssf.tui.screens.run.wording import Stretch
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.footer import ShownKey
from sssf.tui.widgets.lines import Lines, plain
from sssf.tui.widgets.prose import Feed, Page

if TYPE_CHECKING:
    from sssf.tui.screens.run.agent import AgentPanel

# The prefix and colour of each kind of thing that an agent does.
_FEED = {
    "text": ("", "text"),
    "tool": ("▸ ", "accent"),
    "command": ("$ ", "accent"),
    "failed": ("  ✗ ", "warning"),
    "error": ("! ", "warning"),
}
# A file that is being rewritten is empty for a moment, and that must not ring the bell.
_LOSS_LASTS = 1.0
# Events that are taken in within this many seconds call for no rest.
_LIGHT_BATCH = 0.01
# Nobody reads a list that grows by many rows at a time, and painting it would delay their keys.
_FEW_ROWS = 3
_REST_FOR_A_ROW = 0.02
_REST_IN_A_FLOOD = 0.25


class EventsArrived(Message, bubble=False):
    pass


class RunScreen(ActionScreen, inherit_bindings=False):
    """`agent` is the terminal of an interactive run."""

    SCOPE = actions.RUN
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, handle: RunHandle, hint: str = "") -> None:
        super().__init__()
        self.handle = handle
        self.state = handle.state
        self.browser = ChangeBrowser(self, handle)
        self.commands = RunCommands(self, handle, self.browser)
        self._aids = ReviewAids(self, handle, self.browser, self.commands)
        self._origins = HunkOrigins(self, self.state, self.browser.panel.view)
        self.result = Page("result", "Result")
        self.feed = Feed("feed", "Output", "No output yet.")
        self.agent: AgentPanel | None = None
        if handle.kind == Interactive.__name__:
            from sssf.tui.screens.run import agent

            self.agent = agent.AgentPanel(self, handle, self.commands)
        # While the run's past is being taken in, nothing rings or is announced.
        self._is_catching_up = handle.is_attached_late
        self._hint = hint
        # Until the next key, word that a review has begun comes before a hunk's origin.
        self._is_review_new = False
        self._is_quitting = False
        self._has_ended = False
        self._losses = 0
        self._rest_until = 0.0

    def compose(self) -> ComposeResult:
        if self.agent:
            yield self.agent
        yield Bar("header", lambda width: wording.header(self.state, self.palette, width))
        yield Bar("strip", lambda width: wording.strip(self.state, self.palette, width))
        yield self._aids.bar
        if self.agent:
            yield self.agent.warning
        yield self.browser.panel
        yield Container(self.feed, self.result, id="below")
        yield from self.footer()

    def on_mount(self) -> None:
        self.add_class("run")
        self.browser.files.focus()
        self.result.display = False
        self.watch(self.browser.files, "scroll_y", self.browser.count_lines, init=False)
        self.set_interval(1, self.update_bars)
        self.call_after_refresh(self.handle.on_events, lambda: self.post_message(EventsArrived()))
        if self.agent:
            self.agent.open()

    def own_handlers(self) -> Handlers:
        can_detach = first_of(
            needs(lambda: not self.handle.is_tied, "this run ends with the app"),
            needs(lambda: not self.state.is_over, "the run is over"),
        )
        lacks_a_terminal = Handler(lambda: None, lambda: "this run's agent has no screen of its own")
        handlers = self.browser.handlers(self._leave) | self.commands.handlers() | self._aids.handlers()
        handlers |= {
            "detach": Handler(
                self.supervisor.leave_run, can_detach, lambda: "board" if self.was_opened_from_another else None
            ),
            "quit": Handler(self._quit, label=lambda: "back" if self.was_opened_from_another else None),
            "switch": lacks_a_terminal,
            "solo": lacks_a_terminal,
        }
        return handlers | self.agent.handlers(handlers) if self.agent else handlers

    @property
    def is_steady(self) -> bool:
        """Whether nothing has moved too recently for a key to be meant for it."""
        steady_at = max(self.browser.seen.steady_at, self.browser.selected_row.steady_at)
        return self.background.is_idle and time.monotonic() >= steady_at

    @property
    def room(self) -> int:
        return self.app.size.width // 2 if self.agent and not self.agent.is_solo else self.app.size.width

    def advice(self) -> Text:
        has_news = self.state.open_breaches or self.state.tally.losses or self._is_review_new
        if (origin := self._origins.words(self.room - 2)) and not has_news:
            return plain(origin, self.palette.style("muted"))
        can_quit = not (self.agent and self.agent.has_keyboard)
        advice = wording.advice(self.state, self.palette, self.key, self._hint, can_quit)
        return self.agent.advice() if self.agent and not advice else advice

    def action_do(self, action: str) -> None:
        self._is_review_new = False
        super().action_do(action)

    def footer_keys(self) -> tuple[Text, list[ShownKey]]:
        if self.agent and self.agent.has_keyboard:
            return self.agent.footer_prefix(), []
        prefix, keys = super().footer_keys()
        return self.agent.footer_prefix() if self.agent else prefix, keys

    @on(Lines.Moved)
    def _cursor_moved(self, moved: Lines.Moved) -> None:
        self.browser.cursor_moved(moved.pane)
        self.update_bars()

    @on(CommandAnswered)
    def _command_answered(self, answered: CommandAnswered) -> None:
        if not self.is_attached:
            return
        self._take_events()
        if isinstance(answered.reply, Refused) and not self.state.is_over:
            self.say(answered.reply.reason, "refusal")
        elif answered.when_done:
            answered.when_done()

    @on(CommentsSent)
    def _show_comments(self, sent: CommentsSent) -> None:
        for comment in sent.comments:
            place = f"{comment.path}:{comment.line}" if comment.line else comment.path
            self.feed.add(f"✎ {place}: {comment.text}", "warning")

    @on(EventsArrived)
    def _take_events_or_rest(self) -> None:
        """After a heavy batch it rests, so that keys are served in between."""
        began = time.monotonic()
        for_typing = self.agent.rhythm.time_to_wait(began) if self.agent else 0
        if (rest := max(self._rest_until - began, for_typing)) > 0.002:
            self.set_timer(rest, self._take_events_or_rest)
        elif self.is_attached:
            listed = len(self.state.changes)
            self._take_events()
            came_or_went = abs(len(self.state.changes) - listed)
            for_work = 4 * (time.monotonic() - began - _LIGHT_BATCH)
            for_rows = min(_REST_FOR_A_ROW * (came_or_went - _FEW_ROWS), _REST_IN_A_FLOOD)
            self._rest_until = time.monotonic() + max(for_work, for_rows)

    def _take_events(self) -> None:
        state = self.state
        changes = state.changes
        due = state.due
        for event in self.handle.take():
            self._react(event)
            if self.agent:
                self.agent.react(event, self._is_catching_up)
        self.feed.settle()
        review_began = state.due is not None and state.due is not due
        if review_began and not state.watching:
            self.status.clear_refusal()
            self._is_review_new = True
        if review_began or state.changes is not changes:
            to_the_top = review_began and not self.browser.has_moved_cursor and not state.watching
            self.browser.relist(to_the_top, during_review=state.due is not None and not review_began)
        self._show_state()
        self._notice_losses()
        if state.run_id:
            self._is_catching_up = False
        if state.is_over and not self._has_ended:
            self._has_ended = True
            self._end()
        # Nobody is moving about in the review, so it shows the latest change.
        if self.agent and self.agent.has_keyboard and state.changes is not changes:
            self.browser.go_to_newest(changes)

    def _react(self, event: events.Event) -> None:
        match event:
            case events.OutputArrived(text, is_error):
                self.feed.stream(text, is_error)
            case events.AgentActed(kind, text):
                prefix, ink = _FEED.get(kind, _FEED["error"])
                self.feed.add(prefix + text, ink)
            case events.PhaseStarted():
                self.browser.start_phase()
                self.remove_class("with-output")
                self.set_class(event.watching, "watching")
                self.browser.files.marks_unsure = not event.watching
                if self.state.steps:
                    self.feed.add(f"── {event.name} ──", "muted")
            case events.RoundBegan() if self.browser.stretch is Stretch.ROUND:
                self.browser.relist()
            case events.PhaseEnded():
                self.feed.end_lines()
            case events.Noticed(text, level):
                if level == "warning":
                    self.feed.add(f"! {text}", "warning")
                if not self._is_catching_up:
                    self.say(text, level)
            case events.BreachDetected(changes):
                self.status.make_way_for_advice()
                others = f" and {len(changes) - 1} more" if len(changes) > 1 else ""
                self._alert(f"Breach: {changes[0].path}{others}")
            case events.DecisionDue() if self.state.phase and not self.state.watching:
                self.feed.end_lines()
                if event.envelope:
                    self.feed.drop_final_json()
                self.result.show(lambda width: wording.result(event, self.state.harm, self.palette))
                self._alert(f"{self.state.phase.started.name} needs your decision")
            case events.HarmKnown():
                self.result.rewrite()

    def _alert(self, text: str) -> None:
        if not self._is_catching_up:
            self.supervisor.alert(text)

    def _notice_losses(self) -> None:
        known = self._losses
        self._losses = self.state.tally.losses

        def ring_if_it_lasted() -> None:
            if self.state.is_live and self.state.tally.losses > known:
                self._alert(f"LOST: {self.state.tally.lost}")

        if self._losses > known and not self._is_catching_up:
            self.set_timer(_LOSS_LASTS, ring_if_it_lasted)

    def _show_state(self) -> None:
        self._aids.refresh()
        self.result.display = wording.has_result(self.state.due, self.state.harm)
        self.set_class(self.result.display, "with-result")
        self.set_class(not self.feed.length, "silent")
        if self.focused is None or not self.focused.display:
            self.browser.files.focus()
        self.supervisor.set_window_title(self.agent.window_title if self.agent else wording.window_title(self.state))
        self.update_bars()

    def _end(self) -> None:
        if self.agent:
            self.agent.end()
        if not (report := self.state.report):
            self.supervisor.run_aborted(self.handle)
        elif self._is_quitting or self.agent:
            self.supervisor.leave_run()
        else:
            self.browser.stretch = Stretch.RUN
            self.browser.relist()
            self.supervisor.close_dialogs()
            self._alert(f"Run {report.run_id}: {wording.window_title(self.state)}")
            self.app.push_screen(SummaryScreen(self.state))

    def _leave(self) -> None:
        if self.state.report:
            self.app.push_screen(SummaryScreen(self.state))
        elif self.supervisor.has_screen_below:
            self.supervisor.leave_run()

    def _quit(self) -> None:
        from sssf.tui.screens.dialogs import Quit

        state = self.state
        is_settled = self.agent and state.due and not (state.open_breaches or state.tally.losses)
        if state.is_over or not state.phases or is_settled:
            self._quit_as_chosen("end")
        else:
            dialog = Quit(*wording.about_quitting(state), can_detach=not self.handle.is_tied)
            self.app.push_screen(dialog, self._quit_as_chosen)

    def _quit_as_chosen(self, choice: str | None) -> None:
        if choice == "detach" or (choice and self.state.is_over):
            self.supervisor.leave_run()
        elif choice:
            self._is_quitting = True
            self.commands.send(Order.STOP)
            self.say("Stopping…")

    def fit(self) -> None:
        super().fit()
        if self.agent:
            self.agent.lay_out()

    @on(terminal_events.ScreenSuspend)
    @on(terminal_events.ScreenResume)
    def _hand_over_the_terminal(self) -> None:
        if self.agent:
            self.agent.mirror()

    def on_mouse_down(self, event: terminal_events.MouseDown) -> None:
        if self.agent and self.agent.has_keyboard and event.widget is not self.agent.line:
            self.agent.give_keyboard(to_agent=False)

    def on_key(self, event: terminal_events.Key) -> None:
        if self.agent:
            self.agent.take_untapped(event)
