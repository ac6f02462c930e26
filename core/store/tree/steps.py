"""Carrying out one step of a restore. Each may be repeated, and leaves alone what has changed since it was saved."""

import errno
import os
import shutil
import stat
from contextlib import suppress

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import Delta, Entry, parent, same
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.system.witness.paths import everything_in
from sssf.core.store.tree.failures import Failures, recording_failure
from sssf.core.store.tree.git import objects, refs
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.hashing import hash_bytes
from sssf.core.store.tree.present import Present, inner_path, ref_name, repo_of

_CHANGED_AGAIN = "it changed again after it was saved, so it was left alone"


class Steps:
    def __init__(self, present: Present) -> None:
        self._present = present
        self._root = present.root
        self._store = present.store
        self._lookup = present.lookup
        self._place = present.lookup.place

    def save_the_rest(self, files: list[Delta], failures: Failures) -> set[str]:
        """What `plan` left to be moved. Where it cannot be, it is copied after all. Returns the keys of those moved."""
        moved = set()
        unsaved = [step for step in files if step.old and step.old.has_bytes and not self._store.has_copy(step.old.oid)]
        for step in unsaved:
            with recording_failure(failures, step):
                found = self._lookup.entry(step.path)
                if step.old and found and step.after is None and self._replaceable(step, found):
                    self._writable_parent(step.path)
                    if self._store.move_in(self._place(step.path), step.old.oid):
                        self._lookup.note_removed(step.path)
                        moved.add(step.key)
                    elif not same(self._present.saved(step).before, step.old):
                        raise RefusedError(_CHANGED_AGAIN)
        with recording_failure(failures, *unsaved):
            self._store.sync()
        return moved

    def remove_file(self, step: Delta) -> None:
        if (found := self._lookup.entry(step.path)) and not found.is_folder and self._replaceable(step, found):
            self._writable_parent(step.path)
            os.unlink(self._place(step.path))
            self._lookup.note_removed(step.path)

    def make_folder(self, step: Delta) -> None:
        if not step.path:
            if os.path.islink(self._root):
                raise RefusedError(f"{self._root} is now a symlink. Remove it, then run `sssf restore`")
            os.makedirs(self._root, exist_ok=True)
        elif not self._lookup.entry(step.path):
            above = self._writable_parent(step.path)
            other = self._lookup.other_spelling(step.path)
            if other and (found := self._lookup.entry(other)) and found.is_folder:
                os.rename(self._place(other), self._place(step.path))
                self._lookup.note_moved(other, step.path)
                return
            os.mkdir(self._place(step.path))
            _give_to_owner_of(above, self._place(step.path))

    def move(self, step: Delta) -> None:
        source = str(step.before)
        target = str(step.after)
        if self._present.value_of(step) == source:
            self._writable_parent(source)
            above = self._writable_parent(target)
            taken = self._lookup.other_spelling(target) or target
            found = None if taken == source else self._lookup.entry(taken)
            if found and not (found.is_folder and not os.listdir(self._place(taken))):
                raise RefusedError(f"{target} exists again, so the original stays at {source}")
            _rename(self._place(source), self._place(target), above)
            self._lookup.note_moved(source, target)

    def remove_empty_folder(self, step: Delta) -> None:
        with suppress(RefusedError):
            self.remove_folder(step)

    def remove_folder(self, step: Delta) -> None:
        if (found := self._lookup.entry(step.path)) and found.is_folder:
            self._writable_parent(step.path)
            try:
                os.rmdir(self._place(step.path))
            except OSError as error:
                if error.errno == errno.ENOTEMPTY:
                    raise RefusedError("the folder holds other files, so it was left") from error
                raise
            self._lookup.note_removed(step.path)

    def write(self, step: Delta) -> None:
        goal = step.new
        assert goal
        above = self._writable_parent(step.path)
        # The same name each time, so that finishing this step after a crash clears what the crash left.
        beside = f"{above}/.sssf-{hash_bytes(os.fsencode(step.path + goal.oid), 'sha1')[:16]}.tmp"
        try:
            with suppress(FileNotFoundError):
                os.unlink(beside)
            if goal.is_link:
                os.symlink(self._store.read(goal.oid), os.fsencode(beside))
                _give_to_owner_of(above, beside)
            elif goal.has_bytes:
                with open(os.open(beside, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    self._store.copy_to(goal.oid, file.write)
                    file.flush()
                    _give_to_owner_of(above, beside)
                    os.fchmod(file.fileno(), stat.S_IMODE(goal.mode))
            else:
                os.mkfifo(beside)
                _give_to_owner_of(above, beside)
                os.chmod(beside, stat.S_IMODE(goal.mode))
            if other := self._lookup.other_spelling(step.path):
                raise RefusedError(f"{other} is in its place, and was left alone")
            if self._replaceable(step, self._lookup.entry(step.path)):
                os.replace(beside, self._place(step.path))
        finally:
            with suppress(FileNotFoundError):
                os.unlink(beside)

    def give_objects(self, step: Delta) -> None:
        if step.after:
            objects.give_back(self._store, repo_of(step), str(step.after))

    def write_ref(self, step: Delta) -> None:
        repo = repo_of(step)
        refs.write(repo, ref_name(step), None if step.after is None else str(step.after), self._place(repo.prefix))

    def write_index(self, repo: GitDirs, steps: list[Delta]) -> None:
        records = {inner_path(step): str(step.after or "") for step in steps}
        Index.on_disk(self._store, repo).rewrite(records, self._place(repo.prefix))

    def _replaceable(self, step: Delta, found: Entry | None) -> bool:
        """False if the step is done. Raises if what is there now is not what was saved."""
        saved = step.old
        if not found or (saved and found == saved._replace(oid="")):
            return True
        now = self._present.value_of(step)
        if not same(now, step.after) and not same(now, saved):
            raise RefusedError(_CHANGED_AGAIN)
        return not same(now, step.after)

    def _writable_parent(self, path: str) -> str:
        if not self._lookup.open_for_writing(parent(path)):
            raise RefusedError(f"{parent(path) or self._root} is not a folder")
        return self._place(parent(path))


def _rename(source: str, target: str, above: str) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV or os.path.lexists(target):
            raise
        shutil.move(source, target)
        for name in (b"", *everything_in(os.fsencode(target))):
            _give_to_owner_of(above, target + os.fsdecode(name))


def _give_to_owner_of(folder: str, place: str) -> None:
    """Root in a container must not leave the user's files owned by root."""
    if os.geteuid() == 0:
        owner = os.lstat(folder)
        with suppress(OSError):
            os.lchown(place, owner.st_uid, owner.st_gid)
