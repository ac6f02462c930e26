"""Times, sums and outcomes, as the app and the command line both put them."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sssf.core.base.state_home import home_folder

if TYPE_CHECKING:
    from sssf.core.base.model.change import Change

AUTHORS = {"agent": "", "other": "not the agent's", "unsure": "unsure whose"}
LETTERS = {"added": "A", "modified": "M", "deleted": "D"}


def fate(change: "Change") -> str:
    """What became of a change. Something that is lost is never called kept."""
    if change.is_open_loss:
        words = "LOST, and not held" if change.unheld else "LOST"
        return f"{words} BREACH" if change.breach else words
    words = f"{change.outcome} BREACH" if change.breach else str(change.outcome)
    return f"{words}, your work is back" if change.lost and change.is_reverted else words


def check_standing(standing: Mapping[str, Any]) -> tuple[str, str]:
    """How a check stands on the files as they are, and the colour for that."""
    name, passed, changed = standing["name"], standing["passed"], standing["changed"]
    if passed is None:
        return f"{name} is running", "accent"
    if not changed:
        return (f"{name} passed on these files", "good") if passed else (f"{name} failed on these files", "breach")
    more = f" and {standing['changed_count'] - 2:,} more" if standing["changed_count"] > 2 else ""
    return f"{name} {'passed' if passed else 'failed'}, but since changed: {', '.join(changed[:2])}{more}", "warning"


def origin_lines(origin: Mapping[str, Any], longest: int = 200) -> list[str]:
    """The prompt, the tool call and the program that made a change, as far as they are known."""
    from sssf.core.base.model.origin import program_beside

    origin = {**origin, "command": program_beside(origin["tool_call"], origin["command"])}
    names = {"prompt": "prompt:   ", "tool_call": "tool call:", "command": "program:  "}
    return [f"{name} {one_line(origin[key], longest)}" for key, name in names.items() if origin[key]]


def origins_in(change: Mapping[str, Any]) -> list[str]:
    """Of each write to a file in one phase. A prompt is given once, above all that answered it."""
    lines = []
    prompt = ""
    for write in change["writes"] or [change]:
        lines += origin_lines(write if write["prompt"] != prompt else {**write, "prompt": ""})
        prompt = write["prompt"]
    return lines


def moment(text: object) -> datetime | None:
    try:
        return datetime.fromisoformat(str(text)).astimezone()
    except ValueError:
        return None


def local_time(text: object) -> str:
    return f"{when:%Y-%m-%d %H:%M}" if (when := moment(text)) else str(text or "")


def seconds_between(start: object, end: object) -> float:
    began = moment(start)
    ended = moment(end) or datetime.now().astimezone()
    return max(0, (ended - began).total_seconds()) if began else 0


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}" if minutes >= 60 else f"{minutes}:{rest:02d}"


def dollars(cost: object) -> str:
    if not isinstance(cost, float | int) or not cost:
        return ""
    return f"${cost:.2f}" if cost >= 0.1 else f"${cost:.3f}"


def one_line(text: object, longest: int = 200) -> str:
    line = " ".join(str(text or "")[: longest * 4].split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def clock_time(instant: str) -> str:
    return datetime.fromisoformat(instant).astimezone().strftime("%H:%M:%S")


def from_home(path: str) -> str:
    home = home_folder()
    return f"~{path.removeprefix(home)}" if path.startswith(f"{home}/") else path
