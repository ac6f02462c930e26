"""Changing a work tree: directly under its lock or, while runs hold that, by asking one of them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sssf.core.api.host.cards import cards_at
from sssf.core.api.host.handle import RunHandle
from sssf.core.base.errors import RefusedError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta
from sssf.core.base.protocol.commands import Command, Done, Order, Refused, Repair
from sssf.core.engine.recovery.plans import TreeWriter, direct_writer
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action
from sssf.core.store.tree.failures import Failures


def _ask(handle: RunHandle, command: Command) -> Done:
    reply = handle.send(command, any_phase=True)
    if isinstance(reply, Refused):
        raise RefusedError(reply.reason)
    assert isinstance(reply, Done)
    return reply


@dataclass(frozen=True)
class _WriterThroughRun:
    """`handles` are the live runs', by id. The one that a plan is about carries it out, or else any."""

    handles: dict[str, RunHandle]
    yours: bool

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
        handle = self.handles.get(action.run) or next(iter(self.handles.values()))
        failures = _ask(handle, repair).failures
        action.steps = [step for step in steps if step.key not in failures]
        return failures


@contextmanager
def writer_for(workspace: Workspace, holder: str, yours: bool = False) -> Iterator[TreeWriter]:
    """With `yours`, a live run takes the result as the person's own edit, even if the plan is about its own phase."""
    if not (cards := cards_at(workspace.root)):
        with direct_writer(workspace, holder) as writer:
            yield writer
        return
    with ExitStack() as stack:
        handles = {card.run_id: stack.enter_context(RunHandle.attach(card)) for card in cards}
        for handle in handles.values():
            _ask(handle, Order.SAVE)
        yield _WriterThroughRun(handles, yours)
