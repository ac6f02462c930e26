"""What an agent's hooks show about who can be writing."""

from pathlib import Path

from sssf.core.agents.hook_kits import SOCKET_NAME, HookKit
from sssf.core.base.protocol.events import CALL_IS_OPEN
from sssf.core.engine.hooks.leftovers import Leftovers
from sssf.core.engine.hooks.turns import Turns
from sssf.core.engine.phase import Phase
from sssf.core.guard.authors.evidence import Cause


class HookAuthorship:
    """With the witness, hooks say when a hand-over has ended, and which processes the CLI started for the person.

    Without it they are all that there is: a change is the agent's unless it is made while nothing of the agent's runs.
    """

    def __init__(self, kit: HookKit, turns: Turns, folder: Path) -> None:
        self._kit = kit
        self._turns = turns
        self._socket = str(folder / SOCKET_NAME)
        self._leftovers: Leftovers | None = None
        self._prompts = 0
        self._was_calling = False
        self._was_writing = False
        # Until a prompt has been given, an interactive agent does nothing, whether or not its hooks work.
        self.may_be_prompted = True

    @property
    def due(self) -> float | None:
        return self._leftovers.due if self._leftovers else None

    def note_key(self, phase: Phase, pressed: float) -> None:
        if not self._turns.is_calling and (evidence := phase.real.authors.evidence):
            evidence.note_key(pressed)

    def update(self, phase: Phase, is_live: bool) -> None:
        """Call on every turn of the loop, and before a tool call is let through."""
        running, evidence = phase.processes.running, phase.real.authors.evidence
        if not running or not evidence:
            return
        turns = self._turns
        if turns.count != self._prompts:
            self._prompts = turns.count
            evidence.note_prompt()
        if turns.is_calling != self._was_calling:
            self._was_calling = turns.is_calling
            evidence.note_calls(turns.is_calling)
        is_writing = bool(turns.writers) or (turns.is_open and not self._kit.reports_calls_first)
        # The witness hears only of the work tree in which the agent was started.
        if running.is_witnessed and not phase.spec.may_vanish:
            if is_live and not is_writing:
                phase.doubt(Cause.HANDED_OVER, "")
            return
        if is_live and not self._leftovers:
            self._leftovers = Leftovers(running.tree, self._socket)
        if self._leftovers and not is_writing:
            if self._was_writing:
                self._leftovers.find()
            self._leftovers.look_if_due()
        self._was_writing = is_writing
        named = [path for writer in turns.writers for path in writer.paths or ()]
        phase.doubt(Cause.NO_WITNESS, self._reason(is_live, is_writing), named)

    def _reason(self, is_live: bool, is_writing: bool) -> str:
        if not is_live:
            return "no hook has said when it works" if self.may_be_prompted else ""
        if is_writing:
            return CALL_IS_OPEN
        name = self._leftovers and self._leftovers.name
        return f"{name}, which it started, is still running" if name else ""
