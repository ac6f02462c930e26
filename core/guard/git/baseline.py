"""One baseline of hooks and config for all of a repository's work trees.

A snapshot may catch a hook that another run's agent has just planted. So whatever sssf writes to these files, and
whatever a person allows there, is noted in the repository's state folder. Runs that are under way take it as theirs.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sssf.core.base.errors import EXPECTED, StoreError
from sssf.core.base.json_file import JsonFile
from sssf.core.base.lazy_regex import regex
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.text import decode, encode
from sssf.core.store.state import places
from sssf.core.store.tree.git.state import GitState
from sssf.core.store.tree.store import Store

_SHARED = regex(r"(.+)/(config|hooks/.+|info/exclude|info/attributes)", re.DOTALL)
# A note is made just before its file is written, and a snapshot may fall between the two.
_WRITTEN_WITHIN = 10.0


class Agreed(NamedTuple):
    """What a file should be. With no entry, it should not exist."""

    entry: Entry | None


class _Note(NamedTuple):
    """What the work tree `by` made of a file, and when. A `mode` of 0 means that it was removed."""

    by: str
    at: float
    mode: int
    content: str


_FILE = JsonFile(_Note)


def _digest(text: str) -> str:
    return hashlib.sha256(encode(text)).hexdigest()[:16]


def _notes_on(root: str, place: str) -> Path:
    """A folder with the latest note from each work tree."""
    return places.repository_folder(Path(root)) / "git-baseline" / _digest(place)


def agree(root: str, store: Store, deltas: Iterable[Delta]) -> None:
    """Make each delta's result the baseline. A rollback must go ahead even if this cannot be noted."""
    for delta in deltas:
        place = os.path.join(root, delta.path)
        found = _SHARED.fullmatch(place) if delta.kind is Kind.FILE and not delta.is_folder else None
        if not found or not os.path.isdir(f"{found[1]}/worktrees") or not os.path.isfile(f"{found[1]}/HEAD"):
            continue
        with suppress(*EXPECTED):
            content = content_of(delta.new, place, store) if delta.new else b""
            _write_note(root, root, place, delta.new.mode if delta.new else 0, content)


def agree_on_removal(root: str, by: str, place: str) -> None:
    """For the branch of a task that is cleared away, named by its place in git's folder."""
    with suppress(*EXPECTED):
        _write_note(root, by, place, 0, b"")


def _write_note(root: str, by: str, place: str, mode: int, content: bytes) -> None:
    file = _notes_on(root, place) / f"{_digest(by)}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    _FILE.write(file, _Note(by, time.time(), mode, decode(content)))


def agreed(root: str, base: GitState, place: str) -> Agreed | None:
    """What another work tree has made of this file since the snapshot, if anything."""
    if not base.is_shared and not os.path.isdir(f"{base.dirs.common_dir}/worktrees"):
        return None
    notes = filter(None, map(_FILE.read, _notes_on(root, place).glob("*.json")))
    recent = [note for note in notes if note.at > base.held_at - _WRITTEN_WITHIN]
    if all(note.by == root for note in recent):
        return None
    note = max(recent, key=lambda note: note.at)
    if not note.mode:
        return Agreed(None)
    content = encode(note.content)
    return Agreed(base.store.hold_bytes(content, note.mode, base.dirs.algorithm))


def content_of(entry: Entry, place: str, store: Store) -> bytes:
    """From the store, or if it is not there yet, from the disk."""
    if entry.oid and (store.blobs / entry.oid).exists():
        return store.read(entry.oid)
    if entry.is_link:
        return encode(os.readlink(place))
    if not entry.has_bytes:
        raise StoreError(f"{place} is not a file")
    return Path(place).read_bytes()
