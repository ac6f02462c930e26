"""Reaching the terminal of an interactive run."""

import socket
from pathlib import Path

from sssf.core.base.system import sockets


def connect_to_terminal(address: str) -> socket.socket:
    """What is said on it is in `protocol/terminal.py`."""
    return sockets.connect(Path(address))
