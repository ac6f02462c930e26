"""Bringing back what the witness held. It comes back by a rename, so its size costs nothing.

base/system/witness/held_files.py describes the folder.
"""

import os
import stat
import sys
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import field
from functools import cache, cached_property
from itertools import chain

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry, Kind, ancestors, held_by, is_within_any, moved_to
from sssf.core.base.system.open_files import database_of, is_log, with_companions
from sssf.core.base.system.witness.held_files import HeldFiles
from sssf.core.base.system.witness.memory import Memory
from sssf.core.base.system.witness.paths import everything_in
from sssf.core.base.system.witness.places import is_loose_or_packed_ref
from sssf.core.base.system.witness.writes import status_of
from sssf.core.store.tree.hashing import hash_path
from sssf.core.store.tree.store import Store

# A rename gives both files a new time of change, no more than this many nanoseconds apart.
_ONE_CALL = 10_000_000


def entry_at(place: str) -> Entry | None:
    try:
        return Entry.of(os.lstat(place))
    except OSError:
        return None


def is_unchanged(held: Entry, now: Entry | None) -> bool:
    """A link and a copy both keep a file's mode, size and time. Another file with the same may have come since."""
    if now is None or (held.mode, held.size, held.mtime) != (now.mode, now.size, now.mtime):
        return False
    return now.inode == held.inode or now.ctime < held.ctime - _ONE_CALL


# A file's size, with its name or its time.
CopySign = tuple[int, str | int]


def signs_of_copy(path: str, entry: Entry) -> list[CopySign]:
    """A copy shares at least one with its original. A move from another file system is a copy and a removal."""
    return [(entry.size, os.path.basename(path)), (entry.size, entry.mtime)] if entry.has_bytes and entry.size else []


def moved(path: str, moves: dict[str, str]) -> str:
    """Where this is once the nearest of these things above it has moved."""
    above = next((each for each in (path, *ancestors(path)) if each in moves), "") if moves else ""
    return moves[above] + path.removeprefix(above) if above else path


class Mirror:
    """One run's held files. A path is absolute, or relative to `root`."""

    def __init__(self, store: Store, run: str, root: str) -> None:
        self._folder = f"{store.held}/{run}"
        self._files = f"{self._folder}/files"
        self._root = root

    @cached_property
    def _memory(self) -> Memory:
        return Memory(os.fsencode(self._folder))

    def is_the_agents(self, place: str) -> bool:
        """Whether the file that is at this place now is one that the run wrote."""
        self._memory.catch_up()
        name = os.fsencode(os.path.join(self._root, place))
        with suppress(OSError):
            status = os.lstat(name)
            return self._memory.was_made(self._memory.origin_of(name), status) or self._was_displaced(name, status)
        return False

    def note_displaced(self, path: str, saved: Entry) -> None:
        """An undo makes a new file of what a restore has displaced. So the run's own is remembered by its content."""
        name = os.fsencode(os.path.join(self._root, path))
        if self.is_the_agents(path) or self.has_version(path, saved):
            for sign in (saved.size, saved.oid):
                self._memory.note_made(_with_sign(name, sign))

    def _was_displaced(self, name: bytes, status: os.stat_result) -> bool:
        if not self._memory.was_made(_with_sign(name, status.st_size)):
            return False
        ids = (hash_path(os.fsdecode(name), status.st_size, algorithm) for algorithm in ("sha1", "sha256"))
        return any(self._memory.was_made(_with_sign(name, oid)) for oid in ids)

    def hand_over(self, places: Iterable[str]) -> None:
        for place in places:
            with suppress(OSError):
                self._memory.hand_over(os.lstat(place))

    def hold_moved(self, path: str, place: str) -> None:
        """Hold what has been moved from a path, and is now at `place`. What is held there already stays."""
        held = HeldFiles(os.fsencode(self._folder))
        origin, there = (os.fsencode(os.path.join(self._root, each)) for each in (path, place))
        inside = everything_in(there) if stat.S_ISDIR(os.lstat(there).st_mode) else []
        for name in (b"", *inside):
            status = os.lstat(there + name)
            if stat.S_ISDIR(status.st_mode):
                held.keep_folder(origin + name, status)
            elif Entry.of(status).has_bytes and not held.status(origin + name):
                try:
                    held.link(there + name, origin + name)
                except OSError:
                    held.copy(there + name, origin + name, status, sys.maxsize)

    def was_made(self, place: str) -> bool:
        """For what is remembered by its path alone, as git's objects are."""
        self._memory.catch_up()
        return self._memory.was_made(self._memory.origin_of(os.fsencode(place)))

    def was_rewritten(self, path: str, place: str) -> bool:
        """Of a file that was moved. If so the version that was held comes back, and the agent's stays where it is."""
        if original := self.entry(path):
            return not is_unchanged(original, entry_at(os.path.join(self._root, place)))
        return os.path.lexists(os.path.join(self._root, path)) and self.is_the_agents(place)

    def added_to_moved_folders(self, places: Iterable[str]) -> set[str]:
        """Those that the run made in a folder that it had moved. The rest of such a folder came with the move."""
        self._memory.catch_up()
        added = set()
        for place in places:
            name = os.fsencode(os.path.join(self._root, place))
            origin = self._memory.origin_of(name)
            status = status_of(name) if origin != name and not self.entry(os.fsdecode(origin)) else None
            if status and self._memory.was_made(origin, None if stat.S_ISDIR(status.st_mode) else status):
                added.add(place)
        return added

    def reached_by(self, removed: Collection[str]) -> set[str]:
        """The places from which these removals take something that a move may have brought there."""
        added = self.added_to_moved_folders(removed)
        # A folder goes with the last of its files, and not for its own sake.
        others = set(removed).difference(added, *map(ancestors, added))
        return others.union(*map(ancestors, others))

    def place(self, path: str) -> str:
        return self._files + os.path.join(self._root, path)

    def entry(self, path: str) -> Entry | None:
        return entry_at(self.place(path))

    def has_version(self, path: str, version: Entry | None) -> bool:
        held = self.entry(path)
        return bool(held and is_unchanged(held, version))

    def later_logs(self, path: str, place: str) -> list[str]:
        """The SQLite logs that have been begun beside a held database, which is now at `place`."""
        if database_of(path) != path or not (held := self.entry(path)):
            return []
        later = []
        for first, log in zip(with_companions(path), with_companions(place), strict=True):
            now = entry_at(there := os.path.join(self._root, log))
            if now and now.mtime >= held.ctime and is_log(there) and not self.entry(first):
                later.append(log)
        return later

    def has_original(self, top: str, signs: Container[CopySign]) -> bool:
        """Whether a file that is held at or below a path has one of these signs."""
        place = self.place(top)
        below = (f"{above}/{name}" for above, _, names in os.walk(place) for name in names)
        held = ((file, entry_at(file)) for file in chain([place], below))
        return any(sign in signs for file, entry in held if entry for sign in signs_of_copy(file, entry))

    def inside(self, folder: str) -> list[str]:
        """Git removes its own files all day, so of a `.git` that still has its HEAD, only objects and refs count."""
        names = []
        with suppress(OSError):
            names = sorted(os.listdir(self.place(folder)))
        if os.path.basename(folder) == ".git" and "HEAD" not in names:
            has_refs = os.path.lexists(os.path.join(self._root, folder, "refs"))
            names = [name for name in names if name == "objects" or (name == "refs" and not has_refs)]
        # What lay in the work tree is listed there.
        return [path for name in names if (path := f"{folder}/{name}") != self._root]


def _with_sign(name: bytes, sign: int | str) -> bytes:
    return name + f"\0{sign}".encode()


def _is_another_history(held_folder: str, head_now: Entry | None) -> bool:
    """Two repositories must not be mixed, so one that was made afresh goes whole, and the held one comes back whole."""
    held = entry_at(f"{held_folder}/HEAD") if os.path.basename(held_folder) == ".git" else None
    return bool(held and head_now and not is_unchanged(held, head_now))


def drop_unchanged(store: Store, run: str) -> None:
    """Let go of what was held for a write that never came, or for a removal that failed."""
    files = f"{store.held}/{run}/files"
    for above, folders, names in os.walk(files):
        there = above.removeprefix(files)
        if _is_another_history(above, entry_at(f"{there}/HEAD")):
            # A local clone has the very same object files, and they go with it.
            folders.clear()
            continue
        folders[:] = [name for name in folders if os.path.isdir(f"{there}/{name}")]
        unchanged = {
            name
            for name in names
            if (held := entry_at(f"{above}/{name}")) and is_unchanged(held, entry_at(f"{there}/{name}"))
        }
        # A database stays with its log, whose rows may yet be written into it.
        changed = {database_of(name) for name in names if name not in unchanged}
        for name in unchanged - changed:
            if not is_log(f"{there}/{name}-wal"):
                os.unlink(f"{above}/{name}")


@dataclass
class Expanded:
    """`newer` are the paths that stay as they are, since someone else has written them after the agent.

    `gone` has, for each path that was only moved and is not held, the place at which it can no longer be found.
    """

    wants: list[Delta] = field(default_factory=list)
    newer: list[str] = field(default_factory=list)
    gone: dict[str, str] = field(default_factory=dict)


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
    staying = {want.path for want in result.wants if not want.after and is_within_any(want.path, places)}
    staying -= mirror.added_to_moved_folders(staying)
    others = (want for want in result.wants if want.after or want.path not in staying)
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
        if (removal := self._making_way(path, place) if is_taken else []) is not None:
            yield from removal
            # Within a folder that moves too, it gets its old name first.
            moves_along = not self._leaving.isdisjoint(set(ancestors(source)) & set(ancestors(place)))
            yield Delta(Kind.MOVE, path, source, place if moves_along else path)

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
        return _is_another_history(self._mirror.place(folder), self.now(f"{folder}/HEAD"))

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

    def made_way_for(self, step: Delta) -> Delta | None:
        """The move for which this step removes something, if any."""
        is_removal = bool(self._filled) and step.kind is Kind.FILE and step.after is None
        paths = (step.path, database_of(step.path), *ancestors(step.path)) if is_removal else ()
        return next((self._filled[path] for path in paths if path in self._filled), None)

    def note_displaced(self, steps: Iterable[Delta], root: str) -> None:
        """Call once these steps have saved what they remove."""
        mirror_of = cache(lambda run: Mirror(self._store, run, root))
        for step in steps:
            if step.old and step.old.has_bytes and (move := self.made_way_for(step)) and self.includes(move):
                run = self.held_side(move).removeprefix(self._prefix).partition("/")[0]
                mirror_of(run).note_displaced(step.path, step.old)
