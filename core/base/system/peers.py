"""Telling a person's process from an agent's, so that an agent cannot decide on its own work."""

import os
import socket
import struct
import sys
from contextlib import suppress

from sssf.core.base.system.lazy_psutil import psutil
from sssf.core.base.system.process import is_supervised
from sssf.core.base.system.sockets import live_folder

# What the agent CLIs set for the commands that they run. Under `watch`, nothing else marks those.
_AGENT_VARIABLES = ("CLAUDECODE", "CODEX_THREAD_ID", "PI_CODING_AGENT")
# From <sys/un.h> on macOS.
_SOL_LOCAL, _LOCAL_PEERPID = 0, 2


def peer_of(connection: socket.socket) -> int:
    """The process at the other end, as the kernel knows it. 0 is one that we cannot see."""
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        pid, _user, _group = struct.unpack("3i", credentials)
        return int(pid)
    return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)


def _live_runs() -> set[int]:
    """The processes of the user's runs. One that is younger than its socket has only inherited the number."""
    found = set()
    for path in live_folder().glob("*.sock"):
        with suppress(ValueError, OSError, psutil.Error):
            process = psutil.Process(int(path.name.partition("-")[0]))
            if process.create_time() <= path.stat().st_mtime + 2:
                found.add(process.pid)
    return found


def is_below_a_run() -> bool:
    """Whether a live run's agent started this very process."""
    return is_supervised(psutil.Process(), _live_runs())


def is_agent(pid: int) -> bool:
    """Whether a live run or an agent CLI started this process. One that cannot be seen counts as an agent's.

    Whatever an agent starts stays below its run's process, even if it detaches.
    """
    if pid == os.getpid():
        return False
    try:
        process = psutil.Process(pid)
        added = process.environ().keys() - os.environ.keys()
        return is_supervised(process, _live_runs()) or not added.isdisjoint(_AGENT_VARIABLES)
    except (psutil.Error, SystemError):
        return True
