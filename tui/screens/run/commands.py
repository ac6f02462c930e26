"""The run screen's keys that send a command to the run. Whether one applies is for the run's own list to say."""

import asyncio
import os
import shlex
import subprocess
import time
from collections.abc import Callable
from functools import partial

from textual.app import SuspendNotSupported
from textual.message import Message

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author, Change
from sssf.core.base.protocol.commands import (
    Approve,
    ChangeRef,
    Command,
    CommandReply,
    Comment,
    EditBegan,
    Mine,
    Order,
    Refused,
    Revert,
    RevertHunk,
    SendBack,
    Waive,
    refs_of,
)
from sssf.core.base.protocol.events import State
from sssf.core.base.protocol.interactive import Remark
from sssf.core.base.text import count, decode, name_or_count
from sssf.tui.screens.base import ActionScreen, Handler, Handlers, Reason, first_of, needs
from sssf.tui.screens.diffs import ChangeDocument
from sssf.tui.screens.run.changes import ChangeBrowser
from sssf.tui.screens.run.wording import Stretch

_EDITORS_THAT_TAKE_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak")


@dataclass
class CommandAnswered(Message, bubble=False):
    reply: CommandReply
    when_done: Callable[[], None] | None


@dataclass
class CommentsSent(Message, bubble=False):
    comments: tuple[Comment, ...]


class RunCommands:
    def __init__(self, screen: ActionScreen, handle: RunHandle, browser: ChangeBrowser) -> None:
        self._screen = screen
        self._handle = handle
        self._state = handle.state
        self._browser = browser
        self._diff = browser.panel.view
        self._has_reverted_a_hunk = False

    def handlers(self) -> Handlers:
        state = self._state
        has_changes = needs(lambda: state.changes, "nothing has changed")
        takes_comments = needs(lambda: state.steps, "only a workflow's agent can be sent comments")
        return {
            "revert": self._on_a_row(Revert, self._revert, lambda: "revert hunk" if self._hunk() else None),
            "waive": self._on_a_row(Waive, lambda: self.send(Waive(self._chosen_refs)), self._label_of_waive),
            "mine": self._on_a_row(Mine, lambda: self.send(Mine(self._chosen_refs)), self._label_of_mine),
            "edit": self._on_a_row(EditBegan, lambda: self._screen.run_worker(self._edit())),
            "revert_breaches": Handler(self._revert_breaches, self._why_not(Order.REVERT_BREACHES)),
            "all_mine": Handler(
                lambda: self.send(Mine(refs_of(self._unsure))),
                first_of(
                    self._is_over,
                    needs(lambda: self._state.tally.unsure and not self._state.watching, "no change is marked unsure"),
                ),
            ),
            "revert_all": Handler(self._revert_all, first_of(self._why_not(Order.REVERT_ALL), has_changes)),
            "undo": self._order(Order.UNDO)._replace(label=self._label_of_undo),
            "redo": self._order(Order.REDO),
            "pause": Handler(
                lambda: self.send(self._pause_or_resume),
                lambda: self._handle.why_not(self._pause_or_resume),
                lambda: self._pause_or_resume.value,
            ),
            "approve": Handler(self._approve, self._why_not(Approve), why_not_yet=self._why_unseen),
            "fail": Handler(self._fail, self._why_not(Order.FAIL)),
            "comment": Handler(
                partial(self.write_comment, self._offer_to_send), first_of(self._is_over, takes_comments)
            ),
            "send_back": Handler(self._send_back, first_of(self._why_not(SendBack), self._lacks_comments)),
        }

    def send(self, command: Command, when_done: Callable[[], None] | None = None) -> None:
        def answered(reply: CommandReply) -> None:
            self._screen.post_message(CommandAnswered(reply, when_done))

        self._handle.submit(command, answered)

    def _confirm(self, command: Command, question: str, *details: str) -> None:
        phase = self._state.phase

        def send() -> None:
            if self._state.phase is phase:
                self.send(command)
            else:
                self._screen.say("that question was about a phase which has ended", "refusal")

        self._screen.confirm(question, details, send)

    def _why_not(self, kind: type[Command] | Order) -> Reason:
        return lambda: self._handle.why_not(kind, self._browser.chosen)

    def _is_over(self) -> str:
        return self._handle.why_not(Order.FAIL)

    def _order(self, order: Order) -> Handler:
        return Handler(partial(self.send, order), self._why_not(order))

    def _on_a_row(
        self, kind: type[Command], do: Callable[[], object], label: Callable[[], str | None] = lambda: None
    ) -> Handler:
        why_not = first_of(self._is_over, partial(self._why_not_in_this_stretch, kind), self._why_not(kind))
        return Handler(do, why_not, label, self._browser.why_unsteady)

    def _why_not_in_this_stretch(self, kind: type[Command]) -> str:
        browser = self._browser
        if browser.stretch is Stretch.RUN:
            return f"this is the whole run; press {self._screen.key('whole_run')} to act on this phase"
        is_partial = browser.stretch is Stretch.ROUND and not set(browser.chosen).issubset(self._state.changes)
        if is_partial and not (kind is Waive and self._are_blocked):
            return f"this is only part of its change; {self._screen.key('timeline')} can take back just that"
        return ""

    def _why_unseen(self) -> str:
        return self._browser.seen.why_unseen(self._state.changes, time.monotonic())

    def _lacks_comments(self) -> str:
        advice = f"press {self._screen.key('comment')} to write one"
        return "" if self._browser.comments else f"there are no comments; {advice}"

    @property
    def _chosen_refs(self) -> tuple[ChangeRef, ...]:
        return refs_of(self._browser.chosen)

    @property
    def _are_blocked(self) -> bool:
        return all(change.blocked for change in self._browser.chosen)

    @property
    def _pause_or_resume(self) -> Order:
        return Order.RESUME if self._state.state is State.PAUSED else Order.PAUSE

    def _label_of_waive(self) -> str | None:
        if self._are_blocked:
            return "allow"
        return None if any(change.is_open_breach for change in self._browser.chosen) else "it was meant"

    def _label_of_mine(self) -> str | None:
        """The footer offers it only where sssf is not sure."""
        return None if any(change.author is Author.UNSURE and change.deltas for change in self._browser.chosen) else ""

    def _label_of_undo(self) -> str | None:
        return None if self._has_reverted_a_hunk or self._state.tally.reverted else ""

    def _hunk(self) -> RevertHunk | None:
        document = self._diff.document
        number = self._diff.hunk
        if self._diff.has_focus and isinstance(document, ChangeDocument) and number is not None and document.hunks:
            return RevertHunk(ChangeRef.of(document.change), tuple(document.hunks[number]))
        return None

    def _revert(self) -> None:
        first = self._browser.chosen[0]
        if hunk := self._hunk():
            self._has_reverted_a_hunk = True
            self.send(hunk)
        elif self._diff.has_focus and self._diff.document.lines and first.kind == "modified" and first.file:
            self._screen.say("this file is changing; go back to the list to revert all of it", "refusal")
        elif shared := [change.path for change in self._browser.chosen if change.is_tangled and change.file]:
            overlap = f"In {name_or_count(shared)}, someone else's edit overlaps the agent's. Both would go."
            self._confirm(Revert(self._chosen_refs), "Revert both?", overlap, f"{self._screen.key('undo')} undoes it.")
        else:
            self.send(Revert(self._chosen_refs))

    @property
    def _unsure(self) -> list[Change]:
        changes = () if self._state.watching else self._state.changes
        return [each for each in changes if each.is_claimable]

    def _revert_breaches(self) -> None:
        if paths := [change.path for change in self._unsure if change.is_open_breach]:
            doubt = f"sssf cannot tell who changed {name_or_count(paths)}."
            advice = f"If that was you, answer no, and {self._screen.key('all_mine')} says so."
            self._confirm(Order.REVERT_BREACHES, "Revert every breach?", doubt, advice)
        else:
            self.send(Order.REVERT_BREACHES)

    def _revert_all(self) -> None:
        details = ("All of the agent's changes go back, permitted ones too.", f"{self._screen.key('undo')} undoes it.")
        self._confirm(Order.REVERT_ALL, "Revert the whole phase?", *details)

    def _approve(self) -> None:
        approval = Approve(refs_of(change for change in self._state.changes if not change.is_incidental))
        if self._browser.comments:
            advice = f"{self._screen.key('send_back')} would send them."
            self._confirm(approval, "Approve without sending your comments?", advice)
        else:
            self.send(approval)

    def _fail(self) -> None:
        self._confirm(Order.FAIL, "Fail this phase?", "Its breaches are rolled back, and its permitted work is kept.")

    def write_comment(self, then: Callable[[], None]) -> None:
        """Asks for a comment on the selected line or file, and calls `then` once it is among the browser's."""
        row = self._browser.files.selected
        path = ""
        if row:
            path = row.path if isinstance(row, Change) else f"{row.folder}/"
        number = 0
        quoted = ""
        if self._diff.has_focus and (line := self._diff.current) and line.sign != "@":
            number = line.new or line.old
            quoted = decode(line.text).strip()[:300]

        def add(text: str) -> None:
            if text:
                self._browser.comments.append(Comment(path, text, number, quoted))
                then()

        place = f"{path}:{number}" if number else path or "this phase"
        self._screen.ask(f"Comment on {place}", quoted or "Enter keeps it, and esc drops it.", "", add)

    def _offer_to_send(self) -> None:
        screen = self._screen
        written = count(len(self._browser.comments), "comment")
        self._browser.load_diff()
        screen.say(f"{written} written. {screen.key('send_back')} sends them back.")
        if self._state.due and not self._handle.why_not(SendBack):
            send = partial(screen.action_do, "send_back")
            screen.confirm(f"Send {written} back now?", ["Answer no to write more first."], send)

    def _send_back(self) -> None:
        browser = self._browser
        comments = tuple(browser.comments)

        def forget() -> None:
            browser.comments = [comment for comment in browser.comments if comment not in comments]
            browser.load_diff()

        self._screen.post_message(CommentsSent(comments))
        self.send(SendBack(comments), forget)

    def tell_the_agent(self, program: str) -> None:
        """An interactive agent is still running, so it is given each comment as it is written."""
        comments, self._browser.comments = tuple(self._browser.comments), []
        self.send(Remark(comments), lambda: self._screen.say(f"{program} will be told before its next request."))

    async def _edit(self) -> None:
        """Open the selected file in the user's editor, with the agent frozen, so that the edit counts as theirs."""
        screen = self._screen
        change = self._browser.chosen[0]
        line = self._diff.current if self._diff.has_focus else None
        editor = os.environ.get("EDITOR") or os.environ.get("VISUAL") or "vi"
        takes_a_line = os.path.basename(editor.split(" ")[0]) in _EDITORS_THAT_TAKE_A_LINE
        words = [f"+{line.new}"] if line and line.new and takes_a_line else []
        # The variable is the user's own shell text, as it is for git. The path is only ever an argument.
        command = f"{editor} {shlex.join([*words, change.place])}"
        reply = await asyncio.to_thread(self._handle.send, EditBegan(ChangeRef.of(change)))
        if isinstance(reply, Refused):
            screen.say(reply.reason, "refusal")
            return
        screen.supervisor.editing = True
        try:
            with screen.app.suspend():
                status = subprocess.call(command, shell=True)
        except SuspendNotSupported:
            status = await asyncio.to_thread(subprocess.call, command, shell=True)
        finally:
            screen.supervisor.editing = False
            reply = await asyncio.to_thread(self._handle.send, Order.EDIT_ENDED)
        if isinstance(reply, Refused):
            screen.say(reply.reason, "refusal")
        elif status:
            screen.say(f"{editor} exited {status}. Set $EDITOR to your editor.", "warning")
