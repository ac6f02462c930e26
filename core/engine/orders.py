"""Obeying the operator's commands within one phase."""

from sssf.core.engine.context import RunContext
from sssf.core.engine.decisions import Decisions
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.live_view import LiveView
from sssf.core.engine.process_loop import ProcessLoop
from sssf.core.errors import EXPECTED, RefusedError, explain
from sssf.core.protocol.commands import Command, EditBegan, Order, SendBack
from sssf.core.protocol.events import DecisionDue, Noticed
from sssf.core.state.documents import PhaseRecord
from sssf.core.state.ledger import OPEN
from sssf.core.text import count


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

    def take(self, due: DecisionDue | None) -> Order | SendBack | None:
        """Obey what has come. Returns the decision that ends a review, if one came."""
        for command in self._run.controls.take():
            try:
                if command is Order.APPROVE or isinstance(command, SendBack):
                    return self._decision(command, due)
                self._obey(command)
            except EXPECTED as error:
                self._run.operator.notify(Noticed(explain(error), "refusal"))
            finally:
                self._view.publish()
        return None

    def announce(self, notice: Noticed | None) -> None:
        """The changes go first: a key pressed in answer to the notice is judged by them."""
        self._view.publish()
        if notice:
            self._run.operator.notify(notice)

    def _obey(self, command: Command) -> None:
        if command is Order.FAIL:
            self._decisions.note("fail")
            raise PhaseFailed(f"failed by {self._run.workspace.actor}")
        if command is Order.PAUSE:
            self._pause_or_resume()
        elif isinstance(command, EditBegan):
            self._begin_edit(command)
        else:
            with self._processes.frozen():
                notice = self._decisions.carry_out(command)
            self._record.adopted, self._record.waived = self._view.real.rulings
            self._record.save(self._run.workspace.ledger, OPEN)
            self.announce(notice)
            if command is Order.EDIT_ENDED and self._resume_after_edit:
                self._processes.resume()

    def _pause_or_resume(self) -> None:
        if not self._processes.is_running:
            raise RefusedError("no process of ours is running")
        if self._processes.is_paused:
            self._decisions.note("resume")
            self._processes.resume()
        else:
            self._decisions.note("pause")
            self._processes.pause()

    def _begin_edit(self, command: EditBegan) -> None:
        self._resume_after_edit = not self._processes.is_paused
        self._processes.pause()
        try:
            self._decisions.begin_edit(command.change)
        finally:
            command.ready.set()

    def _decision(self, command: Order | SendBack, due: DecisionDue | None) -> Order | SendBack:
        if not due:
            raise RefusedError("the agent is still running")
        if isinstance(command, SendBack):
            if not due.can_send_back:
                raise RefusedError("this phase has no agent conversation to send comments to")
            self._decisions.note("send_back", [comment.path for comment in command.comments])
            comments = [vars(comment) for comment in command.comments]
            self._run.trace.event(self._run.id, self._record.id, "log", "comments", {"comments": comments})
            return command
        if due.problem:
            raise RefusedError(f"this phase cannot be approved: {due.problem}")
        seen = {change.key: change for change in self._view.changes}
        self._view.scan()
        if breaches := self._view.breaches:
            raise RefusedError(f"revert or waive {count(len(breaches), 'breach')} first")
        for change in self._view.changes:
            if not change.is_dim and not (change.key in seen and seen[change.key].has_same_result(change.deltas)):
                raise RefusedError(f"{change.path} has just changed. Look at it, then approve again.")
        self._decisions.note("approve")
        return command
