"""What outlives a conversation's phases: the process, its hooks, and what is known of its turns."""

import os
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sssf.core.base.errors import EXPECTED, RefusedError
from sssf.core.base.model.command_line import CommandLine
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol.events import DecisionDue
from sssf.core.base.protocol.interactive import ProgramExited, Remark
from sssf.core.base.protocol.requests import CLIS, Exec, Interactive
from sssf.core.base.system.git import isolated as git
from sssf.core.base.system.git.isolated import GitDirs
from sssf.core.base.system.process import Input, RunningCommand, Terminal
from sssf.core.base.text import encode
from sssf.core.config.model import Agent
from sssf.core.engine.confinement import Launch
from sssf.core.engine.context import RunContext
from sssf.core.engine.controls import Controls
from sssf.core.engine.hooks.hooks import Hooks
from sssf.core.engine.hooks.whereabouts import Whereabouts
from sssf.core.engine.notes import about_boundary, about_comments
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, TimedOut, exit_problem
from sssf.core.engine.spec import PhaseSpec
from sssf.core.interactive.record import ConversationRecord
from sssf.core.interactive.turns import TurnKeeper
from sssf.core.terminal.environment import for_our_terminal

if TYPE_CHECKING:
    from sssf.core.terminal.server import TerminalServer

_VIEWER_SECONDS = 5.0
_LAST_LINES = 12


def _await_viewer(terminal: "TerminalServer", controls: Controls) -> None:
    deadline = time.monotonic() + _VIEWER_SECONDS
    while not terminal.greeted.wait(0.05):
        if controls.stopping or time.monotonic() > deadline:
            return


class Program:
    """With no `terminal` it is in print mode, and has the run's own standard streams.

    Once it has ended, `problem` says what was wrong with that, and `status` is a CLI's own exit status.
    """

    def __init__(
        self,
        request: Exec,
        agent: Agent,
        launch: Callable[[Phase], Launch],
        terminal: "TerminalServer | None",
        lifetime: ExitStack,
    ) -> None:
        self.name = request.cli or Path(request.command[0]).name
        self.agent = agent
        self.terminal = terminal
        self.hooks: Hooks | None = None
        self.problem = ""
        self.status = 0
        self._has_been_in_a_phase = False
        # The runs that have yet to be named for the first prompt.
        self.unnamed: list[RunContext] = []
        self._request = request
        self._make_launch = launch
        self._lifetime = lifetime
        # The config's limits are for agents that nobody is talking to.
        self._timeout = request.agent.timeout_seconds or 0
        self._launch: Launch | None = None
        self._running: RunningCommand | None = None
        self._turns: TurnKeeper | None = None
        self._record: ConversationRecord | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self._running and self._running.is_closed)

    @property
    def moved_to(self) -> Path | None:
        return self.hooks.moved_to if self.hooks else None

    def start_before_the_snapshot(self, run: RunContext, spec: PhaseSpec) -> None:
        """A CLI that somebody is waiting for draws its prompt meanwhile. The witness makes its other writes wait."""
        if not (self.terminal and self._draws_first) or spec.in_copy or run.confinement.fences(spec):
            return
        # A work tree's first snapshot can take longer than a CLI gives its own servers to start.
        if not run.workspace.archive.ids():
            return
        try:
            repo = git.locate(str(run.config.root))
        except EXPECTED:
            # The snapshot will say what is wrong.
            return
        self._prepare(run, Launch(self._request.command, self._request.folder, os.environ), spec.boundary, repo)
        self.terminal.hold_output(True)
        self._running = run.witnessing.start_before_the_snapshot(repo, self._with_hooks(), self._stdin())
        if self._running:
            self._lifetime.callback(self._running.end)
            self._show_to_the_viewer(run.controls)

    def follow(self, phase: Phase) -> None:
        """Returns when it has ended, has moved to another work tree, or has had its work so far accepted."""
        if not self._launch:
            repo = None if self.agent.outbox else phase.real.snapshot.repos[""].dirs
            self._prepare(phase.run, self._make_launch(phase), phase.guard.boundary, repo)
        if self.hooks:
            self.hooks.move_to(phase)
        if not self._has_been_in_a_phase:
            self._begin(phase)
        if self._record:
            self._record.move_to(phase)
        if self._turns:
            self._turns.move_to(phase)
            phase.actions.handle(Remark, partial(self._pass_on, phase))
        assert self._running
        limits = Limits(total=0 if self._turns else self._timeout)
        try:
            status = phase.follow(self._running, limits, due=self._between_turns, has_left=lambda: bool(self.moved_to))
        except TimedOut as timeout:
            self.problem = str(timeout)
            return
        if status and self.hooks and self.hooks.do_without_refused_flag(self._output(phase)):
            self._start(phase)
            self.follow(phase)
        elif status is not None:
            self.problem = exit_problem(self.name, status)
            self.status = (128 - status if status < 0 else status) if self._request.cli else 0

    def _prepare(self, run: RunContext, launch: Launch, boundary: Boundary, repo: GitDirs | None) -> None:
        """It is followed into the other work trees of `repo`."""
        request = self._request
        env = {**launch.env, "SSSF_RUN_ID": run.id, "SSSF_PHASE": self.name, "SSSF_ATTEMPT": "1"}
        if self.terminal:
            env = for_our_terminal(env)
        if request.cli:
            hooks = Hooks(
                run.config.root,
                CLIS[request.cli],
                interactive=bool(self.terminal),
                block_edits=self.agent.block_edits is not False,
                introduction=about_boundary(boundary, run.config),
                whereabouts=Whereabouts(run.config.root, repo.common_dir) if repo else None,
                on_prompt=self._name_runs,
            )
            self.hooks = self._lifetime.enter_context(hooks)
            self._record = ConversationRecord(hooks, CLIS[request.cli])
            env |= hooks.env
        self._launch = launch._replace(env=env)

    @property
    def _awaits_viewer(self) -> bool:
        """An agent asks about the terminal's colours and keys once, as it starts, and only a viewer knows them."""
        return isinstance(self._request, Interactive) and self._request.awaits_viewer

    @property
    def _draws_first(self) -> bool:
        """A CLI draws before it does any work, so it can load while its output is held. Any other program waits."""
        return self._awaits_viewer and bool(self._request.cli) and sys.platform == "linux"

    def _begin(self, phase: Phase) -> None:
        if self.hooks and self.terminal:
            if not CommandLine(self._request.command).prompt and self._piped_input() is None:
                self.hooks.awaits_a_prompt()
            self._turns = TurnKeeper(self.hooks, self.terminal, self._timeout)
        if self._running:
            phase.take_over(self._running)
        elif self.terminal and self._draws_first:
            self.terminal.hold_output(True)
            self._start(phase)
            self._show_to_the_viewer(phase.run.controls)
        else:
            if self.terminal and self._awaits_viewer:
                _await_viewer(self.terminal, phase.run.controls)
            self._start(phase)
        self._has_been_in_a_phase = True

    def _show_to_the_viewer(self, controls: Controls) -> None:
        assert self.terminal
        _await_viewer(self.terminal, controls)
        # One that is about to be ended must not get past its first write.
        if not controls.stopping:
            self.terminal.hold_output(False)

    def _with_hooks(self) -> Launch:
        assert self._launch
        return self._launch._replace(argv=self.hooks.argv(self._launch.argv)) if self.hooks else self._launch

    def _start(self, phase: Phase) -> None:
        self._running = phase.start(*self._with_hooks(), self._stdin())
        self._lifetime.callback(self._running.end)

    def _stdin(self) -> Input:
        if self.terminal:
            return Terminal(self.terminal.device, self._piped_input())
        return subprocess.DEVNULL if os.isatty(0) else 0

    def _piped_input(self) -> int | None:
        """A CLI takes what is piped to it for a prompt, and reads the keys from its terminal."""
        is_typed_here = self._request.cli and self._awaits_viewer
        return 0 if is_typed_here and not stat.S_ISCHR(os.fstat(0).st_mode) else None

    def _name_runs(self, prompt: str) -> None:
        while self.unnamed and prompt.strip():
            self.unnamed.pop().name(prompt.strip()[:2000])

    def _between_turns(self) -> DecisionDue | None:
        if not self.terminal:
            return None
        if self.agent.outbox:
            return DecisionDue(f"its writes are queued when {self.name} exits")
        return None if self.hooks and self.hooks.in_turn else DecisionDue()

    def _pass_on(self, phase: Phase, remark: Remark) -> None:
        if self.has_ended:
            raise RefusedError(f"{self.name} has exited")
        phase.notes.tell(about_comments(remark.comments))
        phase.decisions.note("send_back", [comment.path for comment in remark.comments])
        phase.event("log", "comments", {"comments": [vars(comment) for comment in remark.comments]})

    def _output(self, phase: Phase) -> str:
        return self.terminal.contents().strip("\n") if self.terminal else phase.processes.log.text

    def tell_of_its_end(self, phase: Phase) -> None:
        if not self.terminal:
            return
        contents = self._output(phase)
        phase.notify(ProgramExited("\n".join(contents.split("\n")[-_LAST_LINES:])))
        # A CLI shortens the paths on its screen, and its hooks have given them whole.
        if not self.hooks:
            for text in phase.run.confinement.refusals_in(encode(f"{contents}\n")):
                phase.warn(text, "fence_refused")
