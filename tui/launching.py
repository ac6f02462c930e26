"""Opening the app on a real terminal, and leaving that terminal in order however it closes."""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.errors import RunLostError
from sssf.core.base.protocol.requests import Interactive
from sssf.tui import console
from sssf.tui.app import Signalled, Supervisor
from sssf.tui.headless import Headless
from sssf.tui.signals import SIGNALS
from sssf.tui.textual_private import paint_sooner

if TYPE_CHECKING:
    from sssf.core.api.history import Past
    from sssf.core.config.loading import Config


def open_run(handle: RunHandle, hint: str = "") -> int:
    return _run(Supervisor(None, lambda app: app.show_run(handle, hint)))


def open_board(root: Path, config_file: Path | None) -> int:
    return _run(Supervisor(None, lambda app: app.open_board(root, config_file)))


def open_history(past: "Past", query: str) -> int:
    from sssf.tui.screens.history.screen import HistoryScreen

    if past.other:
        # So that a file which is no database gets a plain message, not an empty screen.
        with closing(past.open()):
            pass
    return _run(Supervisor(past.config, lambda app: app.push_screen(HistoryScreen(past, query))))


def open_outbox(config: "Config") -> int:
    return _run(Supervisor(config, Supervisor.open_outbox))


def _run(app: Supervisor) -> int:
    if not os.isatty(0):
        # The command has been given the piped stdin, and the keys come from the terminal.
        terminal = os.open("/dev/tty", os.O_RDWR)
        os.dup2(terminal, 0)
        os.close(terminal)
    # A key needs the interpreter many times on its way to the screen, and each time waits for a diff to let go.
    sys.setswitchinterval(0.0005)
    paint_sooner()
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        # Ctrl+C in the user's editor reaches us too, and is not meant for us.
        if received or (number == signal.SIGINT and app.editing):
            return
        received.append(number)
        threading.Thread(target=_leave, args=(app, number), daemon=True).start()

    handlers = {number: signal.signal(number, interrupt) for number in SIGNALS}
    # What has been imported lasts, so no collection need look at it.
    gc.freeze()
    # A key waits for a collection, so the young ones are kept small.
    gc.set_threshold(2000, 1, 4000)
    app.run()
    for number, handler in handlers.items():
        signal.signal(number, handler)
    console.write(app.farewell, err=True)
    status = _part_from(app.handle) if app.handle else 0
    if app.crash:
        raise app.crash
    return 128 + received[0] if received else status or app.return_code or 0


def _part_from(handle: RunHandle) -> int:
    """What stays in the terminal once the app has closed, and the exit status."""
    handle.on_events(None)
    if handle.is_tied:
        handle.stop()
    list(handle.take())
    handle.close()
    state = handle.state
    if state.aborted and state.phases:
        lost = RunLostError(state.aborted.message)
        lost.exit_status = state.aborted.exit_status
        raise lost
    if state.aborted:
        raise state.aborted.error
    if state.report:
        Headless().recap(state.report, names_work=handle.kind == Interactive.__name__)
        return state.report.exit_status
    name = state.run_id or "last"
    console.say(f"sssf: the run goes on. `sssf attach {name}` opens it, and `sssf stop {name}` ends it.", err=True)
    return 0


def _leave(app: Supervisor, number: int) -> None:
    """With the terminal gone, the app may never finish closing, so it is not waited for."""
    app.post_message(Signalled())
    if number != signal.SIGHUP:
        time.sleep(3)
    os._exit(128 + number)
