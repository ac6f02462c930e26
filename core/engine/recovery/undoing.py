"""Taking back something that sssf did to the tree."""

from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.base.model.entry import Kind
from sssf.core.engine.commit.landings import refuse_partial_undo
from sssf.core.engine.recovery.plans import Plan, Repairer
from sssf.core.guard.journal import Action, actions


def undo(repairer: Repairer, name: str = "") -> Plan:
    """Takes back the last action, even if that was an undo, or the one that is named."""
    ledger = repairer.workspace.ledger
    if name and not (found := actions(ledger, id=name)):
        raise UsageError(f"there is no action {name!r}")
    if not name and not (found := actions(ledger)):
        raise RefusedError("there is nothing to undo")
    last = found[-1]
    refuse_partial_undo(repairer.workspace, last)
    title = f"Undo the {last.verb} of {last.at[:19].replace('T', ' ')} UTC"
    if last.run:
        title += f" in run {last.run}"
    return repairer.carry_out(Action("undo", last.run, last.phase, last.id), title, last.undoing, last.algorithm)


def bring_back(repairer: Repairer, phase: str, path: str) -> Plan:
    """The agent's version of a path that was reverted in this phase."""
    for action in reversed(actions(repairer.workspace.ledger)):
        if action.phase == phase and action.verb == "revert" and path in action.paths:
            wants = [want for want in action.undoing if want.path == path or want.kind is Kind.OBJECTS]
            again = Action("restore", action.run, phase)
            return repairer.carry_out(again, f"Bring back the agent's {path}", wants, action.algorithm)
    raise RefusedError(f"no reverted version of {path} is held")
