"""The lines that written files have gained, as they are at one look, and which files took another's."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate

from sssf.core.base.model.diff import FEWEST_IN_A_BLOCK
from sssf.core.base.model.entry import Delta
from sssf.core.guard.loss.similarity import DISTINCTIVE, has_most_words, letters_of, lines_of, words_of
from sssf.core.guard.scanner import Scanner
from sssf.core.guard.snapshot.checkouts import Checkouts
from sssf.core.store.tree.hashing import SMALL

# The budget: so many files, of so many bytes together.
MOST_SEARCHED = 200
_MOST_SEARCHED_BYTES = 4 << 20
_PATCHES = (".patch", ".diff")


class GainedLines:
    """`read` gives the lines that one of the `candidates` has gained."""

    def __init__(
        self, scanner: Scanner, checkouts: Checkouts, candidates: list[Delta], read: Callable[[Delta], list[bytes]]
    ) -> None:
        self._scope = scanner.scope
        self._authors = scanner.authors
        self._checkouts = checkouts
        self._candidates = candidates
        self._read = read

    def __bool__(self) -> bool:
        return bool(self._files_by_line)

    def of(self, path: str) -> list[bytes]:
        return self._read(self._searched[path])

    def include(self, text: bytes) -> bool:
        return any(text in line for path in self._searched for line in self.of(path))

    def takers(self, source: str, text: bytes, committed: bytes, is_removed: bool) -> list[str]:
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
            may_replace_it = is_removed and not self._searched[path].old
            is_its_new_name = may_replace_it and 2 * len(shared) >= len(distinct)
            is_a_piece = may_replace_it and 2 * len(shared) >= max(len(set(self.of(path))), 2 * FEWEST_IN_A_BLOCK)
            has_a_block = sum(len(distinct[each]) >= DISTINCTIVE for each in shared & work) >= FEWEST_IN_A_BLOCK
            has_all = bool(work) and work <= shared and sum(map(len, shared)) >= 2 * DISTINCTIVE
            if is_its_new_name or ((has_a_block or has_all or is_a_piece) and self._can_be_a_home(path, source)):
                takers.append(path)
        words = words_of(line for line in lines if line not in in_base)
        candidates = self._words_by_file if has_most_words(words, self._all_words) else {}
        for path, gained in candidates.items():
            if path not in takers and has_most_words(words, gained) and self._can_be_a_home(path, source):
                takers.append(path)
        return [path for path in takers if path != source]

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
        sizes = accumulate(delta.new.size for delta in chosen[:MOST_SEARCHED] if delta.new)
        fitting = (delta for delta, so_far in zip(chosen, sizes, strict=False) if so_far <= _MOST_SEARCHED_BYTES)
        return {delta.path: delta for delta in fitting}

    @cached_property
    def _all_words(self) -> Counter[bytes]:
        """What these lack, no one file has."""
        return words_of(line for delta in self._searched.values() for line in self._read(delta))

    @cached_property
    def _words_by_file(self) -> dict[str, Counter[bytes]]:
        """Only the agent's. Two files of the user's, such as two runs' results, may well have the same words."""
        paths = (path for path in self._searched if os.path.isabs(path) or self._authors.may_have_written(path))
        return {path: words_of(self.of(path)) for path in paths}

    @cached_property
    def _files_by_line(self) -> dict[bytes, list[str]]:
        """By the letters of each line that files have gained, those files."""
        found: dict[bytes, list[str]] = {}
        for path, delta in self._searched.items():
            for letters in set(map(letters_of, self._read(delta))):
                found.setdefault(letters, []).append(path)
        return found
