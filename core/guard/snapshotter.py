"""Taking snapshots of one tree, each as cheaply as the last one allows."""

import os
from dataclasses import dataclass, field

from sssf.core.config.model import SnapshotSettings
from sssf.core.errors import StoreError
from sssf.core.guard.scope import SnapshotScope
from sssf.core.policy.boundary import Boundary
from sssf.core.tree import inventory
from sssf.core.tree.archive import Archive, Snapshot
from sssf.core.tree.entry import join
from sssf.core.tree.git import command as git
from sssf.core.tree.git.state import GitState
from sssf.core.tree.hashing import SMALL
from sssf.core.tree.manifest import Closed, Folder, Manifest
from sssf.core.tree.store import Store
from sssf.core.tree.walk import Progress, Walk, with_descendants
from sssf.core.tree.watcher import Watcher


@dataclass
class Snapshotter:
    """`live` is the latest knowledge of the disk, which a guard keeps fresh. With no archive, nothing is kept."""

    root: str
    store: Store
    archive: Archive | None
    settings: SnapshotSettings = field(default_factory=SnapshotSettings)
    watcher: Watcher = field(default_factory=Watcher)
    live: Manifest = field(default_factory=Manifest)
    repos: dict[str, GitState] = field(default_factory=dict)
    algorithm: str = ""

    @property
    def largest_held(self) -> int:
        return int(self.settings.max_file_mb * 2**20)

    def take(self, boundary: Boundary, progress: Progress | None = None, as_judged: bool = False) -> Snapshot:
        """With `as_judged`, a later snapshot is the tree as last seen, and what came since is left to its guard."""
        first = not self.live
        if first:
            self.algorithm = git.locate(self.root).algorithm
            self._start_from_the_last_run()
        snapshot = Snapshot(Manifest(self.live), self.algorithm)
        scope = SnapshotScope(self.root, snapshot, boundary, self.store, self.watcher, self.settings.always_copy)
        scope.earlier = self.repos
        walk = Walk(self.root, snapshot.manifest, scope, self.algorithm, self.watcher)
        if as_judged and not first:
            walk.as_known(progress)
        else:
            self._catch_up(walk, first, progress)
        if "" not in snapshot.repos:
            raise StoreError(f"{self.root} cannot be read")
        self.hold(snapshot.manifest, progress)
        self.store.sync()
        if self.archive:
            inventory.note(self.store, self.largest_held)
            self.archive.save(snapshot)
        self.live, self.repos = Manifest(snapshot.manifest), dict(snapshot.repos)
        return snapshot

    def _catch_up(self, walk: Walk, first: bool, progress: Progress | None) -> None:
        hints = self.watcher.take()
        if not self.live:
            walk.from_nothing(progress)
        elif first or hints.overflowed:
            walk.everything(progress, hurry=True)
        else:
            walk.rescope(with_descendants(self.live, hints.folders, hints.subtrees), progress)

    def hold(self, manifest: Manifest, progress: Progress | None = None) -> None:
        """Copy every file that the store lacks. This one rule covers dirty files, line endings, filters and LFS."""
        fresh = {path: folder for path, folder in manifest.items() if not folder.row}
        ids = {path: folder.ids() for path, folder in fresh.items()}
        lacking = self.store.missing({oid for oids in ids.values() for oid in oids if oid.strip("0")}, self.algorithm)
        total = len(lacking)
        for path, folder in fresh.items():
            if not lacking.isdisjoint(ids[path]):
                manifest[path] = self._copy(path, folder, lacking)
                if progress:
                    progress(total - len(lacking), total, "files copied")

    def _copy(self, path: str, folder: Folder, lacking: set[str]) -> Folder:
        files = folder.files()
        for name, entry in list(files.items()):
            if entry.oid in lacking and entry.size <= self.largest_held:
                try:
                    oid, size = self.store.put_path(os.path.join(self.root, path, name), self.algorithm)
                except FileNotFoundError:
                    del files[name]
                    continue
                lacking.discard(oid)
                if oid != entry.oid:
                    files[name] = entry._replace(oid=oid, size=size, ctime=0)
        held = Folder(folder.entry, folder.closed, subfolders=folder.subfolders)
        held.fill(files, len(folder.oids) // len(folder.names))
        return held

    def not_held(self, snapshot: Snapshot) -> list[str]:
        """Files past the size limit and whatever cannot be read. Ignored ones go without saying."""
        large, found = {}, []
        for path, folder in snapshot.manifest.items():
            if folder.closed is Closed.UNREADABLE:
                found.append(f"{path}/ (cannot be read)")
            elif folder.largest > self.largest_held:
                large.update({e.oid: join(path, n) for n, e in folder.files().items() if e.size > self.largest_held})
            if folder.shaky:
                unread = (name for name, e in folder.files().items() if e.has_bytes and not e.oid and e.size <= SMALL)
                found += (f"{join(path, name)} (cannot be read)" for name in unread)
        large.pop("", None)
        limit = f"over snapshot.max_file_mb, {self.settings.max_file_mb:g}"
        return found + [f"{large[oid]} ({limit})" for oid in self.store.missing(large.keys(), self.algorithm)]

    def _start_from_the_last_run(self) -> None:
        """Its stats spare us the hashing. Its word that files are held counts only while the store is intact."""
        if not self.archive or not (ids := self.archive.ids()):
            return
        try:
            last = self.archive.load(ids[-1])
        except StoreError:
            return
        if last.algorithm != self.algorithm:
            return
        self.live, self.repos = last.manifest, last.repos
        if inventory.held_up_to(self.store) == self.largest_held:
            return
        self.store.drop_damaged()
        for folder in self.live.values():
            folder.row = 0
