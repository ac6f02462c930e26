"""Following an interactive agent's turns: whose each change is, and how long a turn may take."""

import select
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sssf.core.base.protocol.activity import Turn
from sssf.core.base.protocol.commands import Command
from sssf.core.base.protocol.interactive import DoubtChanged
from sssf.core.base.protocol.terminal import KeyKind
from sssf.core.engine.hooks.hooks import Hooks
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import TimedOut
from sssf.core.interactive.doubt import Doubt
from sssf.core.interactive.edits import UsersEdits

if TYPE_CHECKING:
    from sssf.core.terminal.server import TerminalServer

# A user who never stops writing must not keep the engine from its other work.
_ROUNDS = 5


class TurnKeeper:
    """A sidecar, for as long as the agent lives. It is `quiet` while nothing of the agent's can be writing."""

    def __init__(self, hooks: Hooks, terminal: "TerminalServer", doubt: Doubt, turn_seconds: float) -> None:
        self._hooks = hooks
        self._terminal = terminal
        self._doubt = doubt
        self._turn_seconds = turn_seconds
        self._turn = Turn.IDLE
        self._is_quiet = False
        self._has_exited = False
        self._shown_doubt = ""
        self._reason = ""
        self._counted_because = ""
        self._worked = 0.0
        self._working_since: float | None = None

    def move_to(self, phase: Phase) -> None:
        """Call after the hooks have been moved, so that it acts on what they have just heard."""
        self._phase = phase
        self._edits = UsersEdits(phase.real, phase.run.workspace.actor)
        phase.attach(self)
        phase.actions.after_each(self._after_decision)

    def _after_decision(self, command: Command) -> None:
        self._edits.pass_over()

    def interests(self) -> Mapping[int, int]:
        return {self._terminal.descriptor: select.POLLIN}

    def due(self) -> float | None:
        times = [self._edits.due]
        if self._turn is Turn.IDLE and not self._has_exited:
            times.append(self._doubt.due)
        if self._turn_seconds and self._working_since:
            times.append(self._working_since + self._turn_seconds - self._worked)
        return min((moment for moment in times if moment is not None), default=None)

    def attend(self, ready: set[int]) -> None:
        if self._is_quiet:
            self._edits.notice()
        for meaning in self._terminal.take_keys():
            self._hear_key(meaning)
        if self._has_exited or self._turn is Turn.IDLE:
            self._weigh_doubt()
        self._take_edits(everything=not self._is_quiet)
        self._keep_time()

    def _hear_key(self, meaning: KeyKind) -> None:
        if meaning is KeyKind.SUBMIT:
            self._doubt.submitted()
        if self._turn is Turn.PERMISSION and meaning is not KeyKind.MOVE:
            self._hooks.answered()

    def _weigh_doubt(self) -> None:
        reason = "" if self._has_exited else self._doubt.reason(self._hooks.is_live)
        if not self._is_quiet:
            if not reason:
                # Nothing that the agent wrote may come to light later, and be taken for the user's.
                self._phase.real.refresh(everywhere=True)
            if self._edits.pass_over() and self._reason and not self._doubt.is_brief:
                self._counted_because = self._reason
        self._is_quiet = not reason
        self._reason = reason
        # A reason stays on the screen until the next turn if a change was counted for it.
        is_lasting = self._doubt.has_leftovers and not self._doubt.is_brief
        self._show_doubt(reason if is_lasting else self._counted_because)

    def _show_doubt(self, reason: str) -> None:
        if reason != self._shown_doubt:
            self._shown_doubt = reason
            self._phase.notify(DoubtChanged(reason))

    def on_turn(self, turn: Turn) -> None:
        earlier, self._turn = self._turn, turn
        if turn is Turn.IDLE:
            self._doubt.turn_ended()
            self._worked = 0
            self._working_since = None
            self._weigh_doubt()
        elif earlier is Turn.IDLE:
            # An Enter that has raised a doubt was this prompt, so the agent had not begun.
            self._is_quiet = not self._doubt.has_leftovers
            self.settle()
            self._is_quiet = False
            self._reason = ""
            self._counted_because = ""
            self._show_doubt("")
            self._doubt.turn_began()

    def settle(self) -> None:
        """Take all that the user has changed so far. Call before a turn, and before a verdict."""
        if self._is_quiet:
            guard = self._phase.real
            guard.refresh()
            self._edits.notice()
        self._take_edits(everything=True)

    def exited(self) -> None:
        """Call once the tree has been scanned. No process is left, so what changes from now on is the user's."""
        self._has_exited = True
        self._is_quiet = True
        self._working_since = None
        self._edits.pass_over()

    def _take_edits(self, everything: bool) -> None:
        for _ in range(_ROUNDS):
            if not (paths := self._edits.take(everything)):
                return
            self._phase.decisions.save()
            self._phase.decisions.note("mine", paths)
            if self._is_quiet:
                self._edits.notice()

    def _keep_time(self) -> None:
        """The clock stands still between turns, during a pause, and while the agent asks for permission."""
        now = time.monotonic()
        if self._working_since:
            self._worked += now - self._working_since
        processes = self._phase.processes
        is_working = self._turn is Turn.WORKING and processes.is_running and not processes.is_paused
        self._working_since = now if is_working else None
        if is_working and self._turn_seconds and self._worked >= self._turn_seconds:
            raise TimedOut(f"a turn timed out after {self._turn_seconds:g} s")
