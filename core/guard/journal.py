"""Every change that we make to a tree, written down before it is made, so that it can be finished or undone."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import field

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Kind, compose, same
from sssf.core.base.model.needs import Needs
from sssf.core.base.text import now
from sssf.core.guard.git import baseline as git_baseline
from sssf.core.store.state.ledger import CLOSED, OPEN, Document, Ledger
from sssf.core.store.tree.failures import Failures
from sssf.core.store.tree.held_moves import note_displaced
from sssf.core.store.tree.restore import Restorer


@dataclass
class Action(Document):
    """`verb` is revert, undo, restore, flush or land. `undoes` is the id of the action that an undo took back."""

    KIND = "action"

    verb: str
    run: str = ""
    phase: str = ""
    undoes: str = ""
    algorithm: str = ""
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    at: str = field(default_factory=now)
    steps: list[Delta] = field(default_factory=list)
    pending: list[Delta] = field(default_factory=list)

    def needs(self) -> Needs:
        """An undo puts held files away again, with their run's others."""
        has_moves = any(step.kind is Kind.MOVE for step in self.steps + self.pending)
        return Needs(held={self.run} if has_moves else set()).add(self)

    @property
    def undoing(self) -> list[Delta]:
        return [step.inverse() for step in compose(self.steps) if not step.lasting]

    @property
    def paths(self) -> list[str]:
        """The paths to show for it: its files and refs, or its folders if it has nothing else."""
        steps = [step for step in self.steps + self.pending if step.kind is not Kind.OBJECTS and not step.lasting]
        named = [step for step in steps if not step.is_folder]
        return list(dict.fromkeys(step.path or "." for step in named or steps))


def actions(ledger: Ledger, **equal: str) -> list[Action]:
    return [action for action in ledger.load(Action, **equal) if action.steps or action.pending]


def in_effect(ledger: Ledger) -> set[str]:
    """The actions that no undo has taken back, or whose undo was undone."""
    standing = set()
    undone = set()
    for action in reversed(actions(ledger)):
        if action.id not in undone:
            standing.add(action.id)
            undone.add(action.undoes)
    return standing


class Journal:
    """With no ledger nothing is written down, which suits a throwaway copy."""

    def __init__(
        self, restorer: Restorer, ledger: Ledger | None, on_steps: Callable[[list[Delta]], None] | None = None
    ) -> None:
        self._on_steps = on_steps
        self.restorer = restorer
        self._ledger = ledger

    def apply(self, action: Action, wants: Iterable[Delta], all_or_nothing: bool = False) -> Failures:
        action.pending, failures = self.restorer.plan(wants)
        if all_or_nothing and failures:
            action.pending = []
        if action.pending:
            action.algorithm = self.restorer.algorithm
            if action.run:
                note_displaced(action.pending, action.run, self.restorer.root, self.restorer.store)
            self._save(action)
            failures |= self.finish(action)
            if all_or_nothing and failures:
                self.apply(action, action.undoing)
        return failures

    def finish(self, action: Action) -> Failures:
        git_baseline.agree(self.restorer.root, self.restorer.store, action.pending)
        failures = self.restorer.perform(action.pending)
        # A step that failed half way has still changed something that an undo must know about.
        failed = [step for step in action.pending if step.key in failures and step.kind is Kind.FILE]
        reached = dict(zip((step.key for step in failed), self.restorer.current(failed), strict=True))
        for step in action.pending:
            if step.key not in failures:
                action.steps.append(step)
            elif reached.get(step.key, step) is None and step.before is not None:
                action.steps.append(step._replace(after=None))
        if self._on_steps:
            self._on_steps([step for step in action.pending if step.key not in failures])
        action.pending = []
        self._save(action)
        return failures

    def abandon(self, action: Action) -> None:
        """Leave a half-done action as it is. All that it saved stays within reach of an undo."""
        action.steps += action.pending
        action.pending = []
        self._save(action)

    def changed_since(self, wants: list[Delta]) -> list[str]:
        """The paths that are no longer as these wants expect to find them."""
        found = zip(wants, self.restorer.current(wants), strict=True)
        return [want.path for want, current in found if not same(current, want.before)]

    def _save(self, action: Action) -> None:
        if self._ledger:
            self._ledger.save(action, OPEN if action.pending else CLOSED)
