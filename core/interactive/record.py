"""Writing in the trace what an interactive agent did and used. A headless one's output says that by itself."""

import json
from typing import Any

from sssf.core.agents.events import ToolEnded
from sssf.core.agents.hook_events import HookEvent, HookKind
from sssf.core.agents.session_usage import SessionUsage
from sssf.core.engine.hooks.call_log import CallLog
from sssf.core.engine.hooks.hooks import Hooks
from sssf.core.engine.phase import Phase

_TEXTS = ("stdout", "stderr", "text", "output", "content")


class ConversationRecord:
    """For as long as the agent lives."""

    def __init__(self, hooks: Hooks, coding_agent: str) -> None:
        self._hooks = hooks
        self._coding_agent = coding_agent
        self._usage = SessionUsage(coding_agent)
        # The subagent of each call that is open, or nothing for the conversation's own.
        self._open: dict[str, str] = {}
        self._logs: dict[str, CallLog] = {}
        hooks.on_event = self._hear

    def move_to(self, phase: Phase) -> None:
        """The agent may come back to a phase, from another work tree."""
        self._phase = phase
        if phase.record.id in self._logs:
            self._calls = self._logs[phase.record.id]
            return
        self._calls = self._logs[phase.record.id] = CallLog(phase, phase.report.agent)
        # Only pi says what a request cost.
        phase.report.cost = 0 if self._coding_agent == "pi" else None
        phase.event("agent_start", phase.report.agent, {"model": "", "coding_agent": self._coding_agent})
        phase.before_verdict.callback(self._close, phase)

    def _hear(self, event: HookEvent, message: bytes) -> None:
        self._usage.follow(event.transcript)
        match event.kind:
            case HookKind.BEFORE_CALL:
                self._calls.start(event.call)
                self._open[event.call.id] = event.subagent
            case HookKind.AFTER_CALL:
                payload = json.loads(message)
                is_ok = event.name == "PostToolUse" and not payload.get("is_error")
                self._open.pop(event.call.id, None)
                self._calls.end(
                    ToolEnded(event.call.id, is_ok, _text_of(payload.get("tool_response") or payload.get("error")))
                )
            case HookKind.AFTER_CALLS | HookKind.SUBAGENT_ENDED:
                self._end_calls(event.subagent)
            case HookKind.TURN_ENDED | HookKind.PROMPT if not event.subagent:
                self._end_calls("")
                self._note_usage()

    def _end_calls(self, subagent: str) -> None:
        """No hook gives the result of a call that only reads, or that was refused."""
        for call in [call for call, its_subagent in self._open.items() if its_subagent == subagent]:
            del self._open[call]
            is_refused = call in self._hooks.refused_calls
            self._calls.end(ToolEnded(call, not is_refused, "sssf refused it" if is_refused else ""))

    def _note_usage(self) -> None:
        phase = self._phase
        for used in self._usage.take():
            if used.total_tokens:
                phase.report.cost = phase.report.cost if used.total_cost else None
                phase.spend(used.total_tokens, used.total_cost)
                phase.run.trace.note_model(phase.run.id, phase.record.id, self._usage.model)

    def _close(self, phase: Phase) -> None:
        self._phase = phase
        self._logs.pop(phase.record.id).end_all()
        self._open.clear()
        self._note_usage()


def _text_of(result: Any, depth: int = 0) -> str:
    """Each CLI, and each tool, gives a result its own shape. An edit's is left out, since it holds the whole file."""
    if isinstance(result, dict) and "filePath" not in result:
        result = [result.get(key) for key in _TEXTS]
    if isinstance(result, list) and depth < 3:
        return "\n".join(filter(None, (_text_of(item, depth + 1) for item in result)))
    return result if isinstance(result, str) else ""
