"""After a rename: pointing what is stored about a work tree at its new path."""

import os
from contextlib import suppress
from typing import Any

from sssf.core.base.model.entry import is_within
from sssf.core.store.state.folder import StateFolder
from sssf.core.store.state.places import Place


class _Move:
    def __init__(self, old: Place, new: Place) -> None:
        pairs = {(old.root, new.root), (old.git_dir, new.git_dir), (old.common_dir, new.common_dir)}
        moves = {before: after for before, after in pairs if before and after}
        # A path that has been moved stays, so that the work can be repeated after a kill.
        moves = {after: after for after in moves.values()} | moves
        self._moves = sorted(moves.items(), key=lambda move: len(move[0]), reverse=True)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith("/"):
            moved = (after + value.removeprefix(before) for before, after in self._moves if is_within(value, before))
            return next(moved, value)
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        return value


def has_moved(old: Place, new: Place) -> bool:
    return old.root != new.root or bool(old.git_dir and (old.git_dir, old.common_dir) != (new.git_dir, new.common_dir))


def follow(folder: StateFolder, old: Place, new: Place) -> None:
    """Call with the work tree's lock. Files are stored relative to the root, but git's folders are not."""
    move = _Move(old, new)
    for files in folder.store.held.glob("*/files"):
        with suppress(OSError):
            os.renames(f"{files}{old.root}", f"{files}{new.root}")
    folder.archive.rewrite_details(move)
    folder.ledger.rewrite_bodies(move)
