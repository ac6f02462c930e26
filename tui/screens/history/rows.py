"""The rows and details of the history screen."""

from rich.text import Text

from sssf.core.api.history import Breach, History, PathRow, Row, workflow_name
from sssf.core.api.story import of_phase
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.diff import parse_patch
from sssf.core.base.protocol.report import Status
from sssf.core.base.text import count
from sssf.core.history.sssf_names import shown_protections
from sssf.tui import story
from sssf.tui.palette import Palette
from sssf.tui.screens.run.wording import MARKS
from sssf.tui.widgets.diffview import DiffDocument
from sssf.tui.widgets.files import shortened
from sssf.tui.widgets.lines import joined, plain, spread
from sssf.tui.wording import LETTERS, dollars, duration, local_time, one_line, origins_in, seconds_between

Words = list[tuple[str, str]]
_GOOD_ENDS = ("restored", "removed", "rolled back", "deleted")
_MOST_LINES = 500


@dataclass(frozen=True)
class Item:
    """A row of the second list: a path, or a phase with its place in the run from 0 to 1."""

    run_id: str
    phase_id: str
    words: Words
    path: PathRow | None = None
    phase: Row | None = None
    span: tuple[float, float] = (0, 0)

    @property
    def key(self) -> tuple[str, str]:
        return self.phase_id, self.path.path if self.path else ""

    @property
    def is_lost(self) -> bool:
        return bool(self.path and self.path.is_lost and not self.path.in_copy)


def key_of(entry: Breach | Row) -> str:
    if isinstance(entry, Breach):
        return entry.event_id or entry.phase_id
    return str(entry["run_id"])


def _mark(run_or_phase: Row, palette: Palette) -> Text:
    """A run or phase that lost something gets no tick, however well it ended."""
    if run_or_phase["lost"]:
        return plain("! ", palette.style("warning", bold=True))
    mark, ink = next((look for known, look in MARKS.items() if known == run_or_phase["status"]), ("●", "accent"))
    return plain(f"{mark} ", palette.style(ink, bold=True))


def _lost(palette: Palette) -> Text:
    return joined(" ", (" LOST ", palette.badge("warning")))


def draw_entry(entry: Breach | Row, palette: Palette, width: int) -> Text:
    return _draw_breach(entry, palette, width) if isinstance(entry, Breach) else _draw_run(entry, palette, width)


def _draw_breach(breach: Breach, palette: Palette, width: int) -> Text:
    style = palette.style
    left = joined((f"{local_time(breach.at)}  ", style("muted")), (f"{breach.agent:<9} ", style("accent")))
    right = Text()
    if breach.path_count > 1:
        right = plain(f" +{breach.path_count - 1:,}", style("muted"))
    if breach.lost_count:
        right = joined(right, _lost(palette))
    return spread(joined(left, shortened(breach.first_path, width - left.cell_len - right.cell_len)), right, width)


def _draw_run(run: Row, palette: Palette, width: int) -> Text:
    style = palette.style
    when = (f"{local_time(run['started_at'])}  ", style("muted"))
    name = (f"{workflow_name(run['workflow'])} ", style("accent"))
    right = Text()
    if run["breaches"]:
        right = plain(f" {count(run['breaches'], 'breach')}", style("breach"))
    if run["status"] == Status.RUNNING:
        right = joined(right, (" running", style("accent")))
    if run["lost"]:
        right = joined(right, _lost(palette))
    return spread(joined(_mark(run, palette), when, name, one_line(run["title"])), right, width)


def draw_item(item: Item, palette: Palette, width: int) -> Text:
    if item.phase:
        return _draw_phase(item.phase, item.span, palette, width)
    style = palette.style
    if not (row := item.path):
        return plain("(no paths could be read from it)", style("muted"))
    right = plain(" BREACH", style("breach", bold=True)) if row.breach and row.rule else Text()
    if item.is_lost:
        right = joined(right, _lost(palette))
    elif row.brought_back:
        right = joined(right, (" brought back", style("good")))
    elif row.outcome in _GOOD_ENDS:
        right = joined(right, (f" {row.outcome}", style("good")))
    else:
        right = joined(right, (f" {one_line(row.outcome, 26)}", style("warning" if row.breach else "muted")))
    left = plain(f"  {LETTERS.get(row.change, '·')} {shortened(row.path, width - right.cell_len - 4)}")
    return spread(left, right, width)


def _draw_phase(phase: Row, span: tuple[float, float], palette: Palette, width: int) -> Text:
    style = palette.style
    room = max(8, width - 32)
    start, end = (min(room - 1, int(edge * room)) for edge in span)
    bar = joined(
        ("·" * start, style("muted")),
        ("█" * (end - start + 1), style("accent")),
        ("·" * (room - end - 1), style("muted")),
    )
    took = duration(seconds_between(phase["started_at"], phase["ended_at"]))
    name = joined(_mark(phase, palette), (str(phase["name"]), style(bold=True)))
    return spread(name, joined(bar, f" {took:>6}"), width)


def items_of(entry: Breach | Row, history: History) -> list[Item]:
    return _of_breach(entry) if isinstance(entry, Breach) else _of_run(entry, history)


def _boundary(agent: str, context: Row) -> str:
    writes = context.get("writes")
    limit = "anything not protected" if writes is None else _listed(writes) or "nothing (read-only)"
    if roots := context.get("write_roots"):
        limit += f", within {_listed(roots)}"
    protected = context.get("protected_files")
    if isinstance(protected, list):
        protected = shown_protections(protected, str(context.get("error")))
    if protected:
        limit += f"; protected: {_listed(protected)}"
    return f"Boundary: {agent} could write {limit}"


def _listed(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _of_breach(breach: Breach) -> list[Item]:
    context = breach.context()
    words = [(f"Request: {one_line(context['request'], 500)}", "muted")]
    if breach.event_id:
        words.append((_boundary(breach.agent, context), "muted"))
    words.append((f"Run {breach.run_id}, phase {breach.phase}", "muted"))
    if paths := sorted(breach.paths(), key=lambda path: not path.is_lost):
        return [Item(breach.run_id, breach.phase_id, words, path) for path in paths]
    error = [(line, "text") for line in str(context.get("error")).split("\n")[:_MOST_LINES]]
    return [Item(breach.run_id, breach.phase_id, error + words)]


def _of_run(run: Row, history: History) -> list[Item]:
    run_id = run["run_id"]
    total = seconds_between(run["started_at"], run["ended_at"]) or 1
    envelopes = history.envelopes(run_id)
    items = []
    for phase in history.phases(run_id):
        key = phase["phase_id"]
        phase |= of_phase(history, run_id, key, envelopes.get(key, []))
        head = (phase["name"], phase["agent"], phase["status"], dollars(phase["cost"]))
        words = [("  ".join(str(part) for part in head if part), "text")]
        words.append((f"Run {run_id}: {one_line(run['title'], 500)}", "muted"))
        words += [*story.said_in(phase), *story.decided_in(phase)][:_MOST_LINES]
        start, end = (seconds_between(run["started_at"], phase[edge]) / total for edge in ("started_at", "ended_at"))
        paths = sorted(history.changes(key), key=lambda path: not path.is_lost)
        phase["lost"] = any(path.is_lost and not path.in_copy for path in paths)
        items.append(Item(run_id, key, words, phase=phase, span=(start, max(start, end))))
        items += (Item(run_id, key, [], path) for path in paths)
    return items


def _words_of(item: Item, row: PathRow, restore_key: str) -> Words:
    words = []
    if row.breach and row.rule:
        words.append((f"BREACH: {row.reason}", "breach"))
    if item.is_lost:
        words.append((f"LOST. {restore_key} restores what was held of it.", "warning"))
    elif row.discarded_work and row.outcome == "waived" and not row.brought_back:
        words.append(("This loss was meant.", "text"))
    elif row.discarded_work:
        words.append(("This was LOST, and has been put back.", "good"))
    if row.breach or not row.discarded_work:
        decided = f", decided by {row.decided_by}" if row.decided_by else ""
        words.append((f"Outcome: {row.outcome}{decided}", "text"))
    if row.weakened:
        words.append((f"Tests weakened: {row.weakened}", "warning"))
    if row.note:
        words.append((row.note, "text"))
    words += ((line, "muted") for line in origins_in(vars(row) | {"writes": [vars(write) for write in row.writes]}))
    words += item.words
    if not row.rule:
        words.append(("SSSF keeps no diffs.", "muted"))
    return words


def document_of(item: Item, history: History, restore_key: str) -> DiffDocument:
    if not (row := item.path):
        return DiffDocument(item.key, "Details", words=item.words)
    lines = parse_patch(history.diff(item.phase_id, row.path))
    return DiffDocument(item.key, row.path, row.path, _words_of(item, row, restore_key), lines)
