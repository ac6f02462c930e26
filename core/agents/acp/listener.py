"""Receiving an ACP agent's updates, and answering when it asks for permission."""

import json
import os
import time
from pathlib import Path
from typing import Any

from acp import schema

from sssf.core.agents.acp import messages
from sssf.core.agents.events import ErrorReported, Said, ToolEnded, ToolStarted
from sssf.core.agents.hook_kits import FOLDER_VARIABLE, SOCKET_NAME
from sssf.core.agents.relay import relay

_EDITING = ("edit", "delete", "move")
_NEW_CONTENT = {"content", "new_string", "newString", "new_text", "newText", "edits", "patch"}
_PATH_ARGUMENTS = ("path", "file_path", "filePath")


def report(name: str, **fields: object) -> dict[str, str]:
    """Tell the run, as a hook would, and return its answer."""
    message = json.dumps({"hook_event_name": name, "cwd": os.getcwd(), **fields})
    answer = relay(f"{os.environ[FOLDER_VARIABLE]}/{SOCKET_NAME}", message.encode())
    return dict(json.loads(answer)["hookSpecificOutput"]) if answer else {}


def _call_of(known: schema.ToolCallUpdate) -> ToolStarted:
    arguments = dict(known.raw_input) if isinstance(known.raw_input, dict) else {}
    paths = [location.path for location in known.locations or ()]
    diffs = [each.path for each in known.content or () if isinstance(each, schema.FileEditToolCallContent)]
    paths += diffs
    paths = paths or [arguments[key] for key in _PATH_ARGUMENTS if isinstance(arguments.get(key), str)]
    if paths:
        arguments.setdefault("path", paths[0])
    if known.title:
        arguments.setdefault("command" if known.kind == "execute" else "description", known.title)
    kind = known.kind or "other"
    # The kind is optional, so a call is also known by what it holds.
    if kind == "other" and (diffs or (paths and not _NEW_CONTENT.isdisjoint(arguments))):
        kind = "edit"
    elif kind == "other" and "command" in arguments:
        kind = "execute"
    edits = paths if kind in _EDITING else diffs
    return ToolStarted(known.tool_call_id, kind, arguments, tuple(dict.fromkeys(edits)))


def _output_of(known: schema.ToolCallUpdate) -> str:
    blocks = (each.content for each in known.content or () if isinstance(each, schema.ContentToolCallContent))
    return "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))


class SessionListener:
    """The SDK's `Client`. It offers no files and no terminal, so the agent uses its own."""

    def __init__(self, request: messages.PromptRequest) -> None:
        self._request = request
        # Until then, what comes is the replay of an earlier conversation.
        self.is_prompted = False
        self.last_update = time.monotonic()
        self.reply = ""
        self.refusals: list[str] = []
        self._unshown = ""
        self._starts_anew = False
        self._message_id = ""
        self._calls: dict[str, schema.ToolCallUpdate] = {}
        self._started: set[str] = set()

    async def session_update(self, session_id: str, update: object, **meta: Any) -> None:
        self.last_update = time.monotonic()
        if not self.is_prompted:
            return
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if update.message_id and update.message_id != self._message_id:
                    self._message_id = update.message_id
                    self.end_message()
                self._add_text(text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._follow(self._merge(update))
            case schema.UsageUpdate(cost=schema.Cost(amount=amount, currency="USD")):
                messages.send(messages.TotalCost(amount))

    def _add_text(self, text: str) -> None:
        self.reply = text if self._starts_anew else self.reply + text
        self._starts_anew = False
        lines, _, self._unshown = (self._unshown + text).rpartition("\n")
        if lines.strip():
            messages.send(Said(lines))

    def end_message(self) -> None:
        """The reply is the last message, as it is for the other CLIs."""
        if self._unshown.strip():
            messages.send(Said(self._unshown))
        self._unshown = ""
        self._starts_anew = True

    def _merge(
        self, news: schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate
    ) -> schema.ToolCallUpdate:
        """An update holds only what has changed."""
        known = self._calls.setdefault(news.tool_call_id, schema.ToolCallUpdate(tool_call_id=news.tool_call_id))
        for name in schema.ToolCallUpdate.model_fields:
            if value := getattr(news, name):
                setattr(known, name, value)
        return known

    def _follow(self, known: schema.ToolCallUpdate) -> None:
        # A pending call's arguments may still be streaming.
        has_command = isinstance(known.raw_input, dict) and "command" in known.raw_input
        is_whole = has_command if known.kind == "execute" else known.raw_input or known.locations
        if known.status == "pending" and not is_whole:
            return
        call = _call_of(known)
        if call.id not in self._started:
            self._start(call)
            self._report_call(call, has_begun=True)
        if known.status in ("completed", "failed"):
            report("PostToolUse", tool_use_id=call.id)
            messages.send(ToolEnded(call.id, known.status == "completed", _output_of(known)))
            del self._calls[call.id]

    def _start(self, call: ToolStarted) -> None:
        self._started.add(call.id)
        self.end_message()
        messages.send(call)

    def _report_call(self, call: ToolStarted, has_begun: bool) -> str:
        """Returns the run's reason for refusing it, if it has one."""
        about = {"tool_use_id": call.id, "tool_name": call.tool, "tool_input": call.arguments, "edits": call.edits}
        return report("PreToolUse", has_begun=has_begun, **about).get("permissionDecisionReason", "")

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **meta: Any
    ) -> schema.RequestPermissionResponse:
        call = _call_of(self._merge(tool_call))
        if call.id not in self._started:
            self._start(call)
        if refusal := self._own_refusal(call) or self._report_call(call, has_begun=False):
            self.refusals.append(refusal)
            report("PostToolUse", tool_use_id=call.id)
            messages.send(ToolEnded(call.id, False, "refused"))
        # "Always" would stop it asking, and may be saved in the user's settings.
        wanted = "reject_once" if refusal else "allow_once"
        if chosen := next((option.option_id for option in options if option.kind == wanted), None):
            return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))
        if not refusal:
            messages.send(ErrorReported("it offered no way to allow this call just once, so the call was cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def _own_refusal(self, call: ToolStarted) -> str:
        """We answer in the user's place, so we approve nothing that the run could not see and put back."""
        if call.tool == "execute" and not self._request.shell:
            return "sssf refused a command, since this phase must run nothing."
        # One of no known kind may write wherever it points.
        for name in call.edits or (
            [call.arguments["path"]] if call.tool == "other" and "path" in call.arguments else ()
        ):
            place = Path(os.path.realpath(str(name)))
            if not (place.is_relative_to(Path.cwd()) or place.is_relative_to(os.path.realpath(self._request.handoff))):
                return f"sssf refused an edit to {name}, which is outside the repository."
        return ""
