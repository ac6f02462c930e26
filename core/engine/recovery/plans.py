"""Planning a change to the tree from stored content, showing the plan, and carrying it out."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import field
from typing import Protocol

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Kind, ancestors, parent, same
from sssf.core.base.system.open_files import writers
from sssf.core.base.system.witness.dropping import BEFORE_RESET
from sssf.core.engine.notes import tell_when_resumed
from sssf.core.engine.recovery.dropped_history import with_dropped_history
from sssf.core.engine.recovery.losses import review_losses
from sssf.core.engine.recovery.moved_work import with_moves_back
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, Journal
from sssf.core.guard.snapshot.scope import history_folder
from sssf.core.store.tree.failures import Failures
from sssf.core.store.tree.held_moves import HeldMoves, expand
from sssf.core.store.tree.later_work import sparing_later_work
from sssf.core.store.tree.restore import Restorer

_VERBS = {Kind.INDEX: "restage", Kind.MOVE: "move"}


@dataclass
class Plan:
    """Each step's `before` is what is there now. `changed_since` are paths that are not as they were left.

    `unheld` are paths that were asked for, or that the run changed, and whose earlier content we never had.
    `is_incomplete` says that some of those matter: they were lost, or named. `in_use` gives the name of a process
    that is writing a path.
    """

    action: Action
    title: str
    steps: list[Delta]
    changed_since: set[str]
    failures: Failures = field(default_factory=dict)
    unheld: list[str] = field(default_factory=list)
    is_incomplete: bool = False
    # The held paths that stay as they are, since someone else has written there.
    newer: list[str] = field(default_factory=list)
    # Where else the result is not quite what was asked for.
    notes: list[str] = field(default_factory=list)
    in_use: dict[str, str] = field(default_factory=dict)
    # The steps that bring back held files, and the paths at which something has to make way for those.
    held: HeldMoves | None = None
    replaced: set[str] = field(default_factory=set)

    @property
    def listed(self) -> list[Delta]:
        shown = [step for step in self.steps if step.kind is not Kind.OBJECTS]
        if held := self.held:
            shown = [step for step in shown if not held.will_fill(step) and not held.will_empty(step)]
        above = {folder for step in shown for folder in ancestors(step.path)}
        return sorted((s for s in shown if not (s.is_folder and s.path in above)), key=lambda step: step.path)

    def note_failures(self, failures: Failures) -> None:
        """Only those of listed steps count. A move answers for what was to be written where it took something away."""
        listed = self.listed
        self.failures = {step.key: failures[step.key] for step in listed if step.key in failures}
        moves = {str(step.before): step.key for step in listed if step.kind is Kind.MOVE}
        for step in self.steps:
            if step.key in failures and step.new:
                for source in moves.keys() & {step.path, *ancestors(step.path)}:
                    self.failures.setdefault(moves[source], failures[step.key])

    def rows(self) -> list[tuple[str, str, str]]:
        """The history of a repository that comes or goes whole is one row."""
        rows = [(self._verb(step), step.path, self._warning(step)) for step in self.listed]
        heads = ((verb, path) for verb, path, _ in rows if path.endswith("/.git/HEAD"))
        whole = {(verb, parent(path)) for verb, path in heads if verb in ("create", "remove")}
        folded = []
        for verb, path, warning in rows:
            folder = history_folder(path)
            folded.append((verb, folder if (verb, folder) in whole and not warning else path, warning))
        return list(dict.fromkeys(folded))

    def _verb(self, step: Delta) -> str:
        if self.held and self.held.includes(step):
            return "put away" if self.held.held_side(step) == step.after else "bring back"
        if step.kind not in (Kind.FILE, Kind.REF):
            return _VERBS.get(step.kind, "reset")
        if step.after is None:
            return "remove"
        if step.before is None:
            return "create"
        return "overwrite" if step.kind is Kind.FILE else "reset"

    def _warning(self, step: Delta) -> str:
        path = step.path
        if path in self.in_use:
            return f"{self.in_use[path]} has it open for writing; stop that first, or the file may be corrupted"
        if path in self.changed_since and step.before is None:
            return "has been removed since"
        if path in self.changed_since:
            return "has changed since; that version will be saved first"
        return "what is there now will be saved first" if path in self.replaced else ""


# Shown the plan; may raise to leave everything as it is.
Confirm = Callable[[Plan], None]


class TreeWriter(Protocol):
    """Changes the tree under its lock, which this process or a live run holds."""

    def apply(self, action: Action, steps: list[Delta]) -> Failures:
        """Write the steps in the journal and take them. `action.algorithm` is set."""


@dataclass(frozen=True)
class _DirectWriter:
    workspace: Workspace

    def apply(self, action: Action, steps: list[Delta]) -> Failures:
        restorer = Restorer(str(self.workspace.root), self.workspace.store, action.algorithm)
        failures = Journal(restorer, self.workspace.ledger).apply(action, steps)
        tell_when_resumed(self.workspace.ledger, action.run, action.paths)
        return failures


@contextmanager
def direct_writer(workspace: Workspace, holder: str) -> Iterator[TreeWriter]:
    with workspace.exclusive(holder):
        yield _DirectWriter(workspace)


@dataclass(frozen=True)
class Repairer:
    workspace: Workspace
    writer: TreeWriter
    confirm: Confirm

    def carry_out(
        self,
        action: Action,
        title: str,
        wants: list[Delta],
        algorithm: str,
        named: Collection[str] = (),
        mends_losses: bool = False,
    ) -> Plan:
        """Each want's `before` is what should be there, and its `after` the goal.

        A held file replaces someone's later version only if it is `named`. With `mends_losses`, each goal has the
        lost work in it, though it may have later edits too.
        """
        workspace = self.workspace
        restorer = Restorer(str(workspace.root), workspace.store, algorithm)
        if action.verb == "restore":
            wants = with_moves_back(workspace, restorer, action.run, wants)
            wants = with_dropped_history(workspace, action.run, wants)
        touched = {want.path for want in wants}
        # A lost branch may have come back under such a name.
        touched |= {path.rpartition(BEFORE_RESET)[0] for path in touched if BEFORE_RESET in path}
        wants, notes_on_refs = sparing_later_work(wants, workspace.store)
        expanded = expand(wants, str(workspace.root), workspace.store, named)
        wants = expanded.wants
        found = zip(wants, restorer.current(wants), strict=True)
        due = [(want, now) for want, now in found if want.kind is Kind.OBJECTS or not same(now, want.after)]
        changed = {want.path for want, now in due if not same(now, want.before)}
        plan = Plan(action, title, [want._replace(before=now) for want, now in due], changed, newer=expanded.newer)
        plan.notes = [f"someone else has written {path} since; name it to replace that" for path in expanded.newer]
        plan.notes += (f"{path} was moved to {to}, and is no longer there" for path, to in expanded.gone.items())
        plan.notes += (f"{path} stays, since it has a file that cannot be moved back" for path in expanded.occupied)
        plan.notes += notes_on_refs
        plan.is_incomplete = bool(expanded.gone or expanded.occupied)
        plan.held = HeldMoves(plan.steps, workspace.store)
        plan.replaced = {step.path for step in plan.steps if plan.held.made_way_for(step)}
        if listed := plan.listed:
            files = {restorer.place(step.path): step.path for step in listed if step.old and step.old.has_bytes}
            plan.in_use = {files[place]: process for place, process in writers(files).items()}
            self.confirm(plan)
            action.algorithm = algorithm
            plan.note_failures(self.writer.apply(action, plan.steps))
        with closing(workspace.open_trace()) as trace:
            if action.run and (done := [step.path for step in listed if step.key not in plan.failures]):
                trace.decision(action.run, action.phase, action.verb, workspace.actor, dict.fromkeys(done))
            if action.run:
                goals = {want.key: want.after for want in wants if mends_losses}
                review_losses(workspace.ledger, trace, restorer, action.run, touched, goals)
        return plan
