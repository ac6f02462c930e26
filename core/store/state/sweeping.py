"""Removing from a state folder all that retention has not kept."""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import StoreError
from sssf.core.base.system.git import isolated as git
from sssf.core.store.state.folder import StateFolder
from sssf.core.store.state.footprint import Footprint, Share
from sssf.core.store.state.ledger import OPEN, Stored
from sssf.core.store.tree import inventory
from sssf.core.store.tree.git import objects
from sssf.core.store.tree.hashing import algorithm_of
from sssf.core.store.tree.store import Store

# Given up at the start of a clean-up, so that on a full disk it has room for the little that it must write.
_RESERVE = 256 << 10


def keep_reserve(state: Path) -> None:
    reserve = state / "reserve"
    if not reserve.exists():
        try:
            reserve.write_bytes(os.urandom(_RESERVE))
        except OSError:
            reserve.unlink(missing_ok=True)


def remove_folder(folder: Path) -> None:
    """Also where an agent left folders that cannot be read or written."""
    for above, folders, _ in os.walk(folder):
        for name in folders:
            if not os.path.islink(place := f"{above}/{name}"):
                with suppress(OSError):
                    os.chmod(place, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def sweep(folder: StateFolder, footprint: Footprint, dropped: list[Stored], keeps_current: bool) -> None:
    """Files go before the records that name them, since on a full disk a database cannot even delete.

    A kill in between leaves records whose content is gone. They say so when used, and go at the next clean-up.
    """
    store, kept = folder.store, footprint.kept
    held_up_to = inventory.held_up_to(store) if keeps_current else None
    (folder.state / "reserve").unlink(missing_ok=True)
    for left in store.scratch.iterdir():
        if left.is_dir():
            remove_folder(left)
        else:
            left.unlink()
    if not folder.ledger.find(state=OPEN):
        remove_folder(folder.state / "copies")
        remove_folder(folder.state / "authors")
    for oid in footprint.copies.keys() - kept.content:
        (store.blobs / oid).unlink(missing_ok=True)
    for name in footprint.logs.keys() - kept.logs:
        (folder.state / "output" / name).unlink(missing_ok=True)
    for run in footprint.held.keys() - kept.held:
        remove_folder(store.held / run)
    for pool in store.folder.glob("pool-*"):
        _sweep_pool(store, pool, kept)
    folder.ledger.drop(dropped)
    folder.archive.keep_only(kept.snapshots, kept.rows)
    if held_up_to is not None:
        # Without the note, the next snapshot checks the store for itself.
        with suppress(OSError):
            inventory.note(store, held_up_to)


def _sweep_pool(store: Store, pool: Path, kept: Share) -> None:
    """A snapshot may need content from a pack that is about to be removed. Such content is copied out first."""
    algorithm = pool.name.removeprefix("pool-")
    present = objects.object_files(pool)
    if not (unwanted := present - kept.object_files):
        return
    needed = {oid for oid in kept.content if algorithm_of(oid) == algorithm}
    with tempfile.TemporaryDirectory(dir=store.scratch) as trial:
        git.make_bare(Path(trial), algorithm)
        objects.share(present & kept.object_files, pool, trial)
        only_in_unwanted = store.missing(needed, algorithm, Path(trial))
    for oid in only_in_unwanted - store.missing(only_in_unwanted, algorithm):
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
