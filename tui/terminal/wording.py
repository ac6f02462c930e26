"""The words of an interactive run: the line under the agent, and the strip above the review."""

from rich.text import Text

from sssf.core.base.protocol.activity import AgentActivity, Turn
from sssf.core.base.protocol.events import State
from sssf.core.base.protocol.interactive import DoubtChanged, ProgramExited, TerminalOpened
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
    latest = state.latest(DoubtChanged)
    return f"Counted as the agent's: {latest.reason}" if latest and latest.reason else ""
