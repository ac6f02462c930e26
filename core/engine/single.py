"""Runs of one kind of phase: `exec`, which supervises a command, and `watch`, which has no command of its own."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from sssf.core.base.errors import UsageError
from sssf.core.base.protocol.events import DecisionDue
from sssf.core.base.protocol.report import Status
from sssf.core.base.system.process import cannot_run
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine import scratch_copy
from sssf.core.engine.failures import Stopped
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, TimedOut, exit_problem
from sssf.core.engine.run import ActiveRun, Job, RunOver, conduct, run_id_from
from sssf.core.engine.spec import PhaseSpec
from sssf.core.engine.terminal_hint import terminal_hint
from sssf.core.store.state.documents import RunRecord


def exec_job(
    config: Config,
    agent: Agent,
    command: Sequence[str],
    folder: Path,
    stdin: bytes | int = b"",
    open_copy: scratch_copy.OpenCopy | None = None,
) -> Job:
    if problem := cannot_run(command[0], folder):
        raise UsageError(problem)

    def supervise(phase: Phase) -> None:
        argv, cwd, env = scratch_copy.launch_of(phase, command, folder, open_copy)
        env = {**env, "SSSF_RUN_ID": phase.run.id, "SSSF_PHASE": "exec", "SSSF_ATTEMPT": "1"}
        limits = Limits(agent.timeout_seconds or 0, agent.idle_timeout_seconds or 0)
        try:
            status = phase.execute(argv, cwd, env, stdin, limits)
            problem = exit_problem(Path(argv[0]).name, status)
            if hint := terminal_hint(command, status, bytes(phase.processes.log.data)):
                phase.warn(hint)
        except TimedOut as timeout:
            problem = str(timeout)
        phase.conclude(DecisionDue(problem))

    def body(run: ActiveRun) -> None:
        boundary = config.boundary(agent)
        spec = PhaseSpec(
            name="exec",
            boundary=scratch_copy.read_only(boundary) if agent.outbox else boundary,
            description=run.record.request,
            on_breach=agent.on_breach,
            in_copy=agent.outbox,
        )
        run.phase(spec, supervise)

    return partial(conduct, config, RunRecord(run_id_from(config.run_id), "exec", shlex.join(command)), body)


def watch_job(config: Config, agent: Agent) -> Job:
    def body(run: ActiveRun) -> None:
        """Each decision starts a new baseline, until the operator leaves."""
        try:
            while True:
                name = f"watch_{len(run.report.phases) + 1}"
                spec = PhaseSpec(name=name, boundary=config.boundary(agent), watching=True)
                with suppress(RunOver):
                    run.phase(spec, lambda phase: phase.conclude(DecisionDue()))
        except Stopped:
            if run.controls.signal or not run.report.phases:
                raise
            if run.report.phases[-1].status is not Status.SUCCESS:
                raise RunOver from None

    record = RunRecord(run_id_from(), "watch", "an agent in another terminal", witness=False)
    return partial(conduct, config, record, body)
