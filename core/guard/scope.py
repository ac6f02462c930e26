"""Which folders a walk enters, and what a snapshot knows about a path."""

import os
from contextlib import suppress

from sssf.core.errors import GitError, StoreError, explain
from sssf.core.policy.boundary import Boundary, Facts
from sssf.core.policy.patterns import ANY_NAME
from sssf.core.tree.archive import Snapshot
from sssf.core.tree.entry import ancestors, join
from sssf.core.tree.git import command as git
from sssf.core.tree.git.state import GitState, read_rules
from sssf.core.tree.ignore import IgnoreRules
from sssf.core.tree.manifest import Closed
from sssf.core.tree.store import Store
from sssf.core.tree.walk import identity
from sssf.core.tree.watcher import Watcher

# While an agent runs, a file this large is not read just to learn that it changed.
_LIVE_LIMIT = 8 << 20


class Knowledge:
    """Tracked and ignored, as they were at snapshot time."""

    def __init__(self, root: str, snapshot: Snapshot, boundary: Boundary) -> None:
        self.root, self.snapshot, self.boundary = root, snapshot, boundary
        self._rules: dict[str, IgnoreRules] = {}

    def repo_of(self, path: str) -> tuple[GitState, str]:
        repos = self.snapshot.repos
        prefix = next((f"{f}/" for f in ancestors(path) if f"{f}/" in repos), "") if len(repos) > 1 else ""
        return repos[prefix], path[len(prefix) :]

    def _ignores(self, path: str, is_folder: bool) -> bool:
        # A repository that the agent made is walked like any files, so that removing it saves all of it.
        if not path or "/.git/" in f"/{path}/":
            return False
        repo = self.repo_of(path)[0]
        if (prefix := repo.dirs.prefix) not in self._rules:
            self._rules[prefix] = IgnoreRules(prefix[:-1], self.snapshot.rules, repo.excludes, repo.fold_case)
        return self._rules[prefix].ignores(path, is_folder)

    def facts(self, path: str, is_folder: bool = False) -> Facts:
        repo, inner = self.repo_of(path)
        if repo.index.tracks_below(inner) if is_folder else repo.index.tracks(inner):
            return Facts(tracked=True, is_folder=is_folder)
        return Facts(ignored=self._ignores(join(path, ANY_NAME) if is_folder else path, False), is_folder=is_folder)

    def _is_skipped(self, folder: str) -> bool:
        return self.boundary.is_runtime(folder) or self._ignores(folder, True)

    def closed_by_rules(self, path: str) -> Closed:
        if not path:
            return Closed.NO
        repo, inner = self.repo_of(path)
        if inner == ".git":
            return Closed.GIT
        if repo.index.tracks_below(inner):
            return Closed.NO
        if self.boundary.is_noise(path):
            return Closed.NOISE
        if not self._is_skipped(path):
            return Closed.NO
        outermost = [path, *filter(self._is_skipped, ancestors(path))][-1]
        return Closed.NO if self.boundary.names_folder(path, outermost) else Closed.IGNORED

    def closed_by_content(self, path: str, names: tuple[str, ...]) -> Closed:
        if path and ".git" in names:
            target = read_rules(f"{self.root}/{path}/.git").removeprefix("gitdir:").strip()
            if os.path.basename(os.path.dirname(target)) == "worktrees":
                return Closed.WORKTREE
        if path and ("CACHEDIR.TAG" in names or "pyvenv.cfg" in names) and not self.facts(path, True).tracked:
            return Closed.NOISE
        return Closed.NO

    def matters(self, path: str) -> bool:
        """Whether a change to this file could be anything but a dim line."""
        return self.boundary.judge(path, self.facts(path)).rule not in ("ignored", "data_dir")


class SnapshotScope(Knowledge):
    """Fills in the snapshot's repositories and ignore rules as the walk meets them."""

    def __init__(
        self, root: str, snapshot: Snapshot, boundary: Boundary, store: Store, watcher: Watcher, copy: bool
    ) -> None:
        super().__init__(root, snapshot, boundary)
        self._store, self._watcher, self._copy = store, watcher, copy
        self.earlier: dict[str, GitState] = {}

    def closed(self, path: str) -> Closed:
        return self.closed_by_rules(path)

    def listed(self, path: str, names: tuple[str, ...], subfolders: tuple[str, ...]) -> Closed:
        if closed := self.closed_by_content(path, names):
            return closed
        if not path:
            self._hold_repository("")
        elif ".git" in names or ".git" in subfolders:
            # A .git that git cannot read is no repository, and is held as plain files.
            with suppress(GitError):
                self._hold_repository(f"{path}/")
        if ".gitignore" in names and not os.path.islink(place := os.path.join(self.root, path, ".gitignore")):
            self.snapshot.rules[path] = read_rules(place)
        return Closed.NO

    def _hold_repository(self, prefix: str) -> None:
        earlier = self.earlier.get(prefix)
        try:
            state = GitState.read(git.locate(self.root, prefix), self._store, self._watcher, earlier)
            state.hold(self.root, self._copy)
        except OSError as error:
            # The walk would take this for a folder that is gone or locked, and carry on without it.
            raise StoreError(f"{prefix}.git cannot be held: {explain(error)}") from error
        if earlier and earlier.index_id == state.index_id and "index" in earlier.__dict__:
            state.index = earlier.index
        self.snapshot.repos[prefix] = state

    def worth_hashing(self, path: str, size: int) -> bool:
        return self.matters(path)


class LiveScope(Knowledge):
    """A folder that the snapshot has stays as open or closed as it was. A new one is judged by the frozen rules."""

    def __init__(self, root: str, snapshot: Snapshot, boundary: Boundary, largest_held: int) -> None:
        super().__init__(root, snapshot, boundary)
        self._largest_held = largest_held
        self._base = snapshot.manifest
        kept_out = (Closed.IGNORED, Closed.NOISE, Closed.WORKTREE)
        self._unheld = {f.entry.inode: f.entry for f in self._base.values() if f.closed in kept_out}
        self.thorough = False

    def closed(self, path: str) -> Closed:
        if known := self._base.get(path):
            return known.closed
        if self._was_moved_here(f"{self.root}/{path}"):
            return Closed.MOVED
        closed = self.closed_by_rules(path)
        return Closed.NO if closed is Closed.GIT else closed

    def _was_moved_here(self, place: str) -> bool:
        with suppress(OSError):
            if self._unheld and (old := self._unheld.get((status := os.lstat(place)).st_ino)):
                # Where a reused inode cannot be told from the original, an equal mtime has to do.
                return identity(place) == old.oid and (not old.oid.endswith(":0") or status.st_mtime_ns == old.mtime)
        return False

    def listed(self, path: str, names: tuple[str, ...], subfolders: tuple[str, ...]) -> Closed:
        return Closed.NO if path in self._base else self.closed_by_content(path, names)

    def worth_hashing(self, path: str, size: int) -> bool:
        if (old := self._base.entry(path)) and old.size == size:
            return bool(old.oid)
        return size <= (self._largest_held if self.thorough else _LIVE_LIMIT) and self.matters(path)
