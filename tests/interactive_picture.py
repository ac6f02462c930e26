"""The README's first picture, of the demo's interactive scene. `make pictures` renews it."""

import io
import os
import re
import tempfile
from pathlib import Path

from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import TerminalTheme
from window import Window

from sssf.tui.terminal.pane import strip_of
from support import SSSF

PICTURE = Path(__file__).parents[1] / "docs/interactive.svg"
SIZE = (132, 28)
# The agent's pane has the colours of the user's terminal, so the picture needs some.
COLOURS = ["1c2028", "ff7b85", "72d68c", "e8c268", "74aefc", "c99cf5", "6fd3dc", "d8dee9"]
THEME = TerminalTheme((13, 15, 19), (216, 222, 233), [tuple(bytes.fromhex(colour)) for colour in COLOURS])


def take(folder):
    env = {"SSSF_DEMO_PACE": "0.3", "SSSF_CONFIG_DIR": folder}
    with Window([SSSF, "demo", "interactive"], folder, SIZE, env=env) as window:
        window.sees("> add a health endpoint")
        window.press("\r", sees="> make the 404")
        window.sees("An hour of my own work", "idle")
        window.misses("Blocked an edit")
        return window.frame


def draw(frame):
    console = Console(width=SIZE[0], record=True, file=io.StringIO(), color_system="truecolor")
    console.print(Segments(part for row in frame.rows.values() for part in (*strip_of(row), Segment.line())))
    svg = console.export_svg(title="sssf claude --writes src/", theme=THEME)
    # A picture should fetch nothing, and some viewers would drop the spaces between words.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    return svg.replace("<text ", '<text xml:space="preserve" ')


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as nowhere:
        os.environ["SSSF_STATE_DIR"] = nowhere
        PICTURE.write_text(draw(take(nowhere)))
