"""Which changed files belong to a process outside the run, such as a dev server's database or log."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sssf.core.base.model.entry import Delta
from sssf.core.base.system.open_files import (
    database_server_in,
    is_database,
    served_by,
    with_companions,
    writers_below,
)
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.manifest import Manifest

# Shorter than the time for which a breach must last, so that a look always comes before it is acted on.
_LEAST_REST = 0.2
_SMALLEST_PAGE = 512


class _Claim(NamedTuple):
    process: str
    inode: int
    lasting: bool


class InUse:
    """What a server wrote is still the server's after it has closed the file, until the file is replaced.

    A writer that is seen only once, as an editor may be while it saves, counts until the next look; a database's lasts.
    Under `watch` the agent is outside the run too. There, a writer that was not there at the snapshot must be
    seen twice, and counts only while it has the file open.
    """

    def __init__(self, root: str, snapshot: Snapshot, watching: bool) -> None:
        self._root = root
        self._watching = watching
        self._claims = self._claims_of(snapshot.in_use, snapshot.manifest, lasting=True)
        self._last_seen: dict[str, _Claim] = {}
        self._rested = 0.0

    @property
    def is_rested(self) -> bool:
        return time.monotonic() >= self._rested

    @property
    def is_unsure(self) -> bool:
        """Whether another look could change an answer, though no file has changed."""
        return any(self._claims.get(path) in (None, seen) for path, seen in self._last_seen.items())

    def process_of(self, path: str, live: Manifest) -> str:
        """For a file that serves a database, ask of the database."""
        claim = self._claims.get(path)
        entry = live.entry(path) if claim else None
        return claim.process if claim and entry and entry.inode == claim.inode else ""

    def look(self, live: Manifest, changed: Iterable[str]) -> set[str]:
        """`changed` are files that were written in place. Returns the paths whose answer may have changed."""
        began = time.monotonic()
        seen = self._claims_of(writers_below(self._root), live, lasting=False)
        before = self._claims
        lasting = {path: claim for path, claim in before.items() if claim.lasting}
        twice = {path: claim for path, claim in seen.items() if self._last_seen.get(path) == claim}
        if self._watching:
            self._claims = twice | lasting
        else:
            proven = (path for path in seen if path in twice or is_database(f"{self._root}/{path}"))
            kept = {
                path: claim for path, claim in lasting.items() if path not in seen or seen[path].inode == claim.inode
            }
            self._claims = seen | kept | {path: seen[path]._replace(lasting=True) for path in proven}
        self._last_seen = seen
        databases = [path for path in changed if path not in self._claims and is_database(f"{self._root}/{path}")]
        if databases and (server := database_server_in(self._root)):
            self._claims |= self._claims_of(dict.fromkeys(databases, server), live, lasting=True)
        ended = time.monotonic()
        self._rested = ended + max(_LEAST_REST, 3 * (ended - began))
        differing = (path for path in before.keys() | self._claims.keys() if before.get(path) != self._claims.get(path))
        return {each for path in differing for each in with_companions(path)}

    def _claims_of(self, writers: Mapping[str, str], manifest: Manifest, lasting: bool) -> dict[str, _Claim]:
        claims = {}
        for written, process in writers.items():
            path = served_by(f"{self._root}/{written}").removeprefix(f"{self._root}/")
            if entry := manifest.entry(path):
                claims[path] = _Claim(process, entry.inode, lasting)
        return claims


def may_be_database(delta: Delta) -> bool:
    """Whether this is a write in place that left a whole number of SQLite's smallest pages."""
    if not delta.old or not delta.new or not delta.new.has_bytes:
        return False
    return delta.old.inode == delta.new.inode and delta.new.size > 0 and delta.new.size % _SMALLEST_PAGE == 0
