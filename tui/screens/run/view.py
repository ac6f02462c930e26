"""What the run screen shows: a run's events as a list, a diff and a feed."""

import time
from collections.abc import Hashable
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.events import Callback

from sssf.core.api.changes import Change
from sssf.core.api.runs import RunHandle
from sssf.core.api.text import count
from sssf.core.base.protocol import events
from sssf.core.base.protocol.commands import Comment
from sssf.core.base.protocol.run_state import since_round, whole_run
from sssf.tui.background import Background
from sssf.tui.screens.diffs import ChangeDocument, DiffScreen, document_of
from sssf.tui.screens.run import wording
from sssf.tui.screens.run.sightings import Selection, Sightings
from sssf.tui.screens.run.summary import SummaryScreen
from sssf.tui.screens.run.wording import Span
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.diffview import Document
from sssf.tui.widgets.files import FOLD_FROM, Counts, FileList, Fold, Row, changes_in, counted, rows_of
from sssf.tui.widgets.lines import Lines
from sssf.tui.widgets.prose import Feed, Page

# Each kind of act's prefix and colour.
_FEED = {
    "text": ("", "text"),
    "tool": ("▸ ", "accent"),
    "command": ("$ ", "accent"),
    "failed": ("  ✗ ", "warning"),
    "error": ("! ", "warning"),
}
# A file that is being rewritten is empty for a moment, and that must not ring the bell.
_LOSS_SETTLES = 1.0


class RunView(DiffScreen, inherit_bindings=False):
    def __init__(self, handle: RunHandle, hint: str = "") -> None:
        super().__init__()
        self.handle = handle
        self.state = handle.state
        self.files = FileList()
        self.result = Page("result", "Result")
        self.feed = Feed("feed", "Output", "No output yet.")
        self.comments: list[Comment] = []
        self.sightings = Sightings()
        self.selection = Selection()
        # While the run's past is being taken in, nothing is news.
        self.is_catching_up = handle.is_attached_late
        self._hint = hint
        self._counting = Background(self, self.say)
        self._opened: set[Hashable] = set()
        self._filter = ""
        self._only_breaches = False
        self._span = Span.PHASE
        self._steered = False
        self._quitting = False
        self._has_ended = False
        self._losses = 0
        self._next_pump = 0.0

    def compose(self) -> ComposeResult:
        yield Bar("header", lambda width: wording.header(self.state, self.palette, width))
        yield Bar("strip", lambda width: wording.strip(self.state, self.palette, width))
        yield Container(self.files, self.diff, id="main")
        yield Container(self.feed, self.result, id="below")
        yield from self.footer()

    def on_mount(self) -> None:
        self.add_class("run")
        self.files.focus()
        self.result.display = False
        self.watch(self.files, "scroll_y", self._count, init=False)
        self.set_interval(1, self.update_bars)
        self.call_after_refresh(self.handle.on_events, lambda: self.post_message(Callback(self._pump)))

    @property
    def lead(self) -> Lines:
        return self.files

    @property
    def is_steady(self) -> bool:
        """Whether nothing has moved too recently for a key to be meant for it."""
        return self.background.is_idle and time.monotonic() >= max(self.sightings.steady_at, self.selection.steady_at)

    def advice(self) -> Text:
        return wording.advice(self.state, self.palette, self.key, self._hint)

    def _pump(self) -> None:
        """After a heavy batch it rests, so that keys are served in between."""
        began = time.monotonic()
        if (rest := self._next_pump - began) > 0.002:
            self.set_timer(rest, self._pump)
            return
        self.catch_up()
        self._next_pump = time.monotonic() + 4 * (time.monotonic() - began)

    def catch_up(self) -> None:
        """Take in what has happened."""
        changes = self.state.changes
        due = self.state.due
        for event in self.handle.take():
            self._react(event)
        self.feed.settle()
        review_began = self.state.due is not None and self.state.due is not due
        if review_began and not self.state.watching:
            self.clear_refusal()
        if review_began or self.state.changes is not changes:
            to_the_top = review_began and not self._steered and not self.state.watching
            self._list(to_the_top, during_review=self.state.due is not None and not review_began)
        self._show_state()
        self._notice_losses()
        if self.state.run_id:
            self.is_catching_up = False
        if self.state.is_over and not self._has_ended:
            self._has_ended = True
            self._end()

    def _react(self, event: events.Event) -> None:
        match event:
            case events.OutputArrived(text, is_error):
                self.feed.stream(text, is_error)
            case events.AgentActed(kind, text):
                prefix, ink = _FEED.get(kind, _FEED["error"])
                self.feed.add(prefix + text, ink)
            case events.PhaseStarted():
                self._start_phase(event)
            case events.RoundBegan() if self._span is Span.ROUND:
                self._list()
            case events.PhaseEnded():
                self.feed.end_lines()
            case events.Noticed(text, level):
                if level == "warning":
                    self.feed.add(f"! {text}", "warning")
                if not self.is_catching_up:
                    self.say(text, level)
            case events.BreachDetected(changes):
                self.make_way_for_advice()
                others = f" and {len(changes) - 1} more" if len(changes) > 1 else ""
                self.alert(f"Breach: {changes[0].path}{others}")
            case events.DecisionDue() if self.state.phase and not self.state.watching:
                self.feed.end_lines()
                if event.envelope:
                    self.feed.drop_final_json()
                self.result.show(lambda width: wording.result(event, self.palette))
                self.alert(f"{self.state.phase.started.name} needs your decision")

    def _start_phase(self, started: events.PhaseStarted) -> None:
        self.comments = []
        self.sightings = Sightings()
        self._steered = False
        if self._span is Span.ROUND:
            self._span = Span.PHASE
        self.set_class(started.watching, "watching")
        if self.state.steps:
            self.feed.add(f"── {started.name} ──", "muted")

    def alert(self, text: str) -> None:
        if not self.is_catching_up:
            self.supervisor.alert(text)

    def _notice_losses(self) -> None:
        known = self._losses
        self._losses = self.state.tally.losses

        def ring_if_it_lasted() -> None:
            if self.state.is_live and self.state.tally.losses > known:
                self.alert(f"LOST: {self.state.tally.lost}")

        if self._losses > known and not self.is_catching_up:
            self.set_timer(_LOSS_SETTLES, ring_if_it_lasted)

    def _show_state(self) -> None:
        self.result.display = wording.has_result(self.state.due)
        self.set_class(self.result.display, "with-result")
        self.set_class(not self.feed.length, "silent")
        if self.focused is None or not self.focused.display:
            self.files.focus()
        self.supervisor.set_window_title(self.window_title())
        self.update_bars()

    def window_title(self) -> str:
        return wording.window_title(self.state)

    def _end(self) -> None:
        report = self.state.report
        if not report:
            self.supervisor.run_aborted(self.handle)
        elif self._quitting:
            self.supervisor.leave_run()
        else:
            self._span = Span.RUN
            self._list()
            self.supervisor.close_dialogs()
            self.alert(f"Run {report.run_id}: {wording.window_title(self.state)}")
            self.app.push_screen(SummaryScreen(self.state))

    def listed_changes(self) -> list[Change]:
        """Those of this phase that the list is made from."""
        return self.state.changes

    def _list(self, to_the_top: bool = False, during_review: bool = False, steered: bool = False) -> None:
        changes = self.listed_changes()
        earlier = self.state.earlier_changes if self._span is Span.RUN else []
        round_start = self.state.round_start if self._span is Span.ROUND else None
        phase = self.state.phase
        sightings = self.sightings
        opened = set(self._opened)
        needle = self._filter.lower()
        only_breaches = self._only_breaches
        selected = self.files.selected

        def narrowed(changes: list[Change]) -> list[Change]:
            if only_breaches:
                changes = [change for change in changes if change.breach or change.lost]
            return [change for change in changes if needle in change.path.lower()] if needle else changes

        def build() -> tuple[int, list[Row]]:
            sightings.listed(narrowed(changes), time.monotonic(), during_review)
            if phase and round_start is not None:
                listed = narrowed(since_round(round_start, changes, phase.started.boundary))
            else:
                listed = narrowed(whole_run(earlier, changes))
            return len(listed), rows_of(listed, opened, selected and selected.key)

        def show(built: tuple[int, list[Row]]) -> None:
            self._show_rows(*built, keep=not to_the_top, steered=steered)

        # A short list is drawn in the same frame as the state that it belongs to.
        if len(changes) + sum(map(len, earlier)) < FOLD_FROM:
            self.background.forget("rows", "top")
            show(build())
        else:
            self.background.ask("top" if to_the_top else "rows", build, show)

    def _show_rows(self, total: int, rows: list[Row], keep: bool, steered: bool) -> None:
        before = self.files.selected
        self.files.set_title(wording.list_title(total, self._span, self._only_breaches, self._filter.lower()))
        if self._filter or self._only_breaches:
            self.files.empty = f"Nothing matches. {self.key('back')} clears the filter."
        else:
            self.files.empty = "Nothing has changed yet. Changes appear here as they land."
        self.files.set_rows(rows, keep=keep)
        self._note_selection(steered)
        self._count()
        if self.files.selected != before:
            self.load_diff()
        self.update_bars()

    def _note_selection(self, steered: bool) -> None:
        row = self.files.selected
        note = self.selection.steered if steered else self.selection.redrawn
        note(row.key if row else None, row if isinstance(row, Change) else None, time.monotonic())

    def _count(self) -> None:
        def show(counts: dict[Hashable, Counts]) -> None:
            self.files.counts.update(counts)
            self.files.redraw()

        if wanted := self.files.uncounted:
            store = self.handle.store
            self._counting.ask("counts", lambda: counted(wanted, store), show)

    def on_lines_moved(self, event: Lines.Moved) -> None:
        self._steered = True
        if event.pane is self.files:
            self.unmasked = False
            self._note_selection(steered=True)
            self.load_diff()

    def load_diff(self) -> None:
        row = self.files.selected
        self.diff.commented = set()
        if isinstance(row, Change):
            self.diff.commented = {each.line for each in self.comments if each.path == row.path and each.line}
            key = None if self.unmasked and self.diff.document.key == row.key else self.key("unmask")
            store = self.handle.store
            context = self.context
            self.show_later(lambda: document_of(row, store, context, key))
        elif isinstance(row, Fold):
            words = f"{self.key('open')} folds or unfolds these files, and {self.key('revert')} reverts them all."
            self.show_later(lambda: Document(row.key, f"{row.folder}/", words=[(words, "text")]))
        else:
            self.show_later(Document)

    def show_now(self, document: Document) -> None:
        super().show_now(document)
        if isinstance(document, ChangeDocument):
            self.sightings.diff_drawn(document.change, time.monotonic())

    def do_next_breach(self) -> None:
        rows = self.files.rows
        for step in range(1, len(rows) + 1):
            index = (self.files.cursor + step) % len(rows)
            if any(change.is_open_breach or change.is_open_loss for change in changes_in(rows[index])):
                self.files.go_to(index)
                self._focus(self.files)
                return
        self.say(f"The filter hides {count(self.state.open_breaches, 'breach')}.", "warning")

    def do_only_breaches(self) -> None:
        self._only_breaches = not self._only_breaches
        self._list(steered=True)

    def do_whole_run(self) -> None:
        spans = [span for span in Span if span is not Span.ROUND or self.state.round_start is not None]
        self._span = spans[(spans.index(self._span) + 1) % len(spans)]
        self._list(steered=True)

    def do_timeline(self) -> None:
        self.supervisor.open_timeline(Path(self.state.root), self.state.run_id)

    def do_older_version(self) -> None:
        self.supervisor.open_timeline(Path(self.state.root), self.state.run_id, changes_in(self.files.selected)[0].path)

    def do_open(self) -> None:
        if isinstance(row := self.files.selected, Fold):
            self._opened ^= {row.key}
            self._list(steered=True)
        else:
            super().do_open()

    def filter(self) -> None:
        from sssf.tui.screens.dialogs import Ask

        def apply(text: str | None) -> None:
            if text is not None:
                self._filter = text
                self._list(steered=True)

        self.app.push_screen(Ask("Filter the files", "Any part of a path.", self._filter), apply)

    def leave(self) -> None:
        if self._filter or self._only_breaches:
            self._filter = ""
            self._only_breaches = False
            self._list(steered=True)
        elif self.state.report:
            self.app.push_screen(SummaryScreen(self.state))
        elif self.supervisor.has_screen_below:
            self.supervisor.leave_run()
