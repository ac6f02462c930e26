"""Reading what a conversation has used from the files in which its CLI keeps it. Nothing else tells in a terminal.

Those formats are undocumented. If one changes, its entries are passed over, and the usage is unknown.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from sssf.core.agents import claude, codex, pi
from sssf.core.agents.events import Used

_WORTH_READING = (b'"usage"', b'"token_count"', b'"turn_context"')


class SessionUsage:
    """It counts what is used from now on, although a resumed conversation's file has more."""

    def __init__(self, coding_agent: str) -> None:
        self._read_entry = {"claude_code": self._of_claude, "codex": self._of_codex, "pi": self._of_pi}[coding_agent]
        self._began = time.time()
        self._offsets: dict[str, int] = {}
        # By a Claude Code message's id, or a Codex file's path: what has been counted of it.
        self._counted: dict[str, Used] = {}
        self.model = ""

    def follow(self, path: str) -> None:
        if path:
            self._offsets.setdefault(path, 0)

    def take(self) -> Iterator[Used]:
        """What has been used since the last call."""
        for path in list(self._offsets):
            with suppress(OSError, ValueError):
                for subagents in Path(path).with_suffix("").glob("subagents/*.jsonl"):
                    self.follow(str(subagents))
        for path in self._offsets:
            for line in self._new_lines(path):
                with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    entry = json.loads(line)
                    used = self._read_entry(entry, path)
                    if datetime.fromisoformat(entry["timestamp"]).timestamp() >= self._began:
                        yield used

    def _new_lines(self, path: str) -> Iterator[bytes]:
        with suppress(OSError, ValueError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            file.seek(self._offsets[path])
            while os.path.isfile(path) and (line := file.readline()).endswith(b"\n"):
                self._offsets[path] += len(line)
                if any(word in line for word in _WORTH_READING):
                    yield line

    def _beyond_counted(self, key: str, total: Used) -> Used:
        counted, self._counted[key] = self._counted.get(key, Used()), total
        return Used(**{name: max(0, amount - getattr(counted, name)) for name, amount in vars(total).items()})

    def _of_claude(self, entry: dict[str, Any], path: str) -> Used:
        """A message has an entry for each of its blocks."""
        message = entry["message"]
        used = self._beyond_counted(message["id"], claude.tokens_in(message["usage"]))
        if used.total_tokens and not entry.get("isSidechain"):
            self.model = str(message["model"])
        return used

    def _of_codex(self, entry: dict[str, Any], path: str) -> Used:
        if entry["type"] == "turn_context":
            self.model = str(entry["payload"]["model"])
            return Used()
        return self._beyond_counted(path, codex.tokens_in(entry["payload"]["info"]["total_token_usage"]))

    def _of_pi(self, entry: dict[str, Any], path: str) -> Used:
        message = entry.get("message", entry)
        if message.get("role") == "assistant":
            self.model = f"{message['provider']}/{message['model']}"
        return pi.used_in(message["usage"])
