"""Reading files again although their stats have not moved. A write through mmap need not move them."""

import hashlib
import os
from collections.abc import Iterable

from sssf.core.base.model.entry import Entry, join
from sssf.core.store.tree.hashing import hash_path
from sssf.core.store.tree.manifest import Manifest
from sssf.core.store.tree.store import Store

# Each run starts by reading this much uncommitted work again, the most recently changed first.
_MOST_FILES = 2000
_MOST_BYTES = 64 << 20


def reread(root: str, manifest: Manifest, paths: Iterable[str], algorithm: str) -> set[str]:
    """Correct the manifest, and return the paths about which it was wrong."""
    wrong: dict[str, Entry] = {}
    for path in paths:
        entry = manifest.entry(path)
        if entry and entry.has_bytes and entry.oid:
            oid = hash_path(os.path.join(root, path), entry.size, algorithm)
            if oid and oid != entry.oid:
                wrong[path] = entry._replace(oid=oid, ctime=0)
    manifest.amend(wrong, hashlib.new(algorithm).digest_size)
    return set(wrong)


def recent_uncommitted(manifest: Manifest, folders: Iterable[str], store: Store) -> list[str]:
    """Files in these folders of which the store has its own copy, because git has none."""
    copies = set(os.listdir(store.blobs))
    found = [
        (entry, join(path, name))
        for path in folders
        if not copies.isdisjoint(manifest[path].ids())
        for name, entry in manifest[path].files().items()
        if entry.oid in copies
    ]
    found.sort(key=lambda pair: pair[0].ctime, reverse=True)
    chosen = []
    room = _MOST_BYTES
    for entry, path in found[:_MOST_FILES]:
        if entry.size <= room:
            room -= entry.size
            chosen.append(path)
    return chosen
