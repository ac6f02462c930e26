"""A list of what the store held at the last snapshot. While all of it is there, nothing need be copied again."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sssf.core.store.tree.hashing import is_settled
from sssf.core.store.tree.store import Store


def _present(store: Store, known: Mapping[str, str]) -> set[str]:
    """Each copy and pack with its size. What is `known` by name needs no stat."""
    folders = (store.blobs, *store.folder.glob("pool-*/objects/pack"))
    items = (item for folder in folders for item in os.scandir(folder))
    return {known.get(item.name) or f"{item.name} {item.stat().st_size}" for item in items}


def _loose_objects(store: Store) -> dict[str, int | list[str]]:
    """Each folder's ctime, which moves if a file goes. Where it is too recent to trust, the files' names."""
    noted: dict[str, int | list[str]] = {}
    for folder in store.folder.glob("pool-*/objects/??"):
        ctime = folder.stat().st_ctime_ns
        noted[str(folder.relative_to(store.folder))] = ctime if is_settled(ctime) else os.listdir(folder)
    return noted


def _is_whole(folder: Path, noted: int | list[str]) -> bool:
    if isinstance(noted, int):
        return folder.stat().st_ctime_ns == noted
    return set(os.listdir(folder)).issuperset(noted)


def note(store: Store, largest_held: int) -> None:
    earlier: Any = {"files": []}
    with suppress(OSError, ValueError):
        earlier = _read(store)
    # A copy is named for its content, so its right size never changes.
    named = ((line.partition(" ")[0], line) for line in earlier["files"])
    known = {name: line for name, line in named if name.isalnum()}
    noted = {"limit": largest_held, "files": sorted(_present(store, known)), "loose": _loose_objects(store)}
    if noted != earlier:
        store.write_note("inventory.json", json.dumps(noted).encode())


def held_up_to(store: Store) -> int | None:
    """The size limit that was noted, or None if anything has gone missing since."""
    with suppress(OSError, ValueError):
        noted = _read(store)
        has_loose = all(_is_whole(store.folder / name, was) for name, was in noted.get("loose", {}).items())
        if has_loose and _present(store, {}).issuperset(noted["files"]):
            return int(noted["limit"])
    (store.folder / "inventory.json").unlink(missing_ok=True)
    return None


def _read(store: Store) -> Any:
    return json.loads((store.folder / "inventory.json").read_text())
