"""Opening the app on a real terminal, and leaving that terminal and the run in order however it closes."""

import gc
import os
import signal
import sys
import threading
import time
from contextlib import closing
from typing import TYPE_CHECKING

from textual.events import Callback

from sssf.tui.app import Supervisor
from sssf.tui.cli.common import SIGNALS
from sssf.tui.headless import Headless

if TYPE_CHECKING:
    from sssf.core.api.history import Past
    from sssf.core.config.loading import Config
    from sssf.core.engine.run import Job


def open_run(job: "Job", hint: str) -> int:
    return _run(Supervisor(None, lambda app: app.start(job, hint)))


def open_start(config: "Config") -> int:
    from sssf.tui.screens.start import StartScreen

    return _run(Supervisor(config, lambda app: app.push_screen(StartScreen(config))))


def open_history(past: "Past", query: str) -> int:
    from sssf.tui.screens.history.screen import HistoryScreen

    if past.other:
        # So that a file which is no database gets a plain message, not an empty screen.
        with closing(past.open()):
            pass
    return _run(Supervisor(past.config, lambda app: app.push_screen(HistoryScreen(past, query))))


def open_outbox(config: "Config") -> int:
    from sssf.tui.screens.outbox import OutboxScreen

    return _run(Supervisor(config, lambda app: app.push_screen(OutboxScreen(config))))


def _run(app: Supervisor) -> int:
    if not os.isatty(0):
        # The command has been given the piped stdin, and the keys come from the terminal.
        os.dup2(terminal := os.open("/dev/tty", os.O_RDWR), 0)
        os.close(terminal)
    # A key needs the interpreter many times on its way to the screen, and each time waits for a busy engine to let go.
    sys.setswitchinterval(0.0005)
    # A full collection stops the screen for as long as the tree is large. These make one rare.
    gc.set_threshold(20_000, 10, 50)
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        # Ctrl+C in the user's editor reaches us too, and is not meant for the run.
        if received or (number == signal.SIGINT and app.editing):
            return
        received.append(number)
        if app.session:
            app.session.controls.stop(number)
        threading.Thread(target=_leave, args=(app, number), daemon=True).start()

    for number in SIGNALS:
        signal.signal(number, interrupt)
    try:
        app.run()
    finally:
        if app.session:
            app.session.end()
    if report := app.session and app.session.report:
        Headless().recap(report)
    if error := (app.session and app.session.error) or app.crash:
        raise error
    if report:
        return report.exit_status
    return 128 + received[0] if received else app.return_code or 0


def _leave(app: Supervisor, number: int) -> None:
    """The rollback comes first. With the terminal gone, the app may never finish closing, so it is not waited for."""
    if app.session:
        app.session.end()
    app.post_message(Callback(app.exit))
    time.sleep(0 if number == signal.SIGHUP else 3)
    os._exit(128 + number)
