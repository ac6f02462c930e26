"""Commands that trace a line or a failure to what made it."""

from contextlib import closing
from typing import TYPE_CHECKING

import click

from sssf.core.base.text import visible
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.wording import AUTHORS, origin_lines

if TYPE_CHECKING:
    from sssf.core.api.history import Row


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


COMMANDS = (blame,)
