"""The run screen's keys, as orders to the engine, each with the reason that it may not apply."""

from collections.abc import Callable

from sssf.core.guard.change import Change
from sssf.core.protocol.commands import Command, Comment, Mine, Order, Revert, RevertHunk, SendBack, Waive
from sssf.core.protocol.events import State
from sssf.core.text import count, decode
from sssf.tui import actions
from sssf.tui.screens.diffs import ChangeDocument
from sssf.tui.screens.run.view import RunView
from sssf.tui.widgets.files import Fold, changes_in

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


class RunScreen(RunView, inherit_bindings=False):
    SCOPE = actions.RUN
    BINDINGS = actions.bindings(SCOPE)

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
        match action.id:
            case "revert" if self._hunk():
                return "revert hunk"
            case "pause" if self.progress.state is State.PAUSED:
                return "resume"
            case "undo" if not (self._reverted or self.progress.tally.reverted):
                return ""
            case "open":
                return "unfold" * isinstance(self.files.selected, Fold)
        return action.label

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
