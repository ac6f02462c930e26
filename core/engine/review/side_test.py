"""Running the config's test beside a phase, which goes on meanwhile."""

import math
import os
import select
import time
from collections.abc import Mapping
from contextlib import suppress

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.change import Author
from sssf.core.base.protocol.events import AgentActed, Noticed
from sssf.core.base.system.process import RunningCommand
from sssf.core.engine.checks import CANNOT_START, note_check
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.review.persons_command import start_for_the_person
from sssf.core.store.state.checkpoints import Moment

_NAME = "test"


class SideTest:
    """A sidecar. A test that is still running when the phase closes is ended, and has no result."""

    def __init__(self, phase: Phase) -> None:
        self._phase = phase
        self._running: RunningCommand | None = None
        self._output = Tail()
        self._echo = Echo(phase.notify)
        self._deadline = math.inf
        phase.attach(self)
        phase.before_verdict.callback(self._stop)

    def start_or_stop(self) -> None:
        phase = self._phase
        if self._running:
            self._stop()
            return
        if not (check := phase.run.config.checks.get(_NAME)):
            raise RefusedError("the config had no test when this run began. Add one, such as `checks: {test: pytest}`.")
        if phase.spec.in_copy:
            raise RefusedError("this phase works in a throwaway copy, and the test would run on the real tree")
        if phase.spec.kind != "agent" and phase.processes.is_running:
            raise RefusedError("wait until this phase's own command has ended")
        phase.real.refresh(everywhere=True)
        phase.checkpoint(Moment.SETTLED)
        self._output = Tail()
        self._deadline = time.monotonic() + (check.timeout_seconds or math.inf)
        self._running = start_for_the_person(phase, check.words, phase.environment)
        phase.notify(AgentActed("command", check.text))
        phase.checks.begin(_NAME)

    def interests(self) -> Mapping[int, int]:
        return dict.fromkeys([*self._running.pipes, self._running.report], select.POLLIN) if self._running else {}

    def due(self) -> float | None:
        return self._deadline if self._running and self._deadline < math.inf else None

    def attend(self, ready: set[int]) -> None:
        if not (running := self._running):
            return
        for descriptor in ready & running.pipes.keys():
            self._read(running, descriptor)
        if running.report in ready:
            self._finish(running.exit_status())
        elif time.monotonic() >= self._deadline:
            self._finish(None)

    def _read(self, running: RunningCommand, descriptor: int) -> None:
        with suppress(BlockingIOError):
            chunk = os.read(descriptor, 1 << 20)
            self._output.add(chunk)
            self._echo(chunk, running.pipes[descriptor] if chunk else running.pipes.pop(descriptor))

    def _end_processes(self) -> None:
        running, self._running = self._running, None
        assert running
        running.tree.end()
        for descriptor in list(running.pipes):
            self._read(running, descriptor)
        running.close()

    def _stop(self) -> None:
        if self._running:
            self._end_processes()
            self._phase.view.expect_writes()
            self._phase.checks.end(_NAME, None, [Author.OTHER])
            self._phase.notify(Noticed("Stopped the test."))

    def _finish(self, status: int | None) -> None:
        phase = self._phase
        check = phase.run.config.checks[_NAME]
        self._end_processes()
        phase.view.expect_writes()
        phase.real.refresh(everywhere=True)
        phase.checks.end(_NAME, None if status in CANNOT_START else status == 0, [Author.OTHER])
        last_line = self._output.text.strip().rpartition("\n")[2][-200:]
        if status not in CANNOT_START:
            note_check(phase, _NAME, check, status, self._output)
        went = "timed out" if status is None else "could not start" if status in CANNOT_START else "failed"
        phase.notify(
            Noticed("The test passed.") if status == 0 else Noticed(f"The test {went}. {last_line}", "warning")
        )
