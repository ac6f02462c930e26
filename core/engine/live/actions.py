"""What a person can do to a phase. `ACTIONS` lists each command with its handler and its reason to refuse.

The screen asks `why_not` before it offers a key, and the engine asks again after a fresh look at the tree. So this
module must stay quick to import: it is handed the engine's objects, and loads none of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sssf.core.base.errors import EXPECTED, RefusedError, explain
from sssf.core.base.model.change import Author, Change, Outcome
from sssf.core.base.policy.boundary import Rule
from sssf.core.base.protocol.commands import (
    Approve,
    ChangeRef,
    Command,
    CommandReply,
    Done,
    EditBegan,
    Mine,
    Order,
    Refused,
    Repair,
    Revert,
    RevertHunk,
    SendBack,
    Waive,
    refs_of,
)
from sssf.core.base.protocol.events import DecisionDue, Noticed, State
from sssf.core.base.text import count, name_or_count
from sssf.core.engine.failures import PhaseFailed
from sssf.core.guard import rulings

if TYPE_CHECKING:
    from sssf.core.engine.context import RunContext
    from sssf.core.engine.live.reverts import Reverts
    from sssf.core.engine.live.view import LiveView
    from sssf.core.engine.process_loop import ProcessLoop

CommandKind = type[Command] | Order
ExtraCommand = TypeVar("ExtraCommand", bound=Command)


class Situation(NamedTuple):
    """All that a reason to refuse may depend on. `chosen` are the changes that the command names."""

    state: State
    due: DecisionDue | None = None
    open_breaches: int = 0
    chosen: Sequence[Change] = ()


def why_not(kind: CommandKind, situation: Situation) -> str:
    """The reason to refuse this kind of command, or an empty string if there is none."""
    return ACTIONS[kind].why_not(situation)


def _why_not_on_these(now: Situation) -> str:
    if not now.chosen:
        return "no file is selected"
    if all(change.outcome not in (None, Outcome.WAIVED) for change in now.chosen):
        return f"{now.chosen[0].path} is already {now.chosen[0].outcome}"
    return ""


def _why_not_revert(now: Situation) -> str:
    if now.chosen and all(change.author is Author.OTHER for change in now.chosen):
        return f"{now.chosen[0].path} is not the agent's work, so sssf leaves it alone"
    return _why_not_on_these(now)


def _why_not_revert_breaches(now: Situation) -> str:
    return "" if now.open_breaches else "there is no open breach"


def _why_not_waive(now: Situation) -> str:
    if now.chosen and all(change.blocked for change in now.chosen):
        return _why_not_allow(now.chosen)
    if reason := _why_not_on_these(now):
        return reason
    if not (waivable := _waivable(now.chosen)):
        return "only an open breach or a loss can be waived"
    if any(change.in_copy for change in now.chosen):
        return "a change in a throwaway copy cannot be waived; revert it, or fail the phase"
    for change in waivable:
        if change.verdict.rule is Rule.FORBIDDEN:
            return f"{change.path} is {change.verdict.reason}, which nobody can waive"
    return ""


def _waivable(changes: Iterable[Change]) -> list[Change]:
    return [change for change in changes if change.is_open_breach or change.is_open_loss]


def _why_not_allow(blocked: Sequence[Change]) -> str:
    for change in blocked:
        if change.in_copy:
            return "this phase works in a throwaway copy, where only its permit or grant can allow a path"
        if change.verdict.rule in (Rule.FORBIDDEN, Rule.GIT):
            return f"{change.path} is {change.verdict.reason}, which nobody can allow"
    return ""


def _why_not_mine(now: Situation) -> str:
    if any(change.in_copy for change in now.chosen):
        return "a change in a throwaway copy cannot be yours; revert it, or fail the phase"
    return _why_not_on_these(now)


def _why_not_edit(now: Situation) -> str:
    if reason := _why_not_on_these(now):
        return reason
    file = now.chosen[0].file if len(now.chosen) == 1 else None
    return "" if file and file.new and file.new.has_bytes else "that is not a file"


def _why_not_pause(now: Situation) -> str:
    if now.state is State.PAUSED:
        return "the agent is already paused"
    return "" if now.state is State.RUNNING else "no agent of ours is running"


def _why_not_resume(now: Situation) -> str:
    return "" if now.state is State.PAUSED else "the agent is not paused"


def _why_not_approve(now: Situation) -> str:
    if not now.due:
        return "the agent is still running"
    if now.open_breaches:
        return f"revert or waive {count(now.open_breaches, 'breach')} first"
    return f"this phase cannot be approved: {now.due.problem}" if now.due.problem else ""


def _why_not_send_back(now: Situation) -> str:
    return "this phase has no agent conversation to send comments to" if now.due and not now.due.can_send_back else ""


class Actions:
    """Carries out the commands that are given during one phase."""

    def __init__(self, run: RunContext, view: LiveView, processes: ProcessLoop, reverts: Reverts) -> None:
        self._run = run
        self._view = view
        self._processes = processes
        self._reverts = reverts
        self._log = reverts.log
        self._due: DecisionDue | None = None
        self._extra_handlers: dict[CommandKind, Callable[[Any], None]] = {}
        # The change that is open in an editor, and its file's content when it was opened.
        self._editing: tuple[Change, bytes] | None = None
        self._resume_after_edit = False

    @property
    def is_editing(self) -> bool:
        return self._editing is not None

    @property
    def due(self) -> DecisionDue | None:
        """The decision that the phase waits for, if it does."""
        return self._due

    def handle(self, kind: type[ExtraCommand], handler: Callable[[ExtraCommand], None]) -> None:
        """Take a command that only some phases take. The handler may raise RefusedError."""
        self._extra_handlers[kind] = handler

    def take(self, due: DecisionDue | None) -> Approve | SendBack | None:
        """Carry out and answer the commands that have come. Returns the one that ends the review, if there is one."""
        self._due = due
        for pending in self._run.controls.take():
            command = pending.command
            if command is Order.APPROVE:
                command = Approve(refs_of(self._view.changes))
            reply: CommandReply = Done()
            try:
                reply = self._carry_out(command)
                if due and isinstance(command, Approve | SendBack):
                    return command
            except EXPECTED as error:
                reply = Refused(explain(error))
            finally:
                self._view.publish()
                if pending.answer:
                    pending.answer(reply)
                elif isinstance(reply, Refused):
                    self._run.operator.notify(Noticed(reply.reason, "refusal"))
        return None

    def announce(self, notice: Noticed | None) -> None:
        """The changes are published first, since a key pressed in answer to the notice is judged by them."""
        self._view.publish()
        if notice:
            self._run.operator.notify(notice)

    def _carry_out(self, command: Command) -> Done:
        kind = command if isinstance(command, Order) else type(command)
        if kind in self._extra_handlers and not (self._due and kind in ACTIONS):
            self._extra_handlers[kind](command)
            return Done()
        if not (action := ACTIONS.get(kind)):
            raise RefusedError("this run does not take that command")
        with self._processes.frozen() if action.freezes else nullcontext():
            chosen = action.look(self, command)
            if reason := action.why_not(Situation(self._state, self._due, len(self._view.breaches), chosen)):
                raise RefusedError(reason)
            result = action.handler(self, command, chosen)
        if action.freezes:
            self._log.save()
        if isinstance(result, Noticed):
            self.announce(result)
        return result if isinstance(result, Done) else Done()

    @property
    def _state(self) -> State:
        if self._processes.is_paused:
            return State.PAUSED
        return State.RUNNING if self._processes.is_running else State.WORKING

    # The looks. Each brings the view up to date as far as its commands need, and returns the changes that they name.

    def _no_look(self, command: Command) -> list[Change]:
        return []

    def _refresh(self, command: Command) -> list[Change]:
        for guard in self._view.guards:
            guard.refresh()
        return []

    def _as_drawn(self, command: Revert | RevertHunk | Waive | Mine) -> list[Change]:
        """Refuses a change that is not as the person saw it."""
        published = {change.key: change for change in self._view.changes}
        self._refresh(command)
        current = {change.key: change for change in self._view.changes}
        found = []
        for ref in [command.change] if isinstance(command, RevertHunk) else command.changes:
            drawn = published.get(ref.key)
            now = current.get(ref.key)
            if not (drawn and now and ChangeRef.of(drawn) == ref and now.has_same_result(drawn.deltas)):
                raise RefusedError(f"{ref.path} changed after it was drawn. Look again.")
            found.append(now)
        return found

    def _in_any_version(self, command: EditBegan) -> list[Change]:
        """The editor shows the file as it is, so the version that was drawn does not matter."""
        if not (found := [change for change in self._view.changes if change.key == command.change.key]):
            raise RefusedError(f"{command.change.path} no longer differs from the snapshot")
        return found

    def _seen_then_scan(self, command: Approve) -> list[Change]:
        named = set(command.seen)
        seen = [change for change in self._view.changes if ChangeRef.of(change) in named]
        if self._due:
            self._view.scan()
        return seen

    # The handlers. Each may still raise RefusedError, for what only the run can know.

    def _revert(self, command: Revert, chosen: list[Change]) -> Noticed:
        keys = {change.key for change in chosen}
        return self._reverts.revert(lambda change: change.key in keys, asked=True)

    def _revert_hunk(self, command: RevertHunk, chosen: list[Change]) -> Noticed:
        return self._reverts.revert_hunk(chosen[0], command.hunk)

    def _revert_breaches(self, command: Order, chosen: list[Change]) -> Noticed:
        return self._reverts.revert(lambda change: change.is_open_breach)

    def _revert_all(self, command: Order, chosen: list[Change]) -> Noticed:
        return self._reverts.revert(lambda change: not change.left_alone)

    def _undo(self, command: Order, chosen: list[Change]) -> Noticed:
        return self._reverts.undo()

    def _redo(self, command: Order, chosen: list[Change]) -> Noticed:
        return self._reverts.redo()

    def _repair(self, command: Repair, chosen: list[Change]) -> Done:
        failures, notice = self._reverts.repair(command)
        self.announce(notice)
        return Done(failures)

    def _waive(self, command: Waive, chosen: list[Change]) -> Noticed:
        if all(change.blocked for change in chosen):
            return self._allow([self._view.blocked[change.key] for change in chosen])
        waived = _waivable(chosen)
        paths = [change.path for change in waived]
        for path in paths:
            rulings.waive(self._view.real, path, self._log.actor)
        self._log.note("waive", paths)
        if any(change.breach for change in waived):
            return Noticed(f"Waived {name_or_count(paths)}.")
        return Noticed(f"Took the loss of {name_or_count(paths)} as meant.")

    def _allow(self, rows: list[Change]) -> Noticed:
        # A path that was also written and reverted is listed with that change's verdict, so ask about the block's own.
        if reason := _why_not_allow(rows):
            raise RefusedError(reason)
        paths = [row.path for row in rows]
        for path in paths:
            rulings.allow(self._view.real, path)
        by = self._log.actor
        self._view.block([replace(r, note=f"{r.note} It is now allowed.", decided_by=by, blocked=False) for r in rows])
        self._run.record.allowed += paths
        self._log.record.boundary = self._view.real.boundary
        self._log.note("allow", paths)
        return Noticed(f"Allowed {name_or_count(paths)} for the rest of this run.")

    def _mine(self, command: Mine, chosen: list[Change]) -> Noticed:
        guard = self._view.real
        if not (paths := [change.path for change in chosen if change.deltas and change.path in guard.open]):
            raise RefusedError("that path does not differ from the snapshot")
        rulings.adopt(guard, paths, self._log.actor)
        self._log.note("mine", paths)
        return Noticed(f"Took {name_or_count(paths)} as your own edit.")

    def _pause(self, command: Order, chosen: list[Change]) -> None:
        self._log.note("pause")
        self._processes.pause()

    def _resume(self, command: Order, chosen: list[Change]) -> None:
        if self.is_editing:
            raise RefusedError("a file is open in an editor")
        self._log.note("resume")
        self._processes.resume()

    def _begin_edit(self, command: EditBegan, chosen: list[Change]) -> None:
        if self.is_editing:
            raise RefusedError("a file is already open in an editor")
        self._resume_after_edit = not self._processes.is_paused
        self._processes.pause()
        try:
            self._editing = (chosen[0], Path(chosen[0].place).read_bytes())
        except OSError:
            self._end_edit(Order.EDIT_ENDED, [])
            raise

    def _end_edit(self, command: Order, chosen: list[Change]) -> None:
        editing, self._editing = self._editing, None
        try:
            if editing:
                self._adopt_edit(*editing)
        finally:
            if self._resume_after_edit:
                self._processes.resume()
            self._resume_after_edit = False

    def _adopt_edit(self, change: Change, unedited: bytes) -> None:
        if Path(change.place).read_bytes() != unedited:
            self._view.guard_of(change).refresh(everywhere=True)
            if not change.in_copy:
                rulings.adopt_edit(self._view.real, change.path, unedited, self._log.actor)
            self._log.note("edit", [change.path])
            self._log.save()

    def _save(self, command: Order, chosen: list[Change]) -> None:
        self._log.save_with_changes()

    def _approve(self, command: Approve, chosen: list[Change]) -> None:
        seen = {change.key: change for change in chosen}
        for change in self._view.changes:
            if not change.is_incidental and not (
                change.key in seen and seen[change.key].has_same_result(change.deltas)
            ):
                raise RefusedError(f"{change.path} has just changed. Look at it, then approve again.")
        self._log.note("approve")

    def _send_back(self, command: SendBack, chosen: list[Change]) -> None:
        if not self._due:
            raise RefusedError("the agent is still running")
        self._log.note("send_back", [comment.path for comment in command.comments])
        comments = [vars(comment) for comment in command.comments]
        self._run.trace.event(self._run.id, self._log.record.id, "log", "comments", {"comments": comments})

    def _fail(self, command: Order, chosen: list[Change]) -> None:
        self._log.note("fail")
        raise PhaseFailed(f"failed by {self._log.actor}")


class CommandAction(NamedTuple):
    """First `look`, then `why_not`, then `handler`. With `freezes`, the agent stands still for all three."""

    handler: Callable[[Actions, Any, list[Change]], Noticed | Done | None]
    why_not: Callable[[Situation], str] = lambda now: ""
    look: Callable[[Actions, Any], list[Change]] = Actions._no_look
    freezes: bool = False


ACTIONS: dict[CommandKind, CommandAction] = {
    Revert: CommandAction(Actions._revert, _why_not_revert, Actions._as_drawn, freezes=True),
    RevertHunk: CommandAction(Actions._revert_hunk, _why_not_revert, Actions._as_drawn, freezes=True),
    Order.REVERT_BREACHES: CommandAction(
        Actions._revert_breaches, _why_not_revert_breaches, Actions._refresh, freezes=True
    ),
    Order.REVERT_ALL: CommandAction(Actions._revert_all, look=Actions._refresh, freezes=True),
    Order.UNDO: CommandAction(Actions._undo, look=Actions._refresh, freezes=True),
    Order.REDO: CommandAction(Actions._redo, look=Actions._refresh, freezes=True),
    Repair: CommandAction(Actions._repair, look=Actions._refresh, freezes=True),
    Waive: CommandAction(Actions._waive, _why_not_waive, Actions._as_drawn, freezes=True),
    Mine: CommandAction(Actions._mine, _why_not_mine, Actions._as_drawn, freezes=True),
    Order.PAUSE: CommandAction(Actions._pause, _why_not_pause),
    Order.RESUME: CommandAction(Actions._resume, _why_not_resume),
    EditBegan: CommandAction(Actions._begin_edit, _why_not_edit, Actions._in_any_version),
    Order.EDIT_ENDED: CommandAction(Actions._end_edit),
    Order.SAVE: CommandAction(Actions._save),
    Approve: CommandAction(Actions._approve, _why_not_approve, Actions._seen_then_scan),
    SendBack: CommandAction(Actions._send_back, _why_not_send_back),
    Order.FAIL: CommandAction(Actions._fail),
}
