"""What a hook reports, and how it is answered. Codex, our pi extension and our ACP client use Claude Code's terms."""

import json
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from sssf.core.agents.events import ToolStarted
from sssf.core.agents.tools import tool_call


class Moment(Enum):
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


_MOMENTS = {
    "SessionStart": Moment.FRESH_START,
    "UserPromptSubmit": Moment.PROMPT,
    "PreToolUse": Moment.BEFORE_CALL,
    "PermissionRequest": Moment.ASKING,
    "PermissionAnswered": Moment.ANSWERED,
    "PostToolUse": Moment.AFTER_CALL,
    "PostToolUseFailure": Moment.AFTER_CALL,
    "PostToolBatch": Moment.AFTER_CALLS,
    "SubagentStop": Moment.SUBAGENT_ENDED,
    "Stop": Moment.TURN_ENDED,
    "StopFailure": Moment.TURN_ENDED,
    "Interrupt": Moment.TURN_ENDED,
}


@dataclass(frozen=True)
class HookEvent:
    """`text` is the prompt, or at a turn's end the reply. `subagent` is empty for the main conversation.

    `task` names the background task that a call has become, and `tasks` are those still running at a turn's end.
    A call that `has_begun` is past refusing.
    """

    name: str
    moment: Moment
    call: ToolStarted
    folder: str = ""
    text: str = ""
    subagent: str = ""
    parent_call: str = ""
    has_begun: bool = False
    task: str = ""
    tasks: tuple[str, ...] = ()
    transcript: str = ""
    turn_id: str = ""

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
        is_idle = payload.get("notification_type") == "idle_prompt"
        call = tool_call(text("tool_use_id"), text("tool_name"), mapping("tool_input"))
        if "edits" in payload:
            call = ToolStarted(call.id, call.tool, call.arguments, tuple(map(str, payload["edits"])))
        return cls(
            name=name,
            moment=Moment.TURN_ENDED if is_idle else _MOMENTS.get(name, Moment.OTHER),
            call=call,
            folder=text("cwd"),
            text=text("prompt") or text("last_assistant_message"),
            subagent=text("agent_id"),
            parent_call=text("parent_tool_use_id"),
            has_begun=bool(payload.get("has_begun")),
            task=str(mapping("tool_response").get("backgroundTaskId") or ""),
            tasks=tuple(str(task["id"]) for task in payload.get("background_tasks") or ()),
            transcript=text("transcript_path"),
            turn_id=text("prompt_id") or text("turn_id"),
        )

    def answer(self, refusal: str, notes: str) -> bytes:
        """Nothing at all permits a call, and leaves the CLI's own permission prompts in force."""
        if refusal:
            fields = {"permissionDecision": "deny", "permissionDecisionReason": f"{refusal}\n\n{notes}".strip()}
        elif notes:
            fields = {"additionalContext": notes}
        else:
            return b""
        return json.dumps({"hookSpecificOutput": {"hookEventName": self.name, **fields}}).encode()
