"""Starting runs, and holding on to them."""

import os
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.protocol.commands import CommandReply, Done, Order
from sssf.core.base.protocol.events import Noticed, Operator, PhaseStarted, RunAborted
from sssf.core.base.protocol.requests import RunRequest
from sssf.core.engine.controls import Controls, Pending

if TYPE_CHECKING:
    from sssf.core.base.protocol.report import RunReport


class Foreground:
    """A run in this very process, which the policy decides. Other terminals can still list, view and stop it."""

    def __init__(self) -> None:
        self.controls = Controls()

    def suspend(self) -> None:
        """Handle Ctrl+Z. The agent is paused for as long as this process stands still and cannot watch it."""

        def stand_still(paused: CommandReply) -> None:
            os.kill(os.getpid(), signal.SIGSTOP)
            if isinstance(paused, Done):
                self.controls.submit(Pending(Order.RESUME, lambda reply: None, None))

        self.controls.submit(Pending(Order.PAUSE, stand_still, None))

    def perform(self, request: RunRequest, observer: Operator) -> "RunReport":
        from sssf.core.api.host.hosting import Host

        return Host(self.controls, attended=False, observer=observer).perform(request)


def start_detached(request: RunRequest, attended: bool, tell: Callable[[Noticed], None]) -> str:
    """Returns the run's id once its snapshot is taken, so that what the user changes next is not part of that."""
    with RunHandle.start(request, attended, pass_stdin=True) as handle:
        try:
            for event in handle.events():
                if isinstance(event, Noticed):
                    tell(event)
                elif isinstance(event, RunAborted):
                    raise event.error
                elif isinstance(event, PhaseStarted):
                    break
        except KeyboardInterrupt:
            # Nobody has been told its id.
            handle.stop()
            raise
        return handle.state.run_id
