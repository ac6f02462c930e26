"""The board's screen: the runs that need a person first, and the selected one's diff beside them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.events import Callback

from sssf.core.api import worktrees
from sssf.core.api.board import Board, BoardRow
from sssf.core.api.errors import EXPECTED, explain
from sssf.core.api.runs import RunHandle
from sssf.core.api.text import count
from sssf.core.base.protocol.run_state import whole_run
from sssf.tui import actions
from sssf.tui.background import Background
from sssf.tui.screens.board import preview
from sssf.tui.screens.board.tasks import TaskList
from sssf.tui.screens.dialogs import Confirm
from sssf.tui.screens.diffs import DiffScreen
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.diffview import Document
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.wording import one_line

Result = TypeVar("Result")
_ON_A_TASK = ("land", "drop", "hand_back")
_BETWEEN_PREVIEWS = 0.3


class BoardScreen(DiffScreen, inherit_bindings=False):
    SCOPE = actions.BOARD
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, root: Path) -> None:
        super().__init__()
        self.tasks = TaskList()
        self._board = Board(root)
        self._reading = Background(self, self.say)
        self._chores = Background(self, self.say)
        # What a landing or a drop is doing now.
        self._chore = ""
        self._rung: dict[str, str] | None = None
        # The selected run, if it is live. It is followed only while the board is on the screen.
        self._followed: RunHandle | None = None
        self._previewed_at = 0.0

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield Container(self.tasks, self.diff, id="main")
        yield from self.footer()

    def on_mount(self) -> None:
        self.add_class("board")
        self.tasks.empty = f"No run is live, and no task waits to land. {self.key('new_task')} starts one."
        self.tasks.focus()
        self._read()
        self.set_interval(1, self._read)

    def on_screen_resume(self) -> None:
        self._read()
        self.load_diff()

    def on_screen_suspend(self) -> None:
        self._unfollow()

    def on_unmount(self) -> None:
        self._unfollow()

    @property
    def lead(self) -> Lines:
        return self.tasks

    def _header(self, width: int) -> Text:
        left = joined((" sssf ", self.palette.badge("accent")), f" {self._board.root.name}")
        live = sum(bool(row.run) for row in self.tasks.rows)
        right = plain(f" {live} live ", self.palette.style("muted"))
        if waiting := self._waiting:
            right = joined(right, (f" {waiting} for you ", self.palette.badge("warning")))
        return spread(left, right, width)

    @property
    def _waiting(self) -> int:
        return sum(bool(row.needs) for row in self.tasks.rows)

    def advice(self) -> Text:
        style = self.palette.style
        if self._chore:
            return plain(self._chore, style("accent"))
        if not (row := self.tasks.selected):
            return Text()
        if not self.why_not("hand_back"):
            return plain(
                f"It did not land. {self.key('hand_back')} hands it back to its agent.", style("warning", bold=True)
            )
        if clash := next((each for each in (row, *self.tasks.rows) if each.shared), None):
            path, others = next(iter(clash.shared.items()))
            return plain(f"{clash.id} and {others[0]} have both changed {path}", style("warning", bold=True))
        if row.run:
            return plain(f"{self.key('open')} attaches, and {self.key('detach')} comes back.", style("muted"))
        return plain(f"{self.key('land')} shows what landing would do, and asks.", style("muted"))

    def _read(self) -> None:
        self._reading.ask("rows", self._board.rows, self._show_rows)

    def _show_rows(self, rows: list[BoardRow]) -> None:
        before = self.tasks.selected
        self.tasks.set_rows(rows)
        self._ring(rows)
        if not self.is_current:
            return
        self.supervisor.set_window_title(f"{self._waiting} for you" if self._waiting else "board")
        if _previewed(self.tasks.selected) != _previewed(before):
            self.load_diff()
        self.update_bars()

    def _ring(self, rows: list[BoardRow]) -> None:
        """Once each time that a run begins to wait, also while another run is on the screen."""
        rung = self._rung
        self._rung = {row.id: row.needs for row in rows}
        shown = self.supervisor.handle
        for row in rows if rung is not None else ():
            is_on_screen = shown and shown.state.run_id in (row.id, *(row.task.runs if row.task else ()))
            if row.needs and row.needs != (rung or {}).get(row.id) and not is_on_screen:
                self.supervisor.alert(f"{one_line(row.title, 60)}: {row.needs}")

    def on_lines_moved(self, event: Lines.Moved) -> None:
        if event.pane is self.tasks:
            self.load_diff()

    def load_diff(self) -> None:
        self._unfollow()
        row = self.tasks.selected
        if row and row.run:
            try:
                self._followed = RunHandle.attach(row.run.card)
            except EXPECTED as error:
                self._show_words(row, explain(error))
                return
            self._followed.on_events(lambda: self.post_message(Callback(self._take_updated)))
        elif row and (task := row.task):
            self.show_later(lambda: preview.of_task(row, task))
        else:
            self.show_later(Document)

    def _show_words(self, row: BoardRow, text: str) -> None:
        self.show_later(lambda: Document(row.id, f"Changes of {row.id}", words=[(text, "muted")]))

    def _unfollow(self) -> None:
        if self._followed:
            self._followed.close()
            self._followed = None

    def _take_updated(self) -> None:
        handle = self._followed
        row = self.tasks.selected
        if not handle or not row:
            return
        if (rest := self._previewed_at + _BETWEEN_PREVIEWS - time.monotonic()) > 0.002:
            self.set_timer(rest, self._take_updated)
            return
        state = handle.state
        known = state.changes
        is_first = not state.run_id
        if not list(handle.take()):
            return
        if state.aborted:
            self._show_words(row, state.aborted.message)
        elif is_first or state.changes is not known:
            self._previewed_at = time.monotonic()
            earlier = state.earlier_changes
            changes = state.changes
            self.show_later(lambda: preview.of_live_run(row, whole_run(earlier, changes), handle))

    def why_not(self, action: str) -> str:
        row = self.tasks.selected
        if action in (*_ON_A_TASK, "quit") and self._chore:
            return "wait until that is done"
        if action in (*_ON_A_TASK, "open", "timeline") and not row:
            return "no run is selected"
        if action in _ON_A_TASK and row:
            if not row.task:
                return "that run works in a checkout, not in a worktree of its own"
            if row.run:
                return "its run is still live"
            if action == "hand_back" and not row.task.problem:
                return "no landing of it has failed"
        return super().why_not(action)

    def label(self, action: actions.Action) -> str:
        if action.id == "open":
            return "attach" if self.tasks.selected and self.tasks.selected.run else "diff"
        return "" if action.id == "timeline" else action.label

    def do_open(self) -> None:
        row = self.tasks.selected
        if not (row and row.run):
            super().do_open()
            return
        try:
            self.supervisor.attach(row.run)
        except EXPECTED as error:
            self.say(explain(error), "warning")

    def do_new_task(self) -> None:
        self.supervisor.open_start()

    def do_timeline(self) -> None:
        row = self.tasks.selected
        if row and row.run:
            self.supervisor.open_timeline(Path(row.run.card.root), row.run.card.run_id)
        elif row and row.task:
            self.supervisor.open_timeline(Path(row.task.worktree), (row.task.runs or [row.id])[-1])

    @property
    def _selected_task(self) -> worktrees.Task:
        assert self.tasks.selected and self.tasks.selected.task
        return self.tasks.selected.task

    def _do_chore(self, doing: str, work: Callable[[], Result], then: Callable[[Result], None]) -> None:
        def attempt() -> Callable[[], None]:
            try:
                result = work()
            except EXPECTED as error:
                reason = explain(error)
                return lambda: self.say(reason, "warning")
            return lambda: then(result)

        def finish(tell: Callable[[], None]) -> None:
            self._set_chore("")
            self._read()
            tell()

        self._set_chore(doing)
        self._chores.ask("chore", attempt, finish)

    def _set_chore(self, text: str) -> None:
        self._chore = text
        self.update_bars()

    def _report_progress(self, text: str) -> None:
        self.post_message(Callback(lambda: self._set_chore(text)))

    def _ask(self, question: str, lines: list[str], go_ahead: Callable[[], None]) -> None:
        self.app.push_screen(Confirm(question, *lines), lambda yes: go_ahead() if yes else None)

    def _plan_then_do(self, plan: Callable[[], tuple[str, list[str]]], doing: str, work: Callable[[], str]) -> None:
        """`plan` gives a question and its details, and `work` what to say afterwards."""

        def ask(planned: tuple[str, list[str]]) -> None:
            question, lines = planned
            self._ask(question, lines, lambda: self._do_chore(doing, work, self.say))

        self._do_chore("Working out what that would do…", plan, ask)

    def do_land(self) -> None:
        task = self._selected_task

        def plan() -> tuple[str, list[str]]:
            found = worktrees.land_plan(task)
            return f"Land {task.id} on {found.onto}?", found.lines

        def land() -> str:
            landed = worktrees.land(task, self._report_progress)
            if not landed.commit:
                return "There was nothing to land. Its worktree was cleared away."
            files = count(len(landed.paths), "file")
            return f"Landed {files} as {landed.commit[:10]}. {landed.warning or '`sssf undo` takes it back.'}"

        self._plan_then_do(plan, f"Landing {task.id}…", land)

    def do_drop(self) -> None:
        task = self._selected_task

        def plan() -> tuple[str, list[str]]:
            return f"Drop {task.id}?", worktrees.drop_plan(task).lines

        def drop() -> str:
            worktrees.drop(task)
            return f"Dropped {task.id}. `sssf reopen {task.id}` brings it back."

        self._plan_then_do(plan, f"Dropping {task.id}…", drop)

    def do_hand_back(self) -> None:
        task = self._selected_task

        def hand_back() -> None:
            self._do_chore("Preparing its worktree…", lambda: worktrees.hand_back(task), self.supervisor.start)

        lines = [*task.problem.splitlines()[:8], "The agent mends it in the task's worktree. Then land it again."]
        self._ask(f"Hand {task.id} back to its agent?", lines, hand_back)


def _previewed(row: BoardRow | None) -> object:
    """The diff is loaded afresh when this changes. A live run's own events keep it up to date in between."""
    if not row:
        return None
    return row.id, row.shared, row.run.card.name if row.run else row.task
