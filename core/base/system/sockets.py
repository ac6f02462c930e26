"""The folder that holds each live run's sockets, and reaching a socket there however long its path is."""

import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from sssf.core.base.state_home import state_home

# The kernel's limit is 108 bytes on Linux, and 104 on macOS.
_LONGEST_ADDRESS = 100
_BACKLOG = 64
_PREFIX = "sssf-"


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
def temporary_folder(within: Path | None = None) -> Iterator[Path]:
    """For a socket that the agent must reach. A link in the live folder leads to it, in case this process is killed."""
    folder = Path(tempfile.mkdtemp(prefix=f"{_PREFIX}{_own_name()}-", dir=within))
    link = live_folder() / f"{_own_name()}.{folder.name[-8:]}"
    try:
        with suppress(OSError):
            own_file(link.suffix[1:]).symlink_to(folder)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            link.unlink()


def remove_own_file(path: Path) -> None:
    """Remove what a run had in the live folder, with its temporary folder if this is the link to one."""
    if path.is_symlink() and (folder := path.readlink()).name.startswith(f"{_PREFIX}{path.stem}-"):
        shutil.rmtree(folder, ignore_errors=True)
    path.unlink()


@contextmanager
def _address(path: Path) -> Iterator[str]:
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    # Not in $TMPDIR, which may be long too.
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir="/tmp") as short:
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
