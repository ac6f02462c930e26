"""Putting paths into a wanted state: save what is there, write beside it, rename, and read it back."""

import os
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from sssf.core.base.errors import EXPECTED, RefusedError, explain
from sssf.core.base.model.entry import Delta, Kind, Value, is_within, is_within_any, parent, same
from sssf.core.store.tree.failures import Failures, recording_failure
from sssf.core.store.tree.held_moves import HeldMoves
from sssf.core.store.tree.lookup import Lookup
from sssf.core.store.tree.moves import by_folder_above, in_order, waits_for
from sssf.core.store.tree.planning import Planner
from sssf.core.store.tree.present import Present, repo_of
from sssf.core.store.tree.steps import Steps
from sssf.core.store.tree.store import Store


class Restorer:
    """A want is a delta whose `after` is the state that its path should get.

    `plan` turns each want into steps, whose `before` is what is there now, and `perform` carries those out.
    """

    def __init__(self, root: str, store: Store, algorithm: str) -> None:
        self.root = root
        self.algorithm = algorithm
        self.store = store
        self.place = Lookup(root).place

    def _one_pass(self) -> Present:
        return Present(self.root, self.store, self.algorithm)

    def current(self, deltas: Iterable[Delta]) -> list[Value]:
        """What each delta's subject is now. One that cannot be read is given as the reason, which equals nothing."""
        values: list[Value] = []
        held = HeldMoves(deltas := list(deltas), self.store)
        arriving = {str(delta.after) for delta in deltas if delta.kind is Kind.MOVE}
        with self._one_pass() as present:
            for delta in deltas:
                try:
                    value = None if held.will_empty(delta) else present.value_of(delta)
                    # What is to be moved may first arrive with its folder.
                    arrives = delta.kind is Kind.MOVE and is_within_any(parent(str(delta.before)), arriving)
                    values.append(delta.before if arrives and value is None else value)
                except EXPECTED as error:
                    values.append(explain(error))
        return values

    def removal_of(self, folder: str) -> list[Delta]:
        """Wants for all that is in a folder, which may be one that cannot be read as it stands."""
        with self._one_pass() as present, suppress(OSError):
            return list(present.emptying(folder, set()))
        return []

    def plan(self, wants: Iterable[Delta]) -> tuple[list[Delta], Failures]:
        """Changes nothing in the tree. Whatever a step will remove or overwrite is in the store afterwards.

        The exception is a file that is to be removed and whose content nothing else needs: `perform` moves it there.
        """
        with self._one_pass() as present:
            return Planner(present).plan(wants)

    def perform(self, steps: list[Delta]) -> Failures:
        """Safe to repeat after a crash: a step that is done is skipped, and one that was overtaken fails."""
        held = HeldMoves(steps, self.store)
        making_way = {step.key: move for step in steps if (move := held.made_way_for(step))}
        steps = [
            step
            for step in steps
            if step.key not in making_way or os.path.lexists(self.place(str(making_way[step.key].before)))
        ]
        by_kind = {kind: [step for step in steps if step.kind is kind] for kind in Kind}
        files = by_kind[Kind.FILE]
        files.sort(key=lambda step: step.path)
        failures: Failures = {}
        with self._one_pass() as present:
            doing = Steps(present)
            stages = list(self._stages(doing, by_kind, held, making_way))
            done = doing.save_the_rest(files, failures)
            for action, chosen in stages:
                for step in chosen:
                    if step.key not in done and step.key not in failures:
                        with recording_failure(failures, step):
                            action(step)
            for repo, grouped in groupby(sorted(by_kind[Kind.INDEX], key=repo_of), repo_of):
                staged = list(grouped)
                with recording_failure(failures, *staged):
                    doing.write_index(repo, staged)
            for step in files:
                if step.new and step.new.is_folder and step.key not in failures:
                    present.lookup.leave_with_mode(step.path, step.new.mode)
        written = {step.path for step in files if step.new}
        # What a later step has filled or taken along no longer reads as its own step left it.
        overtaken = {
            *making_way,
            *(move.key for move in by_kind[Kind.MOVE] if move.before in written),
            *(move.key for earlier in waits_for(by_kind[Kind.MOVE]).values() for move in earlier),
        }
        self._read_back([step for step in steps if step.key not in overtaken], failures)
        return failures

    def _stages(
        self, doing: Steps, by_kind: dict[Kind, list[Delta]], held: HeldMoves, making_way: Container[str]
    ) -> Iterator[tuple[Callable[[Delta], None], list[Delta]]]:
        """What to do, in order, and to which steps. The index comes after all of these."""
        files, moves = by_kind[Kind.FILE], by_kind[Kind.MOVE]
        folders = [step for step in files if step.new and step.new.is_folder]
        not_folders = [step for step in reversed(files) if not step.new or not step.new.is_folder]
        in_leaving = by_folder_above(not_folders, {str(move.before) for move in moves})
        in_arriving = by_folder_above(folders, {str(move.after) for move in moves})
        made_later = {step.key for below in in_arriving.values() for step in below}
        in_emptied = [step for step in folders if held.will_empty(step) and step.key not in made_later]
        made_later.update(step.key for step in in_emptied)
        yield doing.move, held.putting_away
        yield (
            doing.remove_file,
            [step for step in files if not step.new or (step.new.is_folder and not held.will_empty(step))],
        )
        yield doing.remove_folder, [step for step in not_folders if step.key in making_way]
        if self._respells_any(folders):
            # What lies under a folder's old spelling can only be found before the folder is renamed.
            yield doing.remove_empty_folder, not_folders
        yield doing.make_folder, [step for step in folders if step.key not in made_later]
        for move in in_order(moves):
            yield doing.remove_empty_folder, in_leaving.get(str(move.before), [])
            yield doing.move, [move]
            yield doing.make_folder, [step for step in in_emptied if is_within(step.path, str(move.before))]
            yield doing.make_folder, in_arriving.get(str(move.after), [])
        yield doing.remove_folder, [step for step in not_folders if step.key not in making_way]
        yield doing.write, [step for step in files if step.new and not step.new.is_folder]
        yield doing.give_objects, by_kind[Kind.OBJECTS]
        yield doing.write_ref, sorted(by_kind[Kind.REF], key=lambda step: step.after is not None)

    def _respells_any(self, folders: list[Delta]) -> bool:
        with self._one_pass() as present, suppress(OSError):
            return any(present.lookup.other_spelling(step.path) for step in folders)
        return False

    def _read_back(self, steps: list[Delta], failures: Failures) -> None:
        with self._one_pass() as present:
            for step in steps:
                if step.key not in failures and step.kind is not Kind.OBJECTS:
                    with recording_failure(failures, step):
                        if not same(present.value_of(step), step.after):
                            raise RefusedError("it did not read back as it was written")
