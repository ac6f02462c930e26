"""What a hook reports, and how it is answered. Codex, our pi extension and our ACP client use Claude Code's terms."""

import json
from enum import Enum, auto
from typing import Any

from sssf.core.agents.events import ToolStarted
from sssf.core.agents.tools import tool_call
from sssf.core.base.lazy_dataclass import dataclass


class HookKind(Enum):
    # The conversation is new, cleared or compacted, so the model may not know what it was told before.
    FRESH_START = auto()
    PROMPT = auto()
    BEFORE_CALL = auto()
    ASKING = auto()
    ANSWERED = auto()
    AFTER_CALL = auto()
    AFTER_CALLS = auto()
    SUBAGENT_ENDED = auto()
    TURN_ENDED = auto()
    OTHER = auto()


_KINDS = {
    "SessionStart": HookKind.FRESH_START,
    "UserPromptSubmit": HookKind.PROMPT,
    "PreToolUse": HookKind.BEFORE_CALL,
    "PermissionRequest": HookKind.ASKING,
    "PermissionAnswered": HookKind.ANSWERED,
    "PostToolUse": HookKind.AFTER_CALL,
    "PostToolUseFailure": HookKind.AFTER_CALL,
    "PostToolBatch": HookKind.AFTER_CALLS,
    "SubagentStop": HookKind.SUBAGENT_ENDED,
    "Stop": HookKind.TURN_ENDED,
    "StopFailure": HookKind.TURN_ENDED,
    "Interrupt": HookKind.TURN_ENDED,
}


@dataclass(frozen=True)
class HookEvent:
    """`text` is the prompt, or at a turn's end the reply. `subagent` is empty for the main conversation.

    `task` names the background task that a call has become, and `tasks` are those still running at a turn's
    end, where that is known. A call that `has_begun` is past refusing.
    """

    name: str
    kind: HookKind
    call: ToolStarted
    folder: str = ""
    text: str = ""
    subagent: str = ""
    parent_call: str = ""
    has_begun: bool = False
    task: str = ""
    tasks: tuple[str, ...] | None = None
    transcript: str = ""
    turn_id: str = ""
    conversation: str = ""

    @classmethod
    def parse(cls, message: bytes) -> "HookEvent | None":
        try:
            return cls._of(json.loads(message))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None

    @classmethod
    def _of(cls, payload: dict[str, Any]) -> "HookEvent":
        def text(key: str) -> str:
            return str(payload.get(key) or "")

        def mapping(key: str) -> dict[str, Any]:
            value = payload.get(key)
            return value if isinstance(value, dict) else {}

        name = str(payload["hook_event_name"])
        tasks = payload.get("background_tasks")
        is_idle = payload.get("notification_type") == "idle_prompt"
        call = tool_call(text("tool_use_id"), text("tool_name"), mapping("tool_input"))
        if "edits" in payload:
            call = ToolStarted(call.id, call.tool, call.arguments, tuple(map(str, payload["edits"])))
        return cls(
            name=name,
            kind=HookKind.TURN_ENDED if is_idle else _KINDS.get(name, HookKind.OTHER),
            call=call,
            folder=text("cwd"),
            text=text("prompt") or text("last_assistant_message"),
            subagent=text("agent_id"),
            parent_call=text("parent_tool_use_id"),
            has_begun=bool(payload.get("has_begun")),
            task=str(mapping("tool_response").get("backgroundTaskId") or ""),
            tasks=None if tasks is None else tuple(str(task["id"]) for task in tasks),
            transcript=text("transcript_path"),
            turn_id=text("prompt_id") or text("turn_id"),
            conversation=text("session_id"),
        )

    def answer(self, refusal: str, notes: str) -> bytes:
        """An empty answer permits a call, and leaves the CLI's own permission prompts in force."""
        if refusal:
            fields = {"permissionDecision": "deny", "permissionDecisionReason": f"{refusal}\n\n{notes}".strip()}
        elif notes:
            fields = {"additionalContext": notes}
        else:
            return b""
        return json.dumps({"hookSpecificOutput": {"hookEventName": self.name, **fields}}).encode()


def keep_going(notes: str) -> bytes:
    """The answer to a turn's end that makes the model take one more request."""
    reason = f"{notes}\n\nTake that into account, and then reply again in the same form."
    return json.dumps({"decision": "block", "reason": reason}).encode()
