"""Carrying out the operator's decisions about changes: revert, undo, waive, and "that was mine"."""

from collections.abc import Callable, Iterable
from pathlib import Path

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.change import Change
from sssf.core.base.model.diff import Span
from sssf.core.base.policy.boundary import Rule
from sssf.core.base.protocol.commands import Repair
from sssf.core.base.protocol.events import Noticed
from sssf.core.base.text import count
from sssf.core.engine.change_log import note_what_is_left
from sssf.core.engine.live import blocked_edits
from sssf.core.engine.live.view import LiveView
from sssf.core.engine.notes import AgentNotes
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.history.writer import Trace
from sssf.core.store.state.documents import PhaseRecord

Done = list[tuple[Guard, Action]]


def naming(paths: list[str]) -> str:
    return paths[0] if len(paths) == 1 else count(len(paths), "path")


def _refuse_if_in_copy(changes: list[Change], what: str) -> None:
    if any(change.in_copy for change in changes):
        raise RefusedError(f"a change in a throwaway copy cannot be {what}; revert it, or fail the phase")


class Decisions:
    """Each method returns what to tell the operator, or raises RefusedError."""

    def __init__(
        self, view: LiveView, record: PhaseRecord, trace: Trace, actor: Callable[[], str], notes: AgentNotes
    ) -> None:
        self._notes = notes
        self._view = view
        self._record = record
        self._trace = trace
        self._find_actor = actor
        self._done: list[Done] = []
        self._undone: list[Done] = []
        self._adopted: set[str] = set()
        self._editing: tuple[Change, bytes] | None = None

    @property
    def _actor(self) -> str:
        return self._find_actor()

    def note(self, action: str, paths: Iterable[str] = ("",), by: str = "") -> None:
        paths = list(paths)
        self._trace.decision(self._record.run, self._record.id, action, by or self._actor, paths)
        self._notes.tell_of(action, paths)

    def _action(self, verb: str, undoes: str = "") -> Action:
        return Action(verb, self._record.run, self._record.id, undoes)

    def _did(self, done: Done) -> None:
        if done := [(guard, action) for guard, action in done if action.steps]:
            self._done.append(done)
            self._undone.clear()

    def revert(self, wanted: Callable[[Change], bool], by: str = "", asked: bool = False) -> Noticed:
        actor = by or self._actor
        done = [(guard, self._action("revert")) for guard in self._view.guards]
        results = [change for guard, action in done for change in guard.revert(wanted, action, actor, asked)]
        if not results:
            raise RefusedError("there is nothing to revert")
        self._did(done)
        if reverted := [change.path for change in results if not change.problem]:
            self.note("revert", reverted, by)
        if failed := [change for change in results if change.problem]:
            others = f" {count(len(failed) - 1, 'other')} also failed." if len(failed) > 1 else ""
            return Noticed(f"{failed[0].path} was not restored: {failed[0].problem}.{others}", "warning")
        if any(change.is_lost_work for change in results):
            return Noticed(f"Reverted {naming(reverted)}. Your uncommitted work is back.")
        return Noticed(f"Reverted {naming(reverted)}.")

    def revert_hunk(self, change: Change, hunk: tuple[Span, ...]) -> Noticed:
        guard = self._view.guard_of(change)
        action = self._action("revert")
        guard.revert_hunk(change, hunk, action, self._actor)
        self._did([(guard, action)])
        self.note("revert_hunk", [change.path])
        return Noticed(f"Reverted one hunk of {change.path}.")

    def undo(self) -> Noticed:
        return self._take_back(self._done, self._undone, "undo")

    def redo(self) -> Noticed:
        return self._take_back(self._undone, self._done, "redo")

    def _take_back(self, source: list[Done], target: list[Done], word: str) -> Noticed:
        if not source:
            raise RefusedError(f"there is nothing to {word}")
        done: Done = []
        paths: list[str] = []
        overwritten: list[str] = []
        problems: list[str] = []
        for guard, earlier in source.pop():
            wants = earlier.undoing
            action = self._action("undo", earlier.id)
            overwritten += guard.journal.changed_since(wants)
            problems += guard.apply(action, wants).values()
            done.append((guard, action))
            paths += earlier.paths
        target.append(done)
        paths = list(dict.fromkeys(paths))
        self.note(word, paths)
        if problems:
            return Noticed(f"The {word} is not complete: {problems[0]}.", "warning")
        if overwritten:
            return Noticed(f"{naming(overwritten)} had changed since. That version is saved, too.", "warning")
        return Noticed(f"{'Undid' if word == 'undo' else 'Redid'} the revert of {naming(paths)}.")

    def waive(self, drawn: list[Change]) -> Noticed:
        _refuse_if_in_copy(drawn, "waived")
        if not (chosen := [change for change in drawn if change.is_open_breach or change.is_open_loss]):
            raise RefusedError("only an open breach or a loss can be waived")
        if barred := next((change for change in chosen if change.verdict.rule is Rule.FORBIDDEN), None):
            raise RefusedError(f"{barred.path} is {barred.verdict.reason}, which nobody can waive")
        paths = [change.path for change in chosen]
        for path in paths:
            self._view.real.waive(path, self._actor)
        self.note("waive", paths)
        if any(change.breach for change in chosen):
            return Noticed(f"Waived {naming(paths)}.")
        return Noticed(f"Took the loss of {naming(paths)} as meant.")

    def allow(self, drawn: list[Change], allowed: list[str]) -> Noticed:
        """`allowed` is the run's list, which later phases read."""
        paths = blocked_edits.allow(self._view, drawn, self._actor)
        allowed += paths
        self._record.boundary = self._view.real.boundary
        self.note("allow", paths)
        return Noticed(f"Allowed {naming(paths)} for the rest of this run.")

    def mine(self, drawn: list[Change]) -> Noticed:
        _refuse_if_in_copy(drawn, "yours")
        guard = self._view.real
        if not (paths := [change.path for change in drawn if change.deltas and change.path in guard.open]):
            raise RefusedError("that path does not differ from the snapshot")
        guard.adopt(paths, self._actor)
        self.note("mine", paths)
        return Noticed(f"Took {naming(paths)} as your own edit.")

    def note_what_is_left(self) -> None:
        """So that another command can plan a restore of this run, as it would once the phase had closed."""
        self._view.real.refresh(everywhere=True)
        note_what_is_left(self._record, self._view.real.changes)

    def repair(self, repair: Repair) -> tuple[dict[str, str], Noticed]:
        """Carry out another command's plan. Returns the steps that failed, each with its reason."""
        guard = self._view.real
        guard.refresh()
        steps = list(repair.steps)
        if changed := guard.journal.changed_since(steps):
            raise RefusedError(f"{naming(changed)} changed after the plan was made, so nothing was changed. Try again.")
        before = dict(guard.open)
        action = Action(repair.verb, repair.run, repair.phase, repair.undoes, id=repair.id)
        failures = guard.apply(action, steps)
        paths = action.paths
        self._notes.tell_of("restore", paths)
        for path in paths:
            if path in before and path not in guard.open:
                guard.settle_as_reverted(before[path], self._actor)
        # What comes from outside this phase is the person's doing. Its own agent's work stays the agent's.
        is_agents_work = repair.phase == self._record.id and not repair.yours and repair.undoes not in self._adopted
        if not is_agents_work and (differing := [path for path in paths if path in guard.open]):
            guard.adopt(differing, self._actor)
            self._adopted.add(action.id)
        else:
            self._did([(guard, action)])
        return failures, Noticed(f"`sssf {repair.verb}` changed {naming(paths)}.")

    @property
    def is_editing(self) -> bool:
        return self._editing is not None

    def begin_edit(self, change: Change) -> None:
        self._editing = (change, Path(change.place).read_bytes())

    def end_edit(self) -> None:
        if not self._editing:
            return
        change, unedited = self._editing
        self._editing = None
        if Path(change.place).read_bytes() != unedited:
            self._view.guard_of(change).refresh(everywhere=True)
            if not change.in_copy:
                self._view.real.adopt_edit(change, unedited, self._actor)
            self.note("edit", [change.path])
