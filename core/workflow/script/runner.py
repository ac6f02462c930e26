"""A workflow file runs in a process of its own, so that it can be ended, and all that it prints can be shown."""

import os
import select
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, Self

import psutil

from sssf.core.base.errors import UsageError
from sssf.core.base.protocol import commands
from sssf.core.base.protocol.events import Operator
from sssf.core.base.system.process import ProcessTree, RunningCommand, WitnessSettings
from sssf.core.config.loading import Config
from sssf.core.engine.controls import Controls
from sssf.core.engine.failures import PhaseFailed, Stopped
from sssf.core.engine.output import Echo
from sssf.core.engine.process_loop import exit_problem
from sssf.core.engine.run import RunOver
from sssf.core.workflow.calls import Beginning, Call, Engine, Fields, PhaseError, WorkflowError
from sssf.core.workflow.script.messages import AskGate, AskPerson, CallRefused, Crashed, Fail, Finished, Loaded, Parse

# How often a stop is looked for while the workflow's own code runs.
_GLANCE = 0.1
# How long its `finally` blocks have, once the run is over.
_TIME_TO_UNWIND = 2.0
# How long a command may wait for the next phase, before it is refused.
_PATIENCE = 2.0
_MOST_READS = 64


class ScriptCrashed(PhaseFailed):
    pass


class Script:
    """The run's end of the channel. It is also the judge of the phases that the file asks for."""

    def __init__(
        self, file: Path, config: Config, operator: Operator, controls: Controls, witness: WitnessSettings | None
    ) -> None:
        self._file = file
        self._controls = controls
        self._echo = Echo(operator.notify)
        self._channel, far_end = Pipe()
        # -P keeps the work tree off the import path, and -B keeps bytecode out of it.
        argv = [sys.executable, "-P", "-B", "-u", "-m", "sssf.core.workflow.script.process"]
        argv += [str(file), str(config.place("."))]
        with far_end:
            self._running = RunningCommand(
                ProcessTree.new(), argv, str(config.root), os.environ, far_end.fileno(), witness
            )
        self._is_waiting_for_us = False
        self._pipes = dict(self._running.pipes)
        # Until the run has started there is no pane to print to.
        self._held: list[tuple[bytes, bool]] | None = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._end()

    def load(self) -> tuple[Path, ...]:
        """Run the file's top level. Returns the files that make up the workflow."""
        try:
            loaded: Loaded = self._receive()
        except ScriptCrashed as crash:
            raise UsageError(str(crash)) from None
        except Stopped:
            # The run sees the stop for itself, and reports it as any other.
            return (self._file,)
        return loaded.files

    def serve(self, engine: Engine, beginning: Beginning) -> None:
        try:
            self._show_held()
            self._controls.check()
            self._send(beginning)
            while not isinstance(message := self._receive(between_phases=True), Finished):
                self._send(self._answer(engine, message))
        except ScriptCrashed as crash:
            raise RunOver(str(crash)) from None
        finally:
            self._end()
        if message.failure:
            raise PhaseError(message.failure)

    def _answer(self, engine: Engine, message: Call | Fail | AskPerson) -> object:
        try:
            if isinstance(message, Fail):
                engine.fail(message.reason, message.redo)
            if isinstance(message, AskPerson):
                engine.needs_person(message.reason)
                return None
            return engine.perform(message, self if message.is_for_an_agent else None)
        except WorkflowError as error:
            return CallRefused(str(error))

    def parse(self, reply: Fields) -> Fields | str:
        self._send(Parse(reply))
        parsed: Fields | str = self._receive()
        return parsed

    def complaints(self, gate: int, reply: Fields) -> list[str]:
        self._send(AskGate(gate, reply))
        return list(self._receive())

    def _send(self, message: object) -> None:
        self._is_waiting_for_us = False
        # That the process has gone is found, and explained, by the next read.
        with suppress(ConnectionError):
            self._channel.send(message)

    def _receive(self, between_phases: bool = False) -> Any:
        began = time.monotonic()
        while self._channel.fileno() not in (ready := self._wait([self._channel.fileno(), self._running.report])):
            self._controls.check()
            if self._running.report in ready:
                raise self._gone()
            if between_phases and time.monotonic() > began + _PATIENCE:
                self._refuse_commands()
        try:
            message = self._channel.recv()
        except (EOFError, ConnectionError):
            while self._running.report not in self._wait([self._running.report]):
                self._controls.check()
            raise self._gone() from None
        self._is_waiting_for_us = True
        if isinstance(message, Crashed):
            raise ScriptCrashed(message.text)
        return message

    def _refuse_commands(self) -> None:
        for pending in self._controls.take():
            if pending.answer:
                pending.answer(commands.Refused(f"{self._file.name} is running its own code, between two phases"))

    def _gone(self) -> ScriptCrashed:
        how = exit_problem(self._file.name, self._running.exit_status()) or f"{self._file.name} exited"
        return ScriptCrashed(f"{how} before its workflow had returned")

    def _wait(self, descriptors: list[int]) -> set[int]:
        """Returns those that are ready, having shown all that was printed before."""
        poll = select.poll()
        for descriptor in (*descriptors, *self._pipes):
            poll.register(descriptor, select.POLLIN)
        ready = {descriptor for descriptor, _ in poll.poll(_GLANCE * 1000)}
        for pipe in list(self._pipes):
            self._read(pipe)
        return ready

    def _read(self, pipe: int) -> None:
        is_error = self._pipes[pipe]
        with suppress(BlockingIOError):
            for _ in range(_MOST_READS):
                chunk = os.read(pipe, 1 << 16)
                if self._held is None:
                    self._echo(chunk, is_error)
                elif len(self._held) < _MOST_READS:
                    self._held.append((chunk, is_error))
                if not chunk:
                    del self._pipes[pipe]
                    return

    def _show_held(self) -> None:
        for chunk, is_error in self._held or ():
            self._echo(chunk, is_error)
        self._held = None

    def _end(self) -> None:
        """A closed channel raises NoMoreCalls at the call that the workflow waits in. Its own code is interrupted."""
        if self._channel.closed:
            return
        self._channel.close()
        try:
            for process in () if self._is_waiting_for_us else self._running.tree.members():
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGINT)
            self._show_held()
            deadline = time.monotonic() + _TIME_TO_UNWIND
            while self._running.report not in self._wait([self._running.report]) and time.monotonic() < deadline:
                pass
        finally:
            self._running.end()
