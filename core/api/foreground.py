"""A run with no process of its own."""

import os
import signal

from sssf.core.api.host.hosting import Host
from sssf.core.base.protocol.commands import CommandReply, Done, Order
from sssf.core.base.protocol.events import Operator
from sssf.core.base.protocol.report import RunReport
from sssf.core.base.protocol.requests import RunRequest
from sssf.core.engine.controls import Controls, Pending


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

    def perform(self, request: RunRequest, observer: Operator) -> RunReport:
        return Host(self.controls, attended=False, observer=observer).perform(request)
