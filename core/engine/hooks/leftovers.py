"""The processes that an agent's tool calls have left running. Without the witness, any change may be theirs."""

import os
import sys
import time
from contextlib import suppress

from sssf.core.agents.hook_kits import FOLDER_VARIABLE
from sssf.core.base.system.lazy_psutil import psutil
from sssf.core.base.system.process import ProcessTree

# The hooks that run as a call ends are soon gone, so at first the processes are looked at often.
_BRIEF = 1.0
_LOOK_OFTEN = 0.03
_LOOK_SELDOM = 0.5


class Leftovers:
    """Make it before the first tool call: what runs by then serves the CLI. Our own hooks name `hook_socket`."""

    def __init__(self, tree: ProcessTree, hook_socket: str) -> None:
        self._tree = tree
        self._hook_socket = hook_socket
        self._helpers = set(tree.members())
        self._found_at = 0.0
        self._looked_at = 0.0
        # The program that was started last, of those that still run.
        self.name = ""

    def find(self) -> None:
        """Call when the last open tool call has ended."""
        self._found_at = time.monotonic()
        self._look()

    @property
    def due(self) -> float | None:
        rest = _LOOK_OFTEN if self._looked_at < self._found_at + _BRIEF else _LOOK_SELDOM
        return self._looked_at + rest if self.name else None

    def look_if_due(self) -> None:
        if (due := self.due) is not None and due <= time.monotonic():
            self._look()

    def _look(self) -> None:
        self.name = ""
        for process in sorted(set(self._tree.members()) - self._helpers, key=lambda each: each.pid):
            with suppress(psutil.Error, OSError):
                line = " ".join(process.cmdline())
                is_a_hook = self._hook_socket in line or FOLDER_VARIABLE in line
                if not is_a_hook and not self._is_helper(process):
                    self.name = process.name()
        self._looked_at = time.monotonic()

    def _is_helper(self, process: "psutil.Process") -> bool:
        """A helper, like a language server, stays in the CLI's session, as no command does, and listens on a pipe."""
        if os.getsid(process.pid) != self._tree.keeper:
            return False
        return sys.platform != "linux" or os.readlink(f"/proc/{process.pid}/fd/0").startswith(("pipe:", "socket:"))
