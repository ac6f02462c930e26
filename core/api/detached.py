"""Starting a run that goes on with no terminal."""

from collections.abc import Callable

from sssf.core.api.host.handle import RunHandle
from sssf.core.base.protocol.events import Noticed, PhaseStarted, RunAborted
from sssf.core.base.protocol.requests import RunRequest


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
