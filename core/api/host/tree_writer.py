"""The right to change a work tree: by taking its lock or, while a run holds that, by asking the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sssf.core.api.host.cards import card_at
from sssf.core.api.host.handle import RunHandle
from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import Delta
from sssf.core.base.protocol.commands import Command, Done, Order, Refused, Repair
from sssf.core.engine.recovery.plans import Hands, own_hands
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action
from sssf.core.store.tree.restore import Failures


@dataclass(frozen=True)
class _RunsHands:
    handle: RunHandle
    yours: bool

    def ask(self, command: Command) -> Done:
        reply = self.handle.send(command, any_phase=True)
        if isinstance(reply, Refused):
            raise RefusedError(reply.reason)
        assert isinstance(reply, Done)
        return reply

    def apply(self, action: Action, steps: list[Delta]) -> Failures:
        repair = Repair(
            id=action.id,
            verb=action.verb,
            run=action.run,
            phase=action.phase,
            undoes=action.undoes,
            steps=tuple(steps),
            yours=self.yours,
        )
        failures = self.ask(repair).failures
        action.steps = [step for step in steps if step.key not in failures]
        return failures


@contextmanager
def hands_on(workspace: Workspace, holder: str, yours: bool = False) -> Iterator[Hands]:
    """With `yours`, a live run takes the result as the person's own edit, even if the plan is about its own phase."""
    if not (card := card_at(workspace.root)):
        with own_hands(workspace, holder) as hands:
            yield hands
        return
    with RunHandle.attach(card) as handle:
        through_the_run = _RunsHands(handle, yours)
        through_the_run.ask(Order.SAVE)
        yield through_the_run
