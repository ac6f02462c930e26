"""The board's screen: the runs that need a person first, and the selected one's diff beside them."""

import shlex
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.message import Message

from sssf.core.api import worktrees
from sssf.core.api.board import Board, BoardRow
from sssf.core.api.host.handle import RunHandle
from sssf.core.base.errors import EXPECTED, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.protocol.run_state import whole_run
from sssf.core.base.text import count
from sssf.tui import actions
from sssf.tui.background import Background
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, first_of, needs
from sssf.tui.screens.board import preview
from sssf.tui.screens.board.tasks import TaskList
from sssf.tui.screens.diffs import DiffPanel
from sssf.tui.widgets.bars import Bar
from sssf.tui.widgets.diffview import DiffDocument
from sssf.tui.widgets.lines import Lines, joined, plain, spread
from sssf.tui.wording import one_line

Result = TypeVar("Result")
_BETWEEN_PREVIEWS = 0.3


class FollowedRunChanged(Message, bubble=False):
    """The selected run has new events."""


@dataclass
class JobAdvanced(Message, bubble=False):
    """A landing says what it is doing now."""

    text: str


class BoardScreen(ActionScreen, inherit_bindings=False):
    SCOPE = actions.BOARD
    BINDINGS = actions.bindings(SCOPE)

    def __init__(self, root: Path) -> None:
        super().__init__()
        self.tasks = TaskList()
        self._panel = DiffPanel(self, self.tasks, load=self._load_diff)
        self._board = Board(root)
        self._reading = Background(self)
        self._jobs = Background(self)
        # What a landing or a drop is doing now.
        self._doing = ""
        self._alerted: dict[str, str] | None = None
        # The selected run, if it is live. It is followed only while the board is on the screen.
        self._followed: RunHandle | None = None
        self._previewed_at = 0.0

    def compose(self) -> ComposeResult:
        yield Bar("header", self._header)
        yield self._panel
        yield from self.footer()

    def on_mount(self) -> None:
        self.add_class("board")
        self.tasks.empty = f"No run is live, and no task waits to land. {self.key('new_task')} starts one."
        self.tasks.focus()
        self._read()
        self.set_interval(1, self._read)

    def on_screen_resume(self) -> None:
        self._read()
        self._load_diff()

    def on_screen_suspend(self) -> None:
        self._unfollow()

    def on_unmount(self) -> None:
        self._unfollow()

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
        if self._doing:
            return plain(self._doing, style("accent"))
        if not (row := self.tasks.selected):
            return Text()
        if not self.handlers["hand_back"].why_not():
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
        self._alert_for(rows)
        if not self.is_current:
            return
        self.supervisor.set_window_title(f"{self._waiting} for you" if self._waiting else "board")
        if _previewed(self.tasks.selected) != _previewed(before):
            self._load_diff()
        self.update_bars()

    def _alert_for(self, rows: list[BoardRow]) -> None:
        """Once each time that a run begins to wait, also while another run is on the screen."""
        alerted = self._alerted
        self._alerted = {row.id: row.needs for row in rows}
        shown = self.supervisor.handle
        for row in rows if alerted is not None else ():
            is_on_screen = shown and shown.state.run_id in (row.id, *(row.task.runs if row.task else ()))
            if row.needs and row.needs != (alerted or {}).get(row.id) and not is_on_screen:
                self.supervisor.alert(f"{one_line(row.title, 60)}: {row.needs}")

    @on(Lines.Moved)
    def _cursor_moved(self, event: Lines.Moved) -> None:
        if event.pane is self.tasks:
            self._load_diff()

    def _load_diff(self) -> None:
        self._unfollow()
        row = self.tasks.selected
        if row and row.run:
            try:
                self._followed = RunHandle.attach(row.run.card)
            except EXPECTED as error:
                self._show_words(row, explain(error))
                return
            self._followed.on_events(lambda: self.post_message(FollowedRunChanged()))
        elif row and (task := row.task):
            self._panel.show(lambda: preview.of_task(row, task))
        else:
            self._panel.show()

    def _show_words(self, row: BoardRow, text: str) -> None:
        self._panel.show(lambda: DiffDocument(row.id, f"Changes of {row.id}", words=[(text, "muted")]))

    def _unfollow(self) -> None:
        if self._followed:
            self._followed.close()
            self._followed = None

    @on(FollowedRunChanged)
    def _update_preview(self) -> None:
        handle = self._followed
        row = self.tasks.selected
        if not handle or not row or not self.is_attached:
            return
        if (rest := self._previewed_at + _BETWEEN_PREVIEWS - time.monotonic()) > 0.002:
            self.set_timer(rest, self._update_preview)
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
            self._panel.show(lambda: preview.of_live_run(row, whole_run(earlier, changes), handle))

    def own_handlers(self) -> Handlers:
        is_idle = needs(lambda: not self._doing, "wait until that is done")
        has_row = needs(lambda: self.tasks.selected, "no run is selected")
        is_finished_task = first_of(is_idle, has_row, self._why_no_finished_task)
        has_failed = needs(lambda: self._selected_task.problem, "no landing of it has failed")
        return self._panel.handlers() | {
            "open": Handler(self._open, has_row, self._label_of_open),
            "timeline": Handler(self._open_timeline, has_row, lambda: ""),
            "new_task": Handler(self.supervisor.open_start),
            "land": Handler(self._land, is_finished_task),
            "push": Handler(partial(self._land, push=True), is_finished_task),
            "drop": Handler(self._drop, is_finished_task),
            "hand_back": Handler(self._hand_back, first_of(is_finished_task, has_failed)),
            "quit": Handler(self.close_or_exit, is_idle),
        }

    def _label_of_open(self) -> str:
        return "attach" if self.tasks.selected and self.tasks.selected.run else "diff"

    def _why_no_finished_task(self) -> str:
        if not (row := self.tasks.selected) or not row.task:
            return "that run works in a checkout, not in a worktree of its own"
        return "its run is still live" if row.run else ""

    def _open(self) -> None:
        row = self.tasks.selected
        if not (row and row.run):
            self._panel.focus_on(self._panel.view)
            return
        try:
            self.supervisor.attach(row.run)
        except EXPECTED as error:
            self.say(explain(error), "warning")

    def _open_timeline(self) -> None:
        row = self.tasks.selected
        if row and row.run:
            self.supervisor.open_timeline(Path(row.run.card.root), row.run.card.run_id)
        elif row and row.task:
            self.supervisor.open_timeline(Path(row.task.worktree), (row.task.runs or [row.id])[-1])

    @property
    def _selected_task(self) -> worktrees.Task:
        assert self.tasks.selected and self.tasks.selected.task
        return self.tasks.selected.task

    def _run_job(self, doing: str, work: Callable[[], Result], then: Callable[[Result], None]) -> None:
        def attempt() -> Callable[[], None]:
            try:
                result = work()
            except EXPECTED as error:
                reason = explain(error)
                return lambda: self.say(reason, "warning")
            return lambda: then(result)

        def finish(tell: Callable[[], None]) -> None:
            self._set_doing("")
            self._read()
            tell()

        self._set_doing(doing)
        self._jobs.ask("job", attempt, finish)

    def _set_doing(self, text: str) -> None:
        self._doing = text
        self.update_bars()

    def _report_progress(self, text: str) -> None:
        self.post_message(JobAdvanced(text))

    @on(JobAdvanced)
    def _show_progress(self, advanced: JobAdvanced) -> None:
        self._set_doing(advanced.text)

    def _plan_then_do(self, plan: Callable[[], tuple[str, list[str]]], doing: str, work: Callable[[], str]) -> None:
        """`plan` gives a question and its details, and `work` what to say afterwards."""

        def ask(planned: tuple[str, list[str]]) -> None:
            question, lines = planned
            self.confirm(question, lines, lambda: self._run_job(doing, work, self.say))

        self._run_job("Working out what that would do…", plan, ask)

    def _land(self, push: bool = False) -> None:
        task = self._selected_task
        plans = []

        def plan() -> tuple[str, list[str]]:
            plans.append(found := worktrees.land_plan(task, push=push))
            return f"Push {task.id}?" if push else f"Land {task.id} on {found.onto}?", found.lines

        def land() -> str:
            landed = worktrees.land(task, self._report_progress, destination=plans[0].destination)
            if not landed.commit:
                return "There was nothing to land. Its worktree was cleared away."
            files = count(len(landed.paths), "file")
            if landed.destination:
                command = worktrees.pull_request_command(landed)
                offer = f" `{shlex.join(command)}` opens a pull request." if command else ""
                return f"Pushed {files} to {landed.destination}.{offer}"
            return f"Landed {files} as {landed.commit[:10]}. {landed.warning or '`sssf undo` takes it back.'}"

        self._plan_then_do(plan, f"Landing {task.id}…", land)

    def _drop(self) -> None:
        task = self._selected_task

        def plan() -> tuple[str, list[str]]:
            return f"Drop {task.id}?", worktrees.drop_plan(task).lines

        def drop() -> str:
            worktrees.drop(task)
            return f"Dropped {task.id}. `sssf reopen {task.id}` brings it back."

        self._plan_then_do(plan, f"Dropping {task.id}…", drop)

    def _hand_back(self) -> None:
        task = self._selected_task

        def hand_back() -> None:
            self._run_job("Preparing its worktree…", lambda: worktrees.hand_back(task), self.supervisor.start)

        lines = [*task.problem.splitlines()[:8], "The agent mends it in the task's worktree. Then land it again."]
        self.confirm(f"Hand {task.id} back to its agent?", lines, hand_back)


def _previewed(row: BoardRow | None) -> object:
    """The diff is loaded afresh when this changes. A live run's own events keep it up to date in between."""
    if not row:
        return None
    return row.id, row.shared, row.run.card.name if row.run else row.task
