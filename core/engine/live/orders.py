"""Obeying the operator's commands within one phase."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from sssf.core.base.errors import EXPECTED, RefusedError, explain
from sssf.core.base.model.change import Change
from sssf.core.base.protocol.commands import (
    Approve,
    ChangeRef,
    Command,
    Done,
    EditBegan,
    Mine,
    Order,
    Refused,
    Repair,
    Reply,
    Revert,
    RevertHunk,
    SendBack,
    Waive,
    refs_of,
)
from sssf.core.base.protocol.events import DecisionDue, Noticed
from sssf.core.base.text import count
from sssf.core.engine.context import RunContext
from sssf.core.engine.controls import Pending
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.live.decisions import Decisions
from sssf.core.engine.live.view import LiveView
from sssf.core.engine.process_loop import ProcessLoop
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.state.ledger import OPEN

Own = TypeVar("Own", bound=Command)


class Orders:
    def __init__(
        self, run: RunContext, record: PhaseRecord, view: LiveView, processes: ProcessLoop, decisions: Decisions
    ) -> None:
        self._run = run
        self._record = record
        self._view = view
        self._processes = processes
        self._decisions = decisions
        self._resume_after_edit = False
        self._handlers: dict[type[Command], Callable[[Any], None]] = {}
        self._followers: list[Callable[[Command], None]] = []

    def handle(self, kind: type[Own], handler: Callable[[Own], None]) -> None:
        """For a command that only some phases take. The handler may raise RefusedError."""
        self._handlers[kind] = handler

    def after_each(self, follower: Callable[[Command], None]) -> None:
        """Called with each command that was obeyed, other than a decision."""
        self._followers.append(follower)

    def take(self, due: DecisionDue | None) -> Order | SendBack | None:
        """Obey what has come, and answer each command. Returns the decision that ends a review, if one came."""
        for pending in self._run.controls.take():
            command = pending.command
            decision: Order | SendBack | None = None
            reply: Reply = Done()
            try:
                if command is Order.APPROVE:
                    command = Approve(refs_of(self._view.changes))
                # In a workflow, an agent that is still working can be sent comments too.
                if isinstance(command, Approve | SendBack) and (due or type(command) not in self._handlers):
                    decision = self._decide(command, due)
                else:
                    reply = self._obey(command)
                    for follower in self._followers:
                        follower(command)
            except EXPECTED as error:
                reply = Refused(explain(error))
            finally:
                self._view.publish()
                self._answer(pending, reply)
            if decision:
                return decision
        return None

    def _answer(self, pending: Pending, reply: Reply) -> None:
        if pending.answer:
            pending.answer(reply)
        elif isinstance(reply, Refused):
            self._run.operator.notify(Noticed(reply.reason, "refusal"))

    def announce(self, notice: Noticed | None) -> None:
        """The changes go first: a key pressed in answer to the notice is judged by them."""
        self._view.publish()
        if notice:
            self._run.operator.notify(notice)

    def _obey(self, command: Command) -> Done:
        match command:
            case _ if type(command) in self._handlers:
                self._handlers[type(command)](command)
            case Order.FAIL:
                self._decisions.note("fail")
                raise PhaseFailed(f"failed by {self._run.workspace.actor}")
            case Order.PAUSE:
                self._pause()
            case Order.RESUME:
                self._resume()
            case EditBegan(change):
                self._begin_edit(change)
            case Order.EDIT_ENDED:
                self._end_edit()
            case Order.SAVE:
                self._decisions.note_what_is_left()
                self.save()
            case Repair():
                with self._processes.frozen():
                    failures, notice = self._decisions.repair(command)
                self.save()
                self.announce(notice)
                return Done(failures)
            case _:
                with self._processes.frozen():
                    notice = self._change_the_tree(command)
                self.save()
                self.announce(notice)
        return Done()

    def save(self) -> None:
        self._record.adopted, self._record.waived = self._view.real.rulings
        self._record.save(self._run.workspace.ledger, OPEN)

    def _change_the_tree(self, command: Command) -> Noticed:
        decisions = self._decisions
        match command:
            case Revert(refs):
                keys = {change.key for change in self._as_drawn(refs)}
                return decisions.revert(lambda change: change.key in keys, asked=True)
            case RevertHunk(ref, hunk):
                (change,) = self._as_drawn([ref])
                return decisions.revert_hunk(change, hunk)
            case Waive(refs):
                drawn = self._as_drawn(refs)
                if all(change.blocked for change in drawn):
                    return decisions.allow(drawn, self._run.record.allowed)
                return decisions.waive(drawn)
            case Mine(refs):
                return decisions.mine(self._as_drawn(refs))
        self._refresh()
        match command:
            case Order.REVERT_BREACHES:
                return decisions.revert(lambda change: change.is_open_breach)
            case Order.REVERT_ALL:
                return decisions.revert(lambda change: not change.left_alone)
            case Order.UNDO:
                return decisions.undo()
            case Order.REDO:
                return decisions.redo()
        raise RefusedError("this run does not take that command")

    def _refresh(self) -> None:
        for guard in self._view.guards:
            guard.refresh()

    def _as_drawn(self, refs: Iterable[ChangeRef]) -> list[Change]:
        """The changes that are named, after a fresh look. Refused if one is not as the person saw it."""
        published = {change.key: change for change in self._view.changes}
        self._refresh()
        current = {change.key: change for change in self._view.changes}
        found = []
        for ref in refs:
            drawn = published.get(ref.key)
            now = current.get(ref.key)
            if not (drawn and now and ChangeRef.of(drawn) == ref and now.has_same_result(drawn.deltas)):
                raise RefusedError(f"{ref.path} changed after it was drawn. Look again.")
            found.append(now)
        return found

    def _pause(self) -> None:
        if not self._processes.is_running:
            raise RefusedError("no process of ours is running")
        if self._processes.is_paused:
            raise RefusedError("the agent is already paused")
        self._decisions.note("pause")
        self._processes.pause()

    def _resume(self) -> None:
        if not self._processes.is_paused:
            raise RefusedError("the agent is not paused")
        if self._decisions.is_editing:
            raise RefusedError("a file is open in an editor")
        self._decisions.note("resume")
        self._processes.resume()

    def _begin_edit(self, ref: ChangeRef) -> None:
        """The editor shows the file as it is, so any version will do."""
        if self._decisions.is_editing:
            raise RefusedError("a file is already open in an editor")
        if not (change := next((change for change in self._view.changes if change.key == ref.key), None)):
            raise RefusedError(f"{ref.path} no longer differs from the snapshot")
        self._resume_after_edit = not self._processes.is_paused
        self._processes.pause()
        try:
            self._decisions.begin_edit(change)
        except OSError:
            self._end_edit()
            raise

    def _end_edit(self) -> None:
        try:
            self._decisions.end_edit()
            self.save()
        finally:
            if self._resume_after_edit:
                self._processes.resume()
            self._resume_after_edit = False

    def _decide(self, command: Approve | SendBack, due: DecisionDue | None) -> Order | SendBack:
        if not due:
            raise RefusedError("the agent is still running")
        if isinstance(command, Approve):
            self._approve(command, due)
            return Order.APPROVE
        if not due.can_send_back:
            raise RefusedError("this phase has no agent conversation to send comments to")
        self._decisions.note("send_back", [comment.path for comment in command.comments])
        comments = [vars(comment) for comment in command.comments]
        self._run.trace.event(self._run.id, self._record.id, "log", "comments", {"comments": comments})
        return command

    def _approve(self, approval: Approve, due: DecisionDue) -> None:
        if due.problem:
            raise RefusedError(f"this phase cannot be approved: {due.problem}")
        named = set(approval.seen)
        seen = {change.key: change for change in self._view.changes if ChangeRef.of(change) in named}
        self._view.scan()
        if breaches := self._view.breaches:
            raise RefusedError(f"revert or waive {count(len(breaches), 'breach')} first")
        for change in self._view.changes:
            if not change.is_dim and not (change.key in seen and seen[change.key].has_same_result(change.deltas)):
                raise RefusedError(f"{change.path} has just changed. Look at it, then approve again.")
        self._decisions.note("approve")
