"""The rows and details of the history screen."""

from dataclasses import dataclass

from rich.text import Text

from sssf.core.guard.change import DISCARDED
from sssf.core.history.queries import Breach, History, Row
from sssf.core.history.writer import PathRow
from sssf.core.protocol.report import Status
from sssf.core.text import count
from sssf.core.tree.diff import parse_patch
from sssf.tui.palette import Palette
from sssf.tui.screens.run.wording import MARKS
from sssf.tui.widgets.diffview import Document
from sssf.tui.widgets.files import shortened
from sssf.tui.widgets.lines import joined, plain, spread
from sssf.tui.wording import LETTERS, dollars, duration, local_time, one_line, seconds_between

Words = list[tuple[str, str]]
_GOOD_ENDS = ("restored", "removed", "rolled back", "deleted")


@dataclass(frozen=True)
class Item:
    """A row of the second list: a path, or a phase with its place in the run from 0 to 1."""

    phase_id: str
    words: Words
    path: PathRow | None = None
    phase: Row | None = None
    span: tuple[float, float] = (0, 0)

    @property
    def key(self) -> tuple[str, str]:
        return self.phase_id, self.path.path if self.path else ""


def key_of(entry: Breach | Row) -> str:
    return entry.event_id if isinstance(entry, Breach) else str(entry["run_id"])


def _mark(status: object, palette: Palette) -> Text:
    mark, ink = next((look for known, look in MARKS.items() if known == status), ("●", "accent"))
    return plain(f"{mark} ", palette.style(ink, bold=True))


def draw_entry(entry: Breach | Row, palette: Palette, width: int) -> Text:
    style = palette.style
    if isinstance(entry, Breach):
        left = joined((f"{local_time(entry.at)}  ", style("muted")), (f"{entry.agent:<9} ", style("accent")))
        more = plain(f" +{entry.path_count - 1:,}" * (entry.path_count > 1), style("muted"))
        return spread(joined(left, shortened(entry.first_path, width - left.cell_len - more.cell_len)), more, width)
    when = (f"{local_time(entry['started_at'])}  ", style("muted"))
    name = (f"{str(entry['workflow'] or '').replace('adw_', '')} ", style("accent"))
    tally = f" {count(entry['breaches'], 'breach')}" * bool(entry["breaches"]) + " running" * (
        entry["status"] == Status.RUNNING
    )
    return spread(
        joined(_mark(entry["status"], palette), when, name, one_line(entry["request"])),
        plain(tally, style("breach")),
        width,
    )


def draw_item(item: Item, palette: Palette, width: int) -> Text:
    style = palette.style
    if phase := item.phase:
        room = max(8, width - 32)
        start, end = (min(room - 1, int(edge * room)) for edge in item.span)
        bar = joined(
            ("·" * start, style("muted")),
            ("█" * (end - start + 1), style("accent")),
            ("·" * (room - end - 1), style("muted")),
        )
        took = duration(seconds_between(phase["started_at"], phase["ended_at"]))
        return spread(
            joined(_mark(phase["status"], palette), (str(phase["name"]), style(bold=True))),
            joined(bar, f" {took:>6}"),
            width,
        )
    if not (row := item.path):
        return plain("(no paths could be read from it)", style("muted"))
    ink = "good" if row.outcome in _GOOD_ENDS else "warning" if row.breach else "muted"
    right = joined(
        (" BREACH" * bool(row.breach and row.rule), style("breach", bold=True)),
        (f" {one_line(row.outcome, 26)}", style(ink)),
    )
    return spread(
        plain(f"  {LETTERS.get(row.change, '·')} {shortened(row.path, width - right.cell_len - 4)}"), right, width
    )


def items_of(entry: Breach | Row, history: History) -> list[Item]:
    return _of_breach(entry) if isinstance(entry, Breach) else _of_run(entry, history)


def _of_breach(breach: Breach) -> list[Item]:
    context = breach.context()
    writes, protected = context.get("writes"), context.get("protected_files")
    limit = "anything not protected" if writes is None else _listed(writes) or "nothing (read-only)"
    if roots := context.get("write_roots"):
        limit += f", within {_listed(roots)}"
    words = [
        (f"Request: {one_line(context['request'], 500)}", "muted"),
        (
            f"Boundary: {breach.agent} could write {limit}" + f"; protected: {_listed(protected)}" * bool(protected),
            "muted",
        ),
        (f"Run {breach.run_id}, phase {breach.phase}", "muted"),
    ]
    if not (paths := breach.paths()):
        return [
            Item(breach.phase_id, [*((line, "text") for line in str(context.get("error")).split("\n")[:500]), *words])
        ]
    return [Item(breach.phase_id, words, path) for path in paths]


def _listed(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _of_run(run: Row, history: History) -> list[Item]:
    items, total = [], seconds_between(run["started_at"], run["ended_at"]) or 1
    for phase in history.phases(run["run_id"]):
        key = phase["phase_id"]
        head = "  ".join(
            str(part) for part in (phase["name"], phase["agent"], phase["status"], dollars(phase["cost"])) if part
        )
        words = [(head, "text"), (f"Run {run['run_id']}: {one_line(run['request'], 500)}", "muted")]
        words += ((line, "warning") for line in str(phase["error"] or "").split("\n") if line)
        words += (
            (note["message"], "warning")
            for _, note in history.notes(run["run_id"], key)
            if note.get("level") == "warning"
        )
        words += (
            (f"{d['action']} {d['path']}".strip() + f" by {d['actor']}", "text") for d in history.decisions(key)[:100]
        )
        start, end = (seconds_between(run["started_at"], phase[edge]) / total for edge in ("started_at", "ended_at"))
        items.append(Item(key, words, phase=phase, span=(start, max(start, end))))
        items += (Item(key, [], path) for path in history.changes(key))
    return items


def document_of(item: Item, history: History) -> Document:
    if not (row := item.path):
        return Document(item.key, "Details", words=item.words)
    decided = f", decided by {row.decided_by}" * bool(row.decided_by)
    words = [(f"BREACH: {row.reason}", "breach")] if row.breach and row.rule else []
    words.append((f"Outcome: {row.outcome}{decided}", "text"))
    facts = (f"{DISCARDED}: this held uncommitted work." * row.discarded_work, "warning"), (row.note, "text")
    words += [fact for fact in (*facts, (f"Tool call: {row.tool_call}" * bool(row.tool_call), "muted")) if fact[0]]
    lines = parse_patch(history.diff(item.phase_id, row.path))
    absent = [] if row.rule else [("SSSF keeps no diffs.", "muted")]
    return Document(item.key, row.path, row.path, [*words, *item.words, *absent], lines)
