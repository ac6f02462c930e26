"""A conversation: one program that lives through a phase for each acceptance, on our terminal or in print mode."""

import shlex
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from sssf.core.base.errors import UsageError
from sssf.core.base.model.command_line import CommandLine
from sssf.core.base.protocol.interactive import TerminalOpened
from sssf.core.base.protocol.requests import Exec, Interactive
from sssf.core.base.system.process import cannot_run
from sssf.core.base.system.sockets import own_file
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine import scratch_copy
from sssf.core.engine.run import ActiveRun, Job, conduct, run_id_from
from sssf.core.engine.scratch_copy import OpenCopy
from sssf.core.interactive.program import Program
from sssf.core.interactive.supervision import Supervision
from sssf.core.store.state.documents import RunRecord

_NO_EMULATOR = (
    "the terminal emulator, pyghostty, is not installed or does not run here ({}). "
    "Start the agent in one terminal, and `sssf watch` in another."
)


def interactive_job(config: Config, agent: Agent, request: Exec, folder: Path, open_copy: OpenCopy | None) -> Job:
    if problem := cannot_run(request.command[0], folder):
        raise UsageError(problem)
    size = request.size if isinstance(request, Interactive) else None
    if size:
        try:
            from sssf.core.terminal.server import TerminalServer
        except (ImportError, OSError) as error:
            raise UsageError(_NO_EMULATOR.format(error)) from error

    launch = partial(scratch_copy.launch_of, command=request.command, folder=folder, open_copy=open_copy)
    agent = _with_interactive_defaults(config, agent, request)

    def body(run: ActiveRun) -> None:
        with ExitStack() as lifetime:
            terminal = lifetime.enter_context(closing(TerminalServer(own_file("tty"), size))) if size else None
            program = Program(request, agent, launch, terminal, lifetime)
            if terminal:
                run.operator.notify(TerminalOpened(program.name, str(terminal.address)))
            boundary = config.boundary(agent)
            Supervision(run, program, scratch_copy.read_only(boundary) if agent.outbox else boundary).carry_out()

    record = RunRecord(run_id_from(config.run_id), request.cli or "exec", shlex.join(request.command))
    if request.cli:
        record.title = CommandLine(request.command).prompt or f"A conversation with {request.cli}"
    return partial(conduct, config, record, body)


def _with_interactive_defaults(config: Config, agent: Agent, request: Exec) -> Agent:
    """Asking for a commit is an everyday thing, so it is allowed unless somebody has said otherwise."""
    is_said = request.agent.may_commit is not None or "may_commit" in config.settings.defaults.given
    return agent if request.agent.name or is_said else agent.changed(may_commit=True)
