"""The run screen's keys, as commands to the run, each with the reason that it may not apply."""

import time
from collections.abc import Callable

from textual.events import Callback

from sssf.core.api.changes import Change
from sssf.core.api.text import count, decode
from sssf.core.base.protocol.commands import (
    Approve,
    ChangeRef,
    Command,
    Comment,
    EditBegan,
    Mine,
    Order,
    Refused,
    Reply,
    Revert,
    RevertHunk,
    SendBack,
    Waive,
    refs_of,
)
from sssf.core.base.protocol.events import State
from sssf.tui import actions
from sssf.tui.screens.diffs import ChangeDocument
from sssf.tui.screens.run.view import RunView
from sssf.tui.screens.run.wording import Span
from sssf.tui.widgets.files import Fold, changes_in

_ON_A_ROW = ("revert", "waive", "mine", "edit")
_COMMANDS: dict[str, type[Command] | Order] = {
    "revert": Revert,
    "waive": Waive,
    "mine": Mine,
    "edit": EditBegan,
    "revert_breaches": Order.REVERT_BREACHES,
    "revert_all": Order.REVERT_ALL,
    "undo": Order.UNDO,
    "redo": Order.REDO,
    "approve": Approve,
    "fail": Order.FAIL,
    "pause": Order.PAUSE,
    "send_back": SendBack,
}


class RunScreen(RunView, inherit_bindings=False):
    SCOPE = actions.RUN
    BINDINGS = actions.bindings(SCOPE)

    @property
    def chosen(self) -> tuple[Change, ...]:
        return changes_in(self.files.selected)

    @property
    def _can_allow(self) -> bool:
        return self._span is not Span.RUN and bool(self.chosen) and all(change.blocked for change in self.chosen)

    def why_not(self, action: str) -> str:
        state = self.state
        if action in _ON_A_ROW and state.is_live and (reason := self._why_not_on_this_row()):
            return reason
        kind = Order.RESUME if action == "pause" and state.state is State.PAUSED else _COMMANDS.get(action)
        if kind and (reason := self.handle.why_not(kind, self.chosen)):
            return reason
        match action:
            case "comment" if not state.is_live:
                return "no phase is under way"
            case "next_breach" if not state.open_breaches and not state.tally.losses:
                return "there is no open breach"
            case "revert_all" if not state.changes:
                return "nothing has changed"
            case "comment" if not state.steps:
                return "only a workflow's agent can be sent comments"
            case "detach" if self.handle.is_tied:
                return "this run ends with the app"
            case "detach" if state.is_over:
                return "the run is over"
            case "timeline" if not state.phases:
                return "no phase has started"
            case "older_version" if len(self.chosen) != 1 or not self.chosen[0].file or self.chosen[0].in_copy:
                return "select a file of the work tree"
            case "switch" | "solo":
                return "this run's agent has no screen of its own"
            case "send_back" if not self.comments:
                return f"there are no comments; press {self.key('comment')} to write one"
        return super().why_not(action)

    def why_not_yet(self, action: str) -> str:
        if action in _ON_A_ROW:
            return self.selection.why_unsteady(time.monotonic())
        if action == "approve":
            return self.sightings.why_unseen(self.state.changes, time.monotonic())
        return ""

    def _why_not_on_this_row(self) -> str:
        if self._span is Span.RUN:
            return f"this is the whole run; press {self.key('whole_run')} to act on this phase"
        if self._span is Span.ROUND and not set(self.chosen).issubset(self.state.changes):
            return f"this is only part of its change; {self.key('timeline')} can take back just that"
        return ""

    def label(self, action: actions.Action) -> str:
        match action.id:
            case "revert" if self._hunk():
                return "revert hunk"
            case "waive" if self._can_allow:
                return "allow"
            case "waive" if not any(change.is_open_breach for change in self.chosen):
                return "it was meant"
            case "next_breach" if not self.state.open_breaches:
                return "next loss"
            case "pause" if self.state.state is State.PAUSED:
                return "resume"
            case "undo" if not (self._has_reverted_a_hunk or self.state.tally.reverted):
                return ""
            case "open":
                return "unfold" if isinstance(self.files.selected, Fold) else ""
            case "detach" if self.was_opened_from_another:
                return "board"
        return action.label

    _has_reverted_a_hunk = False

    def send(self, command: Command, when_done: Callable[[], None] | None = None) -> None:
        """A command is always answered, and a refusal is always shown."""

        def answered(reply: Reply) -> None:
            self.catch_up()
            if isinstance(reply, Refused) and not self.state.is_over:
                self.say(reply.reason, "refusal")
            elif when_done:
                when_done()

        def post(reply: Reply) -> None:
            self.post_message(Callback(lambda: answered(reply)))

        self.handle.submit(command, post)

    def confirm(self, command: Command, question: str, *details: str) -> None:
        from sssf.tui.screens.dialogs import Confirm

        phase = self.state.phase

        def answered(yes: bool | None) -> None:
            if yes and self.state.phase is not phase:
                self.say("that question was about a phase which has ended", "refusal")
            elif yes:
                self.send(command)

        self.app.push_screen(Confirm(question, *details), answered)

    def _hunk(self) -> RevertHunk | None:
        document = self.diff.document
        number = self.diff.hunk
        if self.diff.has_focus and isinstance(document, ChangeDocument) and number is not None and document.hunks:
            return RevertHunk(ChangeRef.of(document.change), tuple(document.hunks[number]))
        return None

    def do_revert(self) -> None:
        first = self.chosen[0]
        if hunk := self._hunk():
            self._has_reverted_a_hunk = True
            self.send(hunk)
        elif self.diff.has_focus and self.diff.document.lines and first.kind == "modified" and first.file:
            self.say("this file is changing; go back to the list to revert all of it", "refusal")
        else:
            self.send(Revert(refs_of(self.chosen)))

    def do_revert_breaches(self) -> None:
        self.send(Order.REVERT_BREACHES)

    def do_revert_all(self) -> None:
        details = ("Every change goes back, permitted ones too.", f"{self.key('undo')} undoes it.")
        self.confirm(Order.REVERT_ALL, "Revert the whole phase?", *details)

    def do_undo(self) -> None:
        self.send(Order.UNDO)

    def do_redo(self) -> None:
        self.send(Order.REDO)

    def do_waive(self) -> None:
        self.send(Waive(refs_of(self.chosen)))

    def do_mine(self) -> None:
        self.send(Mine(refs_of(self.chosen)))

    def do_pause(self) -> None:
        self.send(Order.RESUME if self.state.state is State.PAUSED else Order.PAUSE)

    def do_approve(self) -> None:
        approval = Approve(refs_of(change for change in self.state.changes if not change.is_incidental))
        if self.comments:
            self.confirm(
                approval, "Approve without sending your comments?", f"{self.key('send_back')} would send them."
            )
        else:
            self.send(approval)

    def do_fail(self) -> None:
        self.confirm(Order.FAIL, "Fail this phase?", "Its breaches are rolled back, and its permitted work is kept.")

    def do_detach(self) -> None:
        self.supervisor.leave_run()

    def do_quit(self) -> None:
        from sssf.tui.screens.dialogs import Quit

        state = self.state
        if state.is_over:
            self.supervisor.leave_run()
        elif not state.phases:
            self._stop()
        else:
            dialog = Quit(state.watching, can_detach=not self.handle.is_tied)
            self.app.push_screen(dialog, self._quit_as_chosen)

    def _quit_as_chosen(self, choice: str | None) -> None:
        if choice == "detach" or (choice and self.state.is_over):
            self.supervisor.leave_run()
        elif choice:
            self._stop()

    def _stop(self) -> None:
        self._quitting = True
        self.send(Order.STOP)
        self.say("Stopping…")

    def do_comment(self) -> None:
        from sssf.tui.screens.dialogs import Ask

        row = self.files.selected
        path = ""
        if row:
            path = row.path if isinstance(row, Change) else f"{row.folder}/"
        number = 0
        quoted = ""
        if self.diff.has_focus and (line := self.diff.current) and line.sign != "@":
            number = line.new or line.old
            quoted = decode(line.text).strip()[:300]

        def add(text: str | None) -> None:
            if text:
                self.comments.append(Comment(path, text, number, quoted))
                self.comment_written()

        place = f"{path}:{number}" if number else path or "this phase"
        self.app.push_screen(Ask(f"Comment on {place}", quoted or "Enter keeps it, and esc drops it."), add)

    def comment_written(self) -> None:
        self.load_diff()
        self.say(f"{count(len(self.comments), 'comment')} written. {self.key('send_back')} sends them back.")
        if self.state.due and not self.why_not("send_back"):
            self.offer_to_send()

    def offer_to_send(self) -> None:
        from sssf.tui.screens.dialogs import Confirm

        question = Confirm(f"Send {count(len(self.comments), 'comment')} back now?", "Answer no to write more first.")
        self.app.push_screen(question, lambda yes: self.action_do("send_back") if yes else None)

    def do_send_back(self) -> None:
        comments = tuple(self.comments)

        def forget() -> None:
            self.comments = [comment for comment in self.comments if comment not in comments]
            self.load_diff()

        for comment in comments:
            place = f"{comment.path}:{comment.line}" if comment.line else comment.path
            self.feed.add(f"✎ {place}: {comment.text}", "warning")
        self.send(SendBack(comments), forget)

    def do_edit(self) -> None:
        from sssf.tui.screens.run.editor import edit

        line = self.diff.current if self.diff.has_focus else None
        self.run_worker(edit(self, self.handle, self.chosen[0], line.new if line else 0))
