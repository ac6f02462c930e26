"""Pictures of the real app: the README's, and the text snapshots that test_looks.py compares with.

Run `make pictures` after changing how a screen looks.
"""

import asyncio
import os
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

from driving import opened, running
from live import started, until

from sssf.core.base.protocol.commands import Approve, refs_of
from sssf.core.base.protocol.requests import AgentChoice, Exec
from sssf.tui import actions
from sssf.tui.demo import scratch_demo

PROJECT = Path(__file__).parent.parent
SIZES = {"80x24": (80, 24), "120x32": (120, 32)}
_VARIES = (
    (r"\d{4}-\d\d-\d\d \d\d:\d\d", "2026-01-01 00:00"),
    (r"\b\d:\d\d\b", "0:00"),
    (r"\b[0-9a-f]{8}(?:[0-9a-f]{2})?\b", "00000000"),
)


async def scenes(size):
    """The demo's screens, each as its text and its SVG."""
    found = {}

    async def take(name, *words):
        await ui.sees(*words)
        await ui.until(lambda: ui.app.screen.background.is_idle)
        await ui.pilot.pause(0.5)
        text = ui.text
        for pattern, fixed in _VARIES:
            text = re.sub(pattern, fixed, text)
        # Scrollbars are drawn in eighths, which depend on Textual's version.
        text = "\n".join(line.rstrip() for line in re.sub("[▁-▇]", " ", text).split("\n"))
        found[name] = text + "\n", ui.app.export_screenshot(title="sssf demo")

    with patch.dict(os.environ, SSSF_DEMO_PACE="0"), scratch_demo(attended=True) as request:
        async with running(request, size) as ui:
            await take("run", "REVIEW", "An hour of my own work", "+6 -1")
            await ui.press("R", sees="Still LOST: 1 other path")
            await ui.press("b", sees="This folder was removed")
            await ui.press("r", sees="restored D ~/Documents")
            await ui.press("h")
            await take("history", "Outcome: restored")
            await ui.press("q", "a")
            await take("summary", "SUCCESS", "committed")
    return found


async def board():
    """The demo's workflow, a task that has finished and one that is at work, each in a worktree."""
    with patch.dict(os.environ, SSSF_DEMO_PACE="0"), scratch_demo(attended=True) as workflow:
        root = Path(workflow.folder)

        def task(script):
            agent = AgentChoice(name="builder")
            return started(Exec(command=("sh", "-c", script), agent=agent, folder=str(root), worktree=True))

        with task("touch src/tax.py") as done:
            until(done, lambda state: state.due)
            done.send(Approve(refs_of(done.state.changes)))
            until(done, lambda state: state.report)
        with started(workflow), task("sed -i s/Welcome/Hello/ src/app.py; sleep 100"):
            async with opened(None, lambda app: app.open_board(root), SIZES["120x32"]) as ui:
                await ui.sees("REVIEW", "TO LAND", "overlaps")
                await ui.press("g", sees="An hour of my own work")
                return ui.app.export_screenshot(title="sssf")


def save_picture(name, svg):
    # A picture should fetch nothing, so it uses the reader's own monospace font.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    # Some viewers would drop the spaces between words.
    (PROJECT / f"docs/{name}.svg").write_text(svg.replace("<text ", '<text xml:space="preserve" '))


def keys_page():
    page = (PROJECT / "docs/keys.md").read_text()
    table = actions.key_table({action.id: action.keys for action in actions.ACTIONS})
    return f"{page.partition('| Keys |')[0]}{table}\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as nowhere:
        os.environ["SSSF_CONFIG_DIR"] = nowhere
        for label, size in SIZES.items():
            for name, (text, svg) in asyncio.run(scenes(size)).items():
                (PROJECT / f"tests/looks/{name}-{label}.txt").write_text(text)
                if label == "120x32" and name != "summary":
                    save_picture(name, svg)
        save_picture("board", asyncio.run(board()))
    (PROJECT / "docs/keys.md").write_text(keys_page())
