"""The run screen: the engine's events come in, and the operator's keys go out."""

import time
from collections.abc import Callable, Hashable

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container
from textual.events import Callback

from sssf.core.flow import events
from sssf.core.flow.controls import Command, Comment, Mine, Order, Revert, RevertHunk, SendBack, Waive
from sssf.core.flow.events import State
from sssf.core.guard.change import Change
from sssf.core.text import count, decode
from sssf.core.tree.store import Store
from sssf.tui import actions
from sssf.tui.background import Background
from sssf.tui.progress import Progress, whole_run
from sssf.tui.screens import runtext
from sssf.tui.screens.diffs import ChangeDocument, DiffScreen, document_of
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
_ON_A_ROW = ("revert", "waive", "mine", "edit")
_WHILE_LIVE = (
    *_ON_A_ROW,
    "revert_breaches",
    "revert_all",
    "undo",
    "redo",
    "approve",
    "fail",
    "pause",
    "comment",
    "send_back",
)


class RunScreen(DiffScreen, inherit_bindings=False):
    SCOPE = actions.RUN
    BINDINGS = actions.bindings(SCOPE)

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
        yield Bar("header", lambda width: runtext.header(self.progress, self.palette, width))
        yield Bar("strip", lambda width: runtext.strip(self.progress, self.palette, width))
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
        return runtext.advice(self.progress, self.palette, self.key, self._hint)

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
            case events.PhaseStarted(name=name, in_copy=False, watching=watching):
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
                self.result.show(lambda width: runtext.result(event, self.palette))
                self.supervisor.alert(f"{progress.phase.started.name} needs your decision")
                self._list(to_the_top=not self._steered)

    def _show_state(self) -> None:
        progress = self.progress
        self.result.display = runtext.has_result(progress.due)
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

    def why_not(self, action: str) -> str:
        progress, chosen = self.progress, changes_in(self.files.selected)
        if action in _WHILE_LIVE and not progress.is_live:
            return "the run is over" if progress.report else "no phase is under way"
        if action in _ON_A_ROW:
            if self._whole_run:
                return f"this is the whole run; press {self.key('whole_run')} to act on this phase"
            if not chosen:
                return "no file is selected"
            if all(change.outcome not in (None, "waived") for change in chosen):
                return f"{chosen[0].path} is already {chosen[0].outcome}"
        reasons: dict[str, Callable[[], str | bool]] = {
            "waive": lambda: not any(change.is_open_breach for change in chosen) and "only a breach can be waived",
            "edit": lambda: (
                (
                    len(chosen) > 1
                    or chosen[0].kind == "deleted"
                    or not chosen[0].file
                    or not chosen[0].file.new
                    or not chosen[0].file.new.has_bytes
                )
                and "that is not a file"
            ),
            "revert_breaches": lambda: not progress.open_breaches and "there is no open breach",
            "next_breach": lambda: not progress.open_breaches and "there is no open breach",
            "revert_all": lambda: not progress.changes and "nothing has changed",
            "pause": lambda: progress.state not in (State.RUNNING, State.PAUSED) and "no agent of ours is running",
            "approve": self._why_not_approve,
            "send_back": self._why_not_send_back,
            "comment": lambda: not progress.steps and "only a workflow's agent can be sent comments",
        }
        return str(reasons[action]() or "") if action in reasons else super().why_not(action)

    def _why_not_approve(self) -> str:
        if not (due := self.progress.due):
            return "the agent is still running"
        if breaches := self.progress.open_breaches:
            return f"revert or waive {count(breaches, 'breach')} first"
        return due.problem and f"this phase cannot be approved: {due.problem}"

    def _why_not_send_back(self) -> str:
        if not self.comments:
            return f"there are no comments; press {self.key('comment')} to write one"
        if not (due := self.progress.due):
            return "the agent is still running"
        return "" if due.can_send_back else "this phase has no agent conversation"

    def label(self, action: actions.Action) -> str:
        labels = {
            "revert": "revert hunk" if self._hunk() else action.label,
            "pause": "resume" if self.progress.state is State.PAUSED else action.label,
            "undo": action.label
            * (self._reverted or any(change.is_reverted for change in self.progress.changes[:200])),
            "open": "unfold" * isinstance(self.files.selected, Fold),
        }
        return labels.get(action.id, action.label)

    def _send(self, command: Command) -> None:
        self.session.controls.send(command)

    def _confirm(self, command: Command, question: str, *details: str) -> None:
        from sssf.tui.screens.dialogs import Confirm

        phase = self.progress.phase
        # The answer is about this phase, even if another has begun behind the dialog.
        self.app.push_screen(
            Confirm(question, *details),
            lambda yes: self._send(command) if yes and self.progress.phase is phase else None,
        )

    def _hunk(self) -> RevertHunk | None:
        document, number = self.diff.document, self.diff.hunk
        if self.diff.has_focus and isinstance(document, ChangeDocument) and number is not None and document.hunks:
            return RevertHunk(document.change, tuple(document.hunks[number]))
        return None

    def do_revert(self) -> None:
        self._reverted, chosen = True, changes_in(self.files.selected)
        if hunk := self._hunk():
            self._send(hunk)
        elif self.diff.has_focus and self.diff.document.lines and chosen[0].kind == "modified" and chosen[0].file:
            self.say("this file is changing; go back to the list to revert all of it", "refusal")
        else:
            self._send(Revert(chosen))

    def do_revert_breaches(self) -> None:
        self._send(Order.REVERT_BREACHES)

    def do_revert_all(self) -> None:
        self._confirm(
            Order.REVERT_ALL,
            "Revert the whole phase?",
            "Every change goes back, permitted ones too.",
            f"{self.key('undo')} undoes it.",
        )

    def do_undo(self) -> None:
        self._send(Order.UNDO)

    def do_redo(self) -> None:
        self._send(Order.REDO)

    def do_waive(self) -> None:
        self._send(Waive(changes_in(self.files.selected)))

    def do_mine(self) -> None:
        self._send(Mine(changes_in(self.files.selected)))

    def do_pause(self) -> None:
        self._send(Order.PAUSE)

    def do_approve(self) -> None:
        if self.comments:
            self._confirm(
                Order.APPROVE, "Approve without sending your comments?", f"{self.key('send_back')} would send them."
            )
        else:
            self._send(Order.APPROVE)

    def do_fail(self) -> None:
        self._confirm(Order.FAIL, "Fail this phase?", "Its breaches are rolled back, and its permitted work is kept.")

    def do_quit(self) -> None:
        from sssf.tui.screens.dialogs import Confirm

        def stop(yes: bool | None) -> None:
            if yes and self.progress.report:
                self.app.exit()
            elif yes:
                self._quitting = True
                self.session.controls.stop()
                self.say("Stopping…")

        progress = self.progress
        if progress.report or not progress.phases or (progress.watching and not progress.open_breaches):
            stop(True)
        elif progress.watching:
            self.app.push_screen(Confirm("Stop watching?", "Nothing is reverted: the breaches stay in the tree."), stop)
        else:
            details = (
                "The agent is ended and the phase fails.",
                "Its breaches are rolled back, and its permitted work is kept.",
            )
            self.app.push_screen(Confirm("Quit in mid-run?", *details), stop)

    def do_comment(self) -> None:
        from sssf.tui.screens.dialogs import Ask

        row, line = self.files.selected, self.diff.current if self.diff.has_focus else None
        path = row.path if isinstance(row, Change) else f"{row.key[1]}/" if row else ""
        number, quoted = (
            (line.new or line.old, decode(line.text).strip()[:300]) if line and line.sign != "@" else (0, "")
        )

        def add(text: str | None) -> None:
            if text:
                self.comments.append(Comment(path, text, number, quoted))
                self.load_diff()
                self.say(f"{count(len(self.comments), 'comment')} written. {self.key('send_back')} sends them back.")
                if not self._why_not_send_back():
                    self.offer_to_send()

        place = f"{path}:{number}" if number else path or "this phase"
        self.app.push_screen(Ask(f"Comment on {place}", quoted or "Enter keeps it, and esc drops it."), add)

    def offer_to_send(self) -> None:
        from sssf.tui.screens.dialogs import Confirm

        question = Confirm(f"Send {count(len(self.comments), 'comment')} back now?", "Answer no to write more first.")
        self.app.push_screen(question, lambda yes: self.action_do("send_back") if yes else None)

    def do_send_back(self) -> None:
        self._send(SendBack(tuple(self.comments)))
        for comment in self.comments:
            self.feed.add(f"✎ {comment.path}{f':{comment.line}' * bool(comment.line)}: {comment.text}", "warning")
        self.comments = []
        self.load_diff()

    def do_edit(self) -> None:
        from sssf.tui.editor import edit

        line = self.diff.current if self.diff.has_focus else None
        self.run_worker(edit(self, self.session.controls, changes_in(self.files.selected)[0], line.new if line else 0))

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
