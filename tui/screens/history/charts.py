"""The history's summary: breaches over time, by agent and by path."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta

from rich.cells import set_cell_size
from rich.text import Text

from sssf.core.api.history import Summary
from sssf.core.base.text import count
from sssf.tui.palette import Palette
from sssf.tui.widgets.files import shortened
from sssf.tui.widgets.lines import joined, plain

_LEVELS = " ▁▂▃▄▅▆▇█"
_HEIGHT = 3
_DAYS = 30
_MOST_BARS = 6


def charts(summary: Summary, writes: dict[str, tuple[str, ...] | None], palette: Palette, width: int) -> Iterator[Text]:
    """`writes` is each configured agent's present list."""
    style = palette.style
    if not summary.by_agent and not summary.by_path:
        yield plain("No breaches are on record, so there is nothing to chart yet.", style("muted"))
        return
    yield from _suggestions(summary.waived, writes, palette)
    if summary.by_day:
        yield from _over_time(summary.by_day, palette, width)
    for title, counter in (("By agent", summary.by_agent), ("By path", summary.by_path)):
        yield plain(title, style(bold=True))
        top = counter.most_common(_MOST_BARS)
        column = min(max((len(name) for name, _ in top), default=0), width // 2)
        for name, number in top:
            bar = "▇" * max(1, min(50, width - column - 12) * number // top[0][1])
            yield joined(f"  {set_cell_size(shortened(name, column), column)} ", (bar, style("accent")), f" {number:,}")
        yield Text()


def _over_time(by_day: Counter[str], palette: Palette, width: int) -> Iterator[Text]:
    last = date.fromisoformat(max(by_day))
    days = [last - timedelta(ago) for ago in reversed(range(min(_DAYS, (width - 4) // 2)))]
    numbers = [by_day[str(day)] for day in days]
    most = max(numbers)
    yield joined(("Breaches per day", palette.style(bold=True)), (f"  at most {most:,}", palette.style("muted")))
    eighths = [-(-number * _HEIGHT * 8 // most) for number in numbers]
    for row in reversed(range(_HEIGHT)):
        cells = (_LEVELS[max(0, min(8, level - 8 * row))] * 2 if level or row else "· " for level in eighths)
        yield plain("  " + "".join(cells), palette.style("breach"))
    yield plain(f"  {days[0]}{last!s:>{2 * len(days) - 10}}", palette.style("muted"))
    yield Text()


def _suggestions(
    waived: Counter[tuple[str, str]], writes: dict[str, tuple[str, ...] | None], palette: Palette
) -> Iterator[Text]:
    for (agent, path), times in waived.most_common(5):
        present = writes.get(agent, ())
        if times < 2 or path in (present or ()):
            continue
        yield plain(
            f"{path} was waived {count(times, 'time')} for {agent}. To allow it, give {agent}:",
            palette.style("warning"),
        )
        line = json.dumps([*(present if present is not None else ["."]), path], ensure_ascii=False)
        yield plain(f"  writes: {line}", palette.style("accent", bold=True))
        yield Text()
