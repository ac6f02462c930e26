"""Starting a program on a terminal of ours, beside the live diff."""

import shutil
import sys
from dataclasses import replace
from typing import NoReturn

from sssf.core.base.errors import UsageError
from sssf.core.base.protocol.requests import Exec, Interactive
from sssf.tui import console
from sssf.tui.cli import common
from sssf.tui.terminal.layout import pane_size


def launch(plain: Exec, headless: bool, as_json: bool, detach: bool) -> NoReturn:
    request = Interactive(**vars(plain), awaits_viewer=not detach)
    if detach:
        common.launch(request, headless, as_json, detach)
    if headless or not common.has_terminal():
        raise UsageError(
            f"{request.command[0]} is to run on a terminal, and there is none. --detach starts it for `sssf attach`, "
            "`sssf exec` supervises a command that needs none, and `sssf watch` guards one that runs elsewhere."
        )
    request = replace(request, size=pane_size(*shutil.get_terminal_size()))
    if not as_json:
        common.launch(request, headless=False, as_json=False)
    sys.exit(_perform_and_print(request))


def _perform_and_print(request: Interactive) -> int:
    from sssf.core.api.host.handle import RunHandle
    from sssf.tui.launching import open_run

    handle = RunHandle.start(request, attended=True)
    status = open_run(handle)
    report = handle.state.report
    console.say_json(report.json() if report else {"run_id": handle.state.run_id})
    return status


def play_demo(scene: str, headless: bool, as_json: bool) -> int:
    from sssf.tui import demo

    attended = not (headless or as_json) and common.has_terminal()
    if scene == "interactive":
        if not attended:
            raise UsageError("this scene needs a terminal. `sssf demo` runs without one.")
        with demo.interactive_demo() as chat:
            return common.perform(chat, headless, as_json, demo.INTERACTIVE_HINT, tied=True)
    with demo.scratch_demo(attended) as workflow:
        status = common.perform(workflow, headless, as_json, demo.HINT, tied=True)
    if attended:
        console.say(demo.NEXT, err=True)
    return status
