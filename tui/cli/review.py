"""Commands that trace a line or a failure to what made it."""

import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sssf.core.base.text import visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.cli.checkpoints import timeline_of
from sssf.tui.wording import AUTHORS, origin_lines

if TYPE_CHECKING:
    from sssf.core.api.history import Row

_LAST_LINES = 15
_MOST_NAMED = 10


@click.command()
@click.argument("path")
@common.json_option
def blame(path: str, as_json: bool) -> None:
    """Say which run, prompt, tool call and program wrote each line of a file."""
    from sssf.core.api.blame import blame
    from sssf.core.api.history import Past
    from sssf.core.api.paths import path_in

    root = common.root()
    with closing(Past(root).open()) as history:
        rows = blame(root, history, path_in(root, path))
    if as_json:
        console.say_json(*rows)
    else:
        _say_blame(rows)


def _say_blame(rows: list["Row"]) -> None:
    """Each line has its run and a number, under which the prompt, the call and the program are listed at the end."""
    notes: dict[tuple[str, ...], int] = {}
    marks = []
    for row in rows:
        if "run_id" in row:
            heading = ", ".join(filter(None, (f"run {row['run_id']}", row["model"], AUTHORS[row["author"]])))
            number = notes.setdefault((heading, *origin_lines(row)), len(notes) + 1)
            marks.append(f"{row['run_id']} [{number}]")
        else:
            marks.append("-")
    width = max(map(len, marks), default=0)
    digits = len(str(len(rows)))
    lines = [f"{mark:{width}}  {row['line']:{digits}}  {row['text']}" for mark, row in zip(marks, rows, strict=True)]
    for (heading, *details), number in notes.items():
        lines += ["", f"[{number}] {heading}", *(f"    {visible(detail)}" for detail in details)]
    console.write("".join(f"{line}\n" for line in lines))
    if not notes:
        console.say("No run on record wrote any of these lines.", err=True)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--timeout", type=click.FloatRange(0, 1e9), default=600, metavar="S", help="A try fails after S seconds.")
@common.json_option
@click.argument("command", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
def bisect(run_id: str, timeout: float, as_json: bool, command: tuple[str, ...]) -> None:
    """Find the first checkpoint of a run at which a command fails. It runs in a copy, so your files are left alone."""
    from sssf.core.api.bisecting import bisect

    # So that the copy and the command's processes go with us.
    for number in common.SIGNALS:
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    folder = Path(common.repository_path(common.root(), "."))
    found = bisect(timeline_of(run_id), command, folder, timeout, lambda text: console.say(visible(text), err=True))
    if as_json:
        console.say_json(found)
    else:
        _say_found(found)
    sys.exit(1 if found["checkpoint"] in (None, "1") else 0)


def _say_found(found: "Row") -> None:
    run, number = found["run_id"], found["checkpoint"]
    if not number:
        console.say(f"It passes at the end of run {run}, so there is nothing to find.")
        return
    for line in found["output"].splitlines()[-_LAST_LINES:]:
        console.say(f"  | {line}")
    if number == "1":
        console.say(f"It fails already at the start of run {run}.")
        return
    after = f", after the call at {found['call']}" if found["call"] not in (None, number) else ""
    console.say(f"It first fails at checkpoint {number} of run {run}{after}.")
    paths = ", ".join(found["paths"][:_MOST_NAMED]) + (" and more" if found["paths"][_MOST_NAMED:] else "")
    whose = f" ({AUTHORS[found['author']]})" if found["author"] != "agent" else ""
    for line in (f"changed:   {paths}{whose}", *origin_lines(found)):
        console.say(f"    {visible(line)}")
    if found["untested"]:
        console.say(f"It may have begun earlier, since {', '.join(found['untested'])} could not be tested.")
    console.say(f"`sssf diff {run} --from {int(number) - 1} --to {number} --all` shows that change.")
    if found["call"]:
        console.say(f"`sssf restore {run} --call {found['call']}` takes it back, and keeps the later work.")


COMMANDS = (blame, bisect)
