"""Bringing back what the witness held. It comes back by a rename, so its size costs nothing."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import field

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry, Kind, ancestors, held_by, is_within_any, moved_to
from sssf.core.base.system.open_files import database_of
from sssf.core.base.system.witness.places import is_loose_or_packed_ref
from sssf.core.store.tree.held import Mirror, entry_at, is_another_history, is_unchanged, moved
from sssf.core.store.tree.store import Store


@dataclass
class Expanded:
    """`newer` are the paths that stay as they are, since someone else has written them after the agent.

    `gone` has, for each path that was only moved and is not held, the place at which it can no longer be found.
    `occupied` are paths that do not get their own file back, since one that was moved there has nowhere to go.
    """

    wants: list[Delta] = field(default_factory=list)
    newer: list[str] = field(default_factory=list)
    gone: dict[str, str] = field(default_factory=dict)
    occupied: list[str] = field(default_factory=list)


def expand(wants: Iterable[Delta], root: str, store: Store, named: Collection[str] = ()) -> Expanded:
    """Turn each want for held files into moves, and the removal of what is in their way."""
    wants = list(wants)
    held = sorted((want for want in wants if want.kind is Kind.HELD), key=lambda want: want.path)
    if not held:
        return Expanded(wants)
    covered = {want.path for want in held}
    mirror = Mirror(store, held_by(held[0]), root)
    moves = {}
    for want in held:
        inode, place = moved_to(want)
        now = entry_at(os.path.join(root, place)) if place else None
        if now and now.inode == inode and (now.is_folder or not mirror.was_rewritten(want.path, place)):
            moves[want.path] = place
    result = Expanded([want for want in wants if want.kind not in (Kind.HELD, Kind.FILE) or want.path not in covered])
    steps: dict[str, Delta] = {}
    expansion = _Expansion(mirror, root, moves, named)
    for want in held:
        steps.update((step.key, step) for step in expansion.of(want.path))
        place = moved_to(want)[1]
        if place and want.path not in moves and not mirror.entry(want.path) and not expansion.now(want.path):
            result.gone[want.path] = place
    result.newer = sorted(expansion.newer)
    # A file that came with a moved folder is not removed: it goes back with it, or else stays.
    places = set(moves.values())
    staying = {
        want.path
        for want in result.wants
        if want.kind is Kind.FILE and not want.after and is_within_any(want.path, places)
    }
    staying -= mirror.added_to_moved_folders(staying)
    stuck = {moves[path] for path in result.newer if path in moves}
    result.occupied = [want.path for want in result.wants if want.new and want.path in stuck]
    staying.update(result.occupied)
    others = (want for want in result.wants if want.kind is not Kind.FILE or want.path not in staying)
    result.wants = [*(steps | {want.key: want for want in others}).values()]
    return result


class _Expansion:
    """`moves` says, for what the same plan moves back, where it is now."""

    def __init__(self, mirror: Mirror, root: str, moves: dict[str, str], named: Collection[str]) -> None:
        self._mirror = mirror
        self._root = root
        self._moves = moves
        self._leaving = set(moves.values())
        # Something else comes back inside these, so they are made and not renamed.
        self._never_whole = {folder for path in (*moves, root) for folder in ancestors(path)}
        self._named = named
        self._back: set[str] = set()
        self.newer: set[str] = set()

    def now(self, path: str) -> Entry | None:
        """What will be at a path once the moves are made."""
        place = moved(path, self._moves)
        leaves_with = next((each for each in (place, *ancestors(place)) if each in self._leaving), "")
        arrives_with = next((self._moves[each] for each in (path, *ancestors(path)) if each in self._moves), "")
        return entry_at(os.path.join(self._root, place)) if leaves_with == arrives_with else None

    def of(self, top: str) -> Iterator[Delta]:
        steps = [*self._moving_back(top), *self._below(top)]
        for folder in ancestors(top) if steps else ():
            if self.now(folder) or not self._back.isdisjoint((folder, *ancestors(folder))):
                break
            held = self._mirror.entry(folder)
            mode = held.mode if held and held.is_folder else stat.S_IFDIR | 0o755
            yield Delta(Kind.FILE, moved(folder, self._moves), None, Entry(mode))
        yield from steps

    def _moving_back(self, path: str) -> Iterator[Delta]:
        if not (source := self._moves.get(path)):
            return
        above, _, name = path.rpartition("/")
        place = os.path.join(moved(above, self._moves), name) if above else path
        is_taken = place not in self._leaving and (not above or self.now(above))
        if is_taken and place == path and (merging := self._merging(source, path)):
            yield from merging
        elif (removal := self._making_way(path, place) if is_taken else []) is not None:
            yield from removal
            # Within a folder that moves too, it gets its old name first.
            moves_along = not self._leaving.isdisjoint(set(ancestors(source)) & set(ancestors(place)))
            yield Delta(Kind.MOVE, path, source, place if moves_along else path)

    def _merging(self, source: str, path: str) -> list[Delta]:
        """For a folder in whose place the user has files again, as after a restore of one that was lost from it.

        Its files go back one by one. There are no steps if both folders have a file of the user's under one name.
        """
        if all(self._mirror.is_the_agents(step.path) for step in self._removal_of(path) if not step.is_folder):
            return []
        steps = []
        pending = [(source, path)]
        for there, here in pending:
            away, back = (entry_at(os.path.join(self._root, each)) for each in (there, here))
            if away and back and away.is_folder and back.is_folder:
                pending += (
                    (f"{there}/{name}", f"{here}/{name}") for name in os.listdir(os.path.join(self._root, there))
                )
                steps.append(Delta(Kind.FILE, there, away, None))
            elif not back:
                steps.append(Delta(Kind.MOVE, here, there, here))
            elif here != path and self._mirror.is_the_agents(there):
                steps += self._removal_of(there)
            else:
                return []
        return steps

    def _making_way(self, path: str, place: str) -> list[Delta] | None:
        """The removal of what is at a place. None if some of it is someone else's."""
        removal = [step for top in (place, *self._mirror.later_logs(path, place)) for step in self._removal_of(top)]
        changed = (step for step in removal if step.path != place or not self._mirror.has_version(path, step.old))
        files = (step.path for step in changed if step.old and step.old.has_bytes)
        # In a repository, the refs stand for all of git's files.
        telling = (file for file in files if "/.git/" not in file or is_loose_or_packed_ref(os.fsencode(file)))
        if path in self._named or all(map(self._mirror.is_the_agents, telling)):
            return removal
        self.newer.add(path)
        return None

    def _below(self, top: str) -> Iterator[Delta]:
        pending = [top]
        while pending:
            path = pending.pop()
            held, now = self._mirror.entry(path), self.now(path)
            is_back = not self._back.isdisjoint((path, *ancestors(path)))
            if not held or is_back:
                continue
            has_later_log = not held.is_folder and bool(self._mirror.later_logs(path, moved(path, self._moves)))
            if not held.is_folder and is_unchanged(held, now) and not has_later_log:
                continue
            if held.is_folder and now and now.is_folder and not self._goes_whole(path):
                pending += self._mirror.inside(path)
            elif held.is_folder and path in self._never_whole:
                yield Delta(Kind.FILE, moved(path, self._moves), now, Entry(held.mode))
                pending += self._mirror.inside(path)
            elif path not in self._moves:
                removal = self._making_way(path, moved(path, self._moves)) if now or has_later_log else []
                if removal is not None:
                    self._back.add(path)
                    yield from removal
                    yield Delta(Kind.MOVE, path, self._mirror.place(path), path)

    def _goes_whole(self, folder: str) -> bool:
        return is_another_history(self._mirror.place(folder), self.now(f"{folder}/HEAD"))

    def _removal_of(self, top: str) -> Iterator[Delta]:
        pending = [top]
        while pending:
            path = pending.pop()
            if path not in self._leaving and (now := entry_at(place := os.path.join(self._root, path))):
                yield Delta(Kind.FILE, path, now, None)
                pending += (f"{path}/{name}" for name in (os.listdir(place) if now.is_folder else ()))


class HeldMoves:
    """The moves among some steps that bring held files back, or that undo that.

    A path that one of them fills or empties has another step too, for what the agent had left there.
    """

    def __init__(self, steps: Iterable[Delta], store: Store) -> None:
        self._store = store
        self._prefix = f"{store.held}/"
        moves = [step for step in steps if step.kind is Kind.MOVE]
        self.putting_away = [step for step in moves if self.held_side(step) == step.after]
        self._emptied = {str(step.before) for step in moves}
        self._filled = {str(step.after): step for step in moves}

    def includes(self, step: Delta) -> bool:
        return step.kind is Kind.MOVE and bool(self.held_side(step))

    def held_side(self, step: Delta) -> str:
        return next((str(side) for side in (step.before, step.after) if str(side).startswith(self._prefix)), "")

    def will_empty(self, step: Delta) -> bool:
        """Whether this step writes where one of the moves takes everything away first."""
        is_write = bool(self._emptied) and step.kind is Kind.FILE and step.after is not None
        return is_write and not self._emptied.isdisjoint((step.path, *ancestors(step.path)))

    def will_fill(self, step: Delta) -> bool:
        """Whether this step removes something from a place that one of the moves then takes."""
        return bool(self.made_way_for(step)) and is_within_any(step.path, self._filled)

    def made_way_for(self, step: Delta) -> Delta | None:
        """The move for which this step removes something, if any. That may be a log beside the database that comes."""
        is_removal = bool(self._filled) and step.kind is Kind.FILE and step.after is None
        paths = (step.path, database_of(step.path), *ancestors(step.path)) if is_removal else ()
        return next((self._filled[path] for path in paths if path in self._filled), None)


def note_displaced(steps: list[Delta], run: str, root: str, store: Store) -> None:
    """Call once these steps have saved what they replace, where the witness held something or a move is to arrive."""
    held, mirror = HeldMoves(steps, store), Mirror(store, run, root)
    for step in steps if mirror.exists else ():
        if step.old and step.old.has_bytes and (held.made_way_for(step) or mirror.entry(step.path)):
            mirror.note_displaced(step.path, step.old)
