"""The run screen's list of changes and its diff: what is listed, how it is narrowed, and what has been seen."""

import time
from collections.abc import Callable, Hashable
from pathlib import Path

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.identity import gone_and_new
from sssf.core.base.model.change import Change
from sssf.core.base.protocol.commands import Comment
from sssf.core.base.protocol.run_state import since_round, whole_run
from sssf.core.base.text import count
from sssf.tui.background import Background
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, needs
from sssf.tui.screens.diffs import ChangeDocument, DiffPanel
from sssf.tui.screens.run import wording
from sssf.tui.screens.run.seen import SeenChanges, SelectedRow
from sssf.tui.screens.run.wording import Stretch
from sssf.tui.widgets.diffview import DiffDocument
from sssf.tui.widgets.files import Counts, FileList, counted
from sssf.tui.widgets.folding import FOLD_FROM, Fold, Folding, Row, changes_in
from sssf.tui.widgets.lines import Lines


class ChangeBrowser:
    """It fills `files` and `panel` from the run's state."""

    def __init__(self, screen: ActionScreen, handle: RunHandle) -> None:
        self._screen = screen
        self._handle = handle
        self._state = handle.state
        self.files = FileList()
        self.panel = DiffPanel(screen, self.files, load=self.load_diff, on_shown=self._note_diff)
        self.stretch = Stretch.PHASE
        # Those that are written and not yet sent. The diff marks their lines.
        self.comments: list[Comment] = []
        self.seen = SeenChanges()
        self.selected_row = SelectedRow()
        self.has_moved_cursor = False
        self._counting = Background(screen)
        self._folding = Folding()
        self._unfolded: set[Hashable] = set()
        self._filter = ""
        self._only_breaches = False

    @property
    def chosen(self) -> tuple[Change, ...]:
        return changes_in(self.files.selected)

    def handlers(self, leave: Callable[[], None]) -> Handlers:
        state = self._state
        has_alarm = needs(lambda: state.open_breaches or state.tally.losses, "there is no open breach")
        is_file = needs(self._is_on_a_real_file, "select a file of the work tree")
        return self.panel.handlers(self._ask_for_filter, lambda: self._clear_filter_or(leave)) | {
            "open": Handler(self._open, label=lambda: "unfold" if isinstance(self.files.selected, Fold) else ""),
            "next_breach": Handler(self._next_breach, has_alarm, lambda: None if state.open_breaches else "next loss"),
            "only_breaches": Handler(self._toggle_only_breaches),
            "whole_run": Handler(self._next_stretch),
            "timeline": Handler(self._open_timeline, needs(lambda: state.phases, "no phase has started")),
            "older_version": Handler(lambda: self._open_timeline(self.chosen[0].path), is_file),
        }

    def _is_on_a_real_file(self) -> bool:
        return len(self.chosen) == 1 and bool(self.chosen[0].file) and not self.chosen[0].in_copy

    def start_phase(self) -> None:
        self.comments = []
        self.seen = SeenChanges()
        self.has_moved_cursor = False
        if self.stretch is Stretch.ROUND:
            self.stretch = Stretch.PHASE

    def relist(self, to_the_top: bool = False, during_review: bool = False, by_a_key: bool = False) -> None:
        changes = self._state.changes
        earlier = self._state.earlier_changes if self.stretch is Stretch.RUN else []
        round_start = self._state.round_start if self.stretch is Stretch.ROUND else None
        phase = self._state.phase
        seen = self.seen
        unfolded = set(self._unfolded)
        needle = self._filter.lower()
        only_breaches = self._only_breaches
        selected = self.files.selected

        def narrowed(changes: list[Change]) -> list[Change]:
            if only_breaches:
                changes = [change for change in changes if change.breach or change.lost]
            return [change for change in changes if needle in change.path.lower()] if needle else changes

        def build() -> tuple[int, list[Row]]:
            seen.listed(narrowed(changes), time.monotonic(), during_review)
            if phase and round_start is not None:
                listed = narrowed(since_round(round_start, changes, phase.started.boundary))
            else:
                listed = narrowed(whole_run(earlier, changes))
            return len(listed), self._folding.rows_of(listed, unfolded, selected)

        def show(built: tuple[int, list[Row]]) -> None:
            self._show_rows(*built, keep=not to_the_top, by_a_key=by_a_key)

        # A short list is drawn in the same frame as the state that it belongs to.
        if len(changes) + sum(map(len, earlier)) < FOLD_FROM:
            self._screen.background.cancel("rows", "top")
            show(build())
        else:
            self._screen.background.ask("top" if to_the_top else "rows", build, show)

    def _show_rows(self, total: int, rows: list[Row], keep: bool, by_a_key: bool) -> None:
        before = self.files.selected
        self.files.set_title(wording.list_title(total, self.stretch, self._only_breaches, self._filter.lower()))
        if self._filter or self._only_breaches:
            self.files.empty = f"Nothing matches. {self._screen.key('back')} clears the filter."
        else:
            self.files.empty = "Nothing has changed yet. Changes appear here as they land."
        self.files.set_rows(rows, keep=keep)
        self._note_selection(by_a_key)
        self.count_lines()
        if self.files.selected != before:
            self.load_diff()
        self._screen.update_bars()

    def _note_selection(self, by_a_key: bool) -> None:
        row = self.files.selected
        note = self.selected_row.moved_by_a_key if by_a_key else self.selected_row.redrawn
        note(row.key if row else None, row if isinstance(row, Change) else None, time.monotonic())

    def _note_diff(self, document: DiffDocument) -> None:
        if isinstance(document, ChangeDocument):
            self.seen.diff_drawn(document.change, time.monotonic())

    def count_lines(self) -> None:
        """Work out how many lines each row in view adds and removes."""

        def show(counts: dict[Hashable, Counts]) -> None:
            self.files.counts.update(counts)
            self.files.redraw()

        if wanted := self.files.uncounted:
            store = self._handle.store
            self._counting.ask("counts", lambda: counted(wanted, store), show)

    def cursor_moved(self, pane: Lines) -> None:
        self.has_moved_cursor = True
        if pane is self.files:
            self.panel.is_unmasked = False
            self._note_selection(by_a_key=True)
            self.load_diff()

    def go_to_newest(self, earlier: list[Change]) -> None:
        """Select the first row that differs from `earlier`. A breach is listed first, and so wins."""
        replaced, fresh = gone_and_new(earlier, self._state.changes)
        known = {change.key: change.deltas for change in replaced}
        newest = {change.key for change in fresh if known.get(change.key) != change.deltas}
        for index, row in enumerate(self.files.rows):
            if isinstance(row, Change) and row.stands and row.key in newest:
                self.files.go_to(index)
                return

    def load_diff(self) -> None:
        row = self.files.selected
        self.panel.view.commented = set()
        if isinstance(row, Change):
            self.panel.view.commented = {each.line for each in self.comments if each.path == row.path and each.line}
            self.panel.show_change(row, self._handle.store, self._note_weakening)
        elif isinstance(row, Fold):
            key = self._screen.key
            words = f"{key('open')} folds or unfolds these files, and {key('revert')} reverts them all."
            self.panel.show(lambda: DiffDocument(row.key, f"{row.folder}/", words=[(words, "text")]))
        else:
            self.panel.show()

    def _note_weakening(self, document: ChangeDocument) -> None:
        if document.change.stands and (how := self.files.weakened.get(document.path)):
            document.words.insert(0, (f"Tests weakened: {how}", "warning"))

    def why_unsteady(self) -> str:
        return self.selected_row.why_unsteady(time.monotonic())

    def _next_breach(self) -> None:
        rows = self.files.rows
        for step in range(1, len(rows) + 1):
            index = (self.files.cursor + step) % len(rows)
            if any(change.is_open_breach or change.is_open_loss for change in changes_in(rows[index])):
                self.files.go_to(index)
                self.panel.focus_on(self.files)
                return
        self._screen.say(f"The filter hides {count(self._state.open_breaches, 'breach')}.", "warning")

    def _toggle_only_breaches(self) -> None:
        self._only_breaches = not self._only_breaches
        self.relist(by_a_key=True)

    def _next_stretch(self) -> None:
        offered = [each for each in Stretch if each is not Stretch.ROUND or self._state.round_start is not None]
        self.stretch = offered[(offered.index(self.stretch) + 1) % len(offered)]
        self.relist(by_a_key=True)

    def _open_timeline(self, path: str = "") -> None:
        self._screen.supervisor.open_timeline(Path(self._state.root), self._state.run_id, path)

    def _open(self) -> None:
        if isinstance(row := self.files.selected, Fold):
            self._unfolded ^= {row.key}
            self.relist(by_a_key=True)
        else:
            self.panel.focus_on(self.panel.view)

    def _ask_for_filter(self) -> None:
        def apply(text: str) -> None:
            self._filter = text
            self.relist(by_a_key=True)

        self._screen.ask("Filter the files", "Any part of a path.", self._filter, apply)

    def _clear_filter_or(self, leave: Callable[[], None]) -> None:
        if self._filter or self._only_breaches:
            self._filter = ""
            self._only_breaches = False
            self.relist(by_a_key=True)
        else:
            leave()
