"""A note of what the store held at the last snapshot. While all of it is there, that snapshot's word is good."""

import json
import os
from contextlib import suppress

from sssf.core.tree.git import objects
from sssf.core.tree.store import Store


def _present(store: Store) -> set[str]:
    pools = list(store.folder.glob("pool-*"))
    sized = (item for folder in (store.blobs, *store.folder.glob("pool-*/objects/pack")) for item in os.scandir(folder))
    return {f"{item.name} {item.stat().st_size}" for item in sized}.union(*map(objects.object_files, pools))


def note(store: Store, largest_held: int) -> None:
    noted = {"limit": largest_held, "files": sorted(_present(store))}
    store.write_note("inventory.json", json.dumps(noted).encode())


def held_up_to(store: Store) -> int | None:
    """The size limit that was noted, or None if anything has gone missing since."""
    with suppress(OSError, ValueError):
        noted = json.loads((store.folder / "inventory.json").read_text())
        if _present(store).issuperset(noted["files"]):
            return int(noted["limit"])
    return None
