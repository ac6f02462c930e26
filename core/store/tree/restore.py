"""Putting paths into a wanted state: save what is there, write beside it, rename, and read it back."""

import errno
import os
import shutil
import stat
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby

from sssf.core.base.errors import EXPECTED, RefusedError, explain
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, ancestors, is_within, is_within_any, parent, same
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.system.witness.paths import everything_in
from sssf.core.store.tree.git import objects, refs
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.hashing import hash_bytes, hash_path
from sssf.core.store.tree.held import HeldMoves, expand
from sssf.core.store.tree.lookup import Lookup
from sssf.core.store.tree.moves import by_folder_above, in_order, waits_for
from sssf.core.store.tree.store import Store

# Why each step failed, by its key.
Failures = dict[str, str]
# Saving a file this large is slow, so it is first checked that there is something to put in its place.
_CHECK_BEFORE_SAVING = 64 << 20
_CHANGED_AGAIN = "it changed again after it was saved, so it was left alone"
_NEW_FOLDER = Entry(stat.S_IFDIR | 0o755)


class Restorer:
    """A want is a delta whose `after` is the state that its path should get.

    `plan` turns each want into steps, whose `before` is what is there now, and `perform` carries those out.
    """

    def __init__(self, root: str, store: Store, algorithm: str) -> None:
        self.root = root
        self.algorithm = algorithm
        self.store = store
        self._lookup = Lookup(root)
        self._read: dict[tuple[Kind, GitDirs], dict[str, str]] = {}
        self._staged: dict[GitDirs, list[str]] = {}

    def place(self, path: str) -> str:
        return self._lookup.place(path)

    def current(self, deltas: Iterable[Delta]) -> list[Value]:
        """What each delta's subject is now. One that cannot be read is given as the reason, which equals nothing."""
        values: list[Value] = []
        held = HeldMoves(deltas := list(deltas), self.store)
        arriving = {str(delta.after) for delta in deltas if delta.kind is Kind.MOVE}
        with self._one_pass():
            for delta in deltas:
                try:
                    value = None if held.will_empty(delta) else self._current(delta)
                    # What is to be moved may first arrive with its folder.
                    arrives = delta.kind is Kind.MOVE and is_within_any(parent(str(delta.before)), arriving)
                    values.append(delta.before if arrives and value is None else value)
                except EXPECTED as error:
                    values.append(explain(error))
        return values

    def removal_of(self, folder: str) -> list[Delta]:
        """Wants for all that is in a folder, which may be one that cannot be read as it stands."""
        with self._one_pass(), suppress(OSError):
            return list(self._emptying(folder, set()))
        return []

    def plan(self, wants: Iterable[Delta]) -> tuple[list[Delta], Failures]:
        """Changes nothing in the tree. Whatever a step will remove or overwrite is in the store afterwards.

        The exception is a file that is to be removed and whose content nothing else needs: `perform` moves it there.
        """
        wanted = {want.key: want for want in wants}
        filled = {parent(want.path) for want in wanted.values() if want.new}
        filled = filled.union(*map(ancestors, filled))
        # A folder that something comes back into stays.
        wanted = {
            key: want for key, want in wanted.items() if not (want.is_folder and not want.new and want.path in filled)
        }
        moving = {str(want.before) for want in wanted.values() if want.kind is Kind.MOVE}
        arriving = {str(want.after) for want in wanted.values() if want.kind is Kind.MOVE}
        held = HeldMoves(wanted.values(), self.store)
        uses = Counter(entry.oid for want in wanted.values() for entry in (want.old, want.new) if entry)
        groups: dict[str, list[Delta]] = {}
        failures: Failures = {}
        with self._one_pass():
            for key, want in wanted.items():
                if held.will_empty(want):
                    groups[key] = [want._replace(before=None)]
                    continue
                if want.kind is Kind.FILE and want.after is None and want.path in moving:
                    continue
                with _recording_failure(failures, want):
                    if want.old and uses[want.old.oid] == 1 and (found := self._to_be_moved_to_store(want)):
                        groups[key] = [want._replace(before=found)]
                        continue
                    if want.old and want.old.size > _CHECK_BEFORE_SAVING:
                        self._check_source(want)
                    groups[key] = [
                        self._saved(step) for step in (*self._prerequisites(want, wanted, moving, arriving), want)
                    ]
            # Only now, since what was just saved may be the very content that another want lacks.
            for key, group in groups.items():
                with _recording_failure(failures, wanted[key]):
                    self._check_source(group[-1])
        steps = {step.key: step for key, group in groups.items() if key not in failures for step in group}
        self.store.sync()
        held.note_displaced(steps.values(), self.root)
        return [step for step in steps.values() if step.kind is Kind.OBJECTS or not _is_done(step)], failures

    def perform(self, steps: list[Delta]) -> Failures:
        """Safe to repeat after a crash: a step that is done is skipped, and one that was overtaken fails."""
        held = HeldMoves(steps, self.store)
        making_way = {step.key: move for step in steps if (move := held.made_way_for(step))}
        steps = [
            step
            for step in steps
            if step.key not in making_way or os.path.lexists(self.place(str(making_way[step.key].before)))
        ]
        files = sorted((step for step in steps if step.kind is Kind.FILE), key=lambda step: step.path)
        folders = [step for step in files if step.new and step.new.is_folder]
        others = {kind: [step for step in steps if step.kind is kind] for kind in Kind}
        not_folders = [step for step in reversed(files) if not step.new or not step.new.is_folder]
        in_leaving = by_folder_above(not_folders, {str(move.before) for move in others[Kind.MOVE]})
        in_arriving = by_folder_above(folders, {str(move.after) for move in others[Kind.MOVE]})
        made_later = {step.key for below in in_arriving.values() for step in below}
        moving = []
        for move in in_order(others[Kind.MOVE]):
            moving.append((self._remove_empty_folder, in_leaving.get(str(move.before), [])))
            moving.append((self._move, [move]))
            moving.append((self._make_folder, in_arriving.get(str(move.after), [])))
        stages = (
            (self._move, held.putting_away),
            (self._remove_file, [step for step in files if not step.new or step.new.is_folder]),
            (self._remove_folder, [step for step in not_folders if step.key in making_way]),
            # What lies under a folder's old spelling can only be found before the folder is renamed.
            (self._remove_empty_folder, not_folders if self._respells_any(folders) else []),
            (self._make_folder, [step for step in folders if step.key not in made_later]),
            *moving,
            (self._remove_folder, [step for step in not_folders if step.key not in making_way]),
            (self._write, [step for step in files if step.new and not step.new.is_folder]),
            (self._give_objects, others[Kind.OBJECTS]),
            (self._write_ref, sorted(others[Kind.REF], key=lambda step: step.after is not None)),
        )
        failures: Failures = {}
        with self._one_pass():
            self._save_the_rest(files, failures)
            for action, chosen in stages:
                for step in chosen:
                    if step.key not in failures:
                        with _recording_failure(failures, step):
                            action(step)
            for repo, grouped in groupby(sorted(others[Kind.INDEX], key=_repo), _repo):
                staged = list(grouped)
                with _recording_failure(failures, *staged):
                    records = {step.path[len(repo.prefix) :]: str(step.after or "") for step in staged}
                    Index.on_disk(self.store, repo).rewrite(records, self.place(repo.prefix))
            for step in folders:
                if step.new and step.key not in failures:
                    self._lookup.leave_with_mode(step.path, step.new.mode)
        with self._one_pass():
            written = {step.path for step in files if step.new}
            # What a later step has filled or taken along no longer reads as its own step left it.
            overtaken = {
                *making_way,
                *(move.key for move in others[Kind.MOVE] if move.before in written),
                *(move.key for earlier in waits_for(others[Kind.MOVE]).values() for move in earlier),
            }
            for step in steps:
                if step.key not in failures and step.key not in overtaken and step.kind is not Kind.OBJECTS:
                    with _recording_failure(failures, step):
                        if not _is_done(step._replace(before=self._current(step))):
                            raise RefusedError("it did not read back as it was written")
        return failures

    @contextmanager
    def _one_pass(self) -> Iterator[None]:
        """Within this, locked folders may be opened. Their modes are put back at the end."""
        try:
            yield
        finally:
            self._read.clear()
            self._staged.clear()
            self._lookup.close()
            self._lookup = Lookup(self.root)

    def _lstat(self, path: str) -> Entry | None:
        return self._lookup.entry(path)

    def _writable_parent(self, path: str) -> str:
        if not self._lookup.open_for_writing(parent(path)):
            raise RefusedError(f"{parent(path) or self.root} is not a folder")
        return self.place(parent(path))

    @contextmanager
    def _readable(self, path: str, entry: Entry) -> Iterator[str]:
        place = self.place(path)
        locked = not entry.is_link and not os.access(place, os.R_OK)
        if locked:
            os.chmod(place, entry.mode | stat.S_IRUSR)
        try:
            yield place
        finally:
            if locked:
                os.chmod(place, entry.mode)

    def _current(self, delta: Delta) -> Value:
        if delta.kind is Kind.FILE:
            if not (entry := self._lstat(delta.path)) or not entry.has_bytes:
                return entry
            with self._readable(delta.path, entry) as place:
                return entry._replace(oid=hash_path(place, entry.size, self.algorithm))
        if delta.kind is Kind.MOVE:
            # What the agent left may be where a held file belongs, so the held side is asked first.
            sides = sorted(
                map(str, (delta.before, delta.after)), key=lambda side: not is_within(side, str(self.store.held))
            )
            return next((path for path in sides if self._lstat(path)), None)
        if delta.kind is Kind.HELD:
            due = expand([delta], self.root, self.store)
            return delta.before if due.wants or due.newer else delta.after
        if delta.kind is Kind.OBJECTS:
            return delta.before
        repo = _repo(delta)
        if (delta.kind, repo) not in self._read:
            is_ref = delta.kind is Kind.REF
            self._read[delta.kind, repo] = (
                refs.read(repo) | refs.remotes(repo) if is_ref else Index.on_disk(self.store, repo).records()
            )
        return self._read[delta.kind, repo].get(_ref_name(delta) if delta.kind is Kind.REF else _inner(delta))

    def _saved(self, want: Delta) -> Delta:
        if want.kind is Kind.OBJECTS:
            return want._replace(before=objects.hold(self.store, _repo(want)))
        if want.kind is Kind.MOVE:
            return want
        if want.kind is not Kind.FILE:
            return want._replace(before=self._current(want))
        entry = self._lstat(want.path)
        if entry and entry.has_bytes:
            with self._readable(want.path, entry) as place:
                entry = self.store.hold(place, self.algorithm, entry)
        return want._replace(before=entry)

    def _to_be_moved_to_store(self, want: Delta) -> Value:
        """The file that this want removes, if it is as it was seen and the store lacks it."""
        seen = want.old
        if not (seen and seen.oid and stat.S_ISREG(seen.mode)) or want.after or self.store.has_copy(seen.oid):
            return None
        found = self._current(want)
        return found if isinstance(found, Entry) and found.oid == seen.oid and found.mode == seen.mode else None

    def _save_the_rest(self, files: list[Delta], failures: Failures) -> None:
        """What `plan` left to be moved. Where it cannot be, it is copied after all."""
        unsaved = [step for step in files if step.old and step.old.has_bytes and not self.store.has_copy(step.old.oid)]
        for step in unsaved:
            with _recording_failure(failures, step):
                found = self._lstat(step.path)
                if step.old and found and step.after is None and self._replaceable(step, found):
                    self._writable_parent(step.path)
                    if self.store.move_in(self.place(step.path), step.old.oid):
                        self._lookup.note_removed(step.path)
                    elif not same(self._saved(step).before, step.old):
                        raise RefusedError(_CHANGED_AGAIN)
        with _recording_failure(failures, *unsaved):
            self.store.sync()

    def _check_source(self, step: Delta) -> None:
        goal = step.new
        if not goal or same(step.before, goal):
            return
        if goal.has_bytes:
            self.store.copy_to(goal.oid, len)
        elif goal.is_folder and goal.oid and not (step.old and step.old.is_folder):
            raise RefusedError("what this folder held is not in the snapshot")
        elif not goal.is_folder and not stat.S_ISFIFO(goal.mode):
            raise RefusedError("a socket or device cannot be made again")

    def _prerequisites(
        self, want: Delta, wanted: dict[str, Delta], moving: set[str], arriving: set[str]
    ) -> Iterator[Delta]:
        """What must be made or removed before this want can be met."""
        if want.kind is Kind.INDEX and want.after:
            yield from (want._replace(path=path, after=None) for path in self._staged_around(want))
        if want.after is None or want.kind not in (Kind.FILE, Kind.MOVE):
            return
        for folder in ancestors(str(want.after) if want.kind is Kind.MOVE else want.path):
            if (found := self._lstat(folder)) and found.is_folder:
                break
            if is_within_any(folder, arriving):
                break
            planned = wanted.get(f"{Kind.FILE}:{folder}")
            if planned and planned.new and planned.new.is_folder:
                break
            yield Delta(Kind.FILE, folder, None, _NEW_FOLDER, lasting=want.lasting)
            yield from self._spelled_otherwise(folder, wanted)
        if want.kind is Kind.FILE:
            for other in self._spelled_otherwise(want.path, wanted):
                yield other
                if want.new and not want.new.is_folder:
                    yield from self._emptying(other.path, moving)
        if want.new and not want.new.is_folder:
            yield from self._emptying(want.path, moving)

    def _spelled_otherwise(self, path: str, wanted: dict[str, Delta]) -> Iterator[Delta]:
        """Where names fold, `A` must be saved and go before `a` can be made."""
        if other := self._lookup.other_spelling(path):
            rival = wanted.get(f"{Kind.FILE}:{other}")
            if rival and rival.after is not None:
                raise RefusedError(f"this file system cannot hold both it and {other}")
            yield Delta(Kind.FILE, other, None, None)

    def _staged_around(self, want: Delta) -> list[str]:
        """An index cannot have a file and a folder of one name, and git would drop the other unsaved."""
        prefix, inner = _repo(want).prefix, _inner(want)
        if self._current(want):
            return []
        if _repo(want) not in self._staged:
            self._staged[_repo(want)] = sorted(self._read[Kind.INDEX, _repo(want)])
        paths = self._staged[_repo(want)]
        below = paths[bisect_left(paths, f"{inner}/") : bisect_left(paths, f"{inner}0")]
        above = (folder for folder in ancestors(inner) if folder in self._read[Kind.INDEX, _repo(want)])
        return [prefix + path for path in (*above, *below)]

    def _emptying(self, path: str, moving: set[str]) -> Iterator[Delta]:
        pending = [path]
        while pending:
            folder = pending.pop()
            if (entry := self._lstat(folder)) and entry.is_folder:
                self._lookup.unlock(folder, stat.S_IRUSR | stat.S_IXUSR)
                inside = [f"{folder}/{name}" for name in os.listdir(self.place(folder))]
                inside = [each for each in inside if each not in moving]
                yield from (Delta(Kind.FILE, each, None, None) for each in inside)
                pending += inside

    def _replaceable(self, step: Delta, found: Entry | None) -> bool:
        """False if the step is done. Raises if what is there now is not what was saved."""
        saved = step.old
        if not found or (saved and found == saved._replace(oid="")):
            return True
        now = self._current(step)
        if not same(now, step.after) and not same(now, saved):
            raise RefusedError(_CHANGED_AGAIN)
        return not same(now, step.after)

    def _remove_file(self, step: Delta) -> None:
        if (found := self._lstat(step.path)) and not found.is_folder and self._replaceable(step, found):
            self._writable_parent(step.path)
            os.unlink(self.place(step.path))
            self._lookup.note_removed(step.path)

    def _make_folder(self, step: Delta) -> None:
        if not step.path:
            if os.path.islink(self.root):
                raise RefusedError(f"{self.root} is now a symlink. Remove it, then run `sssf restore`")
            os.makedirs(self.root, exist_ok=True)
        elif not self._lstat(step.path):
            above = self._writable_parent(step.path)
            other = self._lookup.other_spelling(step.path)
            if other and (found := self._lstat(other)) and found.is_folder:
                os.rename(self.place(other), self.place(step.path))
                self._lookup.note_moved(other, step.path)
                return
            os.mkdir(self.place(step.path))
            _give_to_owner_of(above, self.place(step.path))

    def _respells_any(self, folders: list[Delta]) -> bool:
        with self._one_pass(), suppress(OSError):
            return any(self._lookup.other_spelling(step.path) for step in folders)
        return False

    def _move(self, step: Delta) -> None:
        source = str(step.before)
        target = str(step.after)
        if self._current(step) == source:
            self._writable_parent(source)
            above = self._writable_parent(target)
            taken = self._lookup.other_spelling(target) or target
            found = None if taken == source else self._lstat(taken)
            if found and not (found.is_folder and not os.listdir(self.place(taken))):
                raise RefusedError(f"{target} exists again, so the original stays at {source}")
            _rename(self.place(source), self.place(target), above)
            self._lookup.note_moved(source, target)

    def _remove_empty_folder(self, step: Delta) -> None:
        with suppress(RefusedError):
            self._remove_folder(step)

    def _remove_folder(self, step: Delta) -> None:
        if (found := self._lstat(step.path)) and found.is_folder:
            self._writable_parent(step.path)
            try:
                os.rmdir(self.place(step.path))
            except OSError as error:
                if error.errno == errno.ENOTEMPTY:
                    raise RefusedError("the folder holds other files, so it was left") from error
                raise
            self._lookup.note_removed(step.path)

    def _write(self, step: Delta) -> None:
        goal = step.new
        assert goal
        above = self._writable_parent(step.path)
        # The same name each time, so that finishing this step after a crash clears what the crash left.
        beside = f"{above}/.sssf-{hash_bytes(os.fsencode(step.path + goal.oid), 'sha1')[:16]}.tmp"
        try:
            with suppress(FileNotFoundError):
                os.unlink(beside)
            if goal.is_link:
                os.symlink(self.store.read(goal.oid), os.fsencode(beside))
                _give_to_owner_of(above, beside)
            elif goal.has_bytes:
                with open(os.open(beside, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    self.store.copy_to(goal.oid, file.write)
                    file.flush()
                    _give_to_owner_of(above, beside)
                    os.fchmod(file.fileno(), stat.S_IMODE(goal.mode))
            else:
                os.mkfifo(beside)
                _give_to_owner_of(above, beside)
                os.chmod(beside, stat.S_IMODE(goal.mode))
            if other := self._lookup.other_spelling(step.path):
                raise RefusedError(f"{other} is in its place, and was left alone")
            if self._replaceable(step, self._lstat(step.path)):
                os.replace(beside, self.place(step.path))
        finally:
            with suppress(FileNotFoundError):
                os.unlink(beside)

    def _give_objects(self, step: Delta) -> None:
        if step.after:
            objects.give_back(self.store, _repo(step), str(step.after))

    def _write_ref(self, step: Delta) -> None:
        repo = _repo(step)
        refs.write(repo, _ref_name(step), None if step.after is None else str(step.after), self.place(repo.prefix))


def _rename(source: str, target: str, above: str) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV or os.path.lexists(target):
            raise
        shutil.move(source, target)
        for name in (b"", *everything_in(os.fsencode(target))):
            _give_to_owner_of(above, target + os.fsdecode(name))


def _is_done(step: Delta) -> bool:
    return same(step.before, step.after)


def _repo(delta: Delta) -> GitDirs:
    assert delta.repo
    return delta.repo


def _inner(delta: Delta) -> str:
    return delta.path[len(_repo(delta).prefix) :]


def _ref_name(delta: Delta) -> str:
    return _inner(delta).removeprefix(".git/")


def _give_to_owner_of(folder: str, place: str) -> None:
    """Root in a container must not leave the user's files owned by root."""
    if os.geteuid() == 0:
        owner = os.lstat(folder)
        with suppress(OSError):
            os.lchown(place, owner.st_uid, owner.st_gid)


@contextmanager
def _recording_failure(failures: Failures, *steps: Delta) -> Iterator[None]:
    try:
        yield
    except EXPECTED as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else explain(error)
        failures.update((step.key, reason) for step in steps)
