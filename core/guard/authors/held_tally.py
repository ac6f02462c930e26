"""A tally of what the witness has held. It stays small however many files go, since it merges them by folder."""

from collections import defaultdict
from dataclasses import field, replace

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Entry, ancestors
from sssf.core.base.system.witness.places import HISTORY, PACKAGES, PRECIOUS
from sssf.core.guard.authors.steps import UNKNOWN, HeardProgram, Unknown

# With more rows than this below one folder, that folder gets one row for them all.
_MOST_ROWS = 50
_MOST_UNHELD = 1000
_MOST_MOVES = 16
# A note comes before its write, so a path is looked at again until it has been quiet for this many seconds.
SETTLES_IN = 0.6


@dataclass(slots=True)
class HeldRow:
    """One file, or all that was taken below a folder. `at` is when the agent last wrote there, in nanoseconds."""

    kind: str
    first: HeardProgram
    last: HeardProgram
    at: int
    is_group: bool = False
    is_removed: bool = False
    files: int = 0
    size: int = 0
    # By path: the version that could not be held, and the errno.
    unheld: dict[str, tuple[Entry, int]] = field(default_factory=dict)
    writing: set[str] = field(default_factory=set)
    # Of one file: what the agent's last write left, and where an earlier version of the user's is kept.
    left: Entry | Unknown | None = UNKNOWN
    set_aside: str = ""

    def absorb(self, other: "HeldRow") -> None:
        self.kind = other.kind if other.kind in PRECIOUS and self.kind not in PRECIOUS else self.kind
        self.last = other.last if other.at > self.at else self.last
        self.at = max(self.at, other.at)
        self.files += other.files
        self.size += other.size
        self.writing |= other.writing
        if len(self.unheld) < _MOST_UNHELD:
            self.unheld |= other.unheld


@dataclass(slots=True)
class Rename:
    to: str
    inode: int
    kind: str
    command: HeardProgram


@dataclass(slots=True)
class Environment:
    """`before` has each package's version at the baseline."""

    before: dict[str, str]
    command: HeardProgram
    at: int = 0


@dataclass(slots=True)
class Drop:
    """`value` is a branch's tip, or lines of the stash's log."""

    value: str
    command: HeardProgram


class HeldTally:
    """Paths are those that things had when the run began. `home` never gets a row for the number of its files."""

    def __init__(self, home: str) -> None:
        self._too_wide = {home, *ancestors(home)}
        self._below: dict[str, set[str]] = defaultdict(set)
        self.rows: dict[str, HeldRow] = {}
        # A rename may fail, so each thing has its last few, of which the one that it is found at counts.
        self.moves: dict[str, list[Rename]] = {}
        # The paths among those that have not moved since the baseline.
        self.moved_earlier: set[str] = set()
        self.environments: dict[str, Environment] = {}
        # By a ref's path in another repository.
        self.drops: dict[str, list[Drop]] = {}
        # The paths of which something has been heard, until someone clears this.
        self.news: set[str] = set()

    def begin_anew(self) -> None:
        """For a new baseline. What has been moved is still heard of by its first path, so the moves stay."""
        self.moved_earlier = set(self.moves)
        for tally in (self._below, self.rows, self.environments, self.drops, self.news):
            tally.clear()

    def row_above(self, path: str) -> str:
        """The row that this path is listed under, or else the path itself."""
        rows = self.rows
        return next((folder for folder in ancestors(path) if folder in rows and rows[folder].is_group), path)

    def rows_below(self, folder: str) -> set[str]:
        return set(self._below.get(folder, ()))

    def note_taken(
        self, path: str, kind: str, version: Entry, problem: int, is_followed: bool, command: HeardProgram, at: int
    ) -> None:
        listed_as = self.row_above(path)
        row = self.rows.get(listed_as)
        if row and listed_as != path and not row.is_removed and (row.kind in PRECIOUS) != (kind in PRECIOUS):
            listed_as, row = (path, self.rows.get(path)) if kind != HISTORY else (listed_as, row)
        new = HeldRow(kind, command, command, at)
        if not version.is_folder and not is_followed and (not row or row.is_group):
            new.files, new.size = 1, version.size
        if problem:
            new.unheld[path] = (version, problem)
        if is_followed:
            new.writing.add(path)
        self.news.add(listed_as)
        if row:
            row.absorb(new)
            row.left = UNKNOWN
        else:
            self._add(path, new)
        if version.is_folder and listed_as == path:
            self._merge(path, self.rows_below(path), is_removed=True)
        elif not row and kind != PACKAGES:
            self._merge_if_crowded(path, kind in PRECIOUS)

    def note_left(self, path: str, version: Entry | None, at: int) -> None:
        listed_as = path if path in self.rows else self.row_above(path)
        if row := self.rows.get(listed_as):
            row.writing.discard(path)
            row.left, row.at = version, at
            self.news.add(listed_as)

    def note_set_aside(self, path: str, where: str) -> None:
        if row := self.rows.get(path):
            row.set_aside = where

    def note_moved(self, path: str, old: str, move: Rename, is_folder: bool) -> None:
        inside = [
            (inner, replace(earlier, to=move.to + earlier.to.removeprefix(old)))
            for inner, moves in (self.moves.items() if is_folder else ())
            for earlier in moves
            if earlier.to.startswith(f"{old}/")
        ]
        for origin, each in (*inside, (path, move)):
            self.moves[origin] = [each, *self.moves.get(origin, ())][:_MOST_MOVES]
            self.moved_earlier.discard(origin)
            self.news.add(origin)

    def note_packages(self, path: str, before: dict[str, str], command: HeardProgram, at: int) -> None:
        environment = self.environments.setdefault(path, Environment(before, command))
        environment.command, environment.at = command, at
        self.news.add(path)

    def note_dropped(self, path: str, drop: Drop) -> None:
        self.drops.setdefault(path, []).append(drop)
        self.news.add(path)

    def _add(self, path: str, row: HeldRow) -> None:
        self.rows[path] = row
        for folder in ancestors(path):
            self._below[folder].add(path)

    def _merge_if_crowded(self, path: str, is_precious: bool) -> None:
        """The user's files and tools' state are never merged, since bringing back the one must not touch the other."""
        for folder in ancestors(path):
            if folder in self._too_wide:
                return
            if len(self._below[folder]) > _MOST_ROWS:
                inner = {each: self.rows[each].kind for each in self._below[folder]}
                alike = {each for each, kind in inner.items() if (kind in PRECIOUS) == is_precious and kind != PACKAGES}
                if len(alike) > _MOST_ROWS and (not is_precious or len(alike) == len(inner)):
                    self._merge(folder, alike, is_removed=False)
                    return

    def _merge(self, folder: str, paths: set[str], is_removed: bool) -> None:
        if folder not in self.rows:
            some = self.rows[min(paths)]
            self._add(folder, HeldRow(some.kind, some.first, some.last, some.at))
        group = self.rows[folder]
        group.is_group = True
        group.is_removed |= is_removed
        for path in paths:
            group.absorb(self.rows.pop(path))
            for above in ancestors(path):
                self._below[above].discard(path)
                if not self._below[above]:
                    del self._below[above]
        self.news |= {folder, *paths}
