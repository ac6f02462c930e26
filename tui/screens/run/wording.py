"""The words of the run screen: its header, its strip of phases, its advice and its result."""

import json
from collections.abc import Callable, Iterator
from enum import Enum
from pathlib import Path

from rich.text import Text

from sssf.core.base.protocol.activity import AgentActivity, Turn
from sssf.core.base.protocol.events import AuthorsKnown, DecisionDue, SnapshotAdvanced, State
from sssf.core.base.protocol.interactive import TerminalOpened
from sssf.core.base.protocol.report import PhaseReport, RunReport, Status
from sssf.core.base.protocol.run_state import PhaseState, RunState
from sssf.core.base.text import count
from sssf.tui.palette import Palette
from sssf.tui.widgets.lines import joined, plain, spread
from sssf.tui.wording import dollars, duration, from_home, one_line

# Each status's sign and colour.
MARKS = {Status.SUCCESS: ("✓", "good"), Status.FAIL: ("✗", "breach"), Status.INTERRUPTED: ("■", "warning")}
_STATE_INKS = {State.RUNNING: "accent", State.PAUSED: "warning", State.REVIEW: "warning", State.WORKING: "muted"}
_TURN_BADGES = {
    Turn.IDLE: ("IDLE", "muted"),
    Turn.WORKING: ("WORKING", "accent"),
    Turn.PERMISSION: ("ASKING", "warning"),
}
_ROOM_FOR_THE_NEXT_STEP = 18
# On a narrower header, the boundary matters more.
_ROOM_FOR_UNFENCED = 100


def losses_in(*phases: PhaseReport) -> int:
    return sum(change.is_open_loss for phase in phases for change in phase.changes)


def phase_mark(report: PhaseReport) -> tuple[str, str]:
    """A phase that lost something never gets a green tick."""
    if report.status is Status.SUCCESS and losses_in(report):
        return "!", "warning"
    return MARKS[report.status]


def verdict(report: RunReport, palette: Palette) -> Text:
    _, ink = MARKS[report.status]
    losses = losses_in(*report.phases)
    if losses and report.status is Status.SUCCESS:
        ink = "muted"
    return joined((f" {report.status.upper()} ", palette.badge(ink)), _loss_badge(losses, palette))


def _loss_badge(losses: int, palette: Palette) -> Text:
    return joined(" ", (f" {losses:,} LOST ", palette.badge("warning"))) if losses else Text()


def _state_badge(state: RunState, palette: Palette) -> Text:
    if state.report:
        return verdict(state.report, palette)
    if state.snapshot:
        return plain(" SNAPSHOT ", palette.badge("muted"))
    if state.watching:
        return plain(" WATCHING ", palette.badge("accent"))
    activity = state.latest(AgentActivity) if state.latest(TerminalOpened) else None
    if activity and state.state is State.RUNNING and (activity.hooks_live or not activity.is_prompted):
        word, ink = _TURN_BADGES[activity.turn]
        return plain(f" {word} ", palette.badge(ink))
    return plain(f" {state.state.upper()} ", palette.badge(_STATE_INKS[state.state]))


def _tally(state: RunState, palette: Palette) -> Text:
    tally = state.tally
    if tally.open_breaches:
        breaches = plain(f" {count(tally.open_breaches, 'breach')} ", palette.badge("breach"))
    else:
        dealt_with = " dealt with" if tally.breaches else ""
        breaches = plain(f" {count(tally.breaches, 'breach')}{dealt_with} ", palette.style("muted"))
    return breaches if state.report else joined(breaches, _loss_badge(tally.losses, palette))


def header(state: RunState, palette: Palette, width: int) -> Text:
    style = palette.style
    badge = _state_badge(state, palette)
    if not (phase := state.phase):
        return joined(badge, " ", one_line(state.title))
    boundary = phase.started.boundary
    # A conversation's phases only mark what has been accepted, so they go unnamed.
    terminal = state.latest(TerminalOpened)
    left = joined(
        badge,
        (" " if terminal else f" {phase.started.name}  ", style(bold=True)),
        (terminal.program if terminal else boundary.agent, style("accent", bold=True)),
        (" may write ", style("muted")),
        boundary.summary,
        (" in a copy" if phase.started.in_copy else "", style("warning")),
    )
    right = joined(_safeguards(state, palette, width), f" {duration(phase.seconds)} ", _tally(state, palette))
    return spread(left, right, width)


def _safeguards(state: RunState, palette: Palette, width: int) -> Text:
    words = []
    if state.phase and state.phase.started.fenced:
        words.append((" fenced", palette.style("good")))
    elif state.phase and not state.watching and width >= _ROOM_FOR_UNFENCED:
        words.append((" unfenced", palette.style("muted")))
    if (known := state.latest(AuthorsKnown)) and known.by_witness is not None:
        words.append(
            (" witness", palette.style("good")) if known.by_witness else (" no witness", palette.style("muted"))
        )
    activity = state.latest(AgentActivity)
    # The line under an agent's terminal says when they are live.
    if activity and state.is_live and not (activity.hooks_live and state.latest(TerminalOpened)):
        words.append(
            (" hooks", palette.style("good")) if activity.hooks_live else (" no hooks", palette.style("muted"))
        )
    return joined(*words)


def window_title(state: RunState) -> str:
    if state.report:
        losses = losses_in(*state.report.phases)
        return f"{state.report.status}, {losses:,} LOST" if losses else state.report.status
    if not state.phase:
        return "starting"
    terminal = state.latest(TerminalOpened)
    name = terminal.program if terminal else state.phase.started.name
    if state.open_breaches:
        return f"{name}: {count(state.open_breaches, 'breach')}"
    if state.tally.losses:
        return f"{name}: {state.tally.losses:,} LOST"
    return f"{name}: review" if state.due else name


class Stretch(Enum):
    """The part of the run whose changes are listed."""

    PHASE = "this phase"
    ROUND = "since the last prompt"
    RUN = "whole run"


def list_title(total: int, stretch: Stretch, only_breaches: bool, needle: str) -> str:
    parts = [f"Files ({total:,})"]
    if stretch is not Stretch.PHASE:
        parts.append(stretch.value)
    if only_breaches:
        parts.append("breaches only")
    if needle:
        parts.append(f"/{needle}")
    return " · ".join(parts)


def _chip(phase: PhaseState, palette: Palette) -> Text:
    mark, ink = phase_mark(phase.report) if phase.report else ("●", "accent")
    facts = " ".join(filter(None, (duration(phase.seconds), dollars(phase.cost))))
    lost = "LOST " if phase.report and losses_in(phase.report) else ""
    return joined(
        (f" {mark}", palette.style(ink, bold=True)),
        (f" {phase.started.name} ", palette.style(bold=not phase.report)),
        (lost, palette.style("warning", bold=True)),
        (f"{facts} ", palette.style("muted")),
    )


def strip(state: RunState, palette: Palette, width: int) -> Text:
    """The current phase is always in view; the oldest give way."""
    muted = palette.style("muted")
    run = plain(f" run {state.run_id} ", muted)
    if state.run_id != state.first_run_id:
        run = joined((f" in worktree {one_line(Path(state.root).name, 20)}", palette.style("warning")), run)
    if not state.steps:
        return spread(plain(f" {one_line(state.title, 400)}", muted), run, width)
    room = width - 5 - (_ROOM_FOR_THE_NEXT_STEP if state.upcoming else 0)
    chips = [_chip(phase, palette) for phase in state.phases]
    while len(chips) > 1 and sum(chip.cell_len for chip in chips) > room:
        del chips[0]
    hidden = len(state.phases) - len(chips)
    coming = (plain(f" ○ {step} ", muted) for step in state.upcoming)
    line = joined((f" +{hidden} " if hidden else "", muted), *chips, *coming)
    for right in (joined((f" {one_line(state.title, 60)} ·", muted), run), run):
        if line.cell_len + right.cell_len <= width:
            return spread(line, right, width)
    return spread(line, Text(), width)


def _snapshot_bar(snapshot: SnapshotAdvanced) -> str:
    if not snapshot.total:
        return "…"
    filled = 16 * snapshot.done // snapshot.total
    return f" {'█' * filled}{'░' * (16 - filled)} {snapshot.done:,} of {snapshot.total:,} {snapshot.unit}"


def _breach_advice(state: RunState, key: Callable[[str], str]) -> str:
    there = f"{key('next_breach')} goes there."
    if state.tally.wiped:
        return f"LOST in a breach. {key('revert_breaches')} brings your work back; {there}"
    if all(change.problem for change in state.changes if change.is_open_breach):
        return f"{count(state.open_breaches, 'breach')} could not be reverted; {there}"
    them = "it" if state.open_breaches == 1 else "them all"
    return f"{count(state.open_breaches, 'breach')}. {key('revert_breaches')} reverts {them}; {there}"


def _loss_advice(state: RunState, key: Callable[[str], str]) -> str:
    lost = next(change for change in state.changes if change.path == state.tally.lost)
    meant = f"{key('waive')} says it was meant"
    if lost.unheld:
        return f"LOST, and not held. On its row, {meant}: {from_home(lost.path)}"
    return f"LOST. On its row, {key('revert')} brings it back and {meant}: {from_home(lost.path)}"


def advice(state: RunState, palette: Palette, key: Callable[[str], str], hint: str, can_quit: bool) -> Text:
    style = palette.style
    if state.snapshot:
        way_out = f"  {key('quit')} cancels" if can_quit else ""
        return plain(f"Taking the snapshot{_snapshot_bar(state.snapshot)}{way_out}", style("accent"))
    if state.report:
        return plain(f"The run is over. {key('back')} shows the summary, and {key('quit')} quits.", style("muted"))
    if state.open_breaches:
        return plain(_breach_advice(state, key), style("breach", bold=True))
    if state.tally.losses:
        return plain(_loss_advice(state, key), style("warning", bold=True))
    if state.due and state.due.problem:
        return plain(f"{key('fail')} fails the phase: {one_line(state.due.problem)}", style("warning", bold=True))
    if state.watching:
        return plain(f"{key('approve')} accepts these changes, and watches on from here.", style("muted"))
    if state.due and state.latest(TerminalOpened):
        return plain(f"{key('approve')} keeps the work as it is now.", style("good", bold=True))
    if state.due:
        return plain(f"Ready for you: {key('approve')} approves, {key('fail')} fails.", style("good", bold=True))
    return plain(f"Paused. {key('pause')} resumes." if state.state is State.PAUSED else hint, style("muted"))


def has_result(due: DecisionDue | None, harm: str) -> bool:
    return bool(due and (due.envelope or due.gates or due.facts or due.problem or harm))


def result(due: DecisionDue, harm: str, palette: Palette) -> Iterator[Text]:
    """What matters most comes first, since a short screen shows only a few lines."""
    style = palette.style
    for line in due.problem.splitlines()[:20]:
        yield plain(line, style("warning", bold=True))
    yield from _field("look first", harm, palette)
    for gate in due.gates:
        if gate.violations:
            yield joined(("✗ ", style("breach", bold=True)), gate.gate)
            yield from (plain(f"  {one_line(violation)}") for violation in gate.violations[:20])
    fields = {**(due.envelope or {}), **due.facts}
    yield from _field("summary", fields.pop("summary", ""), palette)
    if passed := [joined(("✓ ", style("good")), f"{gate.gate}  ") for gate in due.gates if not gate.violations]:
        yield joined(*passed)
    for name, value in fields.items():
        yield from _field(name, value, palette)


def _field(name: str, value: object, palette: Palette) -> Iterator[Text]:
    items = value if isinstance(value, list) else [value]
    words = ", ".join(item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in items)
    if words:
        yield joined((f"{name}: ", palette.style("muted")), one_line(words, 2000))


def about_quitting(state: RunState) -> tuple[str, list[str]]:
    """The question, and what a yes does."""
    if state.watching:
        return "Stop watching?", ["Nothing is reverted: any breaches stay in the tree."]
    fate = "Its breaches are rolled back, and its permitted work is kept."
    if state.latest(TerminalOpened):
        return "End the conversation?", [fate if state.open_breaches else "Its work is kept."]
    return "End the run?", ["The agent is ended and the phase fails.", fate]
