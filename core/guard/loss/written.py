"""The files that have been written since the baseline, in the work tree or outside it. What has gone may be in one.

A path is relative in the work tree, and absolute outside it. `source` is the path that the content has left.
"""

import os
import stat
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import accumulate, chain

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.diff import FEWEST_IN_A_BLOCK, is_binary
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.authors.made_elsewhere import MadeElsewhere
from sssf.core.guard.loss import archives, namesakes
from sssf.core.guard.loss.archives import is_regular
from sssf.core.guard.loss.similarity import (
    DISTINCTIVE,
    LARGEST_TEXT,
    has_most_words,
    letters_of,
    lines_of,
    what_is_gone,
    words_of,
)
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.checkouts import Checkouts
from sssf.core.store.tree.hashing import SMALL, hash_path
from sssf.core.store.tree.held import entry_at

# The budget for finding lines: so many files, of so many bytes together.
_MOST_SEARCHED = 200
_MOST_SEARCHED_BYTES = 4 << 20
_MOST_COMPARED = 20
_START_COMPARED = 1 << 16
_MOST_ARCHIVES = 16
# How much of a file or an archive the full scan reads. The live view reads no more than it compares.
_MOST_READ = 2 << 30
_PATCHES = (".patch", ".diff")
_OF_ONE_LOOK = ("_by_sign", "_candidates", "_archives", "_searched", "_files_by_line", "_words_by_file", "_all_words")

# Where some content can be read, and its entry.
_Version = tuple[str, Entry]


class WrittenFiles:
    def __init__(self, scanner: Scanner, checkouts: Checkouts) -> None:
        self._scope = scanner.scope
        self._checkouts = checkouts
        self._differences = scanner.differences
        self._store = scanner.snapshotter.store
        self._algorithm = scanner.scope.snapshot.algorithm
        evidence = scanner.authors.evidence
        self._elsewhere = evidence.made_elsewhere if evidence else MadeElsewhere()
        self._gained_lines = lru_cache(_MOST_SEARCHED)(self._read_gained_lines)
        self._members = lru_cache(2 * _MOST_ARCHIVES)(self._read_members)
        # By source: the files that were last found to have its content, each with the version that is the user's.
        self.homes: dict[str, dict[str, Entry | None]] = {}
        self._is_compressed = lru_cache(1024)(self._compare_compressed)
        self._hashed = lru_cache(4096)(self._hash)

    def forget(self) -> None:
        """Call when files have changed."""
        for name in _OF_ONE_LOOK:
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
        whole = twin or self._copy_of(source, held.size, oid) or self._archive_with(oid)
        homes = [whole] if whole else self._unpacked_from(source, held_at, held)
        self.homes[source] = {home: self._differences.live.entry(home) for home in homes}
        return homes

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
            packed, plain = (
                ((place, twin), (held_at, held)) if path.endswith(suffix) else ((held_at, held), (place, twin))
            )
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
        self.homes[source] = {delta.path: delta.new for delta in alike[:1]}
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

    def _archive_with(self, oid: Callable[[], str]) -> str:
        for delta in self._archives:
            if oid() in self._members(self.place(delta.path), delta.path, delta.new, self.most_read).files:
                return delta.path
        return ""

    def _unpacked_from(self, source: str, place: str, entry: Entry) -> list[str]:
        """Where the files of an archive are, if all of them are somewhere. They may have been edited there."""
        if not archives.is_packed(source) or not self._candidates:
            return []
        members = self._members(place, source, entry, self.most_read)
        homes = []
        for oid, (name, size) in members.files.items() if members.are_all else ():
            unchanged = self._differences.new_path_of(Entry(0, oid)) or self._copy_of(name, size, partial(str, oid))
            homes.append(unchanged or self._new_file_named(os.path.normpath(name)))
            if not homes[-1]:
                return []
        return homes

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
    def _archives(self) -> list[Delta]:
        """Those that have a folder's worth of files come first."""
        packed = (delta for delta in self._candidates if archives.is_packed(delta.path))
        return sorted(packed, key=lambda delta: not archives.has_many_files(delta.path))[:_MOST_ARCHIVES]

    @property
    def have_lines(self) -> bool:
        return bool(self._files_by_line)

    def have_gained(self, text: bytes) -> bool:
        return any(text in line for delta in self._searched.values() for line in self._gained_lines(delta))

    def with_lines_of(self, source: str, text: bytes, committed: bytes, kept: bytes, is_removed: bool) -> list[str]:
        """The files that have taken those of its uncommitted lines that are not `kept`, if they have taken enough."""
        takers = [path for path in self._takers(source, text, committed, is_removed) if path != source]
        gained = (line for path in takers for line in self._gained_lines(self._searched[path]))
        if not takers or what_is_gone(text, b"\n".join((kept, *gained)), committed):
            return []
        self.homes[source] = dict.fromkeys(takers, self._store.hold_bytes(text, stat.S_IFREG, self._algorithm))
        return takers

    def _takers(self, source: str, text: bytes, committed: bytes, is_removed: bool) -> list[str]:
        """The one that took most comes first. A line or two may be there by chance, unless they are all the work."""
        lines, in_base = lines_of(text), set(lines_of(committed))
        distinct = {letters_of(line): line for line in lines}
        work = {letters for letters, line in distinct.items() if letters and line not in in_base}
        taken: dict[str, set[bytes]] = defaultdict(set)
        for letters in distinct.keys() & self._files_by_line.keys():
            for path in self._files_by_line[letters]:
                taken[path].add(letters)
        takers = []
        for path, shared in sorted(taken.items(), key=lambda each: (-len(each[1]), each[0])):
            is_its_new_name = is_removed and not self._searched[path].old and 2 * len(shared) >= len(distinct)
            has_a_block = sum(len(distinct[each]) >= DISTINCTIVE for each in shared & work) >= FEWEST_IN_A_BLOCK
            has_all = bool(work) and work <= shared and sum(map(len, shared)) >= 2 * DISTINCTIVE
            if is_its_new_name or ((has_a_block or has_all) and self._can_be_a_home(path, source)):
                takers.append(path)
        words = words_of(line for line in lines if line not in in_base)
        candidates = self._words_by_file if has_most_words(words, self._all_words) else {}
        for path, gained in candidates.items():
            if path not in takers and has_most_words(words, gained) and self._can_be_a_home(path, source):
                takers.append(path)
        return takers

    def _can_be_a_home(self, path: str, source: str) -> bool:
        """A backup, a log or a transcript is no new home for a part of a file. Git shows none of those."""
        if self._is_in_a_project(path) or path.endswith(_PATCHES) or (os.path.isabs(path) and os.path.isabs(source)):
            return True
        is_beside = os.path.dirname(path) == os.path.dirname(source)
        is_of_its_kind = is_beside or os.path.splitext(path)[1] == os.path.splitext(source)[1]
        return is_of_its_kind and (os.path.isabs(path) or not self._is_in_a_project(source))

    def _is_in_a_project(self, path: str) -> bool:
        return not os.path.isabs(path) and (self._scope.is_judged(path) or bool(self._checkouts.of(path)))

    def _is_apart(self, path: str) -> bool:
        return os.path.isabs(path) or self._scope.in_data(path)

    def _may_be_output(self, path: str) -> bool:
        if os.path.isabs(path):
            return self._scope.boundary.may_be_output_file(os.path.basename(path))
        return self._scope.may_be_output(path)

    @cached_property
    def _searched(self) -> dict[str, Delta]:
        """The project's files come first, and new ones first among those."""
        small = (delta for delta in self._candidates if delta.new and delta.new.size <= SMALL)
        chosen = [delta for delta in small if not self._may_be_output(delta.path)]
        chosen.sort(key=lambda each: (self._is_apart(each.path), bool(each.old), each.path))
        sizes = accumulate(delta.new.size for delta in chosen[:_MOST_SEARCHED] if delta.new)
        fitting = (delta for delta, so_far in zip(chosen, sizes, strict=False) if so_far <= _MOST_SEARCHED_BYTES)
        return {delta.path: delta for delta in fitting}

    @cached_property
    def _all_words(self) -> Counter[bytes]:
        """What these lack, no one file has."""
        return words_of(line for delta in self._searched.values() for line in self._gained_lines(delta))

    @cached_property
    def _words_by_file(self) -> dict[str, Counter[bytes]]:
        return {path: words_of(self._gained_lines(delta)) for path, delta in self._searched.items()}

    @cached_property
    def _files_by_line(self) -> dict[bytes, list[str]]:
        """By the letters of each line that files have gained, those files."""
        found: dict[bytes, list[str]] = {}
        for path, delta in self._searched.items():
            for letters in set(map(letters_of, self._gained_lines(delta))):
                found.setdefault(letters, []).append(path)
        return found

    def _read_gained_lines(self, delta: Delta) -> list[bytes]:
        with suppress(*EXPECTED):
            now = read_start(self.place(delta.path), SMALL)
            is_text = delta.old and is_regular(delta.old) and delta.old.size <= SMALL
            old_lines = set(lines_of(self._store.read(delta.old.oid))) if delta.old and is_text else set()
            return [] if is_binary(now) else [line for line in lines_of(now) if line not in old_lines]
        return []
