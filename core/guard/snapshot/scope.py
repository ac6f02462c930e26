"""Which folders a walk enters, and what a snapshot knows about a path."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sssf.core.base.errors import GitError, StoreError, explain
from sssf.core.base.model.entry import ancestors, join, parent
from sssf.core.base.policy.boundary import Boundary, Facts, Rule
from sssf.core.base.policy.patterns import ANY_NAME, comparable
from sssf.core.base.system.folding import Spellings
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.witness.places import HISTORY_FOLDERS
from sssf.core.store.tree import survey
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.git.index import Index
from sssf.core.store.tree.git.state import GitState, read_rules
from sssf.core.store.tree.ignore import IgnoreRules
from sssf.core.store.tree.manifest import Closed
from sssf.core.store.tree.store import Store
from sssf.core.store.tree.walk import identity
from sssf.core.store.tree.watcher import Watcher

# While an agent runs, a file this large is not read just to learn that it changed.
_LIVE_LIMIT = 8 << 20
# An ignored folder with more files than this is not entered, since every run would pay for them.
MOST_DATA_FILES = 100_000
_MOST_NEW_DATA_FILES = 5000
_RECOUNT_AFTER = 0.5
# In ignored data, these hold a checkout's history. Their files come and go as the tool pleases.
_HISTORY_FOLDERS = frozenset(map(os.fsdecode, HISTORY_FOLDERS))


def history_folder(path: str) -> str:
    """The folder of version control's own files that this path is or lies in, if any."""
    names = path.split("/")
    depth = next((depth for depth, name in enumerate(names, 1) if name in _HISTORY_FOLDERS), 0)
    return "/".join(names[:depth])


class SnapshotFacts:
    """What git tracked and ignored when a snapshot was taken, and which folders hold ignored data."""

    def __init__(self, root: str, snapshot: Snapshot, boundary: Boundary) -> None:
        self.root = root
        self.snapshot = snapshot
        self.boundary = boundary
        self._rules: dict[str, IgnoreRules] = {}
        self._spellings: dict[str, Spellings] = {}
        self._data = snapshot.data
        self._output_folders: dict[str, bool] = {}
        # Folders of data under new names. What is in one is still data, and its new name is judged.
        self.renamed: set[str] = set()

    def as_tracked(self, path: str) -> tuple[GitState, str]:
        """Like `Snapshot.repo_of`, with the path spelled as the index has it, which on macOS the disk may not."""
        repo, inner = self.snapshot.repo_of(path)
        if not self.boundary.fold_case or repo.index.tracks(inner):
            return repo, inner
        if repo.dirs.prefix not in self._spellings:
            self._spellings[repo.dirs.prefix] = Spellings(repo.index.records())
        return repo, self._spellings[repo.dirs.prefix].of(inner)

    def data_folder(self, path: str) -> str:
        """The outermost folder of ignored data that this path is or lies in, if any."""
        outermost = ""
        while path and self._data:
            if path in self._data:
                outermost = path
            path = parent(path)
        return outermost

    def in_data(self, path: str) -> bool:
        return bool(self.data_folder(path))

    def _ignores(self, path: str, is_folder: bool) -> bool:
        # A repository that the agent made is walked like any files, so that removing it saves all of it.
        if not path or "/.git/" in f"/{path}/":
            return False
        repo = self.snapshot.repo_of(path)[0]
        if (prefix := repo.dirs.prefix) not in self._rules:
            self._rules[prefix] = IgnoreRules(prefix[:-1], self.snapshot.rules, repo.excludes, repo.fold_case)
        # Git on macOS composes the accents in a name before it matches it.
        if self.boundary.fold_case and path.startswith(prefix):
            path = prefix + comparable(path.removeprefix(prefix), fold_case=False)
        return self._rules[prefix].ignores(path, is_folder)

    def facts(self, path: str, is_folder: bool = False) -> Facts:
        if self.in_data(path if is_folder and path not in self.renamed else parent(path)):
            return Facts(ignored=True, is_folder=is_folder, is_data=True)
        repo, inner = self.as_tracked(path)
        if repo.index.tracks_below(inner) if is_folder else repo.index.tracks(inner):
            return Facts(tracked=True, is_folder=is_folder)
        ignored = self._ignores(join(path, ANY_NAME) if is_folder else path, False)
        is_first_secret = ignored and not is_folder and self._is_first_secret(path)
        return Facts(ignored=ignored, is_folder=is_folder, is_first_secret=is_first_secret)

    def _is_first_secret(self, path: str) -> bool:
        if not self.boundary.looks_secret(path):
            return False
        above = parent(path)
        folder = self.snapshot.manifest.get(above)
        beside = (join(above, name) for name in (folder.names if folder else ()))
        return not any(self.boundary.looks_secret(other) and self._is_ignored_file(other) for other in beside)

    def _is_ignored_file(self, path: str) -> bool:
        repo, inner = self.as_tracked(path)
        return not repo.index.tracks(inner) and self._ignores(path, False)

    def _is_skipped(self, folder: str) -> bool:
        return self.boundary.is_runtime(folder) or self._ignores(folder, True)

    def closed_by_rules(self, path: str) -> Closed:
        """Why the files in this folder are not judged, if they are not. It may still be entered, to hold them."""
        if not path:
            return Closed.NO
        repo, inner = self.snapshot.repo_of(path)
        if inner == ".git":
            return Closed.GIT
        if repo.index.tracks_below(inner) or not (closed := self.closed_if_untracked(path)):
            return Closed.NO
        if self.boundary.fold_case and repo.index.tracks_below(self.as_tracked(path)[1]):
            return Closed.NO
        return closed

    def closed_if_untracked(self, path: str) -> Closed:
        """The same, without a look at git's index, which is slow to read in a large repository."""
        if self.boundary.is_noise(path):
            return Closed.NOISE
        if self.boundary.is_ide_folder(path):
            return Closed.IGNORED
        if not self._is_skipped(path):
            return Closed.NO
        outermost = [path, *filter(self._is_skipped, ancestors(path))][-1]
        return Closed.NO if self.boundary.names_folder(path, outermost) else Closed.IGNORED

    def closed_by_content(self, path: str, names: tuple[str, ...]) -> Closed:
        if path and ".git" in names and not self.in_data(parent(path)):
            target = read_rules(f"{self.root}/{path}/.git").removeprefix("gitdir:").strip()
            if os.path.basename(os.path.dirname(target)) == "worktrees":
                return Closed.WORKTREE
        if path and ("CACHEDIR.TAG" in names or "pyvenv.cfg" in names) and not self.facts(path, True).tracked:
            return Closed.NOISE
        return Closed.NO

    def in_output_folder(self, path: str) -> bool:
        """Whether this is or lies in a folder like `build/`. A `vendor/` with a checkout in it is data."""
        top = self.data_folder(path)
        if top not in self._output_folders:
            manifest = self.snapshot.manifest
            is_named_so = bool(top) and self.boundary.may_be_output_folder(top)
            near = [top, *(join(top, name) for name in manifest[top].subfolders)] if top in manifest else []
            self._output_folders[top] = is_named_so and not any(manifest.entry(f"{each}/.git") for each in near)
        return self._output_folders[top] and top not in self.renamed

    def may_be_output(self, path: str) -> bool:
        """For an ignored path: whether its name, or its folder's, suggests that a tool made it."""
        return self.in_output_folder(path) or (self.boundary.may_be_output_file(path) and not history_folder(path))

    def is_ignored_output(self, path: str) -> bool:
        return self.may_be_output(path) and self.facts(path).ignored

    def _closed_in_data(self, path: str) -> Closed:
        if history_folder(path):
            return Closed.NO
        if self.boundary.is_noise(path):
            return Closed.NOISE
        return (
            Closed.IGNORED if self.boundary.is_runtime(path) or self.boundary.is_rebuildable_folder(path) else Closed.NO
        )

    def _may_be_data(self, path: str) -> bool:
        """Whether an ignored folder is to be entered and held."""
        is_rebuildable = self.boundary.is_rebuildable_folder(path) and not history_folder(path)
        return not is_rebuildable and not self.boundary.is_runtime(path)

    def is_judged(self, path: str) -> bool:
        """Whether this file is judged, as opposed to merely listed or held."""
        # While a snapshot is being taken, every secret file looks new.
        facts = self.facts(path)._replace(is_first_secret=False)
        return facts.tracked or self.boundary.judge(path, facts).rule not in (Rule.IGNORED, Rule.RUNTIME)

    def guarded_files(self) -> list[str]:
        """Those in the snapshot that a pattern protects or forbids."""
        return [path for path in self.snapshot.matching(self.boundary.guarded) if not self.in_data(path)]

    def is_in_another_checkout(self, path: str) -> bool:
        """Whether this is in another worktree, or among an ignored checkout's own history files."""
        if history_folder(path) and self.facts(path).ignored:
            return True
        manifest = self.snapshot.manifest
        folders = (manifest.get(above) for above in (path, *ancestors(path)) if self.in_data(above))
        return self.in_data(path) and any(folder and folder.get(".git") for folder in folders)

    def is_disposable(self, path: str) -> bool:
        """Whether this ignored file is our own, or one that a tool certainly makes again."""
        if self.boundary.judge(path, self.facts(path)).rule is Rule.RUNTIME:
            return True
        return not history_folder(path) and self.boundary.is_rebuildable_file(path)


class SnapshotScope(SnapshotFacts):
    """Fills in the snapshot's repositories, ignore rules and data folders as the walk meets them.

    `earlier` is the last snapshot, from which unchanged state is reused. `top` is the tree's own repository.
    Without `enters_data`, no ignored folder is entered.
    """

    def __init__(
        self,
        known: SnapshotFacts,
        store: Store,
        watcher: Watcher,
        earlier: Snapshot | None,
        *,
        top: git.GitDirs | None = None,
        copies_objects: bool,
        enters_data: bool,
    ) -> None:
        super().__init__(known.root, known.snapshot, known.boundary)
        self._store = store
        self._watcher = watcher
        self._earlier = earlier
        self._top = top
        self._copies_objects = copies_objects
        self._enters_data = enters_data
        self._ignored: set[str] = set()

    def closed(self, path: str) -> Closed:
        if self.in_data(parent(path)):
            return self._closed_in_data(path)
        closed = self.closed_by_rules(path)
        if closed is Closed.IGNORED and self._enters_data and self._may_be_data(path):
            self._ignored.add(path)
            return Closed.NO
        return closed

    def listed(self, path: str, names: tuple[str, ...], subfolders: tuple[str, ...]) -> Closed:
        closed = self.closed_by_content(path, names)
        is_ignored = path in self._ignored
        in_data = self.in_data(parent(path))
        if closed is Closed.NOISE or ((is_ignored or in_data) and "conda-meta" in subfolders):
            return Closed.IGNORED if is_ignored else Closed.NOISE
        if in_data:
            if history_folder(path) == path:
                self._enter(path)
            return Closed.NO
        if is_ignored or closed:
            if self._enters_data and not self._has_too_many_files(path):
                self._enter(path)
                return Closed.NO
            self.snapshot.crowded.append(path)
            return Closed.IGNORED if is_ignored else closed
        self._read_repository_and_rules(path, names, subfolders)
        return Closed.NO

    def _enter(self, path: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self.snapshot.data[path] = identity(f"{self.root}/{path}")

    def _has_too_many_files(self, path: str) -> bool:
        if self._earlier and path in self._earlier.data:
            files = sum(len(folder.names) for _, folder in self._earlier.manifest.folders_below(path))
            if files <= MOST_DATA_FILES:
                return False
        return survey.has_more_than(f"{self.root}/{path}", MOST_DATA_FILES)

    def _read_repository_and_rules(self, path: str, names: tuple[str, ...], subfolders: tuple[str, ...]) -> None:
        if not path:
            self._hold_repository("")
        elif ".git" in names or ".git" in subfolders:
            # A .git that git cannot read is no repository, and is held as plain files.
            with suppress(GitError):
                self._hold_repository(f"{path}/")
        if ".gitignore" in names and not os.path.islink(place := os.path.join(self.root, path, ".gitignore")):
            self.snapshot.rules[path] = read_rules(place)

    def _hold_repository(self, prefix: str) -> None:
        earlier = self._earlier.repos.get(prefix) if self._earlier else None
        try:
            dirs = self._top if self._top and not prefix else git.locate(self.root, prefix)
            state = GitState.read(dirs, self._store, self._watcher, earlier)
            state.hold(self.root, self._copies_objects)
        except OSError as error:
            # The walk would take this for a folder that is gone or locked, and carry on without it.
            raise StoreError(f"{prefix}.git cannot be held: {explain(error)}") from error
        if earlier and earlier.index_id == state.index_id and "index" in earlier.__dict__:
            state.index = earlier.index
        self.snapshot.repos[prefix] = state

    def reads_files(self, folder: str) -> bool:
        """Which ignored data is read depends on the size of all of it, so that waits until after the walk."""
        return not self.in_data(folder)

    def worth_hashing(self, path: str, size: int) -> bool:
        return self.is_judged(path)


class SurveyScope(SnapshotScope):
    """A scope that learns what a snapshot would have, without reading or keeping any file."""

    def __init__(self, known: SnapshotFacts, store: Store) -> None:
        super().__init__(known, store, Watcher(enabled=False), None, copies_objects=False, enters_data=True)

    def _hold_repository(self, prefix: str) -> None:
        self.snapshot.repos[prefix] = repository_on_disk(self.root, prefix, self._store)

    def reads_files(self, folder: str) -> bool:
        return False


def repository_on_disk(root: str, prefix: str, store: Store) -> GitState:
    """Enough of a repository's state to tell what it tracks and ignores."""
    state = GitState(git.locate(root, prefix), store)
    state.index = Index.on_disk(store, state.dirs)
    state.read_ignore_settings(root)
    return state


class LiveScope(SnapshotFacts):
    """A folder that the snapshot has stays as open or closed as it was. A new one is judged by the frozen rules."""

    def __init__(self, root: str, snapshot: Snapshot, boundary: Boundary, largest_held: int, enters_data: bool) -> None:
        super().__init__(root, snapshot, boundary)
        self._largest_held = largest_held
        self._enters_data = enters_data
        self._base = snapshot.manifest
        self._data = dict(snapshot.data)
        self._ignored: set[str] = set()
        self._next_count: dict[str, float] = {}
        self._too_large: set[str] = set()
        # Folders that count as data only while they are gone, and those of them that a walk has met again.
        self._gone: set[str] = set()
        self._returned: set[str] = set()
        # Set during the scan that gives the verdict, which may take its time and read large files.
        self.is_full_scan = False
        kept_out = (Closed.IGNORED, Closed.NOISE, Closed.WORKTREE)
        identities = {path: folder.entry.oid for path, folder in self._base.items() if folder.closed in kept_out}
        identities |= {path: known for path, known in snapshot.data.items() if not snapshot.in_data(parent(path))}
        self._identities = {path: known for path, known in identities.items() if path in self._base}
        self._movable = {self._base[path].entry.inode: path for path in self._identities}

    @contextmanager
    def full_scan(self) -> Iterator[None]:
        self.is_full_scan = True
        self._next_count.clear()
        self._too_large.clear()
        try:
            yield
        finally:
            self.is_full_scan = False

    def closed(self, path: str) -> Closed:
        if known := self._base.get(path):
            return known.closed
        if path in self.renamed:
            self.renamed.remove(path)
            del self._data[path]
        if path in self._gone:
            self._gone.remove(path)
            self._returned.add(path)
            del self._data[path]
        if self.renamed.isdisjoint(ancestors(path)) and (source := self._moved_from(path)):
            if source not in self.snapshot.data or not self._enters_data:
                return Closed.MOVED
            self.renamed.add(path)
            self._data[path] = ""
            return Closed.NO
        if self.in_data(parent(path)):
            return self._closed_in_data(path)
        closed = self.closed_by_rules(path)
        if closed is Closed.IGNORED and self._enters_data and self._may_be_data(path):
            self._ignored.add(path)
            return Closed.NO
        return Closed.NO if closed is Closed.GIT else closed

    def take_as_data(self, folder: str, is_checkout: bool) -> bool:
        """Treat a folder as data while it is gone, if it may be. Returns whether it has one row for all."""
        if folder not in self._base and self._enters_data and not self.in_data(folder):
            closed = self.closed_by_rules(folder)
            if self._may_be_data(folder) if closed is Closed.IGNORED else is_checkout and not closed:
                self._data[folder] = ""
                self._gone.add(folder)
        return self.in_data(folder) and not self._closed_in_data(folder)

    def take_returned(self) -> set[str]:
        returned, self._returned = self._returned, set()
        return returned

    def _moved_from(self, path: str) -> str:
        place = f"{self.root}/{path}"
        with suppress(OSError):
            status = os.lstat(place) if self._movable else None
            if status and (source := self._movable.get(status.st_ino)):
                known = self._identities[source]
                # Where a reused inode cannot be told from the original, an equal mtime has to do.
                is_sure = not known.endswith(":0") or status.st_mtime_ns == self._base[source].entry.mtime
                return source if is_sure and identity(place) == known else ""
        return ""

    def listed(self, path: str, names: tuple[str, ...], subfolders: tuple[str, ...]) -> Closed:
        if path in self._base:
            return Closed.NO
        if path in self.renamed:
            return Closed.MOVED if self._has_too_many_files(path) else Closed.NO
        if closed := self.closed_by_content(path, names):
            return closed
        if path in self._ignored:
            self._data[path] = ""
        return Closed.IGNORED if self.in_data(path) and self._has_too_many_files(path) else Closed.NO

    def _has_too_many_files(self, path: str) -> bool:
        """A new ignored folder with thousands of files is not entered, so that the live view stays quick."""
        while parent(path) not in self._base and self.in_data(parent(path)):
            path = parent(path)
        if path not in self._too_large and time.monotonic() >= self._next_count.get(path, 0):
            if survey.has_more_than(f"{self.root}/{path}", _MOST_NEW_DATA_FILES):
                self._too_large.add(path)
            self._next_count[path] = time.monotonic() + _RECOUNT_AFTER
        return path in self._too_large

    def is_too_large_to_enter(self, folder: str) -> bool:
        return folder in self._too_large

    def reads_files(self, folder: str) -> bool:
        return True

    def worth_hashing(self, path: str, size: int) -> bool:
        if (old := self._base.entry(path)) and old.size == size:
            return bool(old.oid)
        return size <= (self._largest_held if self.is_full_scan else _LIVE_LIMIT) and self.is_judged(path)
