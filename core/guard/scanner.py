"""Finding what differs from the snapshot: in the tree, in git's state and in the shell's start-up files."""

from collections.abc import Mapping

from sssf.core.base.model.entry import Delta, compose
from sssf.core.base.policy.boundary import Boundary
from sssf.core.guard.authors.authors import Authors
from sssf.core.guard.git.judge import GitJudge
from sssf.core.guard.options import Mode
from sssf.core.guard.snapshot import home
from sssf.core.guard.snapshot.differences import Differences
from sssf.core.guard.snapshot.scope import LiveScope
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.guard.snapshot.unheld import written_folders
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.manifest import Manifest
from sssf.core.store.tree.rereading import reread
from sssf.core.store.tree.walk import Walk, with_descendants


class Scanner:
    """Each way of looking returns the paths that must be judged again."""

    def __init__(
        self,
        snapshotter: Snapshotter,
        snapshot: Snapshot,
        boundary: Boundary,
        mode: Mode,
        adopted: Mapping[str, list[Delta]],
        authors: Authors,
    ) -> None:
        self.authors = authors
        self.snapshotter = snapshotter
        self._snapshot = snapshot
        self._adopted = adopted
        self._guards_git = mode in (Mode.RUN, Mode.WATCH)
        largest_held = snapshotter.settings.largest_held
        self.scope = LiveScope(snapshotter.root, snapshot, boundary, largest_held, enters_data=mode is not Mode.COPY)
        self.differences = Differences(self.scope, snapshotter.store, largest_held, adopted)
        self.git = GitJudge(self.scope, snapshot.repos if self._guards_git else {}, snapshotter.watcher, authors)
        # Whether git's state may have changed since it was last compared.
        self.git_is_stale = False
        # The folders that are not entered and were written to, each with one path that was.
        self.written_folders: dict[str, str] = {}
        self._start_up_files: dict[str, Delta] = {}

    def follow_hints(self, everywhere: bool | None, git: bool) -> set[str]:
        watcher = self.snapshotter.watcher
        live = self.snapshotter.live
        hints = watcher.take()
        if everywhere is None:
            everywhere = not watcher.is_exact
        # With the root gone, there is nothing left for a hint to come from.
        everywhere = everywhere or hints.overflowed or "" not in live
        walk = self._walk()
        if everywhere:
            walk.everything()
        else:
            walk.only(with_descendants(live, hints.folders, hints.subtrees))
        self.git_is_stale |= everywhere or hints.git
        return self.compare(walk.touched, git and self.git_is_stale)

    def scan_from_snapshot(self) -> set[str]:
        """Forget what earlier looks saw, and read whatever has a new stat. Protected files are always read."""
        snapshotter = self.snapshotter
        snapshotter.watcher.take()
        snapshotter.live = Manifest(self._snapshot.manifest)
        walk = self._walk()
        walk.everything(in_parallel=True)
        protected = [path for path in self.scope.guarded_files() if path not in walk.touched]
        paths = walk.touched | reread(snapshotter.root, snapshotter.live, protected, self._snapshot.algorithm)
        paths |= self.differences.files.keys() | self._adopted.keys() | self.written_folders.keys()
        self.authors.listen()
        self.written_folders = written_folders(self.scope, self.authors.may_have_written_in) if self._guards_git else {}
        return self.compare(paths | self.written_folders.keys(), git=True)

    def compare(self, touched: set[str], git: bool) -> set[str]:
        """Compare these paths, as they were last seen, with the snapshot."""
        held_at_home = self._snapshot.home
        paths = touched | self.differences.update(touched - held_at_home.keys(), self.snapshotter.live)
        if git:
            self.git_is_stale = False
            paths |= self.git.compare(self.scope.is_full_scan, self._adopted, self.differences.files)
        before = self._start_up_files
        self._start_up_files = home.differences(held_at_home, self._snapshot.algorithm)
        return paths | {path for path in held_at_home if before.get(path) != self._start_up_files.get(path)}

    def take_news_of_authors(self) -> set[str]:
        """What the witness has heard since the last look can change who made a change that was seen before."""
        news = self.authors.take_news()
        # When a path was first heard of, it may have lain in a folder that has gone or come back since.
        for folder in [""] if self.scope.is_full_scan else self.scope.take_returned():
            news.update(self.authors.heard_below(folder))
        if in_git := {path for path in news if self.git.holds(path)}:
            self.git_is_stale = not self.scope.is_full_scan
            if any(path.endswith("/index") for path in in_git):
                news.update(self.git.staged)
        return {self.differences.listed_under(path) for path in news}

    def deltas_at(self, path: str) -> list[Delta]:
        """How a path's file, index record and place differ from its baseline, which the user may have moved."""
        differences = self.differences
        sources = [self._start_up_files, self.git.staged, differences.moves]
        if differences.listed_under(path) == path:
            sources.insert(0, differences.files)
        deltas = [source[path] for source in sources if path in source]
        if adopted := self._adopted.get(path):
            return compose([*(delta.inverse() for delta in adopted), *deltas])
        return deltas

    def _walk(self) -> Walk:
        snapshotter = self.snapshotter
        return Walk(snapshotter.root, snapshotter.live, self.scope, self._snapshot.algorithm, snapshotter.watcher)
