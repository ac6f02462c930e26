"""Plain output. Everything that is printed passes through here, so no path or agent can control the terminal."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import click

from sssf.core.text import visible, visible_block


def write(text: str, err: bool = False, colour: str | None = None) -> None:
    """A closed pipe or terminal must not stop a rollback, so a failure to print is passed over."""
    stream = sys.stderr if err else sys.stdout
    shown = visible_block(text)
    with suppress(OSError, ValueError, AttributeError):
        if colour and stream.isatty() and not os.environ.get("NO_COLOR"):
            shown = click.style(shown, fg=colour)
        data = memoryview(shown.encode(stream.encoding, "backslashreplace"))
        while data:
            data = data[os.write(stream.fileno(), data) :]


def say(text: str = "", err: bool = False, colour: str | None = None) -> None:
    write(text + "\n", err, colour)


def say_json(*objects: Any) -> None:
    write("".join(json.dumps(each) + "\n" for each in objects))


def say_table(rows: Iterable[Sequence[object]], indent: str = "", err: bool = False) -> None:
    cells = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in cells)
    write("".join(f"{indent}{line.rstrip()}\n" for line in lines), err)
