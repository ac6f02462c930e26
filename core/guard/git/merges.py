"""A merge, cherry-pick or revert that was waiting for its commit is ended by that commit."""

import os

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Change
from sssf.core.base.text import decode
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.store import Store

_ENDED_BY_A_COMMIT = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


def concludes(commit: Change, operation: Change, store: Store) -> bool:
    """`commit` is a branch's move forward, and `operation` any other change to git's state."""
    move = commit.deltas[0]
    name = os.path.basename(operation.path)
    if not move.repo or name not in _ENDED_BY_A_COMMIT or operation.path != f"{move.repo.prefix}.git/{name}":
        return False
    if any("/rebase-" in delta.path for delta in operation.deltas):
        return False
    marker = next((delta for delta in operation.deltas if os.path.basename(delta.path) == name), None)
    if not marker or not marker.old or marker.new:
        return False
    if name != "MERGE_HEAD":
        return True
    try:
        merged = decode(store.read(marker.old.oid)).split()
    except EXPECTED:
        return False
    return all(refs.is_ancestor(move.repo, each, str(move.after)) for each in merged)
