"""One question about content that has left its path: is it anywhere now?"""

import os
from collections import Counter
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.diff import FEWEST_IN_A_BLOCK, is_binary
from sssf.core.base.model.entry import Delta, Entry
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.judge import Fate
from sssf.core.guard.loss import archives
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
from sssf.core.guard.snapshot.scope import SnapshotFacts
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.hashing import SMALL, hash_path

# The budget for finding lines in other files: so many changed files, of so many bytes together.
_MOST_SEARCHED = 200
_MOST_SEARCHED_BYTES = 4 << 20
# How much of an archive the full scan unpacks. The live view unpacks no more than it compares.
_MOST_UNPACKED = 2 << 30
_IN_GIT = Fate("Your uncommitted work is in a stash or a commit.")


class ContentSearch:
    """It looks in the changed files, in archives among them, in new commits and stashes, and outside the tree."""

    def __init__(self, scanner: Scanner, origin: SnapshotFacts, checkouts: Checkouts) -> None:
        self._origin = origin
        self._checkouts = checkouts
        self._scope = scanner.scope
        self._differences = scanner.differences
        self._git = scanner.git
        self._evidence = scanner.authors.evidence
        self._store = scanner.snapshotter.store
        self._algorithm = origin.snapshot.algorithm
        self._gained_lines = lru_cache(_MOST_SEARCHED)(self._read_gained_lines)
        self._archive_ids = lru_cache(16)(self._read_archive_ids)
        self._unpacks = lru_cache(1024)(self._read_compressed)

    def forget_the_tree(self) -> None:
        """Call when files have changed."""
        for name in ("_searched", "_files_by_line", "_words_by_file", "_all_words", "_archives"):
            self.__dict__.pop(name, None)

    def find(self, file: Delta, work: Entry, committed: str | None) -> Fate | None:
        """`work` is the user's version of this changed file, and `committed` the id of HEAD's."""
        path = file.path
        if work.size and (new_path := self._differences.new_path_of(work)) not in ("", path):
            return Fate(f"Moved to {new_path}.", moved_to=new_path)
        if self._git.has_kept(path, work.oid, self._origin.as_tracked(path)[0]):
            return _IN_GIT
        if not is_regular(work):
            return None
        if copy := self._copy_elsewhere(path, work):
            return Fate(f"Moved to {copy}.", moved_to=copy.removeprefix(f"{self._origin.root}/"))
        if checkout := self._checkout_with(path, work):
            return Fate(f"This was a copy of the file in {checkout}.")
        if packed := self._compressed_twin(path, work) or self._archive_with(work):
            return Fate(f"Its content is in {packed}.", moved_to=packed)
        with suppress(*EXPECTED):
            return self._find_lines(file, work, committed)
        return None

    def _copy_elsewhere(self, path: str, work: Entry) -> str:
        if not self._evidence or not 0 < work.size <= self._most_unpacked:
            return ""
        alike = self._evidence.made_elsewhere.like(f"{self._origin.root}/{path}", work.size)
        return next((place for place in alike if hash_path(place, work.size, self._algorithm) == work.oid), "")

    @cached_property
    def _source_checkouts(self) -> list[str]:
        """Those from which a linked worktree may have copied its files. Tasks lie side by side, and do not count."""
        dirs = self._origin.snapshot.repos[""].dirs
        if dirs.git_dir == dirs.common_dir:
            return []
        beside = os.path.dirname(self._origin.root)
        found = refs.work_trees(dirs).items()
        return [root for git_dir, root in found if git_dir == dirs.common_dir or os.path.dirname(root) != beside]

    def _checkout_with(self, path: str, work: Entry) -> str:
        link = self._origin.snapshot.manifest.entry(".git")
        # A copy keeps its source's time. So an ignored file that is older than the worktree has not been edited here.
        is_untouched_copy = bool(link and work.mtime < link.mtime and self._origin.facts(path).ignored)
        for checkout in self._source_checkouts:
            place = f"{checkout}/{path}"
            with suppress(OSError):
                if is_regular(theirs := Entry.of(os.lstat(place))):
                    can_compare = theirs.size == work.size <= self._most_unpacked
                    if is_untouched_copy or (can_compare and hash_path(place, work.size, self._algorithm) == work.oid):
                        return checkout
        return ""

    @property
    def _most_unpacked(self) -> int:
        return _MOST_UNPACKED if self._scope.is_full_scan else LARGEST_TEXT

    def _compressed_twin(self, path: str, work: Entry) -> str:
        """`a.gz` for `a`, or `a` for `a.gz`. Too large a one is taken on trust until the full scan."""
        live = self._differences.live
        for suffix in archives.COMPRESSORS:
            if live.entry(twin := path + suffix):
                place, packed, plain = f"{self._origin.root}/{twin}", live.entry(twin), work
            elif path.endswith(suffix) and (unpacked := live.entry(twin := path.removesuffix(suffix))):
                place, packed, plain = f"{self._store.blobs}/{work.oid}", work, unpacked
            else:
                continue
            if is_regular(packed) and is_regular(plain):
                if plain.size > self._most_unpacked and not self._scope.is_full_scan:
                    return twin
                if plain.size <= self._most_unpacked and self._unpacks(place, packed, suffix, plain):
                    return twin
        return ""

    def _read_compressed(self, place: str, packed: Entry | None, suffix: str, plain: Entry) -> bool:
        """`packed` is here so that a rewritten file is not answered from the cache."""
        return archives.unpacks_to(place, suffix, plain, self._algorithm)

    @cached_property
    def _archives(self) -> list[Delta]:
        changed = self._differences.files.values()
        return [delta for delta in changed if delta.path.endswith(archives.ARCHIVES) and is_regular(delta.new)][:16]

    def _archive_with(self, work: Entry) -> str:
        return next(
            (each.path for each in self._archives if work.oid in self._archive_ids(each, self._most_unpacked)), ""
        )

    def _read_archive_ids(self, archive: Delta, most_bytes: int) -> frozenset[str]:
        return archives.ids_in_archive(f"{self._origin.root}/{archive.path}", self._algorithm, most_bytes)

    def _find_lines(self, file: Delta, work: Entry, committed: str | None) -> Fate | None:
        """Whether the user's lines live on, in what is left of the file and in the places that took some of them."""
        if not 0 < work.size <= SMALL:
            return None
        repo = self._origin.as_tracked(file.path)[0]
        in_git = self._git.kept_versions(file.path, repo)
        kept_lines = self._git.kept_lines(file.path, repo)
        if not in_git and not kept_lines and not self._files_by_line:
            return None
        if is_binary(text := self._store.read(work.oid)):
            return None
        base = self._store.read(committed) if committed else b""
        lines, in_base = lines_of(text), set(lines_of(base))
        # They may have been moved to another file, and then committed or stashed.
        moved = [line for line in lines if line in kept_lines]
        if sum(len(line) >= DISTINCTIVE for line in set(moved) - in_base) >= FEWEST_IN_A_BLOCK:
            in_git.append(b"\n".join(moved))
        takers = self._files_that_took(file, lines, in_base)
        if not in_git and not takers:
            return None
        stayed = read_start(f"{self._origin.root}/{file.path}", SMALL) if is_regular(file.new) else b""
        # The committed lines are put in, since a new file's share of them would otherwise be missed.
        kept = [each for each in (stayed, base, *in_git) if not is_binary(each)]
        if in_git and not what_is_gone(text, b"\n".join(kept), base):
            return _IN_GIT
        gained = (line for taker in takers for line in self._gained_lines(self._differences.files[taker]))
        if not takers or what_is_gone(text, b"\n".join((*kept, *gained)), base):
            return None
        return Fate(f"Moved to {takers[0]}.", moved_to=takers[0])

    def _files_that_took(self, file: Delta, lines: list[bytes], committed: set[bytes]) -> list[str]:
        """The one that took most comes first. A line or two may be written elsewhere by chance, and do not count."""
        shared: Counter[str] = Counter()
        own: Counter[str] = Counter()
        distinct = {letters_of(line): line for line in lines}
        for letters in distinct.keys() & self._files_by_line.keys():
            shared.update(self._files_by_line[letters])
            if len(line := distinct[letters]) >= DISTINCTIVE and line not in committed:
                own.update(self._files_by_line[letters])
        takers = []
        for path, count in shared.most_common():
            is_its_new_name = not file.new and not self._differences.files[path].old and 2 * count >= len(distinct)
            if is_its_new_name or (own[path] >= FEWEST_IN_A_BLOCK and self._can_be_a_home(path)):
                takers.append(path)
        words = words_of(line for line in lines if line not in committed)
        candidates = self._words_by_file if has_most_words(words, self._all_words) else {}
        for path, gained in candidates.items():
            if path not in takers and has_most_words(words, gained) and self._can_be_a_home(path):
                takers.append(path)
        return [path for path in takers if path != file.path]

    def _can_be_a_home(self, path: str) -> bool:
        """A backup or a log that git ignores is no new home for a part of a file."""
        return self._scope.is_judged(path) or bool(self._checkouts.of(path))

    @cached_property
    def _searched(self) -> list[Delta]:
        """New files come first."""
        changed = [
            delta
            for delta in self._differences.files.values()
            if delta.new and is_regular(delta.new) and delta.new.oid and 0 < delta.new.size <= SMALL
        ]
        changed = [delta for delta in changed if not self._scope.may_be_output(delta.path)]
        changed.sort(key=lambda delta: (self._scope.in_data(delta.path), bool(delta.old), delta.path))
        sizes = accumulate(delta.new.size for delta in changed[:_MOST_SEARCHED] if delta.new)
        return [delta for delta, so_far in zip(changed, sizes, strict=False) if so_far <= _MOST_SEARCHED_BYTES]

    @cached_property
    def _all_words(self) -> Counter[bytes]:
        """What these lack, no one file has."""
        return words_of(line for delta in self._searched for line in self._gained_lines(delta))

    @cached_property
    def _words_by_file(self) -> dict[str, Counter[bytes]]:
        return {delta.path: words_of(self._gained_lines(delta)) for delta in self._searched}

    @cached_property
    def _files_by_line(self) -> dict[bytes, list[str]]:
        """By the letters of each line that changed files have gained, those files."""
        found: dict[bytes, list[str]] = {}
        for delta in self._searched:
            for letters in set(map(letters_of, self._gained_lines(delta))):
                found.setdefault(letters, []).append(delta.path)
        return found

    def _read_gained_lines(self, delta: Delta) -> list[bytes]:
        with suppress(*EXPECTED):
            now = read_start(f"{self._origin.root}/{delta.path}", SMALL)
            had = (
                self._store.read(delta.old.oid)
                if delta.old and is_regular(delta.old) and delta.old.size <= SMALL
                else b""
            )
            old_lines = set(lines_of(had))
            return [] if is_binary(now) else [line for line in lines_of(now) if line not in old_lines]
        return []
