"""The folder that holds each live run's sockets, and reaching a socket there however long its path is."""

import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sssf.core.base.state_home import state_home

# The kernel's limit is 108 bytes on Linux, and 104 on macOS.
_LONGEST_ADDRESS = 100
_BACKLOG = 64


def live_folder() -> Path:
    """It holds only what steers runs, so a fence can hide all of it. It may not exist yet."""
    return state_home() / "live"


@cache
def _own_name() -> str:
    return f"{os.getpid()}-{secrets.token_hex(3)}"


def own_file(suffix: str) -> Path:
    """A path in the live folder, such as that of a socket. It is removed when this process's run has ended."""
    folder = live_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder / f"{_own_name()}.{suffix}"


@contextmanager
def _address(path: Path) -> Iterator[str]:
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    # Not in $TMPDIR, which may be long too.
    with tempfile.TemporaryDirectory(prefix="sssf-", dir="/tmp") as short:
        link = Path(short, "live")
        link.symlink_to(path.parent)
        yield str(link / path.name)


def listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        with _address(path) as address:
            listener.bind(address)
        path.chmod(0o600)
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def connect(path: Path) -> socket.socket:
    """Raises BlockingIOError, and does not wait, if the listener has stopped taking connections."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.setblocking(False)
        with _address(path) as address:
            connection.connect(address)
        connection.setblocking(True)
    except OSError:
        connection.close()
        raise
    return connection
