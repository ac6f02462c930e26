"""The locks of one state folder. The kernel drops each when its process dies."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sssf.core.base.errors import BusyError


@contextmanager
def holding(folder: Path, holder: str) -> Iterator[None]:
    """The work tree's lock, which is not waited for. Whoever is refused is told the `holder`."""
    with (folder / "lock").open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise BusyError(f"{lock.read() or 'another sssf'} is using this work tree. Wait, or end it.") from None
        # A recovery or a clean-up must still start on a full disk.
        with suppress(OSError):
            os.ftruncate(lock.fileno(), 0)
            os.write(lock.fileno(), f"{holder} (process {os.getpid()})".encode())
        yield


def holder_of(folder: Path) -> str:
    """Such as "run 1a2b", or nothing if the process that last took the lock has let it go. Asking never takes it."""
    import psutil

    lock = folder / "lock"
    with suppress(OSError, psutil.Error):
        if named := re.fullmatch(r"(.*) \(process (\d+)\)", lock.read_text()):
            files = psutil.Process(int(named[2])).open_files()
            return named[1] if any(file.path == str(lock) for file in files) else ""
    return ""


@contextmanager
def waiting_for(lock_file: Path) -> Iterator[None]:
    """A short lock that is waited for."""
    with lock_file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
