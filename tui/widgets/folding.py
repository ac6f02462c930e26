"""The rows of a list of changes, with folders folded when there are very many."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from functools import cached_property
from itertools import chain
from operator import attrgetter

from sssf.core.base.identity import gone_and_new
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import LAST_HARMFUL_RANK, Change

FOLD_FROM = 300
_MOST_FOLDERS = 60
_MOST_UNFOLDED = 5
# A rank's number, and a folder.
_Group = tuple[int, str]


@dataclass(frozen=True)
class Fold:
    """`parts` are the changes in each of the folders that it stands for."""

    key: _Group
    parts: tuple[tuple[Change, ...], ...]
    is_open: bool

    @property
    def folder(self) -> str:
        return self.key[1] or "."

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        return tuple(chain.from_iterable(self.parts))

    @cached_property
    def has_open_breach(self) -> bool:
        return self.key[0] <= LAST_HARMFUL_RANK and any(change.is_open_breach for change in self.changes)

    @cached_property
    def has_open_loss(self) -> bool:
        return self.key[0] <= LAST_HARMFUL_RANK and any(change.is_open_loss for change in self.changes)


Row = Change | Fold


def changes_in(row: Row | None) -> tuple[Change, ...]:
    if isinstance(row, Fold):
        return row.changes
    return (row,) if row else ()


class Folding:
    """It follows one list, so that an update costs only the folders that changed. Use it from one thread at a time."""

    def __init__(self) -> None:
        self._listed: list[Change] = []
        self._groups: dict[_Group, tuple[Change, ...]] = {}
        self._folds: dict[_Group, Fold] = {}

    def rows_of(self, changes: list[Change], opened: Collection[Hashable], selected: Row | None) -> list[Row]:
        """Folds at the deepest level that gives a short list. The selected file keeps a row of its own."""
        if len(changes) < FOLD_FROM:
            return list(changes)
        self._regroup(changes)
        earlier, self._folds = self._folds, {}
        rows: list[Row] = []
        for key, parts in sorted(self._parts_of_folds().items()):
            fold = Fold(key, tuple(parts), key in opened)
            self._folds[key] = fold = earlier[key] if earlier.get(key) == fold else fold
            is_small = len(fold.changes) <= _MOST_UNFOLDED
            if not is_small:
                rows.append(fold)
            if is_small or fold.is_open:
                rows += fold.changes
            elif isinstance(selected, Change) and selected.path.startswith(key[1]):
                rows += (change for change in fold.changes if change.key == selected.key)
        return rows

    def _regroup(self, changes: list[Change]) -> None:
        gone, new = gone_and_new(self._listed, changes)
        self._listed = changes
        gone_ids = set(map(id, gone))
        arrivals: dict[_Group, list[Change]] = {change.group: [] for change in (*gone, *new)}
        for change in new:
            arrivals[change.group].append(change)
        for group, members in arrivals.items():
            members += (change for change in self._groups.pop(group, ()) if id(change) not in gone_ids)
            if members:
                self._groups[group] = tuple(sorted(members, key=attrgetter("path", "in_copy")))

    def _parts_of_folds(self) -> dict[_Group, list[tuple[Change, ...]]]:
        folds = {group: [self._groups[group]] for group in sorted(self._groups)}
        depth = max(folder.count("/") for _, folder in folds)
        while len(folds) > _MOST_FOLDERS and depth:
            deeper = folds
            folds = defaultdict(list)
            depth -= 1
            for (rank, folder), parts in deeper.items():
                folds[rank, "/".join(folder.split("/")[: depth + 1])] += parts
        return folds
