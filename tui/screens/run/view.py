"""What the run screen shows: the engine's events as a list, a diff and a feed."""

import time
from collections.abc import Hashable

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.events import Callback

from sssf.core.guard.change import Change
from sssf.core.protocol import events
from sssf.core.protocol.commands import Comment
from sssf.core.protocol.run_state import Progress, whole_run
from sssf.core.text import count
from sssf.core.tree.store import Store
from sssf.tui.background import Background
from sssf.tui.screens.diffs import DiffScreen, document_of
from sssf.tui.screens.run import wording
from sssf.tui.session import Session
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.diffview import Document
from sssf.tui.widgets.files import FileList, Fold, Row, changes_in, counted, rows_of
from sssf.tui.widgets.lines import Lines
from sssf.tui.widgets.prose import Feed, Page

_FEED = {
    "text": ("", "text"),
    "tool": ("▸ ", "accent"),
    "command": ("$ ", "accent"),
    "failed": ("  ✗ ", "warning"),
    "error": ("! ", "warning"),
}


class RunView(DiffScreen, inherit_bindings=False):
    def __init__(self, session: Session, hint: str = "") -> None:
        super().__init__()
        self.session, self.progress, self._hint = session, Progress(), hint
        self.files, self.result = FileList(), Page("result", "Result")
        self.feed = Feed("feed", "Output", "No output yet.")
        self.comments: list[Comment] = []
        self._store: Store | None = None
        self._counting = Background(self, self.say)
        self._opened: set[Hashable] = set()
        self._filter = ""
        self._only_breaches = self._whole_run = self._steered = self._quitting = self._reverted = False
        self._next_pump = 0.0

    def compose(self) -> ComposeResult:
        yield Bar("header", lambda width: wording.header(self.progress, self.palette, width))
        yield Bar("strip", lambda width: wording.strip(self.progress, self.palette, width))
        yield Container(self.files, self.diff, id="main")
        yield Container(self.feed, self.result, id="below")
        yield from self.footer()

    def on_mount(self) -> None:
        self.files.focus()
        self.result.display = False
        self.watch(self.files, "scroll_y", self._count, init=False)
        self.set_interval(1, self.update_bars)
        self.call_after_refresh(self.session.start, lambda: self.post_message(Callback(self._pump)))

    @property
    def lead(self) -> Lines:
        return self.files

    def advice(self) -> Text:
        return wording.advice(self.progress, self.palette, self.key, self._hint)

    def _pump(self) -> None:
        """Take in what has happened. After a heavy batch it rests, so that keys are served in between."""
        if (rest := self._next_pump - time.monotonic()) > 0.002:
            self.set_timer(rest, self._pump)
            return
        began, finished, changes = time.monotonic(), self.session.finished.is_set(), self.progress.changes
        for event in self.session.take():
            self.progress.absorb(event)
            self._react(event)
        self.feed.settle()
        if self.progress.changes is not changes:
            self._list()
        self._show_state()
        self._next_pump = time.monotonic() + 4 * (time.monotonic() - began)
        if finished:
            self._end()

    def _react(self, event: events.Event) -> None:
        progress, feed = self.progress, self.feed
        match event:
            case events.RunStarted():
                self._store, self.supervisor.config = Store(event.store.folder), event.config
            case events.OutputArrived(text, is_error):
                feed.stream(text, is_error)
            case events.AgentActed(kind, text):
                feed.add(_FEED[kind][0] + text, _FEED[kind][1])
            case events.PhaseStarted(name=name, watching=watching):
                self.comments, self._steered, self._reverted = [], False, False
                self.set_class(watching, "watching")
                if progress.steps:
                    feed.add(f"── {name} ──", "muted")
            case events.PhaseEnded():
                feed.end_lines()
            case events.Noticed(text, level):
                self.say(text, level)
                if level == "warning":
                    feed.add(f"! {text}", "warning")
            case events.BreachDetected(changes):
                self.clear_status()
                self.supervisor.alert(
                    f"Breach: {changes[0].path}" + f" and {len(changes) - 1} more" * (len(changes) > 1)
                )
            case events.DecisionDue() if progress.phase and not progress.watching:
                feed.end_lines()
                self.result.show(lambda width: wording.result(event, self.palette))
                self.supervisor.alert(f"{progress.phase.started.name} needs your decision")
                self._list(to_the_top=not self._steered)

    def _show_state(self) -> None:
        progress = self.progress
        self.result.display = wording.has_result(progress.due)
        if self.focused is None or not self.focused.display:
            self.files.focus()
        news = count(progress.open_breaches, "breach") if progress.open_breaches else "review" if progress.due else ""
        name = progress.phase.started.name if progress.phase else "starting"
        self.supervisor.set_window_title(
            progress.report.status if progress.report else f"{name}{f': {news}' * bool(news)}"
        )
        self.update_bars()

    def _end(self) -> None:
        from sssf.tui.screens.summary import SummaryScreen

        report = self.session.report
        if not report or self._quitting or self.session.controls.signal:
            self.app.exit()
        elif not self._whole_run or not any(isinstance(screen, SummaryScreen) for screen in self.app.screen_stack):
            self._whole_run = True
            self._list()
            self.supervisor.close_dialogs()
            self.supervisor.alert(f"Run {report.run_id}: {report.status}")
            self.app.push_screen(SummaryScreen(self.progress))

    def _list(self, to_the_top: bool = False) -> None:
        changes, opened, needle = self.progress.changes, set(self._opened), self._filter.lower()
        earlier = [phase.report.changes for phase in self.progress.phases[:-1] if phase.report and self._whole_run]
        selected, only_breaches = self.files.selected, self._only_breaches

        def build() -> tuple[int, list[Row]]:
            listed = whole_run(earlier, changes) if earlier else changes
            if needle or only_breaches:
                listed = [c for c in listed if needle in c.path.lower() and (c.breach or not only_breaches)]
            return len(listed), rows_of(listed, opened, selected and selected.key)

        def show(built: tuple[int, list[Row]]) -> None:
            before = self.files.selected
            limits = filter(
                None, ("whole run" * self._whole_run, "breaches only" * only_breaches, f"/{needle}" * bool(needle))
            )
            self.files.set_title(" · ".join((f"Files ({built[0]:,})", *limits)))
            narrowed = needle or only_breaches
            self.files.empty = (
                f"Nothing matches. {self.key('back')} clears the filter."
                if narrowed
                else "Nothing has changed yet. Changes appear here as they land."
            )
            self.files.set_rows(built[1], keep=not to_the_top)
            self._count()
            if self.files.selected != before:
                self.load_diff()
            self.update_bars()

        self.background.ask("top" if to_the_top else "rows", build, show)

    def _count(self) -> None:
        def show(counts: dict[Hashable, tuple[object, str, str]]) -> None:
            self.files.counts.update(counts)
            self.files.refresh()

        if (store := self._store) and (wanted := self.files.uncounted):
            self._counting.ask("counts", lambda: counted(wanted, store), show)

    def on_lines_moved(self, event: Lines.Moved) -> None:
        self._steered = True
        if event.pane is self.files:
            self.unmasked = False
            self.load_diff()

    def load_diff(self) -> None:
        row, store, context = self.files.selected, self._store, self.context
        key = None if self.unmasked and row and self.diff.document.key == row.key else self.key("unmask")
        self.diff.commented = {c.line for c in self.comments if isinstance(row, Change) and c.path == row.path} - {0}
        if isinstance(row, Change) and store:
            self.show_later(lambda: document_of(row, store, context, key))
        elif isinstance(row, Fold):
            words = f"{self.key('open')} folds or unfolds these files, and {self.key('revert')} reverts them all."
            self.show_later(lambda: Document(row.key, f"{row.key[1] or '.'}/", words=[(words, "text")]))
        else:
            self.show_later(Document)

    def do_next_breach(self) -> None:
        rows, start = self.files.rows, self.files.cursor + 1
        order = (*range(start, len(rows)), *range(min(start, len(rows))))
        found = next((i for i in order if any(change.is_open_breach for change in changes_in(rows[i]))), None)
        if found is None:
            self.say("The filter hides every breach.", "warning")
        else:
            self.files.go_to(found)
            self._focus(self.files)

    def do_only_breaches(self) -> None:
        self._only_breaches = not self._only_breaches
        self._list()

    def do_whole_run(self) -> None:
        self._whole_run = not self._whole_run
        self._list()

    def do_open(self) -> None:
        if isinstance(row := self.files.selected, Fold):
            self._opened ^= {row.key}
            self._list()
        else:
            super().do_open()

    def filter(self) -> None:
        from sssf.tui.screens.dialogs import Ask

        def apply(text: str | None) -> None:
            self._filter = self._filter if text is None else text
            self._list()

        self.app.push_screen(Ask("Filter the files", "Any part of a path.", self._filter), apply)

    def leave(self) -> None:
        if self._filter or self._only_breaches:
            self._filter, self._only_breaches = "", False
            self._list()
        elif self.progress.report:
            self._end()
