"""Changing a work tree: directly under its lock or, while a run holds that, by asking the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sssf.core.api.host.cards import card_at
from sssf.core.api.host.handle import RunHandle
from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import Delta
from sssf.core.base.protocol.commands import Command, Done, Order, Refused, Repair
from sssf.core.engine.recovery.plans import TreeWriter, direct_writer
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action
from sssf.core.store.tree.restore import Failures


@dataclass(frozen=True)
class _WriterThroughRun:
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
def writer_for(workspace: Workspace, holder: str, yours: bool = False) -> Iterator[TreeWriter]:
    """With `yours`, a live run takes the result as the person's own edit, even if the plan is about its own phase."""
    if not (card := card_at(workspace.root)):
        with direct_writer(workspace, holder) as writer:
            yield writer
        return
    with RunHandle.attach(card) as handle:
        through_the_run = _WriterThroughRun(handle, yours)
        through_the_run.ask(Order.SAVE)
        yield through_the_run
