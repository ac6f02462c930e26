"""The locks of one state folder. The kernel drops each when its process dies.

The work tree's lock is held by one process alone, or shared. Each sharer also locks a file of its own that names it.
"""

import fcntl
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from sssf.core.base.errors import BusyError
from sssf.core.base.system.lazy_psutil import psutil

_ALONE = "\nalone"


def run_holder(run: str) -> str:
    return f"run {run}"


def _is_a_run(holder: str) -> bool:
    return holder.startswith(run_holder(""))


def _busy(holders: list[str]) -> BusyError:
    who = f"{' and '.join(holders) or 'another sssf'} {'are' if len(holders) > 1 else 'is'}"
    return BusyError(f"{who} using this work tree. Wait, or end {'them' if len(holders) > 1 else 'it'}.")


def _take(folder: Path, lock: IO[str], how: int) -> None:
    try:
        fcntl.flock(lock, how | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.seek(0)
        raise _busy(sharers_of(folder) or list(filter(None, [lock.read()]))) from None


@contextmanager
def holding(folder: Path, holder: str) -> Iterator[None]:
    """The work tree's lock, alone. It is not waited for, and whoever is refused is told the `holder`."""
    with (folder / "lock").open("a+") as lock:
        _take(folder, lock, fcntl.LOCK_EX)
        # A recovery or a clean-up must still start on a full disk.
        with suppress(OSError):
            os.ftruncate(lock.fileno(), 0)
            os.write(lock.fileno(), f"{holder} (process {os.getpid()})".encode())
        yield


@contextmanager
def sharing(folder: Path, holder: str, can_join: Callable[[], bool] = lambda: True) -> Iterator[Callable[[], None]]:
    """The work tree's lock, beside any number of runs and one other holder. `can_join` is asked if any is there.

    Yields a function that keeps further sharers out.
    """
    with ExitStack() as stack:
        with waiting_for(folder / "gate.lock"):
            lock = stack.enter_context((folder / "lock").open("a+"))
            _take(folder, lock, fcntl.LOCK_SH)
            os.ftruncate(lock.fileno(), 0)
            present = _sharers(folder)
            rivals = [each for each in present if each == holder or not (_is_a_run(each) or _is_a_run(holder))]
            if rivals or any(present.values()) or (present and not can_join()):
                raise _busy(rivals or list(present))
            (folder / "sharers").mkdir(exist_ok=True)
            # It gets its name once it is locked, so that nobody takes it for a dead process's.
            draft = folder / "sharer.draft"
            own = stack.enter_context(draft.open("w"))
            fcntl.flock(own, fcntl.LOCK_EX)
            os.write(own.fileno(), holder.encode())
            stack.callback(draft.rename(folder / "sharers" / secrets.token_hex(4)).unlink, missing_ok=True)

        def stay_alone() -> None:
            os.pwrite(own.fileno(), _ALONE.encode(), len(holder.encode()))

        yield stay_alone


def _sharers(folder: Path) -> dict[str, bool]:
    """Each with whether it keeps further sharers out. What a killed process left is cleared away."""
    found = {}
    for path in sorted((folder / "sharers").glob("*")):
        with suppress(OSError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                text = file.read()
                found[text.removesuffix(_ALONE)] = text.endswith(_ALONE)
            else:
                path.unlink()
    return found


def sharers_of(folder: Path) -> list[str]:
    return sorted(_sharers(folder))


@contextmanager
def if_alone(folder: Path, holder: str) -> Iterator[bool]:
    """For a holder of the lock: whether nobody shares it. Whoever comes meanwhile waits."""
    with ExitStack() as stack:
        if sharers_of(folder):
            stack.enter_context(waiting_for(folder / "gate.lock"))
        yield set(sharers_of(folder)) <= {holder}


def holders_of(folder: Path) -> list[str]:
    """Such as "run 1a2b". Asking never takes the lock."""
    lock = folder / "lock"
    with suppress(OSError, psutil.Error):
        if named := re.fullmatch(r"(.*) \(process (\d+)\)", lock.read_text()):
            files = psutil.Process(int(named[2])).open_files()
            return [named[1]] if any(file.path == str(lock) for file in files) else []
    return sharers_of(folder)


@contextmanager
def waiting_for(lock_file: Path) -> Iterator[None]:
    """A short lock that is waited for."""
    with lock_file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
