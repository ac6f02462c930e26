"""Running a phase in this process, with a body that the test writes."""

import os

from sssf.core.config.loading import Config
from sssf.core.engine.controls import Controls
from sssf.core.engine.process_loop import Limits
from sssf.core.engine.run import conduct
from sssf.core.engine.spec import PhaseSpec
from sssf.core.guard.authors.evidence import Cause
from sssf.core.store.state.documents import RunRecord


class Listening:
    attended = False

    def __init__(self):
        self.events = []

    def notify(self, event):
        self.events.append(event)


def spec_of(run, agent="coder", name="p", **settings):
    return PhaseSpec(name=name, boundary=run.config.boundary(run.config.agent(agent)), **settings)


def in_a_run(repo, body, operator=None, run_id="r1"):
    record = RunRecord(id=run_id, workflow="exec", request="a test")
    return conduct(Config.load(repo.root), record, body, operator or Listening(), Controls())


def in_a_phase(repo, body, operator=None, **settings):
    return in_a_run(repo, lambda run: run.phase(spec_of(run, **settings), body), operator)


def shell(phase, script, **limits):
    return phase.execute(["bash", "-c", script], str(phase.run.config.root), os.environ, b"", Limits(**limits))


def write_for_the_agent(phase):
    """From now on, what the test's own process writes counts as the agent's, though no witness hears it."""
    phase.doubt(Cause.NO_WITNESS, "the test writes for the agent")
