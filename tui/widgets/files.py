"""The list of changed files, as it is drawn."""

from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from sssf.core.base.model.change import Author, Change, Outcome
from sssf.core.base.model.marks import LARGEST_BY_HUNK, Version
from sssf.core.base.policy.boundary import Rule
from sssf.core.base.text import visible
from sssf.core.guard.content import describe
from sssf.core.store.tree.store import Store
from sssf.tui.widgets.folding import Fold, Row
from sssf.tui.widgets.lines import joined, plain, spread
from sssf.tui.widgets.rows import RowList
from sssf.tui.wording import LETTERS, from_home, one_line

_PAST = (Outcome.RESTORED, Outcome.REMOVED, Outcome.MINE)
_RULES = {Rule.HOME: "outside", Rule.PACKAGES: "patched"}
_LETTER_INKS = {"added": "good", "modified": "accent", "deleted": "warning"}


class Counts(NamedTuple):
    """The lines that were added and removed, the marks of its hunks, and the deltas for which those hold."""

    deltas: object = None
    added: int = 0
    removed: int = 0
    marks: Sequence[str] = ()


def shortened(path: str, width: int) -> str:
    """The end of a path says most."""
    path = visible(path)
    if cell_len(path) <= width:
        return path
    path = path[-max(1, width) :]
    while cell_len(path) > max(1, width - 1):
        path = path[1:]
    return f"…{path}"


def counted(changes: Sequence[Change], store: Store) -> dict[Hashable, Counts]:
    counts: dict[Hashable, Counts] = {}
    for change in changes:
        file = change.file
        small = file and all(entry.size <= LARGEST_BY_HUNK for entry in (file.old, file.new) if entry)
        diff = describe(change, store).diff if small and not change.secret else None
        marks = Version(file, diff).marks if file else ()
        counts[change.key] = Counts(change.deltas, diff.added if diff else 0, diff.removed if diff else 0, marks)
    return counts


class FileList(RowList[Row]):
    """`counts` are worked out only for rows that are in view."""

    def __init__(self) -> None:
        super().__init__("files", "Files", lambda row: row.key, self._draw_row)
        # Under `watch` every change is unsure, and saying so adds nothing.
        self.marks_unsure = True
        self.counts: dict[Hashable, Counts] = {}
        self.viewed: frozenset[str] = frozenset()
        self.committed: frozenset[str] = frozenset()
        # How each path weakens the tests.
        self.weakened: dict[str, str] = {}
        # What decided the look of the whole list, and of each row in view, when it was last repainted.
        self._list_look: object = None
        self._row_looks: list[object] = []

    @property
    def uncounted(self) -> list[Change]:
        shown = (row for row in self.in_view if isinstance(row, Change))
        return [change for change in shown if self.counts.get(change.key, Counts()).deltas != change.deltas]

    def _repaint(self) -> None:
        """Only the rows that look different, since most of a long list stays as it is."""
        list_look = (self.top, self.room, self.marks_unsure, self.viewed, self.committed, self.weakened)
        shown = enumerate(self.rows[self.top : self.top + self.room], self.top)
        row_looks: list[object] = [(row, self.counts.get(row.key), index == self.cursor) for index, row in shown]
        if list_look == self._list_look and row_looks and self._row_looks:
            for index, (old, new) in enumerate(zip_longest(self._row_looks, row_looks), self.top):
                if old != new:
                    self.refresh_line(index)
        else:
            self.refresh()
        self._list_look, self._row_looks = list_look, row_looks

    def _draw_row(self, row: Row, width: int) -> Text:
        return self._draw_fold(row, width) if isinstance(row, Fold) else self._draw_change(row, width)

    def _marks(self, breach: bool, lost: bool) -> Text:
        marks = Text()
        if breach:
            marks = joined((" BREACH ", self.palette.badge("breach")), " ")
        if lost:
            marks = joined(marks, (" LOST ", self.palette.badge("warning")), " ")
        return marks

    def _draw_fold(self, fold: Fold, width: int) -> Text:
        style = self.palette.style
        name = f"{'▾' if fold.is_open else '▸'} {fold.folder}/"
        marks = self._marks(fold.has_open_breach, fold.has_open_loss)
        left = joined(marks, (name, style("breach" if fold.has_open_breach else "accent", bold=True)))
        return spread(left, joined((f" {len(fold.changes):,} files", style("muted"))), width)

    def _draw_change(self, change: Change, width: int) -> Text:
        style = self.palette.style
        if change.packages:
            return spread(plain(f"  {change.packages}", style("accent")), plain(" packages", style("muted")), width)
        ink = "text"
        if change.is_open_breach:
            ink = "breach"
        elif change.is_incidental or change.outcome in _PAST:
            ink = "muted"
        lead = self._lead(change)
        right = self._tail(change, ink)
        letter = (f"{LETTERS[change.kind]} ", style(_LETTER_INKS[change.kind] if ink == "text" else ink, bold=True))
        slash = "/" if change.file and change.file.is_folder else ""
        room = width - lead.cell_len - right.cell_len - 2
        if change.operation:
            letter = ("git ", style("accent" if ink == "muted" else ink, bold=True))
            path = one_line(change.operation, max(room - 2, 1))
        else:
            path = shortened(from_home(change.path) + slash, room)
        return spread(joined(lead, letter, (path, style(ink, bold=change.is_open_breach))), right, width)

    def _lead(self, change: Change) -> Text:
        stands_in_breach = change.breach and change.outcome in (None, Outcome.NOT_RESTORED, Outcome.REJECTED)
        if stands_in_breach or change.is_open_loss:
            return self._marks(stands_in_breach, change.is_open_loss)
        if change.outcome in (None, Outcome.KEPT):
            return Text()
        is_good = change.outcome in (*_PAST, Outcome.QUEUED)
        return joined((f"{change.outcome:<8}", self.palette.style("good" if is_good else "warning")), " ")

    def _tail(self, change: Change, ink: str) -> Text:
        style = self.palette.style
        parts = []
        if change.problem:
            parts.append((" not restored", style("warning", bold=True)))
        if change.open_in:
            parts.append((f" open in {change.open_in}", style("muted")))
        elif change.author is Author.OTHER:
            parts.append((" not the agent's", style("muted")))
        elif (change.breach or change.is_incidental) and not change.is_open_loss:
            parts.append(
                (
                    f" {_RULES.get(change.verdict.rule, change.verdict.rule)}",
                    style(ink if change.is_open_breach else "muted"),
                )
            )
        if change.others_changed_protected:
            parts.append((" protected", style("warning", bold=True)))
        if change.is_tangled and not change.outcome:
            parts.append((" shared", style("warning")))
        elif change.author is Author.UNSURE and self.marks_unsure and not change.outcome and not change.is_incidental:
            parts.append((" unsure", style("warning")))
        if change.path in self.weakened and change.stands:
            parts.append((" weakened", style("warning", bold=True)))
        counts = self.counts.get(change.key, Counts())
        if change.stands and counts.deltas == change.deltas and (viewed := self._viewed_words(counts.marks)):
            parts.append((f" {viewed}", style("good")))
        if counts.added:
            parts.append((f" +{counts.added}", style("muted" if ink == "muted" else "good")))
        if counts.removed:
            parts.append((f" -{counts.removed}", style("muted" if ink == "muted" else "breach")))
        return joined(*parts)

    def _viewed_words(self, marks: Sequence[str]) -> str:
        if not (number := len(self.viewed.intersection(marks))):
            return ""
        if number < len(marks):
            return f"✓ {number}/{len(marks)}"
        return "✓ committed" if self.committed.issuperset(marks) else "✓"
