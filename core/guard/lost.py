"""Telling when an agent has thrown away the user's uncommitted work."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sssf.core.errors import EXPECTED
from sssf.core.tree.entry import Entry
from sssf.core.tree.git.index import Index
from sssf.core.tree.git.state import GitState
from sssf.core.tree.hashing import hash_bytes

_LARGEST_TEXT = 8 << 20


def _is_committed(repo: GitState, index: Index, path: str, entry: Entry | None, read: Callable[[], bytes]) -> bool:
    """Whether this is what HEAD has, allowing for line endings and filters without running any."""
    committed = repo.committed(path)
    if not entry or not committed:
        return not entry and not committed
    if entry.oid == committed:
        return True
    with suppress(*EXPECTED):
        if entry.has_bytes and not entry.is_link and entry.size <= _LARGEST_TEXT:
            unix = read().replace(b"\r\n", b"\n")
            if hash_bytes(unix, repo.dirs.algorithm) == committed:
                return True
        return index.vouches(path, entry, committed)
    return False


def is_lost(repo: GitState, index_now: Index, path: str, work: Entry | None, now: Entry | None, place: str) -> bool:
    """`work` is what the user had at `path`, and `now` is what stands at `place`."""
    work, now = (entry if entry and entry.has_bytes else None for entry in (work, now))
    if work == now or (work and now and work.oid == now.oid):
        return False
    if _is_committed(repo, repo.index, path, work, lambda: repo.store.read(work.oid if work else "")):
        return False
    return not now or _is_committed(repo, index_now, path, now, Path(place).read_bytes)
