"""Plain output. Everything that is printed passes through here, so no path or agent can control the terminal."""

import json
import os
import select
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import click

from sssf.core.base.text import visible, visible_block

STDOUT = 1
STDERR = 2


def put(descriptor: int, data: bytes) -> None:
    """A closed pipe or terminal must not stop a rollback, so a failure to print is passed over."""
    rest = memoryview(data)
    with suppress(OSError):
        while rest:
            try:
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:
                select.select([], [descriptor], [])


def rendered(text: str, descriptor: int, colour: str | None = None) -> bytes:
    shown = visible_block(text)
    if colour and os.isatty(descriptor) and not os.environ.get("NO_COLOR"):
        shown = click.style(shown, fg=colour)
    stream = sys.stderr if descriptor == STDERR else sys.stdout
    return shown.encode(stream.encoding if stream else "utf-8", "backslashreplace")


def write(text: str, err: bool = False, colour: str | None = None) -> None:
    descriptor = STDERR if err else STDOUT
    put(descriptor, rendered(text, descriptor, colour))


def say(text: str = "", err: bool = False, colour: str | None = None) -> None:
    write(text + "\n", err, colour)


def say_json(*objects: Any) -> None:
    write("".join(json.dumps(each) + "\n" for each in objects))


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    cells = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in cells)
    return "".join(f"{indent}{line.rstrip()}\n" for line in lines)


def say_table(rows: Iterable[Sequence[object]], indent: str = "", err: bool = False) -> None:
    write(table(rows, indent), err)
