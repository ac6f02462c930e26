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

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.command_line import CommandLine
from sssf.core.base.protocol.events import DecisionDue
from sssf.core.base.protocol.interactive import ProgramExited, Remark
from sssf.core.base.protocol.requests import CLIS, Exec, Interactive
from sssf.core.base.system.process import Input, RunningCommand, Terminal
from sssf.core.base.text import encode
from sssf.core.config.model import Agent
from sssf.core.engine.confinement import Launch
from sssf.core.engine.context import RunContext
from sssf.core.engine.hooks.hooks import Hooks
from sssf.core.engine.hooks.whereabouts import Whereabouts
from sssf.core.engine.notes import about_boundary, about_comments
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, TimedOut, exit_problem
from sssf.core.interactive.record import ConversationRecord
from sssf.core.interactive.turns import TurnKeeper
from sssf.core.terminal.environment import for_our_terminal

if TYPE_CHECKING:
    from sssf.core.terminal.server import TerminalServer

_VIEWER_SECONDS = 5.0
_LAST_LINES = 12


def _await_viewer(terminal: "TerminalServer", phase: Phase) -> None:
    deadline = time.monotonic() + _VIEWER_SECONDS
    while not terminal.greeted.wait(0.05):
        if phase.run.controls.stopping or time.monotonic() > deadline:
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
        # The runs that have yet to be named for the first prompt.
        self.unnamed: list[RunContext] = []
        self._request = request
        self._make_launch = launch
        self._lifetime = lifetime
        # The config's limits are for agents that nobody is talking to.
        self._timeout = request.agent.timeout_seconds or 0
        self._running: RunningCommand | None = None
        self._turns: TurnKeeper | None = None
        self._record: ConversationRecord | None = None

    @property
    def has_started(self) -> bool:
        return self._running is not None

    @property
    def has_ended(self) -> bool:
        return bool(self._running and self._running.is_closed)

    @property
    def moved_to(self) -> Path | None:
        return self.hooks.moved_to if self.hooks else None

    def follow(self, phase: Phase) -> None:
        """Returns when it has ended, has moved to another work tree, or has had its work so far accepted."""
        if self.hooks:
            self.hooks.move_to(phase)
        if not self._running:
            self._prepare(phase)
            self._start_for_the_viewer(phase)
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

    def _prepare(self, phase: Phase) -> None:
        request = self._request
        argv, cwd, env = self._make_launch(phase)
        env = {**env, "SSSF_RUN_ID": phase.run.id, "SSSF_PHASE": self.name, "SSSF_ATTEMPT": "1"}
        if self.terminal:
            env = for_our_terminal(env)
        if request.cli:
            repo = None if self.agent.outbox else phase.real.snapshot.repos.get("")
            hooks = Hooks(
                phase,
                CLIS[request.cli],
                interactive=bool(self.terminal),
                block_edits=self.agent.block_edits is not False,
                introduction=about_boundary(phase.guard.boundary, phase.run.config),
                whereabouts=Whereabouts(phase.run.config.root, repo.dirs.common_dir) if repo else None,
                on_prompt=self._name_runs,
            )
            self.hooks = self._lifetime.enter_context(hooks)
            self._record = ConversationRecord(hooks, CLIS[request.cli])
            env |= hooks.env
        if self.hooks and self.terminal:
            if not CommandLine(request.command).prompt and self._piped_input() is None:
                self.hooks.awaits_a_prompt()
            self._turns = TurnKeeper(self.hooks, self.terminal, self._timeout)
        self._launch = Launch(argv, cwd, env)

    def _start_for_the_viewer(self, phase: Phase) -> None:
        """An agent asks about the terminal's colours and keys once, as it starts, and only a viewer knows them.

        A CLI draws before it does any work, so it can load meanwhile. Any other program waits to be started.
        """
        request = self._request
        if not (self.terminal and isinstance(request, Interactive) and request.awaits_viewer):
            self._start(phase)
        elif request.cli and sys.platform == "linux":
            self.terminal.hold_output(True)
            self._start(phase)
            _await_viewer(self.terminal, phase)
            # One that is about to be ended must not get past its first write.
            if not phase.run.controls.stopping:
                self.terminal.hold_output(False)
        else:
            _await_viewer(self.terminal, phase)
            self._start(phase)

    def _start(self, phase: Phase) -> None:
        argv, cwd, env = self._launch
        stdin: Input = subprocess.DEVNULL if os.isatty(0) else 0
        if self.terminal:
            stdin = Terminal(self.terminal.device, self._piped_input())
        self._running = phase.start(self.hooks.argv(argv) if self.hooks else argv, cwd, env, stdin)
        self._lifetime.callback(self._running.end)

    def _piped_input(self) -> int | None:
        """A CLI takes what is piped to it for a prompt, and reads the keys from its terminal."""
        request = self._request
        is_typed_here = request.cli and isinstance(request, Interactive) and request.awaits_viewer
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
