"""The files that have been written since the baseline, in the work tree or outside it. What has gone may be in one.

A path is relative in the work tree, and absolute outside it. `source` is the path that the content has left.
"""

import heapq
import os
import stat
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import chain

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.diff import is_binary
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.authors.made_elsewhere import MadeElsewhere
from sssf.core.guard.loss import archives, namesakes
from sssf.core.guard.loss.archives import is_regular
from sssf.core.guard.loss.encodings import in_utf_8
from sssf.core.guard.loss.gained_lines import MOST_SEARCHED, GainedLines
from sssf.core.guard.loss.similarity import (
    LARGEST_TEXT,
    is_lightly_edited,
    is_undone,
    lines_of,
    what_is_gone,
    what_is_gone_or_undone,
)
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.checkouts import Checkouts
from sssf.core.store.tree.hashing import SMALL, hash_path
from sssf.core.store.tree.held import entry_at

_MOST_COMPARED = 20
_START_COMPARED = 1 << 16
_MOST_ARCHIVES = 16
_MOST_LARGE_COMPARED = 4
# What compressing may add to a file.
_HEADERS = 1 << 16
# How much of a file or an archive the full scan reads. The live view reads no more than it compares.
_MOST_READ = 2 << 30

# Where some content can be read, and its entry.
_Version = tuple[str, Entry]


class WrittenFiles:
    def __init__(self, scanner: Scanner, checkouts: Checkouts) -> None:
        self._scanner = scanner
        self._scope = scanner.scope
        self._checkouts = checkouts
        self._differences = scanner.differences
        self._store = scanner.snapshotter.store
        self._algorithm = scanner.scope.snapshot.algorithm
        evidence = scanner.authors.evidence
        self._elsewhere = evidence.made_elsewhere if evidence else MadeElsewhere()
        self._gained_lines = lru_cache(MOST_SEARCHED)(self._read_gained_lines)
        self._members = lru_cache(2 * _MOST_ARCHIVES)(self._read_members)
        # By source: the files that were last found to have its content, each with the version that is the user's.
        self.homes: dict[str, dict[str, Entry | None]] = {}
        self._is_compressed = lru_cache(1024)(self._compare_compressed)
        self._texts = lru_cache(_MOST_ARCHIVES)(self._read_texts)
        self._hashed = lru_cache(4096)(self._hash)

    def forget(self) -> None:
        """Call when files have changed."""
        for name in ("_by_sign", "_candidates", "_names", "_archives", "_large_and_new", "lines"):
            self.__dict__.pop(name, None)
        if self._scope.is_full_scan:
            self.homes.clear()

    @property
    def most_read(self) -> int:
        return _MOST_READ if self._scope.is_full_scan else LARGEST_TEXT

    def place(self, path: str) -> str:
        return os.path.join(self._scope.root, path)

    def path_of(self, place: str) -> str:
        return place.removeprefix(f"{self._scope.root}/")

    def _as_delta(self, place: str) -> Delta:
        """What it had before is not known here, so all of its lines count as gained."""
        return Delta(Kind.FILE, self.path_of(place), None, entry_at(place))

    def with_all_of(self, source: str, held_at: str, held: Entry) -> list[str]:
        """Where a regular file's very bytes are: in a copy, in an archive, or unpacked. They are read at `held_at`."""
        oid = partial(self._id_of, held_at, held)
        twin = self._compressed_twin(source, held_at, held)
        whole = twin or self._copy_of(source, held.size, oid) or self._archive_with(held.size, oid)
        homes = [whole] if whole else self._unpacked_from(source, held_at, held)
        self._note(source, {home: self._differences.live.entry(home) for home in homes})
        return homes

    def _note(self, source: str, homes: dict[str, Entry | None]) -> None:
        if homes:
            self.homes[source] = homes
        else:
            self.homes.pop(source, None)

    def _id_of(self, place: str, entry: Entry) -> str:
        """Empty if this look does not read so much."""
        return entry.oid or (self._hashed(place, entry) if entry.size <= self.most_read else "")

    def _hash(self, place: str, entry: Entry) -> str:
        return hash_path(place, entry.size, self._algorithm)

    def _copy_of(self, source: str, size: int, oid: Callable[[], str]) -> str:
        """`oid` is called only if some file has this size. A copy may also be an old one, beside it or linked to."""
        in_tree = [delta for name in (os.path.basename(source), "") for delta in self._by_sign.get((size, name), ())]
        place = self.place(source)
        beside = namesakes.beside(place) if os.path.isabs(source) else []
        linked = [os.path.realpath(place)] if os.path.islink(place) else []
        outside = map(self._as_delta, (*self._elsewhere.like(place, size), *linked, *beside))
        for delta in chain(in_tree, outside):
            new = delta.new if delta.path != source and is_regular(delta.new) else None
            if new and new.size == size and oid() and self._id_of(self.place(delta.path), new) == oid():
                return delta.path
        return ""

    def _compressed_twin(self, source: str, held_at: str, held: Entry) -> str:
        """`a.gz` for `a`, or `a` for `a.gz`. Compressors keep a file's time, so with that the twin need not be read."""
        for suffix, path in archives.twins_of(source):
            place = self.place(path)
            if not (twin := entry_at(place)) or not is_regular(twin):
                continue
            ours, theirs = (held_at, held), (place, twin)
            packed, plain = (theirs, ours) if path.endswith(suffix) else (ours, theirs)
            if twin.mtime == held.mtime or self._is_compressed(packed, suffix, plain, self.most_read):
                return path
        return ""

    def _compare_compressed(self, packed: _Version, suffix: str, plain: _Version, most_read: int) -> bool:
        """Too large a one is taken on trust until the full scan."""
        if plain[1].size > most_read:
            return most_read < _MOST_READ
        unpacked = archives.id_when_unpacked(packed[0], suffix, plain[1].size, self._algorithm)
        return bool(unpacked) and unpacked == self._id_of(*plain)

    def has_arrived(self, source: str, held_at: str, held: Entry) -> bool:
        """Whether it was moved into the work tree by a copy, as from another file system. It need not be read whole."""
        alike = self._by_sign.get((held.size, held.mtime, os.path.basename(source)), [])
        if not alike and (same_time := self._by_sign.get((held.size, held.mtime))):
            with suppress(OSError):
                start = read_start(held_at, _START_COMPARED)
                alike = [each for each in same_time if read_start(self.place(each.path), _START_COMPARED) == start]
        self._note(source, {delta.path: delta.new for delta in alike[:1]})
        return bool(alike)

    @cached_property
    def _by_sign(self) -> dict[tuple[int | str, ...], list[Delta]]:
        """A few of the work tree's files for each name, and for each size: alone, with a name, a time, or both."""
        found: dict[tuple[int | str, ...], list[Delta]] = defaultdict(list)
        for delta in self._differences.files.values():
            if (new := delta.new) and is_regular(new):
                name = os.path.basename(delta.path)
                size, time = new.size, new.mtime
                for sign in ((name,), (size, ""), (size, name), (size, time), (size, time, name)):
                    if len(found[sign]) < _MOST_COMPARED:
                        found[sign].append(delta)
        return found

    def _archive_with(self, size: int, oid: Callable[[], str]) -> str:
        for delta in self._archives:
            # A large download is not unpacked to look for a small file.
            can_have_it = archives.has_many_files(delta.path) or (delta.new and delta.new.size <= size + _HEADERS)
            if not can_have_it:
                continue
            if oid() in self._members(self.place(delta.path), delta.path, delta.new, self.most_read).files:
                return delta.path
        return ""

    def _unpacked_from(self, source: str, place: str, entry: Entry) -> list[str]:
        """Where the files of an archive are, if all of them are somewhere. They may have been edited there."""
        if not archives.is_packed(source) or not self._names:
            return []
        if archives.first_name_in(place, source) not in self._names:
            return []
        members = self._members(place, source, entry, self.most_read)
        homes = []
        for oid, (name, size) in members.files.items() if members.are_all else ():
            if not (home := self._home_of_member(name, size, oid)):
                return []
            homes.append(home)
        return homes

    def _home_of_member(self, name: str, size: int, oid: str) -> str:
        unchanged = self._differences.new_path_of(Entry(0, oid)) or self._copy_of(name, size, lambda: oid)
        return unchanged or self._new_file_named(os.path.normpath(name))

    def _new_file_named(self, name: str) -> str:
        alike = self._by_sign.get((os.path.basename(name),), ())
        return next((delta.path for delta in alike if not delta.old and f"/{delta.path}".endswith(f"/{name}")), "")

    def _read_members(self, place: str, name: str, entry: Entry | None, most_bytes: int) -> archives.Members:
        """`entry` is here so that a rewritten file is not answered from the cache."""
        return archives.members_of(place, name, self._algorithm, most_bytes)

    @cached_property
    def _candidates(self) -> list[Delta]:
        heard_of = {delta.path: delta for delta in map(self._as_delta, self._elsewhere.latest())}
        written = (self._differences.files | heard_of).values()
        return [delta for delta in written if delta.new and is_regular(delta.new) and delta.new.size]

    @cached_property
    def _names(self) -> set[str]:
        written = {os.path.basename(delta.path) for delta in self._candidates}
        return written | self._elsewhere.names

    @cached_property
    def _archives(self) -> list[Delta]:
        """Those that have a folder's worth of files come first."""
        packed = (delta for delta in self._candidates if archives.is_packed(delta.path))
        return sorted(packed, key=lambda delta: not archives.has_many_files(delta.path))[:_MOST_ARCHIVES]

    @cached_property
    def lines(self) -> GainedLines:
        return GainedLines(self._scanner, self._checkouts, self._candidates, self._gained_lines)

    def with_lines_of(
        self, source: str, text: bytes, committed: bytes, kept: bytes, is_removed: bool, first: bytes
    ) -> list[str]:
        """The files that have taken those of its uncommitted lines that are not `kept`, if they have taken enough.

        `committed` may be several versions, and `first` is the one on which the user worked.
        """
        takers = self.lines.takers(source, text, committed, is_removed)
        gained = b"\n".join(line for path in takers for line in self.lines.of(path))
        # The user may have renamed it. Then git can bring back the old name, without their edits.
        committed = committed or b"".join(map(self._committed_if_made_again, takers))
        if (
            not takers
            or what_is_gone(text, b"\n".join((kept, gained)), committed, repeated=first)
            or is_undone(text, gained, first)
        ):
            return self._with_edits(source, self._archive_with_edited(source, text, committed))
        self._note(source, dict.fromkeys(takers, self._store.hold_bytes(text, stat.S_IFREG, self._algorithm)))
        return takers

    def _committed_if_made_again(self, path: str) -> bytes:
        if not (delta := self._differences.files.get(path)) or delta.old:
            return b""
        entry = self._scope.snapshot.committed(path)
        return self._store.read(entry.oid) if entry else b""

    def with_most_of(self, source: str, held_at: str, size: int) -> list[str]:
        """A new file that is this one with a small edit. It is for text that is too large to be searched by line."""
        new = ((abs(each.new.size - size), each.path) for each in self._large_and_new if each.new)
        for _, path in heapq.nsmallest(_MOST_LARGE_COMPARED, new):
            with suppress(OSError):
                if path != source and is_lightly_edited(held_at, self.place(path)):
                    return self._with_edits(source, path)
        return []

    def _with_edits(self, source: str, home: str) -> list[str]:
        self._note(source, {home: self._differences.live.entry(home)} if home else {})
        return [home] if home else []

    @cached_property
    def _large_and_new(self) -> list[Delta]:
        return [delta for delta in self._candidates if not delta.old and delta.new and delta.new.size > SMALL]

    @property
    def has_lines(self) -> bool:
        return bool(self._archives or self.lines)

    def _archive_with_edited(self, source: str, text: bytes, committed: bytes) -> str:
        """One that has it under its own name."""
        name = os.path.basename(source)
        for delta in self._archives:
            if archives.has_many_files(delta.path) or os.path.basename(delta.path).rpartition(".")[0] == name:
                versions = self._texts(delta).get(name, [])
                if any(not what_is_gone_or_undone(text, each, committed) for each in versions[:_MOST_COMPARED]):
                    return delta.path
        return ""

    def _read_texts(self, archive: Delta) -> dict[str, list[bytes]]:
        """By the last part of their names."""
        found = defaultdict(list)
        for name, text in archives.texts_in(self.place(archive.path), archive.path, 2 * SMALL, LARGEST_TEXT).items():
            found[os.path.basename(name)].append(text)
        return found

    def _read_gained_lines(self, delta: Delta) -> list[bytes]:
        with suppress(*EXPECTED):
            now = in_utf_8(read_start(self.place(delta.path), SMALL))
            old = delta.old if is_regular(delta.old) else None
            old_lines = set(lines_of(in_utf_8(self._store.read(old.oid)))) if old and old.size <= SMALL else set()
            return [] if is_binary(now) else [line for line in lines_of(now) if line not in old_lines]
        return []
