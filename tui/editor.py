"""Opening a changed file in the user's editor, so that the edit counts as theirs."""

import asyncio
import os
import shlex
import subprocess

from textual.app import SuspendNotSupported

from sssf.core.engine.controls import Controls
from sssf.core.guard.change import Change
from sssf.core.protocol.commands import EditBegan, Order
from sssf.tui.screens.base import ActionScreen

_TAKES_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak")


async def edit(screen: ActionScreen, controls: Controls, change: Change, line: int) -> None:
    editor = os.environ.get("EDITOR") or os.environ.get("VISUAL") or "vi"
    words = [f"+{line}"] if line and os.path.basename(editor.split(" ")[0]) in _TAKES_A_LINE else []
    # The variable is the user's own shell text, as it is for git. The path is only ever an argument.
    command = f"{editor} {shlex.join([*words, change.place])}"
    controls.send(began := EditBegan(change))
    try:
        if not await asyncio.to_thread(began.ready.wait, 30):
            return
        screen.supervisor.editing = True
        try:
            with screen.app.suspend():
                status = subprocess.call(command, shell=True)
        except SuspendNotSupported:
            status = await asyncio.to_thread(subprocess.call, command, shell=True)
        if status:
            screen.say(f"{editor} exited {status}. Set $EDITOR to your editor.", "warning")
    finally:
        screen.supervisor.editing = False
        controls.send(Order.EDIT_ENDED)
