"""Files that some process outside the run has open for writing."""

import os
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_IWUSR

from sssf.core.base.system.lazy_psutil import psutil
from sssf.core.base.system.own_files import read_start
from sssf.core.base.text import decode

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_ENDINGS = ("-wal", "-shm", "-journal")
# The first bytes of a write-ahead log, and of a rollback journal.
_SQLITE_LOG_STARTS = (b"\x37\x7f\x06", b"\xd9\xd5\x05\xf9")
# The log's index starts with its version. That is zero until it is built, and so is a journal's start while idle.
_SQLITE_SIDE_STARTS = (*_SQLITE_LOG_STARTS, (3007000).to_bytes(4, sys.byteorder), b"\0")
_LSOF_PATIENCE = 10


def database_of(path: str) -> str:
    """The SQLite file that this one would serve, by its name alone, or else the path itself."""
    return path.rpartition("-")[0] if path.endswith(_SQLITE_ENDINGS) else path


def with_companions(path: str) -> list[str]:
    """A SQLite file and those that serve it are one thing. Any file may turn out to be one."""
    database = database_of(path)
    return [database, *(database + ending for ending in _SQLITE_ENDINGS)]


def is_database(place: str) -> bool:
    with suppress(OSError):
        return read_start(place, len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def is_side_file(path: str, content_at: str) -> bool:
    """Whether it serves a SQLite file. A diary may be called `work-journal` too, so its content counts."""
    if database_of(path) == path:
        return False
    with suppress(OSError):
        return starts_as_side_file(read_start(content_at, 4))
    return True


def starts_as_side_file(content: bytes) -> bool:
    return (content or b"\0").startswith(_SQLITE_SIDE_STARTS)


def served_by(place: str) -> str:
    """The database that this file serves, if one is there, or else the file itself."""
    return database_of(place) if is_side_file(place, place) and os.path.exists(database_of(place)) else place


def is_log(place: str) -> bool:
    """The index is rebuilt from the log, and an empty log says nothing, so only these two kinds matter."""
    with suppress(OSError):
        return read_start(place, 4).startswith(_SQLITE_LOG_STARTS)
    return False


def database_server_in(root: str) -> str:
    """The name of an outside process that runs in this folder, listens on a port and has SQLite loaded, if any.

    Django, Flask and PHP open their database for each request, so they are seldom caught with it open.
    """
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):
            if process.pid == os.getpid() or not f"{process.cwd()}/".startswith(f"{root}/"):
                continue
            listens = any(each.status == psutil.CONN_LISTEN for each in process.net_connections("tcp"))
            if listens and _may_use_sqlite(process.pid) and (name := _name_if_outside(process.pid)):
                return name
    return ""


def _may_use_sqlite(pid: int) -> bool:
    """Only Linux says which libraries another process has loaded."""
    return sys.platform != "linux" or b"sqlite" in Path(f"/proc/{pid}/maps").read_bytes()


def writers_below(root: str) -> dict[str, str]:
    """The name of a writer for each such file in a folder, by its path within it. Other users' are not seen."""
    prefix = os.path.join(root, "")
    opened = _from_proc(prefix) if sys.platform == "linux" else _from_lsof(prefix)
    names: dict[int, str] = {}
    found = {}
    for pid, place in opened:
        if pid not in names:
            names[pid] = _name_if_outside(pid)
        if names[pid]:
            found[place.removeprefix(prefix)] = names[pid]
    return found


def writers(places: Collection[str]) -> dict[str, str]:
    """Find who is writing these absolute paths. A writer of any part of a SQLite database has all of it."""
    if not places:
        return {}
    root = os.path.commonpath([os.path.dirname(place) for place in places])
    in_use = {served_by(os.path.join(root, path)): name for path, name in writers_below(root).items()}
    return {place: in_use[served_by(place)] for place in places if served_by(place) in in_use}


def _from_proc(prefix: str) -> list[tuple[int, str]]:
    """psutil would stat every open file on the machine, which is slow, and hangs on a dead mount."""
    found: list[tuple[int, str]] = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            folder = os.open(f"/proc/{pid}/fd", os.O_RDONLY)
        except OSError:
            continue
        with suppress(OSError):
            found += ((int(pid), place) for place in _open_for_writing(folder, prefix) if os.path.lexists(place))
        os.close(folder)
    return found


def _open_for_writing(descriptors: int, prefix: str) -> Iterator[str]:
    """`descriptors` is a process's folder of them. Each link's own mode says how the file was opened."""
    for number in os.listdir(descriptors):
        try:
            place = os.readlink(number, dir_fd=descriptors)
            if place.startswith(prefix) and os.lstat(number, dir_fd=descriptors).st_mode & S_IWUSR:
                yield place
        except PermissionError:
            # That holds for all of this process's descriptors.
            return
        except OSError:
            continue


def _from_lsof(prefix: str) -> Iterator[tuple[int, str]]:
    """On macOS, psutil cannot tell a reader from a writer."""
    command = ["lsof", "-nPw", "-F", "pan0", "-a", "-u", str(os.getuid()), "-d", "0-65535"]
    try:
        listing = subprocess.run(command, capture_output=True, timeout=_LSOF_PATIENCE, start_new_session=True).stdout
    except (OSError, subprocess.TimeoutExpired):
        return
    pid = 0
    for record in decode(listing).split("\0\n"):
        fields = {field[0]: field[1:] for field in record.split("\0") if field}
        pid = int(fields.get("p", pid))
        if fields.get("a") in ("w", "u") and fields.get("n", "").startswith(prefix):
            yield pid, fields["n"]


def _name_if_outside(pid: int) -> str:
    """Our own process counts as outside: its output may have been sent to a file in the tree."""
    if pid == os.getpid():
        return "sssf"
    from sssf.core.base.system.process import is_supervised

    try:
        process = psutil.Process(pid)
        return "" if is_supervised(process, [os.getpid()]) else process.name()
    except (psutil.Error, OSError):
        return ""
