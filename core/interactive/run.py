"""An interactive run: one program on a terminal of ours, which lives through a phase for each acceptance."""

import shlex
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.base.protocol.events import DecisionDue
from sssf.core.base.protocol.interactive import ProgramExited, Remark, TerminalOpened
from sssf.core.base.protocol.requests import CLIS, Interactive
from sssf.core.base.system.process import RunningCommand, Terminal, cannot_run
from sssf.core.base.system.sockets import own_file
from sssf.core.base.text import encode
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine import scratch_copy
from sssf.core.engine.confinement import Launch
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.hooks.hooks import Hooks
from sssf.core.engine.notes import about_boundary, about_comments
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, TimedOut, exit_problem
from sssf.core.engine.run import Job, Run, conduct, run_id_from
from sssf.core.engine.scratch_copy import OpenCopy
from sssf.core.engine.spec import PhaseSpec
from sssf.core.interactive.record import ConversationRecord
from sssf.core.interactive.turns import TurnKeeper
from sssf.core.store.state.documents import RunRecord
from sssf.core.terminal.environment import for_our_terminal

if TYPE_CHECKING:
    from sssf.core.terminal.server import TerminalServer

_VIEWER_SECONDS = 5.0
_LAST_LINES = 12
_NO_EMULATOR = (
    "the terminal emulator, pyghostty, is not installed or does not run here ({}). "
    "Start the agent in one terminal, and `sssf watch` in another."
)


def interactive_job(
    config: Config, agent: Agent, request: Interactive, folder: Path, open_copy: OpenCopy | None
) -> Job:
    if problem := cannot_run(request.command[0], folder):
        raise UsageError(problem)
    try:
        from sssf.core.terminal.server import TerminalServer
    except (ImportError, OSError) as error:
        raise UsageError(_NO_EMULATOR.format(error)) from error

    launch = partial(scratch_copy.launch_of, command=request.command, folder=folder, open_copy=open_copy)

    def body(run: Run) -> None:
        with closing(TerminalServer(own_file("tty"))) as terminal, ExitStack() as lifetime:
            program = _Program(request, _with_interactive_defaults(config, agent, request), launch, terminal, lifetime)
            run.operator.notify(TerminalOpened(program.name, str(terminal.address)))
            while run.phase(program.next_spec(run), program.supervise).result:
                pass

    record = RunRecord(
        id=run_id_from(config.run_id), workflow=request.cli or "exec", request=shlex.join(request.command)
    )
    return partial(conduct, config, record, body)


def _with_interactive_defaults(config: Config, agent: Agent, request: Interactive) -> Agent:
    """Asking for a commit is an everyday thing, so it is allowed unless somebody has said otherwise."""
    is_said = request.agent.may_commit is not None or "may_commit" in config.settings.defaults.model_fields_set
    return agent if request.agent.name or is_said else agent.model_copy(update={"may_commit": True})


class _Program:
    """What outlives a phase: the process, its hooks, and what is known of its turns."""

    def __init__(
        self,
        request: Interactive,
        agent: Agent,
        launch: Callable[[Phase], Launch],
        terminal: "TerminalServer",
        lifetime: ExitStack,
    ) -> None:
        self.name = request.cli or Path(request.command[0]).name
        self._request = request
        self._agent = agent
        self._launch = launch
        self._terminal = terminal
        self._lifetime = lifetime
        # The config's limits are for agents that nobody is talking to.
        self._timeout = request.agent.timeout_seconds or 0
        self._running: RunningCommand | None = None
        self._hooks: Hooks | None = None
        self._turns: TurnKeeper | None = None
        self._record: ConversationRecord | None = None

    def next_spec(self, run: Run) -> PhaseSpec:
        agent = self._agent
        boundary = run.config.boundary(agent)
        number = len(run.report.phases) + 1
        return PhaseSpec(
            name=self.name if number == 1 else f"{self.name}_{number}",
            boundary=scratch_copy.read_only(boundary) if agent.outbox else boundary,
            description=run.record.request,
            on_breach=agent.on_breach,
            in_copy=agent.outbox,
            continues=self._running is not None,
        )

    def supervise(self, phase: Phase) -> bool:
        """Returns whether the work so far was accepted with the program still alive."""
        if self._hooks:
            self._hooks.move_to(phase)
        running = self._running or self._start(phase)
        if self._record:
            self._record.move_to(phase)
        if self._turns:
            self._turns.move_to(phase)
            phase.actions.handle(Remark, partial(self._pass_on, phase))
        problem = self._follow(phase, running)
        if problem is not None:
            self._conclude(phase, problem)
        return problem is None

    def _start(self, phase: Phase) -> RunningCommand:
        request, agent, terminal = self._request, self._agent, self._terminal
        argv, cwd, env = self._launch(phase)
        env = for_our_terminal(env) | {"SSSF_RUN_ID": phase.run.id, "SSSF_PHASE": self.name, "SSSF_ATTEMPT": "1"}
        if request.cli:
            hooks = Hooks(
                phase,
                CLIS[request.cli],
                interactive=True,
                block_edits=agent.block_edits is not False,
                introduction=about_boundary(phase.guard.boundary, phase.run.config),
            )
            self._hooks = self._lifetime.enter_context(hooks)
            self._record = ConversationRecord(hooks, CLIS[request.cli])
            argv = hooks.argv(argv)
            env |= hooks.env
        # An agent asks about the terminal's colours and keys once, as it starts.
        if request.awaits_viewer:
            terminal.greeted.wait(_VIEWER_SECONDS)
        self._running = running = phase.start(argv, cwd, env, Terminal(terminal.device))
        self._lifetime.callback(running.end)
        if self._hooks:
            if len(request.command) == 1:
                self._hooks.awaits_a_prompt()
            self._turns = TurnKeeper(self._hooks, terminal, self._timeout)
        return running

    def _follow(self, phase: Phase, running: RunningCommand) -> str | None:
        """Returns what was wrong with its exit, or None if it lives on."""
        limits = Limits(total=0 if self._hooks else self._timeout)
        try:
            status = phase.follow(running, limits, due=self._between_turns)
        except TimedOut as timeout:
            return str(timeout)
        return None if status is None else exit_problem(self.name, status)

    def _between_turns(self) -> DecisionDue | None:
        if self._agent.outbox:
            return DecisionDue(f"its writes are queued when {self.name} exits")
        return None if self._hooks and self._hooks.in_turn else DecisionDue()

    def _pass_on(self, phase: Phase, remark: Remark) -> None:
        if not phase.processes.is_running:
            raise RefusedError(f"{self.name} has exited")
        phase.notes.tell(about_comments(remark.comments))
        phase.decisions.note("send_back", [comment.path for comment in remark.comments])
        phase.event("log", "comments", {"comments": [vars(comment) for comment in remark.comments]})

    def _conclude(self, phase: Phase, problem: str) -> None:
        contents = self._terminal.contents().strip("\n")
        phase.notify(ProgramExited("\n".join(contents.split("\n")[-_LAST_LINES:])))
        # A CLI shortens the paths on its screen, and its hooks have given them whole.
        if not self._hooks:
            for text in phase.run.confinement.refusals_in(encode(f"{contents}\n")):
                phase.warn(text, "fence_refused")
        phase.after_process()
        if any(change.outcome is None and (change.lost or not change.is_incidental) for change in phase.view.changes):
            phase.conclude(DecisionDue(problem))
        elif problem:
            raise PhaseFailed(problem)
