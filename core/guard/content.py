"""What a change looks like: a text diff where there is one, and words for the rest."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import field

from sssf.core.base.errors import EXPECTED, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change
from sssf.core.base.model.diff import TextDiff, is_binary
from sssf.core.base.model.entry import Delta, Entry, Kind, Value
from sssf.core.base.model.marks import Version
from sssf.core.base.system.own_files import read_start
from sssf.core.base.text import decode, encode, size, visible
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.hashing import algorithm_of, hash_bytes
from sssf.core.store.tree.store import Store

LARGEST_DIFF = 8 << 20
_FLAGS = {
    "h": "assume-unchanged",
    "S": "skip-worktree",
    "s": "skip-worktree and assume-unchanged",
    "I": "intent-to-add",
}


@dataclass
class Content:
    """`exact` says that `diff` is of the very bytes that were judged, so a hunk of it may be reverted."""

    words: list[str] = field(default_factory=list)
    diff: TextDiff | None = None
    exact: bool = False


# The bytes before and after, for a diff that is yet to be made.
_Versions = tuple[bytes, bytes] | None


def describe(change: Change, store: Store) -> Content:
    return next(describe_each([change], store))


def describe_each(changes: Iterable[Change], store: Store) -> Iterator[Content]:
    """Their diffs are made in batches, since each batch may cost a process."""
    batch: list[tuple[Content, _Versions]] = []
    room = LARGEST_DIFF
    for change in changes:
        content = Content([change.note] if change.note else [])
        batch.append((content, versions := _put_in_words(change, store, content)))
        room -= sum(map(len, versions or ()))
        if room < 0:
            yield from _with_diffs(batch)
            batch, room = [], LARGEST_DIFF
    yield from _with_diffs(batch)


def _put_in_words(change: Change, store: Store, content: Content) -> _Versions:
    files = [delta for delta in change.deltas if delta.kind is Kind.FILE]
    versions = None
    try:
        if len(files) == 1 and not change.operation and not change.is_held:
            versions = _file(files[0], change.place, store, content)
        for delta in change.deltas:
            if delta.kind is Kind.INDEX:
                content.words.append(_staging(delta))
            elif delta.kind is Kind.REF and delta.path.endswith(refs.STASH):
                versions = _as_lines(delta.before), _as_lines(delta.after)
            elif delta.kind is Kind.REF:
                content.words.append(_ref(delta))
    except EXPECTED as error:
        content.words.append(f"No diff: {explain(error)}.")
    return versions


def _with_diffs(batch: list[tuple[Content, _Versions]]) -> list[Content]:
    due = [(content, versions) for content, versions in batch if versions]
    try:
        for (content, _), diff in zip(due, TextDiff.between_each(versions for _, versions in due), strict=True):
            content.diff = diff
    except EXPECTED as error:
        for content, _ in due:
            content.words.append(f"No diff: {explain(error)}.")
    return [content for content, _ in batch]


def version_of(change: Change, store: Store) -> Version:
    """A changed file, for marking as viewed. A secret one is marked whole, since its diff is seldom shown."""
    assert change.file
    return Version(change.file, None if change.secret else describe(change, store).diff)


def file_header(path: str, kind: str) -> bytes:
    name = visible(path)
    old = "/dev/null" if kind == "added" else f"a/{name}"
    new = "/dev/null" if kind == "deleted" else f"b/{name}"
    return encode(f"--- {old}\n+++ {new}\n")


def _noun(entry: Entry) -> str:
    names = {stat.S_IFDIR: "a folder", stat.S_IFLNK: "a symlink", stat.S_IFREG: "a file", stat.S_IFIFO: "a named pipe"}
    return names.get(stat.S_IFMT(entry.mode), "a socket or device")


def _if_regular(entry: Entry | None) -> Entry | None:
    return entry if entry and stat.S_ISREG(entry.mode) else None


def _new_bytes(entry: Entry, place: str, store: Store) -> bytes:
    try:
        data = os.fsencode(os.readlink(place)) if entry.is_link else read_start(place, LARGEST_DIFF)
    except OSError:
        return store.read(entry.oid)
    if entry.oid and hash_bytes(data, algorithm_of(entry.oid)) != entry.oid and store.has_copy(entry.oid):
        return store.read(entry.oid)
    return data


def versions_of(delta: Delta, place: str, store: Store) -> tuple[bytes, bytes]:
    """A file's bytes before and after. Each is empty where there was no regular file."""
    old = _if_regular(delta.old)
    new = _if_regular(delta.new)
    return store.read(old.oid) if old else b"", _new_bytes(new, place, store) if new else b""


def _as_listed(entry: Entry | None, data: bytes) -> bytes:
    """Without what has been appended since. A key names the listed version, so that is the one to show."""
    if entry and entry.oid and len(data) > entry.size:
        start = data[: entry.size]
        if hash_bytes(start, algorithm_of(entry.oid)) == entry.oid:
            return start
    return data


def _file(delta: Delta, place: str, store: Store, content: Content) -> _Versions:
    old = delta.old
    new = delta.new
    words = content.words
    if old and new and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        words.append(f"Was {_noun(old)}, and is now {_noun(new)}.")
    elif old and new and old.mode != new.mode:
        words.append(f"Mode changed from {stat.S_IMODE(old.mode):o} to {stat.S_IMODE(new.mode):o}.")
    elif not (old and new) and (only := old or new) and not (only.has_bytes and only.size):
        thing = "an empty file" if only.has_bytes else _noun(only)
        words.append(f"{'Added' if new else 'Removed'} {thing}.")
    if old and old.is_link:
        words.append(f"The symlink pointed to {decode(store.read(old.oid))}")
    if new and new.is_link:
        words.append(f"The symlink points to {decode(_new_bytes(new, place, store))}")
    old = _if_regular(old)
    new = _if_regular(new)
    if not (old or new) or (old and new and old.oid and old.oid == new.oid):
        return None
    sizes = " → ".join(size(entry.size) for entry in (old, new) if entry)
    if any(entry and entry.size > LARGEST_DIFF for entry in (old, new)):
        words.append(f"Too large to show: {sizes}.")
        return None
    before, after = versions_of(delta, place, store)
    if is_binary(before) or is_binary(after):
        words.append(f"Binary file: {sizes}.")
        return None
    content.exact = bool(old and new and new.oid == hash_bytes(after, algorithm_of(old.oid)))
    return before, _as_listed(new, after)


def _staging(delta: Delta) -> str:
    before = str(delta.before or "")
    after = str(delta.after or "")
    if not after:
        return "Removed from the index."
    if not after.endswith(" 0"):
        return "In conflict in the index."
    # A record starts with its one-letter flag.
    if before[1:] == after[1:]:
        return f"Index flag changed from {_FLAGS.get(before[0], 'none')} to {_FLAGS.get(after[0], 'none')}."
    return "Its staged version changed." if before else "Added to the index."


def _ref(delta: Delta) -> str:
    before = str(delta.before or "")
    after = str(delta.after or "")
    name = refs.short(delta.path.rpartition(".git/")[2])
    if before and after:
        return f"{name} moved from {_target(before)} to {_target(after)}."
    return f"{name} was {_target(before)}." if before else f"{name} is {_target(after)}."


def _as_lines(stashes: Value) -> bytes:
    return encode(f"{stashes}\n") if stashes else b""


def _target(ref: str) -> str:
    return refs.short(ref.removeprefix(refs.SYMBOLIC))
