"""Taking snapshots of one tree, each as cheaply as the last one allows."""

import hashlib
import os
import time
from dataclasses import field, replace

from sssf.core.base.errors import StoreError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import join
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.system import open_files
from sssf.core.base.system.git import isolated as git
from sssf.core.config.model import SnapshotSettings
from sssf.core.guard.snapshot import home, ignored_data, unheld
from sssf.core.guard.snapshot.scope import SnapshotFacts, SnapshotScope
from sssf.core.store.tree import inventory, rereading
from sssf.core.store.tree.archive import Archive, Snapshot
from sssf.core.store.tree.manifest import Folder, Manifest
from sssf.core.store.tree.store import Store
from sssf.core.store.tree.walk import Progress, Walk, with_descendants
from sssf.core.store.tree.watcher import Watcher


@dataclass
class Snapshotter:
    """`live` is the tree as it was last seen, which a guard keeps up to date.

    With no archive, as for a throwaway copy, no snapshot is kept, and nothing ignored or outside the tree is held.
    """

    root: str
    store: Store
    archive: Archive | None
    settings: SnapshotSettings = field(default_factory=SnapshotSettings)
    watcher: Watcher = field(default_factory=Watcher)
    live: Manifest = field(default_factory=Manifest)
    algorithm: str = ""
    _last: Snapshot | None = field(default=None, init=False)
    _boundary: Boundary = field(default=Boundary(""), init=False)

    def take(self, boundary: Boundary, progress: Progress | None = None, as_judged: bool = False) -> Snapshot:
        """With `as_judged`, a later snapshot is the tree as last seen, and what came since is left to its guard."""
        first = not self.live
        top = git.locate(self.root)
        if first:
            self.algorithm = top.algorithm
            self._reuse_the_last_snapshot()
        snapshot = Snapshot(Manifest(self.live), self.algorithm, taken=time.time_ns())
        scope = SnapshotScope(
            SnapshotFacts(self.root, snapshot, boundary),
            self.store,
            self.watcher,
            self._last,
            top=top,
            copies_objects=self.settings.always_copy,
            enters_data=self.archive is not None,
        )
        walk = Walk(self.root, snapshot.manifest, scope, self.algorithm, self.watcher)
        if as_judged and not first:
            walk.as_known(progress)
        else:
            self._catch_up(walk, first, progress)
        if "" not in snapshot.repos:
            raise StoreError(f"{self.root} cannot be read")
        if self._last:
            walk.only(self._folders_no_longer_ignored(self._last, snapshot), progress, again=True)
        if self.archive:
            self._hold_ignored_and_home_files(scope, first, progress)
        self.hold(snapshot.manifest, progress)
        self.store.sync()
        if self.archive:
            inventory.note(self.store, self.settings.largest_held)
            self.archive.save(snapshot)
        self.live = Manifest(snapshot.manifest)
        self._last = snapshot
        self._boundary = boundary
        return snapshot

    def _catch_up(self, walk: Walk, first: bool, progress: Progress | None) -> None:
        hints = self.watcher.take()
        if not self.live:
            walk.from_nothing(progress)
        elif first or hints.overflowed or not self.watcher.is_exact:
            walk.everything(progress, in_parallel=True)
        else:
            walk.rescope(with_descendants(self.live, hints.folders, hints.subtrees), progress)

    def _folders_no_longer_ignored(self, last: Snapshot, snapshot: Snapshot) -> list[str]:
        """Folders with files that were past the budget, and must now be read like any others."""
        manifest = snapshot.manifest
        folders = []
        for top in last.data.keys() - snapshot.data.keys():
            for path, folder in list(manifest.folders_below(top)):
                if folder.has_unread and not folder.closed and not snapshot.in_data(path):
                    unread = {join(path, n): e._replace(ctime=0) for n, e in folder.files().items() if not e.oid}
                    manifest.amend(unread, hashlib.new(self.algorithm).digest_size)
                    folders.append(path)
        return folders

    def _hold_ignored_and_home_files(self, known: SnapshotFacts, first: bool, progress: Progress | None) -> None:
        """A throwaway copy needs none of this. Files that may have changed through mmap are also read again."""
        snapshot = known.snapshot
        snapshot.in_use = open_files.writers_below(self.root)
        if self._last:
            to_reread = {*self._last.in_use, *snapshot.in_use}
            if first:
                folders = [path for path in snapshot.manifest if not snapshot.in_data(path)]
                to_reread.update(rereading.recent_uncommitted(snapshot.manifest, folders, self.store))
                to_reread.update(known.guarded_files())
            rereading.reread(self.root, snapshot.manifest, to_reread, self.algorithm)
        ignored_data.choose_and_read(known, self.store, self.settings.ignored_budget, progress)
        snapshot.home = home.hold(self.root, self.store, self.algorithm)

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
            if entry.oid in lacking and entry.size <= self.settings.largest_held:
                try:
                    files[name] = self.store.hold(os.path.join(self.root, path, name), self.algorithm, entry)
                    lacking.discard(files[name].oid)
                except FileNotFoundError:
                    del files[name]
        held = replace(folder, row=0)
        held.fill(files, len(folder.oids) // len(folder.names))
        return held

    def not_held(self, snapshot: Snapshot) -> list[str]:
        """Of the snapshot that was just taken: what is past a limit or cannot be read, each with its reason."""
        return unheld.in_snapshot(SnapshotFacts(self.root, snapshot, self._boundary), self.store, self.settings)

    def _reuse_the_last_snapshot(self) -> None:
        """A file whose stat is unchanged need not be hashed again, nor copied again if the store is still intact."""
        if not self.archive or not (ids := self.archive.ids()):
            return
        try:
            last = self.archive.load(ids[-1])
        except StoreError:
            return
        if last.algorithm != self.algorithm:
            return
        self.live = last.manifest
        self._last = last
        if inventory.held_up_to(self.store) == self.settings.largest_held:
            return
        self.store.drop_damaged()
        for folder in self.live.values():
            folder.row = 0
