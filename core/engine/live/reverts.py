"""Reverts within a phase, with their undo and redo, and the log of what was decided."""

from collections.abc import Callable, Iterable

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.change import Author, Change
from sssf.core.base.model.diff import Span
from sssf.core.base.protocol.commands import Repair
from sssf.core.base.protocol.events import Noticed
from sssf.core.base.text import count, name_or_count
from sssf.core.engine.change_log import note_what_is_left
from sssf.core.engine.context import RunContext
from sssf.core.engine.live.view import LiveView
from sssf.core.engine.notes import AgentNotes
from sssf.core.guard import reverting, rulings
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.state.ledger import OPEN
from sssf.core.store.tree.later_work import sparing_later_work

# What one key did: an entry of the journal for each tree that it touched.
UndoStep = list[tuple[Guard, Action]]


class DecisionLog:
    """Writes a phase's decisions in the trace and the ledger, and tells the agent of them."""

    def __init__(self, run: RunContext, record: PhaseRecord, view: LiveView, notes: AgentNotes) -> None:
        self._run = run
        self._view = view
        self.record = record
        self.notes = notes

    @property
    def actor(self) -> str:
        return self._run.workspace.actor

    def note(self, decision: str, paths: Iterable[str] = ("",), by: str = "") -> None:
        paths = list(paths)
        self._run.trace.decision(self.record.run, self.record.id, decision, by or self.actor, paths)
        self.notes.tell_of(decision, paths)

    def save(self) -> None:
        """Store what was waived or taken as the person's own, so that a recovery respects it."""
        self.record.adopted, self.record.waived = self._view.real.rulings
        self.record.others = self._view.real.others_edits
        self.record.save(self._run.workspace.ledger, OPEN)

    def save_with_changes(self) -> None:
        """Also store the changes so far, so that another command can plan a restore while the phase is open."""
        self._view.real.refresh(everywhere=True)
        note_what_is_left(self.record, self._view.real.changes)
        self.save()


class Reverts:
    """Each method returns what to tell the person, or raises RefusedError."""

    def __init__(self, view: LiveView, log: DecisionLog) -> None:
        self._view = view
        self.log = log
        self._done: list[UndoStep] = []
        self._undone: list[UndoStep] = []
        # The ids of repairs whose result counts as the person's own edit.
        self._adopted: set[str] = set()

    def _action(self, verb: str, undoes: str = "") -> Action:
        return Action(verb, self.log.record.run, self.log.record.id, undoes)

    def _did(self, done: UndoStep) -> None:
        if done := [(guard, action) for guard, action in done if action.steps]:
            self._done.append(done)
            self._undone.clear()

    def revert(self, wanted: Callable[[Change], bool], by: str = "", asked: bool = False) -> Noticed:
        actor = by or self.log.actor
        done = [(guard, self._action("revert")) for guard in self._view.guards]
        results = [change for guard, action in done for change in reverting.revert(guard, wanted, action, actor, asked)]
        if not results:
            raise RefusedError("there is nothing to revert")
        self._did(done)
        if reverted := [change.path for change in results if not change.problem]:
            self.log.note("revert", reverted, by)
        if failed := [change for change in results if change.problem]:
            others = f" {count(len(failed) - 1, 'other')} also failed." if len(failed) > 1 else ""
            return Noticed(f"{failed[0].path} was not restored: {failed[0].problem}.{others}", "warning")
        if not any(change.lost for change in results):
            return Noticed(f"Reverted {name_or_count(reverted)}.")
        if still_lost := sum(change.is_open_loss for change in self._view.real.open.values()):
            others = count(still_lost, "other path")
            return Noticed(f"Reverted {name_or_count(reverted)}. Still LOST: {others}.", "warning")
        return Noticed(f"Reverted {name_or_count(reverted)}. What was lost is back.")

    def revert_hunk(self, change: Change, hunk: tuple[Span, ...]) -> Noticed:
        guard = self._view.guard_of(change)
        action = self._action("revert")
        reverting.revert_hunk(guard, change, hunk, action, self.log.actor)
        self._did([(guard, action)])
        self.log.note("revert_hunk", [change.path])
        return Noticed(f"Reverted one hunk of {change.path}.")

    def undo(self) -> Noticed:
        return self._take_back(self._done, self._undone, "undo")

    def redo(self) -> Noticed:
        return self._take_back(self._undone, self._done, "redo")

    def _take_back(self, source: list[UndoStep], target: list[UndoStep], word: str) -> Noticed:
        if not source:
            raise RefusedError(f"there is nothing to {word}")
        done: UndoStep = []
        paths: list[str] = []
        overwritten: list[str] = []
        problems: list[str] = []
        for guard, earlier in source.pop():
            wants, notes_on_refs = sparing_later_work(earlier.undoing, guard.snapshotter.store)
            problems += notes_on_refs
            action = self._action("undo", earlier.id)
            overwritten += guard.journal.changed_since(wants)
            problems += reverting.apply(guard, action, wants).values()
            done.append((guard, action))
            paths += earlier.paths
        target.append(done)
        paths = list(dict.fromkeys(paths))
        self.log.note(word, paths)
        if problems:
            return Noticed(f"The {word} is not complete: {problems[0]}.", "warning")
        if overwritten:
            return Noticed(f"{name_or_count(overwritten)} had changed since. That version is saved, too.", "warning")
        return Noticed(f"{'Undid' if word == 'undo' else 'Redid'} the revert of {name_or_count(paths)}.")

    def repair(self, repair: Repair) -> tuple[dict[str, str], Noticed]:
        """Carry out another command's plan. Returns the steps that failed, each with its reason."""
        guard = self._view.real
        steps = list(repair.steps)
        if changed := guard.journal.changed_since(steps):
            raise RefusedError(f"{name_or_count(changed)} changed after the plan was made, so nothing was done.")
        before = dict(guard.open)
        action = Action(repair.verb, repair.run, repair.phase, repair.undoes, id=repair.id)
        failures = reverting.apply(guard, action, steps)
        paths = action.paths
        self.log.notes.tell_of("restore", paths)
        for path in paths:
            if path in before and before[path].author is not Author.OTHER and not guard.has_agents_change(path):
                reverting.settle_as_reverted(guard, before[path], self.log.actor)
        # What comes from outside this phase is the person's doing. Its own agent's work stays the agent's.
        is_agents_work = repair.phase == self.log.record.id and not repair.yours and repair.undoes not in self._adopted
        if not is_agents_work and (differing := [path for path in paths if guard.has_agents_change(path)]):
            rulings.adopt(guard, differing, self.log.actor)
            self._adopted.add(action.id)
        else:
            self._did([(guard, action)])
        return failures, Noticed(f"`sssf {repair.verb}` changed {name_or_count(paths)}.")
