"""The words of an interactive run: the line under the agent, and the strip above the review."""

from rich.text import Text

from sssf.core.base.protocol.activity import AgentActivity, Turn
from sssf.core.base.protocol.events import CALL_IS_OPEN, NO_WITNESS, AuthorsKnown, State
from sssf.core.base.protocol.interactive import ProgramExited, TerminalOpened
from sssf.core.base.protocol.run_state import RunState
from sssf.core.base.text import count
from sssf.tui.palette import Palette
from sssf.tui.widgets.lines import joined, plain

_TURNS = {Turn.IDLE: "idle", Turn.WORKING: "working", Turn.PERMISSION: "asking you"}


def program(state: RunState) -> str:
    opened = state.latest(TerminalOpened)
    return opened.program if opened else "agent"


def keyboard_badge(owner: str, palette: Palette) -> Text:
    return plain(f" keys → {owner} ", palette.badge("accent"))


def activity(state: RunState) -> str:
    if state.latest(ProgramExited):
        return "exited"
    if state.state is State.PAUSED:
        return "paused"
    if not (latest := state.latest(AgentActivity)):
        return "no hooks" if state.phase else "starting"
    return f"{_TURNS[latest.turn]} · hooks live" if latest.hooks_live else "no hook yet"


def alarms(state: RunState, palette: Palette) -> Text:
    """What must be seen even while the agent has the whole screen."""
    line = Text()
    if state.open_breaches:
        line.append_text(joined(" ", (f" {count(state.open_breaches, 'breach')} ", palette.badge("breach"))))
    if state.tally.losses:
        line.append_text(joined(" ", (f" {state.tally.losses:,} LOST ", palette.badge("warning"))))
    return line


def first_alarm(state: RunState) -> str:
    return next((change.path for change in state.changes if change.is_open_breach), state.tally.lost)


def doubt(state: RunState) -> str:
    """Why changes made now count as the agent's, where that is more than its being at work."""
    latest = state.latest(AuthorsKnown)
    reason = latest.doubt if latest else ""
    return "" if reason in ("", CALL_IS_OPEN, NO_WITNESS) else f"Your edits now count as the agent's: {reason}"
