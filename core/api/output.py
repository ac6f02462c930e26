"""What a phase's processes printed, for a person to read afterwards."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from sssf.core.agents import tools
from sssf.core.agents.base import Invocation
from sssf.core.agents.events import AgentEvent, Denied, ErrorReported, Said, ToolEnded, ToolStarted, Warned
from sssf.core.agents.registry import ADAPTERS
from sssf.core.base.text import count
from sssf.core.config.model import Agent
from sssf.core.engine.output import KEPT
from sssf.core.history.readable import as_seen
from sssf.core.store.state.documents import Conversation

_RESULT_LINES = 5
_LONGEST_LINE = 200


def readable(log: bytes, coding_agent: str, root: Path, looks_secret: Callable[[str], bool]) -> str:
    """A CLI's stream becomes what it said and each tool call, with the start of its result."""
    if len(log) >= KEPT:
        log = b"(Earlier output was not kept.)\n" + log.partition(b"\n")[2]
    if coding_agent not in ADAPTERS or coding_agent == "command":
        return as_seen(log.decode(errors="backslashreplace"))
    call = Invocation(Agent(name="agent"), "", root, root)
    adapter = ADAPTERS[coding_agent](call, Conversation(""))
    masked: dict[str, bool] = {}
    lines: list[str] = []
    for event in (*adapter.feed(log), *adapter.feed(b"")):
        lines += _lines_of(event, masked, str(root), looks_secret)
    return as_seen("\n".join(lines))


def _lines_of(
    event: AgentEvent, masked: dict[str, bool], root: str, looks_secret: Callable[[str], bool]
) -> Iterator[str]:
    match event:
        case Said(text) if text.strip():
            yield _prose(text.strip())
        case ErrorReported(text) | Warned(text):
            yield f"! {text}"
        case Denied(call):
            yield f"! refused: {tools.for_storage(call, root, looks_secret)[1]}"
        case ToolStarted() if event.id not in masked:
            kept, label = tools.for_storage(event, root, looks_secret)
            masked[event.id] = bool(kept.arguments.get("masked"))
            yield f"> {label}"
        case ToolEnded():
            yield from _result("" if masked.pop(event.id, True) else event.output, event.ok)


def _result(output: str, ok: bool) -> Iterator[str]:
    lines = output.strip().splitlines()
    yield from (f"    {line[:_LONGEST_LINE]}" for line in lines[:_RESULT_LINES])
    if len(lines) > _RESULT_LINES:
        yield f"    ... and {count(len(lines) - _RESULT_LINES, 'more line')}"
    if not ok:
        yield "    (failed)"


def calls_in_trace(calls: Iterable[tuple[str, dict[str, Any]]]) -> str:
    """Each is a `tool_call` event's name and payload, from which secrets were left out when it was written."""
    lines = []
    for label, payload in calls:
        lines += [
            f"> {re.sub('^quality:', 'check: ', label)}",
            *_result(str(payload.get("result_snippet") or ""), payload.get("ok") is not False),
        ]
    return as_seen("\n".join(lines))


def _prose(text: str) -> str:
    """A reply that is only an envelope is given by its fields."""
    try:
        envelope = json.loads(text.removeprefix("```json").removesuffix("```"))
    except (ValueError, RecursionError):
        return text
    if not isinstance(envelope, dict) or "status" not in envelope:
        return text
    fields = {name: value for name, value in envelope.items() if value not in ("", [], None)}
    shown = {name: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for name, v in fields.items()}
    return "\n".join(f"{name}: {value}" for name, value in shown.items())
