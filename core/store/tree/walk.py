"""Bringing a manifest up to date with the disk."""

import errno
import fcntl
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain
from typing import NamedTuple, Protocol

from sssf.core.base.giving_way import give_way
from sssf.core.base.model.entry import Entry, join, parent
from sssf.core.store.tree.hash_workers import HashWorkers
from sssf.core.store.tree.hashing import FIELDS, FOLDER_FLAGS, SMALL, hash_path, is_settled, packed_stats
from sssf.core.store.tree.manifest import Closed, Folder, Manifest
from sssf.core.store.tree.watcher import Watcher

# Done, total, and of what. It may be called from any thread, and may raise, to cancel.
Progress = Callable[[int, int, str], None]
_UNREADABLE = (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG, errno.EIO, errno.ESTALE, errno.ENOTCONN)
_GET_GENERATION = 0x80087601
# How many files make workers worth starting, to hash them and to check their stats.
_MANY_TO_HASH = 1000
_MANY_TO_CHECK = 25_000
_SLOW_TO_READ = 256 << 20


class _Unhashed(NamedTuple):
    """A file whose entry in `files` is waiting for its id."""

    files: dict[str, Entry]
    name: str
    place: str
    size: int


class Scope(Protocol):
    def closed(self, path: str) -> Closed:
        """Why this folder is not to be entered, as far as its path tells."""

    def listed(self, path: str, names: tuple[str, ...], subfolders: tuple[str, ...]) -> Closed:
        """The same, once the names in it are known."""

    def reads_files(self, folder: str) -> bool:
        """Whether to hash any file in this folder. If not, their stats still stand for them."""

    def worth_hashing(self, path: str, size: int) -> bool:
        """Whether to read this file, which is not small."""


def identity(path: str) -> str:
    """Tells a folder from a later one with the same inode number, where the file system can."""
    status = os.lstat(path)
    birth = int(getattr(status, "st_birthtime", 0) * 1e6)
    with suppress(OSError):
        descriptor = os.open(path, FOLDER_FLAGS)
        try:
            birth = int.from_bytes(fcntl.ioctl(descriptor, _GET_GENERATION, bytes(8)), "little")
        finally:
            os.close(descriptor)
    return f"{status.st_ino}:{birth}"


def _trusted(entry: Entry) -> Entry:
    return entry if is_settled(entry.ctime) else entry._replace(ctime=0)


class Walk:
    """One pass over a tree. It updates `manifest` in place, and notes in `touched` each path that may differ."""

    def __init__(self, root: str, manifest: Manifest, scope: Scope, algorithm: str, watcher: Watcher) -> None:
        self._root = root
        self._manifest = manifest
        self._scope = scope
        self._algorithm = algorithm
        self._watcher = watcher
        self._width = hashlib.new(algorithm).digest_size
        self._unfilled: list[tuple[Folder, dict[str, Entry]]] = []
        self._unhashed: list[_Unhashed] = []
        self._hashers: HashWorkers | None = None
        self._checkers: HashWorkers | None = None
        self.touched: set[str] = set()

    def everything(self, progress: Progress | None = None, in_parallel: bool = False) -> None:
        """With `in_parallel`, a large tree is given every processor."""
        with closing(HashWorkers()) as workers:
            self._checkers = workers if in_parallel and self._manifest.file_count > _MANY_TO_CHECK else None
            self._descend("", lambda path, old: True)
            readings = chain.from_iterable(workers.results())
            again = [place for (place, folder), reading in readings if not reading or reading[0] != folder.stats]
        self._checkers = None
        for place in again:
            self._descend(place[len(self._root) + 1 :], None)
        self._finish(progress)

    def from_nothing(self, progress: Progress | None) -> None:
        """Like `everything`, for a tree that has never been seen. `touched` is not kept."""
        again = []
        self._hashers = workers = HashWorkers(self._algorithm)
        with closing(workers):
            self._descend("", lambda path, old: True)
            done = 0
            for batch in workers.results():
                for (place, folder), reading in batch:
                    done += len(folder.names)
                    if reading:
                        folder.stats, folder.oids, has_unsure_stats, folder.largest = reading
                        folder.has_unsure_stats = has_unsure_stats or not folder.entry.ctime
                    else:
                        folder.entry = folder.entry._replace(ctime=0)
                        folder.names = ()
                        folder.has_unsure_stats = True
                    if folder.has_unsure_stats:
                        again.append(place[len(self._root) + 1 :])
                if progress and workers.files:
                    progress(done, workers.files, "files")
        self._hashers = None
        self._finish(progress)
        self.touched.clear()
        self.only(again, progress)

    def rescope(self, hinted: set[str], progress: Progress | None = None) -> None:
        """Ask the scope about every folder, but read the disk only where something happened."""
        self._descend("", lambda path, old: path in hinted or old.has_unsure_stats or bool(old.closed))
        self._finish(progress)

    def as_known(self, progress: Progress | None = None) -> None:
        """Ask the scope about every folder, and keep what is known of the open ones, however stale."""
        self._descend("", lambda path, old: bool(old.closed))
        self._finish(progress)

    def only(self, folders: Iterable[str], progress: Progress | None = None, again: bool = False) -> None:
        """Read these folders, and any below them that are new. With `again`, even if this walk already has."""
        for path in sorted(folders):
            if path in self._manifest and (again or path not in self.touched):
                self._descend(path, None)
        self._finish(progress)

    def _descend(self, top: str, must_read: Callable[[str, Folder], bool] | None) -> None:
        pending = [top]
        while pending:
            path = pending.pop()
            old = self._manifest.get(path)
            closed = self._scope.closed(path)
            is_current = old and not closed and must_read and not must_read(path, old)
            if old and is_current:
                closed = self._scope.listed(path, old.names, old.subfolders)
            folder = old if is_current and not closed else self._read(path, old, closed)
            if folder is not old:
                self._replace(path, old, folder)
            if folder and not folder.closed:
                below = [f"{path}/{name}" for name in folder.subfolders] if path else list(folder.subfolders)
                pending += below if must_read else [child for child in below if child not in self._manifest]

    def _replace(self, path: str, old: Folder | None, new: Folder | None) -> None:
        self.touched.add(path)
        if new:
            self._manifest[path] = new
        else:
            self._manifest.pop(path, None)
        if not old or (new and new.closed is Closed.UNREADABLE):
            return
        if not new or new.closed:
            self.touched.update(join(path, name) for name in old.names)
        for name in set(old.subfolders).difference(new.subfolders if new else ()):
            self.touched.add(join(path, name))
            for below, folder in list(self._manifest.folders_below(join(path, name))):
                del self._manifest[below]
                self.touched.add(below)
                self.touched.update(join(below, inner) for inner in folder.names)

    def _read(self, path: str, old: Folder | None, closed: Closed) -> Folder | None:
        place = f"{self._root}/{path}" if path else self._root
        try:
            if closed:
                return self._closed(place, old, closed)
            if (
                self._checkers
                and old
                and not old.closed
                and not old.has_unsure_stats
                and old.entry == Entry.of(os.lstat(place))
            ):
                return self._give_to_worker(path, place, old, self._checkers)
            return self._open(path, place, old)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            if error.errno not in _UNREADABLE:
                raise
        entry = Entry(stat.S_IFDIR)
        with suppress(OSError):
            entry = Entry.of(os.lstat(place))
        if old and not old.closed and old.entry.mode == entry.mode:
            # Whatever locked us out, it has to show as a change.
            entry = Entry(stat.S_IFDIR)
        # What it held stays as last seen, until a revert reopens it.
        kept = old or Folder(entry)
        return Folder(entry, Closed.UNREADABLE, kept.names, kept.subfolders, kept.stats, kept.oids)

    def _closed(self, place: str, old: Folder | None, closed: Closed) -> Folder | None:
        status = os.lstat(place)
        if not stat.S_ISDIR(status.st_mode):
            return None
        if old and old.closed is closed and old.entry == Entry.of(status, old.entry.oid):
            return old
        return Folder(_trusted(Entry.of(status, identity(place))), closed)

    def _give_to_worker(self, path: str, place: str, known: Folder, checkers: HashWorkers) -> Folder | None:
        """For a folder whose names have not changed. Only the worker that checks its files has to open it."""
        self._watcher.add(path, place, again=False)
        if closed := self._scope.listed(path, known.names, known.subfolders):
            return self._closed(place, known, closed)
        checkers.add(place, known)
        return known

    def _open(self, path: str, place: str, old: Folder | None) -> Folder | None:
        give_way()
        descriptor = os.open(place, FOLDER_FLAGS)
        try:
            entry = Entry.of(os.fstat(descriptor))
            # A folder's ctime moves with every name that comes or goes, so an unmoved one needs no listing.
            known = old if old and old.entry == entry and not old.closed else None
            self._watcher.add(path, place, again=not known)
            if known:
                names = known.names
                subfolders = known.subfolders
            else:
                entry = _trusted(entry)
                names, subfolders = _list(descriptor)
            if closed := self._scope.listed(path, names, subfolders):
                return self._closed(place, old, closed)
            if known and not known.has_unsure_stats:
                with suppress(FileNotFoundError):
                    if packed_stats(names, partial(os.lstat, dir_fd=descriptor)) == known.stats:
                        return known
            folder = Folder(entry, subfolders=subfolders)
            if self._hashers and len(self._unhashed) > _MANY_TO_HASH and self._scope.reads_files(path):
                folder.names = names
                self._hashers.add(place, folder)
                return folder
            self._unfilled.append((folder, self._files(path, place, descriptor, names, old)))
            return folder
        finally:
            os.close(descriptor)

    def _files(
        self, path: str, place: str, descriptor: int, names: tuple[str, ...], old: Folder | None
    ) -> dict[str, Entry]:
        before = old.files() if old else {}
        prefix = f"{path}/" if path else ""
        reads_files = self._scope.reads_files(path)
        files: dict[str, Entry] = {}
        for name in names:
            give_way()
            try:
                mode, size, mtime, ctime, inode = FIELDS(os.lstat(name, dir_fd=descriptor))
            except FileNotFoundError:
                continue
            if stat.S_ISDIR(mode):
                continue
            known = before.pop(name, None)
            if known and known == Entry(mode, known.oid, size, mtime, ctime, inode):
                files[name] = known
                continue
            self.touched.add(prefix + name)
            if not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
                files[name] = Entry(mode, "", size, mtime, ctime, inode)
            elif not reads_files:
                files[name] = Entry(mode, "", size, mtime, ctime if is_settled(ctime) else 0, inode)
            elif size <= SMALL or self._scope.worth_hashing(prefix + name, size):
                files[name] = Entry(mode, "", size, mtime, ctime if is_settled(ctime) else 0, inode)
                self._unhashed.append(_Unhashed(files, name, f"{place}/{name}", size))
            else:
                files[name] = Entry(mode, "", size, mtime, 0, inode)
        self.touched.update(prefix + name for name in before)
        return files

    def _finish(self, progress: Progress | None) -> None:
        def read(job: _Unhashed) -> None:
            files, name, place, size = job
            mode, _, _, mtime, ctime, inode = files[name]

            def tick(left: int) -> None:
                if progress:
                    progress((size - left) >> 20, size >> 20, f"MB of {name}")

            oid = hash_path(place, size, self._algorithm, tick=tick if size > _SLOW_TO_READ else None)
            files[name] = Entry(mode, oid, size, mtime, ctime if oid else 0, inode)

        large = [job for job in self._unhashed if job.size > SMALL]
        small = [job for job in self._unhashed if job.size <= SMALL]
        with ExitStack() as stack:
            readings: list[Iterator[None]] = [map(read, small)]
            if large:
                from concurrent.futures import ThreadPoolExecutor

                # Hashing lets go of the interpreter, so threads pay off for large files and only for those.
                readings.append(stack.enter_context(ThreadPoolExecutor(os.cpu_count())).map(read, large))
            for done, _ in enumerate(chain(*readings)):
                give_way()
                if progress and (done % 500 == 499 or done >= len(small)):
                    progress(done, len(self._unhashed), "files")
        for folder, files in self._unfilled:
            folder.fill(files, self._width)
        self._unhashed = []
        self._unfilled = []


def _list(descriptor: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    names: list[str] = []
    subfolders: list[str] = []
    with os.scandir(descriptor) as listing:
        for item in listing:
            (subfolders if item.is_dir(follow_symlinks=False) else names).append(item.name)
    return tuple(sorted(names)), tuple(sorted(subfolders))


def with_descendants(manifest: Manifest, folders: set[str], subtrees: set[str]) -> set[str]:
    """The folders to read, given those in which something happened and those that were replaced whole."""
    found = folders | {parent(path) for path in subtrees}
    seen: set[str] = set()
    for top in sorted(subtrees):
        if top not in seen:
            seen.update(path for path, _ in manifest.folders_below(top))
    return found | seen
