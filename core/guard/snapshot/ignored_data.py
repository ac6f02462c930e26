"""Holding what git ignores and no tool can rebuild, within a budget: the smallest first, and likely output last."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sssf.core.base.model.entry import Entry, join
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.hashing import SMALL, hash_path
from sssf.core.store.tree.manifest import Folder
from sssf.core.store.tree.store import Store
from sssf.core.store.tree.walk import Progress


class DataFile(NamedTuple):
    path: str
    entry: Entry


def files_in(known: SnapshotFacts, path: str, folder: Folder) -> Iterator[DataFile]:
    """The files that count against the budget. Outside data folders, a small ignored file is held like any other."""
    in_data = known.in_data(path)
    if folder.closed or not (in_data or folder.largest > SMALL):
        return
    for name, entry in folder.files().items():
        file = join(path, name)
        if entry.size > SMALL:
            if (in_data or not known.is_judged(file)) and not known.is_disposable(file):
                yield DataFile(file, entry)
        elif in_data and entry.has_bytes:
            yield DataFile(file, entry)


def past_the_budget(known: SnapshotFacts, budget: int) -> list[DataFile]:
    files = [file for path, folder in known.snapshot.manifest.items() for file in files_in(known, path, folder)]
    left_out = []
    for file in sorted(files, key=lambda file: (known.may_be_output(file.path), file.entry.size, file.path)):
        if file.entry.size <= budget:
            budget -= file.entry.size
        else:
            left_out.append(file)
    return left_out


def choose_and_read(known: SnapshotFacts, store: Store, budget: int, progress: Progress | None) -> None:
    """Afterwards a file has an id if it is to be held. Large ones are copied here, so that they are read once."""
    snapshot = known.snapshot
    manifest = snapshot.manifest
    folders = {path: folder for path, folder in manifest.items() if folder.largest > SMALL or known.in_data(path)}
    amended: dict[str, Entry] = {}
    left_out: set[str] = set()
    if sum(folder.size for folder in folders.values()) > budget:
        for path, entry in past_the_budget(known, budget):
            left_out.add(path)
            if entry.oid:
                amended[path] = entry._replace(oid="")
    unread = [
        file
        for path, folder in folders.items()
        if folder.has_unread or not folder.row
        for file in files_in(known, path, folder)
        if file.path not in left_out and not _is_read(file.entry, store)
    ]
    total = sum(file.entry.size for file in unread)
    done = 0
    for number, (path, entry) in enumerate(unread):
        if progress and (entry.size > SMALL or number % 500 == 499):
            progress(done >> 20, total >> 20, "MB of ignored data")
        with suppress(FileNotFoundError, PermissionError):
            read = _read(os.path.join(known.root, path), entry, store, snapshot.algorithm)
            if read != entry:
                amended[path] = read
        done += entry.size
    manifest.amend(amended, hashlib.new(snapshot.algorithm).digest_size)


def _is_read(entry: Entry, store: Store) -> bool:
    return store.has_copy(entry.oid) if entry.size > SMALL else bool(entry.oid)


def _read(place: str, entry: Entry, store: Store, algorithm: str) -> Entry:
    if entry.size <= SMALL:
        return entry._replace(oid=hash_path(place, entry.size, algorithm))
    return store.hold(place, algorithm)
