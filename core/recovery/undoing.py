"""Changing the tree after a run, from what was kept: undo, restore, and bringing back what was reverted."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from sssf.core.engine.commit_landings import refuse_partial_undo
from sssf.core.errors import RefusedError, UsageError
from sssf.core.guard.journal import Action, Journal, actions
from sssf.core.history.writer import Trace
from sssf.core.state.documents import PhaseRecord
from sssf.core.state.ledger import CLOSED
from sssf.core.state.retention import HOLDS_WORK
from sssf.core.state.workspace import Workspace
from sssf.core.tree.entry import Delta, Entry, Kind, ancestors, compose, same
from sssf.core.tree.git import command as git
from sssf.core.tree.git import refs
from sssf.core.tree.restore import Restorer


@dataclass
class Plan:
    """Each step's `before` is what is there now. `changed_since` are paths that are not as they were left."""

    action: Action
    title: str
    steps: list[Delta]
    changed_since: set[str]
    failures: dict[str, str] = field(default_factory=dict)
    # Where the result is not quite what was asked for.
    notes: list[str] = field(default_factory=list)

    @property
    def listed(self) -> list[Delta]:
        shown = [step for step in self.steps if step.kind is not Kind.OBJECTS]
        above = {folder for step in shown for folder in ancestors(step.path)}
        return sorted((s for s in shown if not (s.is_folder and s.path in above)), key=lambda step: step.path)

    def rows(self) -> list[tuple[str, str, str]]:
        def verb(step: Delta) -> str:
            if step.kind is Kind.FILE:
                return "remove" if step.after is None else "create" if step.before is None else "overwrite"
            return {Kind.INDEX: "restage", Kind.MOVE: "move"}.get(step.kind, "reset")

        warning = "has changed since; that version will be saved first"
        return [(verb(step), step.path, warning * (step.path in self.changed_since)) for step in self.listed]


# Shown the plan; may raise to leave everything as it is.
Confirm = Callable[[Plan], None]


def carry_out(
    workspace: Workspace, action: Action, title: str, wants: list[Delta], algorithm: str, confirm: Confirm
) -> Plan:
    journal = Journal(Restorer(str(workspace.root), workspace.store, algorithm), workspace.ledger)
    found = zip(wants, journal.restorer.current(wants), strict=True)
    due = [(want, now) for want, now in found if want.kind is Kind.OBJECTS or not same(now, want.after)]
    changed = {want.path for want, now in due if not same(now, want.before)}
    plan = Plan(action, title, [want._replace(before=now) for want, now in due], changed)
    if not plan.listed:
        return plan
    confirm(plan)
    listed = {step.key for step in plan.listed}
    plan.failures = {key: why for key, why in journal.apply(action, plan.steps).items() if key in listed}
    if action.run:
        with closing(Trace(workspace.trace_path)) as trace:
            trace.decision(action.run, action.phase, action.verb, workspace.actor, action.paths)
    return plan


def undo(workspace: Workspace, confirm: Confirm, name: str = "") -> Plan:
    """Takes back the last action, even if that was an undo, or the one that is named."""
    with workspace.exclusive("an undo"):
        if not (found := [action for action in actions(workspace.ledger) if name in ("", action.id)]):
            raise UsageError(f"there is no action {name!r}") if name else RefusedError("there is nothing to undo")
        last = found[-1]
        refuse_partial_undo(workspace, last)
        title = f"Undo the {last.verb} of {last.at[:19].replace('T', ' ')} UTC" + f" in run {last.run}" * bool(last.run)
        action = Action("undo", last.run, last.phase, last.id)
        plan = carry_out(workspace, action, title, last.undoing, last.algorithm, confirm)
        _hold_work_again(workspace, last)
        return plan


def _hold_work_again(workspace: Workspace, undone: Action) -> None:
    """Undoing a restore or a revert can make the store the only home of the user's work once more."""
    for record in PhaseRecord.find(workspace.ledger, run=undone.run) if undone.run else ():
        with closing(Trace(workspace.trace_path)) as trace:
            again = trace.lost_paths(record.id).intersection(undone.paths)
        if again:
            record.discarded = sorted(again.union(record.discarded))
            record.save(workspace.ledger, HOLDS_WORK)


def restore(workspace: Workspace, run: str, paths: Sequence[str], confirm: Confirm) -> Plan:
    """All that the run left changed, or the named files and folders, as they were before it."""
    with workspace.exclusive("a restore"):
        if not (records := PhaseRecord.find(workspace.ledger, run=run)):
            raise UsageError(f"run {run} has no snapshot: it changed no files, or retention has dropped it")
        snapshot = workspace.archive.load(records[0].snapshot)
        left = compose(delta for record in records for delta in record.left)
        repo = snapshot.repos[""]
        # Once HEAD has moved, the old index records would stage the reverse of the new commits.
        if git.line(git.attempt("rev-parse", "HEAD", cwd=workspace.root).stdout) not in (
            "HEAD",
            refs.head_commit(repo.refs),
        ):
            left = [delta for delta in left if delta.kind is not Kind.INDEX]
        wants = {d.key: d.inverse() for d in left if not paths or any(_within(d.path, path) for path in paths)}
        for path in paths:
            known = list(snapshot.manifest.below("" if path == "." else path))
            if not known and not any(_within(want.path, path) for want in wants.values()):
                raise UsageError(f"{path} was not in the tree before run {run}, and the run did not add it")
            for each, entry in known:
                if entry.has_bytes and "/.git/" not in f"/{each}/":
                    wants.setdefault(f"{Kind.FILE}:{each}", Delta(Kind.FILE, each, entry, entry))
        for folder in {folder for want in wants.values() if want.kind is Kind.FILE for folder in ancestors(want.path)}:
            old, place = snapshot.manifest.entry(folder), workspace.root / folder
            now = Entry.of(place.lstat()) if os.path.lexists(place) else None
            if (not old and now and now.is_folder) or (old and old.is_folder and not now):
                wants.setdefault(f"{Kind.FILE}:{folder}", Delta(Kind.FILE, folder, now, old))
        title = f"Put back as before run {run}"
        action = Action("restore", run, records[-1].id)
        plan = carry_out(workspace, action, title, list(wants.values()), snapshot.algorithm, confirm)
        back = {want.path for want in wants.values() if want.key not in plan.failures}
        for record in (record for record in records if record.discarded):
            record.discarded = [path for path in record.discarded if path not in back]
            record.save(workspace.ledger, HOLDS_WORK if record.discarded else CLOSED)
        return plan


def _within(path: str, place: str) -> bool:
    return place == "." or f"{path}/".startswith(f"{place}/")


def bring_back(workspace: Workspace, phase: str, path: str, confirm: Confirm) -> Plan:
    """The agent's version of a path that was reverted in this phase."""
    with workspace.exclusive("a restore"):
        for action in reversed(actions(workspace.ledger)):
            if action.phase == phase and action.verb == "revert" and path in action.paths:
                wants = [want for want in action.undoing if want.path == path or want.kind is Kind.OBJECTS]
                again = Action("restore", action.run, phase)
                return carry_out(workspace, again, f"Bring back the agent's {path}", wants, action.algorithm, confirm)
        raise RefusedError(f"no reverted version of {path} is held")
