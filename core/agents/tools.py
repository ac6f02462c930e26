"""What a tool call can write, and how it is named to people."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sssf.core.agents.events import ToolStarted
from sssf.core.base.lazy_regex import regex

# In lower case, for every CLI, with ACP's kinds of call. Any other tool may write anywhere.
_EDITING = frozenset(("write", "edit", "multiedit", "notebookedit"))
_READING = frozenset(
    (
        *("read", "glob", "grep", "find", "ls", "search", "lsp", "view_image", "toolsearch", "tool_search"),
        *("webfetch", "websearch", "web_search", "fetch", "think", "skill", "askuserquestion", "request_user_input"),
        *("todowrite", "update_plan", "enterplanmode", "exitplanmode", "switch_mode", "sendmessage"),
        *("taskcreate", "taskget", "tasklist", "taskupdate", "taskoutput", "taskstop"),
        # A subagent's own calls are reported one by one.
        *("task", "agent", "spawn_agent", "wait_agent", "send_input", "close_agent"),
    )
)
_PATH_ARGUMENTS = ("path", "file_path", "notebook_path")
_MAIN_ARGUMENTS = ("command", *_PATH_ARGUMENTS, "pattern", "query", "url", "description")
_PATCHED_FILE = regex(r"^[ \t]*\*\*\* (?:Add File|Update File|Delete File|Move to): (.+?)\s*$", re.MULTILINE)
_BETWEEN_WORDS = regex(r"""[\s'"<>|;&=()]+""")
_LONGEST_ARGUMENT = 4000
_LONGEST_LABEL = 300


def tool_call(call_id: str, tool: str, arguments: dict[str, Any]) -> ToolStarted:
    edits: list[str] = []
    if tool == "apply_patch":
        edits = _PATCHED_FILE.findall(str(arguments.get("command")))
    elif tool.lower() in _EDITING:
        edits = [arguments[key] for key in _PATH_ARGUMENTS if isinstance(arguments.get(key), str)]
    return ToolStarted(call_id, tool, arguments, tuple(edits))


def only_reads(call: ToolStarted) -> bool:
    return call.tool.lower() in _READING


def for_storage(call: ToolStarted, root: str, looks_secret: Callable[[str], bool]) -> tuple[ToolStarted, str]:
    """The call with bounded arguments, and its label. One that names a secret file keeps only that name."""
    main = " ".join(call.edits) or next((str(call.arguments[k]) for k in _MAIN_ARGUMENTS if k in call.arguments), "")
    main = main.replace(f"{root}/", "")
    if secret := next(filter(looks_secret, dict.fromkeys(_BETWEEN_WORDS.split(main[:100_000]))), None):
        return replace(call, arguments={"path": secret, "masked": True}), f"{call.tool}: {secret} (masked)"
    arguments = {}
    for name, value in call.arguments.items():
        arguments[name] = value if len(str(value)) <= _LONGEST_ARGUMENT else str(value)[:_LONGEST_ARGUMENT]
    summary = " ".join(main[:_LONGEST_LABEL].split())
    return replace(call, arguments=arguments), f"{call.tool}: {summary}" if summary else call.tool
