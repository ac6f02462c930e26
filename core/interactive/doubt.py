"""Whether an idle agent could be behind a change. When it could, the change is the agent's."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from sssf.core.agents.hook_kits import SOCKET_NAME
from sssf.core.base.system.process import ProcessTree

# The user's own hooks at the end of a turn may still be running, and are soon gone.
_BRIEF = 1.0
_LOOK_OFTEN = 0.03
_LOOK_SELDOM = 0.5
# Every agent animates its screen while it works.
_STILL = 2.0


class Doubt:
    """`last_active` is when the agent last drew, or was last sent a key. Our own hooks report to `hook_folder`."""

    def __init__(
        self, tree: ProcessTree, hook_folder: Path, last_active: Callable[[], float], has_arguments: bool
    ) -> None:
        self._hook_socket = str(hook_folder / SOCKET_NAME)
        self._tree = tree
        self._last_active = last_active
        # An argument may be a prompt. So may any Enter, and if the hooks have failed, nothing says so.
        self._may_be_prompted = has_arguments
        self._helpers: set[psutil.Process] | None = None
        self._leftovers: dict[psutil.Process, str] = {}
        self._turn_ended_at = 0.0

    def submitted(self) -> None:
        self._may_be_prompted = True

    def turn_began(self) -> None:
        if self._helpers is None:
            self._helpers = set(self._tree.members())

    def turn_ended(self) -> None:
        self._may_be_prompted = False
        self._turn_ended_at = time.monotonic()
        self._find_leftovers()

    def _find_leftovers(self) -> None:
        self._leftovers = {}
        for process in sorted(set(self._tree.members()) - (self._helpers or set()), key=lambda each: each.pid):
            with suppress(psutil.Error, OSError):
                is_our_hook = self._hook_socket in " ".join(process.cmdline())
                if not is_our_hook and not self._is_helper(process):
                    self._leftovers[process] = process.name()

    def _is_helper(self, process: psutil.Process) -> bool:
        """Such as a language server. It stays in the CLI's session, as no command does, and listens on a pipe."""
        if os.getsid(process.pid) != self._tree.keeper:
            return False
        return sys.platform != "linux" or os.readlink(f"/proc/{process.pid}/fd/0").startswith(("pipe:", "socket:"))

    @property
    def has_leftovers(self) -> bool:
        """As of the last call of `reason`."""
        return bool(self._leftovers)

    @property
    def is_brief(self) -> bool:
        """Too short, so far, to be worth showing."""
        return time.monotonic() < self._turn_ended_at + _BRIEF

    @property
    def due(self) -> float | None:
        now = time.monotonic()
        if self._leftovers:
            return now + (_LOOK_OFTEN if self.is_brief else _LOOK_SELDOM)
        still_at = self._last_active() + _STILL
        return still_at if self._may_be_prompted and still_at > now else None

    def reason(self, hooks_are_live: bool) -> str:
        """Why a change made now would count as the agent's, or nothing."""
        if self._leftovers and not all(map(_is_alive, self._leftovers)):
            self._find_leftovers()
            # The end of a long command may set off a turn.
            self._may_be_prompted |= not self.is_brief
        if self._leftovers:
            return f"{list(self._leftovers.values())[-1]}, which it started, is still running"
        if self._may_be_prompted and not hooks_are_live:
            return "no hook has said when it works"
        if self._may_be_prompted and time.monotonic() < self._last_active() + _STILL:
            return "it may be at work"
        return ""


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
