"""The list of changed files: breaches first, with folders folded when there are very many."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from sssf.core.guard.change import DISCARDED, Change, Outcome
from sssf.core.guard.content import describe
from sssf.core.text import visible
from sssf.core.tree.store import Store
from sssf.tui.widgets.lines import joined, spread
from sssf.tui.widgets.rows import RowList
from sssf.tui.wording import LETTERS

FOLD_FROM = 300
_MOST_FOLDERS = 60
_COUNTED_BYTES = 2 << 20


@dataclass(frozen=True)
class Fold:
    key: tuple[int, str]
    changes: tuple[Change, ...]
    is_open: bool
    open_breaches: int


Row = Change | Fold


def rows_of(changes: Sequence[Change], opened: Collection[Hashable], selected: Hashable) -> list[Row]:
    """Folds at the deepest level that gives a short list. The selected file keeps a row of its own."""
    if len(changes) < FOLD_FROM:
        return list(changes)
    groups: dict[tuple[int, str], list[Change]] = defaultdict(list)
    for change in changes:
        groups[change.rank[0], change.path.rpartition("/")[0]].append(change)
    depth = max(folder.count("/") for _, folder in groups)
    while len(groups) > _MOST_FOLDERS and depth:
        deeper, groups, depth = groups, defaultdict(list), depth - 1
        for (rank, folder), members in deeper.items():
            groups[rank, "/".join(folder.split("/")[: depth + 1])] += members
    rows: list[Row] = []
    for key, members in sorted(groups.items()):
        if len(members) > 5:
            rows.append(Fold(key, tuple(members), key in opened, sum(change.is_open_breach for change in members)))
        rows += members if len(members) <= 5 or key in opened else [c for c in members if c.key == selected]
    return rows


def changes_in(row: Row | None) -> tuple[Change, ...]:
    return () if row is None else row.changes if isinstance(row, Fold) else (row,)


def shortened(path: str, width: int) -> str:
    """The end of a path says most."""
    path = visible(path)
    if cell_len(path) <= width:
        return path
    path = path[-max(1, width) :]
    while cell_len(path) > max(1, width - 1):
        path = path[1:]
    return f"…{path}"


def counted(changes: Sequence[Change], store: Store) -> dict[Hashable, tuple[object, str, str]]:
    counts: dict[Hashable, tuple[object, str, str]] = {}
    for change in changes:
        file = change.file
        small = file and all(entry.size <= _COUNTED_BYTES for entry in (file.old, file.new) if entry)
        diff = describe(change, store).diff if small and not change.secret else None
        added, removed = (diff.added, diff.removed) if diff else (0, 0)
        counts[change.key] = (change.deltas, f" +{added}" * bool(added), f" -{removed}" * bool(removed))
    return counts


class FileList(RowList[Row]):
    """`counts` are worked out only for rows that are in view."""

    def __init__(self) -> None:
        super().__init__("files", "Files", lambda row: row.key, self._draw_row)
        self.counts: dict[Hashable, tuple[object, str, str]] = {}

    @property
    def uncounted(self) -> list[Change]:
        shown = (row for row in self.in_view if isinstance(row, Change))
        return [change for change in shown if self.counts.get(change.key, (None,))[0] != change.deltas]

    def _draw_row(self, row: Row, width: int) -> Text:
        style, badge = self.palette.style, self.palette.badge
        if isinstance(row, Fold):
            lead = joined((" BREACH ", badge("breach")), " ") if row.open_breaches else Text()
            name = f"{'▾' if row.is_open else '▸'} {row.key[1] or '.'}/"
            left = joined(lead, (name, style("breach" if row.open_breaches else "accent", bold=True)))
            return spread(left, joined((f" {len(row.changes):,} files", style("muted"))), width)
        ink = "breach" if row.is_open_breach else "muted" if row.is_dim or row.outcome in _PAST else "text"
        lead, tail = Text(), Text()
        if row.is_open_breach or row.outcome in (Outcome.NOT_RESTORED, Outcome.REJECTED):
            word = " BREACH " if row.breach else " LOST "
            lead = joined((word, badge("breach" if row.breach else "warning")), " ")
        elif row.outcome and row.outcome is not Outcome.KEPT:
            lead = joined((f"{row.outcome:<8}", style("warning" if row.outcome is Outcome.WAIVED else "good")), " ")
        if row.problem:
            tail = joined((" not restored", style("warning", bold=True)))
        elif row.lost and not row.is_reverted:
            # In a narrow list the path matters more, and the advice line has the long word.
            word = DISCARDED if width >= _ROOMY else "wiped"
            tail = joined(" ", (word, style("warning", bold=True)))
        if row.breach or row.is_dim:
            tail = joined(tail, (f" {row.verdict.rule}", style(ink if row.is_open_breach else "muted")))
        _, added, removed = self.counts.get(row.key, (None, "", ""))
        dim = ink == "muted"
        right = joined(tail, (added, style("muted" if dim else "good")), (removed, style("muted" if dim else "breach")))
        letter = (f"{LETTERS[row.kind]} ", style(ink if ink != "text" else _LETTER_INKS[row.kind], bold=True))
        slash = "/" if row.file and row.file.is_folder else ""
        path = shortened(row.path + slash, width - lead.cell_len - right.cell_len - 2)
        return spread(joined(lead, letter, (path, style(ink, bold=row.is_open_breach))), right, width)


_ROOMY = 64
_PAST = (Outcome.RESTORED, Outcome.REMOVED, Outcome.MINE)
_LETTER_INKS = {"added": "good", "modified": "accent", "deleted": "warning"}
