"""Opening a changed file in the user's editor, so that the edit counts as theirs."""

import asyncio
import os
import shlex
import subprocess

from textual.app import SuspendNotSupported

from sssf.core.api.changes import Change
from sssf.core.api.runs import RunHandle
from sssf.core.base.protocol.commands import ChangeRef, EditBegan, Order, Refused
from sssf.tui.screens.base import ActionScreen

_TAKES_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak")


async def edit(screen: ActionScreen, handle: RunHandle, change: Change, line: int) -> None:
    editor = os.environ.get("EDITOR") or os.environ.get("VISUAL") or "vi"
    words = [f"+{line}"] if line and os.path.basename(editor.split(" ")[0]) in _TAKES_A_LINE else []
    # The variable is the user's own shell text, as it is for git. The path is only ever an argument.
    command = f"{editor} {shlex.join([*words, change.place])}"
    reply = await asyncio.to_thread(handle.send, EditBegan(ChangeRef.of(change)))
    if isinstance(reply, Refused):
        screen.say(reply.reason, "refusal")
        return
    screen.supervisor.editing = True
    try:
        with screen.app.suspend():
            status = subprocess.call(command, shell=True)
    except SuspendNotSupported:
        status = await asyncio.to_thread(subprocess.call, command, shell=True)
    finally:
        screen.supervisor.editing = False
        reply = await asyncio.to_thread(handle.send, Order.EDIT_ENDED)
    if isinstance(reply, Refused):
        screen.say(reply.reason, "refusal")
    elif status:
        screen.say(f"{editor} exited {status}. Set $EDITOR to your editor.", "warning")
