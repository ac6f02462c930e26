"""The agent's stdin and stdout as the SDK's transport. The SDK's own passes over a malformed line in silence."""

import asyncio
import json
import sys
from typing import Any

from sssf.core.agents.acp import messages


class Pipes:
    """`malformed` says what was wrong, once a line has ended the exchange."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._stdin = process.stdin
        self._stdout = process.stdout
        self.malformed = ""
        # Wrappers and logins print a line or two before the work begins.
        self.allows_banners = True

    async def send(self, message: dict[str, Any]) -> None:
        self._stdin.write(json.dumps(message).encode() + b"\n")
        await self._stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        while line := await self._next_line():
            if not (text := line.decode(errors="replace").strip()):
                continue
            if self.allows_banners and not text.startswith("{"):
                sys.stderr.write(f"{text}\n")
                continue
            try:
                message = json.loads(text)
            except (ValueError, RecursionError):
                message = None
            if isinstance(message, dict) and message.keys() & {"method", "result", "error"}:
                messages.send(messages.Heartbeat())
                return message
            self.malformed = f"a line that is not JSON-RPC: {text[:200]}"
            break
        return None

    async def _next_line(self) -> bytes:
        try:
            return await self._stdout.readline()
        except ValueError:
            self.malformed = "a line that is too long to read"
            return b""

    async def close(self) -> None:
        self._stdin.close()
