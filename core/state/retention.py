"""Dropping old snapshots and saved content. The trace, with every breach's record, is never touched."""

import json
import os
import re
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sssf.core.config.model import Retention
from sssf.core.errors import StoreError
from sssf.core.guard.copies import remove_tree
from sssf.core.state.ledger import HOLDS_WORK as HOLDS_WORK
from sssf.core.state.ledger import OPEN, Stored
from sssf.core.state.ledger import WAITING as WAITING
from sssf.core.state.workspace import Workspace
from sssf.core.tree import inventory
from sssf.core.tree.git import command as git
from sssf.core.tree.git import objects
from sssf.core.tree.hashing import algorithm_of

_DAY = 86_400
_OID = re.compile(r'"([0-9a-f]{40}|[0-9a-f]{64})"')
_LIST = re.compile(f'"({objects.LIST_MARK}[0-9a-f]+)"')


@dataclass
class Collection:
    dropped: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)
    freed: int = 0
    size: int = 0


def disk_use(workspace: Workspace) -> int:
    """What removing the snapshots would free: a file that the repository still has costs nothing."""
    total = 0
    for place in (workspace.store.folder, workspace.state / "output"):
        for folder, _, names in os.walk(place):
            for name in names:
                with suppress(FileNotFoundError):
                    status = os.lstat(f"{folder}/{name}")
                    total += status.st_size * (status.st_nlink == 1)
    return total + sum(path.stat().st_size for path in workspace.state.glob("snapshots.db"))


def _in_use(workspace: Workspace) -> int:
    """The size of the copies that the latest snapshot needs. No limit can free them, so none counts them."""
    ids = workspace.archive.ids()
    with suppress(StoreError):
        if ids:
            latest = workspace.archive.load(ids[-1])
            needed = {oid for folder in latest.manifest.values() for oid in folder.ids()}
            return sum(blob.stat().st_size for blob in os.scandir(workspace.store.blobs) if blob.name in needed)
    return 0


def is_due(workspace: Workspace, limits: Retention) -> bool:
    last = workspace.ledger.find(kind="collected")
    if not last:
        workspace.ledger.put("collected", "", "", "", None)
    elif time.time() - last[0].at > min(1, limits.max_age_days) * _DAY:
        return True
    excess = sum(blob.stat().st_size for blob in os.scandir(workspace.store.blobs)) - limits.max_size_mb * 2**20
    return excess > 0 and excess > _in_use(workspace)


def collect(workspace: Workspace, limits: Retention, discarded_too: bool = False, spare: str = "") -> Collection:
    """Call with the work tree's lock. The run `spare` is kept whatever the limits."""
    with workspace.desk():
        before, result = disk_use(workspace), Collection()
        allowed, held_up_to = limits.max_size_mb * 2**20 + _in_use(workspace), inventory.held_up_to(workspace.store)
        runs: dict[str, list[Stored]] = defaultdict(list)
        for stored in workspace.ledger.find():
            # Flushes are counted against a permit for good, so their records stay, without their content.
            if stored.kind not in ("collected", "flush"):
                runs[stored.run or stored.id].append(stored)
        keeping = {OPEN, WAITING} if discarded_too else {OPEN, WAITING, HOLDS_WORK}
        result.pinned = [run for run, held in runs.items() if any(s.state in keeping & {HOLDS_WORK} for s in held)]
        loose = [run for run, held in runs.items() if run != spare and not any(s.state in keeping for s in held)]
        loose.sort(key=lambda run: max(stored.at for stored in runs[run]))
        oldest_kept = time.time() - limits.max_age_days * _DAY
        batch = [run for run in loose if all(stored.at < oldest_kept for stored in runs[run])]
        while True:
            workspace.ledger.drop([stored for run in batch for stored in runs[run]])
            result.dropped += [run for run in batch if any(stored.kind == "run" for stored in runs[run])]
            loose = [run for run in loose if run not in batch]
            _sweep(workspace)
            result.size = disk_use(workspace)
            if result.size <= allowed or not loose:
                break
            batch = loose[: max(1, len(loose) // 4)]
        if held_up_to is not None:
            inventory.note(workspace.store, held_up_to)
        result.freed = max(0, before - result.size)
        workspace.ledger.put("collected", "", "", "", None)
        return result


def _sweep(workspace: Workspace) -> None:
    """Keep whatever any document or kept snapshot mentions."""
    store, documents = workspace.store, workspace.ledger.find()
    phases = [stored for stored in documents if stored.kind == "phase"]
    snapshots = {stored.body[key] for stored in phases for key in ("snapshot", "origin")}
    rows, details = workspace.archive.keep_only(snapshots | set(workspace.archive.ids()[-1:]))
    texts = [json.dumps(stored.body) for stored in documents] + details
    needed = {oid for text in texts for oid in _OID.findall(text)}
    for _, folder in workspace.archive.folders(rows):
        needed.update(folder.ids())
    lists = {found for text in texts for found in _LIST.findall(text)}
    needed.update(found.removeprefix(objects.LIST_MARK) for found in lists)
    linked: set[str] = set()
    for list_id in lists:
        with suppress(StoreError):
            linked |= objects.listed(store, list_id)
    for pool in store.folder.glob("pool-*"):
        _sweep_pool(workspace, pool, linked, needed)
    for blob in store.blobs.iterdir():
        if blob.name not in needed:
            blob.unlink()
    kept_phases = {stored.id for stored in phases}
    for log in (workspace.state / "output").glob("*.log"):
        if log.stem not in kept_phases:
            log.unlink()
    if not any(stored.state == OPEN for stored in documents):
        remove_tree(workspace.state / "copies")
    for left in store.scratch.iterdir():
        remove_tree(left) if left.is_dir() else left.unlink()


def _sweep_pool(workspace: Workspace, pool: Path, linked: set[str], needed: set[str]) -> None:
    """A snapshot may lean on a pack that its repository has since dropped. Such content is copied out first."""
    store, algorithm, present = workspace.store, pool.name.removeprefix("pool-"), objects.object_files(pool)
    if not (unwanted := present - linked):
        return
    ours = {oid for oid in needed if algorithm_of(oid) == algorithm}
    with tempfile.TemporaryDirectory(dir=store.scratch) as trial:
        git.make_bare(Path(trial), algorithm)
        objects.share(present & linked, pool, trial)
        endangered = store.missing(ours, algorithm, Path(trial))
    for oid in endangered - store.missing(endangered, algorithm):
        with tempfile.TemporaryFile(dir=store.scratch) as copy:
            try:
                store.copy_to(oid, copy.write)
            except StoreError:
                continue
            copy.seek(0)
            store.put_stream(copy, algorithm)
    store.sync()
    store.close()
    for name in sorted(unwanted, key=lambda name: not name.endswith(".idx")):
        (pool / name).unlink()
