"""Carrying out the operator's decisions about changes: revert, undo, waive, and "that was mine"."""

from collections.abc import Callable, Iterable
from pathlib import Path

from sssf.core.engine.hook_notes import AgentNotes
from sssf.core.engine.live_view import LiveView
from sssf.core.errors import RefusedError
from sssf.core.guard.change import Change
from sssf.core.guard.guard import Guard
from sssf.core.guard.journal import Action
from sssf.core.history.writer import Trace
from sssf.core.policy.boundary import Rule
from sssf.core.protocol.commands import Command, Mine, Order, Revert, RevertHunk, Waive
from sssf.core.protocol.events import Noticed
from sssf.core.state.documents import PhaseRecord
from sssf.core.text import count
from sssf.core.tree.diff import Span

Done = list[tuple[Guard, Action]]


def naming(paths: list[str]) -> str:
    return paths[0] if len(paths) == 1 else count(len(paths), "path")


class Decisions:
    """Each method returns what to tell the operator, or raises RefusedError."""

    def __init__(self, view: LiveView, record: PhaseRecord, trace: Trace, actor: str, notes: AgentNotes) -> None:
        self._notes = notes
        self._view = view
        self._record = record
        self._trace = trace
        self._actor = actor
        self._done: list[Done] = []
        self._undone: list[Done] = []
        self._editing: tuple[Change, bytes] | None = None

    def note(self, action: str, paths: Iterable[str] = ("",), by: str = "") -> None:
        self._trace.decision(self._record.run, self._record.id, action, by or self._actor, paths := list(paths))
        self._notes.tell_of(action, paths)

    def _action(self, verb: str, undoes: str = "") -> Action:
        return Action(verb, self._record.run, self._record.id, undoes)

    def _did(self, done: Done) -> None:
        if done := [(guard, action) for guard, action in done if action.steps]:
            self._done.append(done)
            self._undone.clear()

    def carry_out(self, command: Command) -> Noticed | None:
        for guard in self._view.guards:
            guard.refresh()
        match command:
            case Revert(changes):
                keys = {change.key for change in changes}
                return self.revert(lambda change: change.key in keys)
            case RevertHunk(change, hunk):
                return self.revert_hunk(change, hunk)
            case Order.REVERT_BREACHES:
                return self.revert(lambda change: change.is_open_breach)
            case Order.REVERT_ALL:
                return self.revert_all()
            case Order.UNDO:
                return self.undo()
            case Order.REDO:
                return self.redo()
            case Waive(changes):
                return self.waive(changes)
            case Mine(changes):
                return self.mine(changes)
        self.end_edit()
        return None

    def revert(self, wanted: Callable[[Change], bool], by: str = "") -> Noticed:
        done = [(guard, self._action("revert")) for guard in self._view.guards]
        results = [change for guard, action in done for change in guard.revert(wanted, action, by or self._actor)]
        if not results:
            raise RefusedError("there is nothing to revert")
        self._did(done)
        if reverted := [change.path for change in results if not change.problem]:
            self.note("revert", reverted, by)
        if failed := [change for change in results if change.problem]:
            others = f" {count(len(failed) - 1, 'other')} also failed." * (len(failed) > 1)
            return Noticed(f"{failed[0].path} was not restored: {failed[0].problem}.{others}", "warning")
        saved = " Your uncommitted work is back." * any(change.lost for change in results)
        return Noticed(f"Reverted {naming(reverted)}.{saved}")

    def revert_all(self) -> Noticed:
        return self.revert(lambda change: not change.left_alone)

    def revert_hunk(self, change: Change, hunk: tuple[Span, ...]) -> Noticed:
        guard, action = self._view.guard_of(change), self._action("revert")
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
        done, paths, overwritten = [], [], []
        problems: list[str] = []
        for guard, earlier in source.pop():
            wants, action = earlier.undoing, self._action("undo", earlier.id)
            overwritten += guard.journal.changed_since(wants)
            problems += guard.apply(action, wants).values()
            done.append((guard, action))
            paths += earlier.paths
        target.append(done)
        self.note(word, paths := list(dict.fromkeys(paths)))
        if problems:
            return Noticed(f"The {word} is not complete: {problems[0]}.", "warning")
        if overwritten:
            return Noticed(f"{naming(overwritten)} had changed since. That version is saved, too.", "warning")
        return Noticed(f"{'Undid' if word == 'undo' else 'Redid'} the revert of {naming(paths)}.")

    def _still_open(self, drawn: Iterable[Change], what: str) -> list[Change]:
        """Those that are still as the operator saw them."""
        found = []
        for change in drawn:
            if change.in_copy:
                raise RefusedError(f"a change in a throwaway copy cannot be {what}; revert it, or fail the phase")
            if now := self._view.real.open.get(change.path):
                if not now.has_same_result(change.deltas):
                    raise RefusedError(f"{change.path} changed after it was drawn. Look again.")
                found.append(now)
        return found

    def waive(self, drawn: Iterable[Change]) -> Noticed:
        if not (chosen := [change for change in self._still_open(drawn, "waived") if change.is_open_breach]):
            raise RefusedError("only an open breach can be waived")
        if barred := next((change for change in chosen if change.verdict.rule is Rule.FORBIDDEN), None):
            raise RefusedError(f"{barred.path} is {barred.verdict.reason}, which nobody can waive")
        for change in chosen:
            self._view.real.waive(change.path, self._actor)
        self.note("waive", paths := [change.path for change in chosen])
        return Noticed(f"Waived {naming(paths)}.")

    def mine(self, drawn: Iterable[Change]) -> Noticed:
        if not (paths := [change.path for change in self._still_open(drawn, "yours") if change.deltas]):
            raise RefusedError("that path does not differ from the snapshot")
        self._view.real.adopt(paths, self._actor)
        self.note("mine", paths)
        return Noticed(f"Took {naming(paths)} as your own edit.")

    @property
    def is_editing(self) -> bool:
        return self._editing is not None

    def begin_edit(self, change: Change) -> None:
        self._editing = (change, Path(change.place).read_bytes())

    def end_edit(self) -> None:
        editing, self._editing = self._editing, None
        if editing and Path(editing[0].place).read_bytes() != editing[1]:
            change, unedited = editing
            self._view.guard_of(change).refresh(everywhere=True)
            if not change.in_copy:
                self._view.real.adopt_edit(change, unedited, self._actor)
            self.note("edit", [change.path])
