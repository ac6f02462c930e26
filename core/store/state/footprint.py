"""What in a state folder is kept for whom, and what keeping it costs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import field
from pathlib import Path

from sssf.core.base.errors import StoreError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.needs import Needs
from sssf.core.store.state import places
from sssf.core.store.state.folder import StateFolder
from sssf.core.store.tree.git import objects


def _files(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    pending = [folder]
    while pending:
        with suppress(FileNotFoundError), os.scandir(pending.pop()) as items:
            for item in items:
                if item.is_dir(follow_symlinks=False):
                    pending.append(item.path)
                else:
                    yield item


def _cost(file: os.DirEntry[str]) -> int:
    """What removing it would free: nothing, while the repository or another work tree's store has a link to it."""
    with suppress(FileNotFoundError):
        status = file.stat(follow_symlinks=False)
        return status.st_size if status.st_nlink == 1 else 0
    return 0


def _repository_objects(state: Path) -> dict[str, int]:
    """Each object file's inode. A listing gives those, where a count of links takes a stat of each file."""
    if (seen := places.last_seen(state)) and seen.common_dir:
        with suppress(OSError):
            return {file.name: file.inode() for file in _files(f"{seen.common_dir}/objects")}
    return {}


def disk_use(state: Path) -> int:
    """The bytes that the snapshots take with all that they hold: copies, the pool, held files and agents' output."""
    linked = _repository_objects(state)
    files = (file for name in ("store", "output") for file in _files(state / name))
    held = sum(_cost(file) for file in files if linked.get(file.name) != file.inode())
    return held + sum(path.stat().st_size for path in state.glob("snapshots.db"))


@dataclass
class Share:
    """A part of what is stored. `content` has every blob id that it names, whether in a copy or in the pool."""

    snapshots: set[int] = field(default_factory=set)
    rows: set[int] = field(default_factory=set)
    content: set[str] = field(default_factory=set)
    object_lists: set[str] = field(default_factory=set)
    object_files: set[str] = field(default_factory=set)
    logs: set[str] = field(default_factory=set)
    held: set[str] = field(default_factory=set)
    size: int = 0

    def add(self, other: "Share") -> None:
        self.snapshots |= other.snapshots
        self.rows |= other.rows
        self.content |= other.content
        self.object_lists |= other.object_lists
        self.object_files |= other.object_files
        self.logs |= other.logs
        self.held |= other.held
        self.size += other.size


class Footprint:
    """`kept` grows as retention decides. Each snapshot's folders are read only if no kept snapshot has them."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self.kept = Share()
        self.copies = {file.name: _cost(file) for file in _files(folder.store.blobs)}
        self.logs = {file.name: _cost(file) for file in _files(folder.state / "output")}
        self.held = {run.name: sum(map(_cost, _files(run))) for run in folder.store.held.glob("*")}
        self._pooled = {
            file.path[len(str(pool)) + 1 :]: _cost(file)
            for pool in folder.store.folder.glob("pool-*")
            for file in _files(pool)
        }
        self._snapshots = set(folder.archive.ids())

    def beyond_kept(self, needs: Needs, phases: Iterable[str] = ()) -> Share:
        """What these needs, and these phases' output, would add."""
        kept = self.kept
        share = Share(snapshots=needs.snapshots & self._snapshots - kept.snapshots)
        everything = Needs()
        everything.update(needs)
        for snapshot_id in share.snapshots:
            self._add_snapshot(snapshot_id, share, everything)
        for _, folder in self._folder.archive.folders(share.rows):
            everything.blobs.update(folder.ids())
            share.size += len(folder.stats) + len(folder.oids) + sum(map(len, folder.names))
        share.object_lists = everything.object_lists - kept.object_lists
        for list_id in share.object_lists:
            everything.blobs.add(list_id.removeprefix(objects.LIST_MARK))
            with suppress(StoreError):
                share.object_files |= objects.listed(self._folder.store, list_id) - kept.object_files
        share.content = everything.blobs - kept.content
        named = set(phases)
        share.logs = {name for name in self.logs if name.rpartition(".")[0] in named} - kept.logs
        share.held = (needs.held & self.held.keys()) - kept.held
        share.size += sum(self.held[run] for run in share.held)
        share.size += sum(self.copies.get(oid, 0) for oid in share.content)
        share.size += sum(self._pooled.get(name, 0) for name in share.object_files)
        share.size += sum(self.logs[name] for name in share.logs)
        return share

    def _add_snapshot(self, snapshot_id: int, share: Share, needs: Needs) -> None:
        # A damaged snapshot can give nothing back, so it needs nothing.
        with suppress(StoreError):
            snapshot, rows = self._folder.archive.outline(snapshot_id)
            share.rows |= set(rows) - self.kept.rows
            needs.add(snapshot)
            needs.object_lists.update(state.objects for state in snapshot.repos.values() if state.objects)

    def keep_outlines(self, snapshots: set[int]) -> int:
        """Keep these snapshots' listings and git state, but not their files' content. Call it last."""
        share = Share(snapshots=snapshots & self._snapshots - self.kept.snapshots)
        needs = Needs()
        for snapshot_id in share.snapshots:
            self._add_snapshot(snapshot_id, share, needs)
        self.kept.add(share)
        return self.keep(needs)

    def keep(self, needs: Needs, phases: Iterable[str] = ()) -> int:
        """Returns what that costs."""
        share = self.beyond_kept(needs, phases)
        self.kept.add(share)
        return share.size
