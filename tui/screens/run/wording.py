"""The words of the run screen: its header, its strip of phases, its advice and its result."""

import json
from collections.abc import Callable, Iterator

from rich.text import Text

from sssf.core.guard.change import DISCARDED
from sssf.core.protocol.events import DecisionDue, State
from sssf.core.protocol.report import Status
from sssf.core.protocol.run_state import PhaseProgress, Progress
from sssf.core.text import count
from sssf.tui.palette import Palette
from sssf.tui.widgets.lines import joined, plain, spread
from sssf.tui.wording import dollars, duration, one_line

_WIPED = f"{DISCARDED}: your work was wiped."

MARKS = {Status.SUCCESS: ("✓", "good"), Status.FAIL: ("✗", "breach"), Status.INTERRUPTED: ("■", "warning")}


def _state(progress: Progress) -> tuple[str, str]:
    if progress.report:
        return progress.report.status.upper(), MARKS[progress.report.status][1]
    if progress.snapshot:
        return "SNAPSHOT", "muted"
    if progress.watching:
        return "WATCHING", "accent"
    inks = {State.RUNNING: "accent", State.PAUSED: "warning", State.REVIEW: "warning", State.WORKING: "muted"}
    return progress.state.upper(), inks[progress.state]


def header(progress: Progress, palette: Palette, width: int) -> Text:
    style, (word, ink) = palette.style, _state(progress)
    left = joined((f" {word} ", palette.badge(ink)), " ")
    if not (phase := progress.phase):
        return joined(left, one_line(progress.title))
    boundary = phase.started.boundary
    left = joined(
        left,
        (phase.started.name, style(bold=True)),
        ("  ", style()),
        (boundary.agent, style("accent", bold=True)),
        (" may write ", style("muted")),
        boundary.summary,
        (" in a copy" * phase.started.in_copy, style("warning")),
    )
    breaches = progress.tally.breaches
    tally = joined((f" {count(breaches, 'breach')}{', settled' * bool(breaches)} ", style("muted")))
    if progress.open_breaches:
        tally = joined((f" {count(progress.open_breaches, 'breach')} ", palette.badge("breach")))
    return spread(left, joined(f" {duration(phase.seconds)} ", tally), width)


def _chip(phase: PhaseProgress, palette: Palette) -> Text:
    mark, ink = MARKS[phase.report.status] if phase.report else ("●", "accent")
    facts = " ".join(filter(None, (duration(phase.seconds), dollars(phase.cost))))
    name = (f" {phase.started.name} ", palette.style(bold=not phase.report))
    return joined(" ", (mark, palette.style(ink, bold=True)), name, (f"{facts} ", palette.style("muted")))


def strip(progress: Progress, palette: Palette, width: int) -> Text:
    """The current phase is always in view; the oldest give way."""
    muted = palette.style("muted")
    right = plain(f" run {progress.run_id} ", muted)
    if not progress.steps:
        return spread(plain(f" {one_line(progress.title, 400)}", muted), right, width)
    chips, hidden = [_chip(phase, palette) for phase in progress.phases], 0
    while len(chips) > 1 and sum(chip.cell_len for chip in chips) > width - 18 * bool(progress.upcoming) - 5:
        chips, hidden = chips[1:], hidden + 1
    coming = (plain(f" ○ {step} ", muted) for step in progress.upcoming)
    line = joined((f" +{hidden} " * bool(hidden), muted), *chips, *coming)
    title = plain(f" {one_line(progress.title, 60)} ·", muted)
    fitting = [
        each for each in (joined(title, right), right, Text()) if not each or line.cell_len + each.cell_len <= width
    ]
    return spread(line, fitting[0], width)


def advice(progress: Progress, palette: Palette, key: Callable[[str], str], hint: str) -> Text:
    if progress.snapshot:
        done, total, unit = progress.snapshot
        filled = 16 * done // total if total else 0
        bar = f" {'█' * filled}{'░' * (16 - filled)} {done:,} of {total:,} {unit}" * bool(total)
        return plain(f"Taking the snapshot{bar or '…'}  {key('quit')} cancels", palette.style("accent"))
    if progress.report:
        return plain(
            f"The run is over. {key('back')} shows the summary, and {key('quit')} quits.", palette.style("muted")
        )
    if progress.open_breaches:
        revert, tally = key("revert_breaches"), count(progress.open_breaches, "breach")
        text = f"{tally}. {revert} reverts {'it' if progress.open_breaches == 1 else 'them all'}"
        text = f"{_WIPED} {revert} brings it back" if progress.tally.wiped else text
        return plain(f"{text}; {key('next_breach')} goes there.", palette.style("breach", bold=True))
    if lost := progress.tally.lost:
        text = f"{_WIPED} {key('revert')} on {lost} brings it back."
        return plain(text, palette.style("warning", bold=True))
    if progress.due and progress.due.problem:
        return plain(
            f"{key('fail')} fails the phase: {one_line(progress.due.problem)}", palette.style("warning", bold=True)
        )
    if progress.watching:
        return plain(f"{key('approve')} accepts these changes and starts a new baseline.", palette.style("muted"))
    if progress.due:
        return plain(
            f"Ready for you: {key('approve')} approves, {key('fail')} fails.", palette.style("good", bold=True)
        )
    return plain(f"Paused. {key('pause')} resumes." if progress.state is State.PAUSED else hint, palette.style("muted"))


def has_result(due: DecisionDue | None) -> bool:
    return bool(due and (due.envelope or due.gates or due.facts or due.problem))


def result(due: DecisionDue, palette: Palette) -> Iterator[Text]:
    style = palette.style
    for line in due.problem.splitlines()[:20]:
        yield plain(line, style("warning", bold=True))
    for gate in due.gates:
        yield joined(("✗ ", style("breach", bold=True)) if gate.violations else ("✓ ", style("good")), gate.gate)
        yield from (plain(f"  {one_line(violation)}") for violation in gate.violations[:20])
    for name, value in ({**(due.envelope or {}), **due.facts}).items():
        items = value if isinstance(value, list) else [value]
        words = ", ".join(item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in items)
        if words:
            yield joined((f"{name}: ", style("muted")), one_line(words, 2000))
