"""Starting runs, and holding on to them."""

from typing import TYPE_CHECKING

from sssf.core.host.handle import RunHandle
from sssf.core.protocol.events import Operator
from sssf.core.protocol.requests import RunRequest

if TYPE_CHECKING:
    from sssf.core.protocol.report import RunReport

__all__ = ["Foreground", "RunHandle", "start_detached"]


class Foreground:
    """A run in this very process, which the policy decides. Other terminals can still list, view and stop it."""

    def __init__(self) -> None:
        from sssf.core.engine.controls import Controls

        self.controls: Controls = Controls()

    def perform(self, request: RunRequest, witness: Operator) -> "RunReport":
        from sssf.core.host.hosting import Host

        return Host(self.controls, attended=False, witness=witness).perform(request)


def start_detached(request: RunRequest, attended: bool) -> str:
    """Returns the run's id once its snapshot is taken, so that what the user changes next is not part of that."""
    with RunHandle.start(request, attended, pass_stdin=True) as handle:
        for _ in handle.events():
            if handle.state.aborted:
                raise handle.state.aborted.error
            if handle.state.phases:
                break
        return handle.state.run_id
