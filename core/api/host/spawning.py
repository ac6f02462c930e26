"""Starting a run's own process. It imports little, so that the process can load its code while a client loads more."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import NamedTuple


class WaitingHost(NamedTuple):
    """It waits for a request. If the connection is closed first, it runs nothing."""

    connection: socket.socket
    pid: int


# By their folders.
_ahead: dict[str, WaitingHost] = {}


def spawn_ahead() -> None:
    """Start the process that `spawn_host` is likely to be asked for, with a terminal for our standard input."""
    with suppress(OSError):
        folder = os.getcwd()
        _ahead[folder] = spawn_host(folder)


def dismiss_ahead() -> None:
    while _ahead:
        _ahead.popitem()[1].connection.close()


def spawn_host(folder: str, pass_stdin: bool = False) -> WaitingHost:
    """No terminal can hang up on it."""
    if host := _ahead.pop(folder, None):
        return host
    dismiss_ahead()
    ours, theirs = socket.socketpair()
    with theirs:
        # With -P, a file in the repository cannot stand in for one of our modules.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sssf.core.api.host", str(theirs.fileno())],
            cwd=folder,
            stdin=None if pass_stdin and not os.isatty(0) else subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    threading.Thread(target=process.wait, name="reaper", daemon=True).start()
    return WaitingHost(ours, process.pid)
