"""An agent's tool calls as its output or its hooks report them: shown, and written in the trace."""

import time

from sssf.core.agents.events import ToolEnded, ToolStarted
from sssf.core.base.protocol.events import AgentActed
from sssf.core.base.text import now
from sssf.core.engine.hooks.calls import PlacedCall
from sssf.core.engine.phase import Phase
from sssf.core.guard.authors.attribution import OpenCall


class CallLog:
    """Calls overlap, so every open one is kept."""

    def __init__(self, phase: Phase, agent: str) -> None:
        self._phase = phase
        self._agent = agent
        self._running: dict[str, PlacedCall] = {}
        self._began: dict[str, float] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    @property
    def writers(self) -> list[OpenCall]:
        return [running.writer for running in self._running.values() if running.writer]

    def start(self, call: ToolStarted) -> None:
        if call.id not in self._running:
            placed = PlacedCall(call, self._phase.guard, self._phase.run.confinement)
            self._running[call.id] = placed
            self._began[call.id] = time.monotonic()
            self._phase.notify(AgentActed("tool", placed.label))

    def end(self, end: ToolEnded) -> None:
        if not (running := self._running.pop(end.id, None)):
            return
        call = running.kept
        output = "" if call.arguments.get("masked") else end.output[:1000]
        about = {"tool": call.tool, "tool_call_id": call.id, "args": call.arguments, "agent": self._agent}
        milliseconds = round((time.monotonic() - self._began.pop(end.id)) * 1000)
        result = {"ok": end.ok, "duration_ms": milliseconds, "result_snippet": output}
        self._phase.event("tool_call", running.label, about | result, ended_at=now())
        if not end.ok:
            self._phase.notify(AgentActed("failed", output.strip().split("\n")[-1][:300] or "failed"))

    def end_all(self) -> None:
        for call_id in list(self._running):
            self.end(ToolEnded(call_id, False, "it had not finished when the agent ended"))
