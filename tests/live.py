"""Runs in processes of their own, held through the API as the app holds them."""

from contextlib import contextmanager

from sssf.core.api import live
from sssf.core.api.host.handle import RunHandle
from sssf.core.base.protocol.requests import AgentChoice, Exec
from support import wait_for


def until(handle, condition):
    """`condition` is given the run's state."""

    def holds():
        list(handle.take())
        assert not handle.state.aborted or condition(handle.state), handle.state.aborted
        return condition(handle.state)

    return wait_for(holds)


def paths(state):
    return [change.path for change in state.changes]


@contextmanager
def started(request):
    with RunHandle.start(request, attended=True) as handle:
        until(handle, lambda state: state.phases)
        try:
            yield handle
        finally:
            handle.stop()


def executing(repo, script, agent="coder", **settings):
    choice = AgentChoice(name=agent, **settings)
    return started(Exec(command=("bash", "-c", script), agent=choice, folder=str(repo.root)))


def attached(repo):
    return RunHandle.attach(live.runs_at(repo.root)[0].card)
