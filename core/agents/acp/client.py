"""Our ACP client: it starts the agent, takes it through one prompt, and ends."""

import asyncio
import json
import logging
import os
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

import acp
from acp import schema
from pydantic import ValidationError

from sssf.core.agents.acp import messages
from sssf.core.agents.acp.listener import SessionListener, report
from sssf.core.agents.acp.pipes import Pipes
from sssf.core.agents.base import LONGEST_LINE
from sssf.core.agents.events import ErrorReported, Used, Warned
from sssf.core.base.protocol import wire

START_SECONDS = 90
_EXIT_SECONDS = 1.0
_REPLAY_QUIET_SECONDS = 0.3
# The protocol has usage as a total for the whole conversation. These agents give only their latest.
_REPORT_EACH_TURN = ("opencode", "gemini")
_MOST_EXPLANATIONS = 3
_LOGIN_NEEDED = acp.RequestError.auth_required().code
_CARRY_ON = "Carry on without it. Then reply in the form that was asked for."
_STOPS = {
    "max_tokens": "reached its limit of tokens",
    "max_turn_requests": "reached its limit of requests",
    "refusal": "refused to go on",
    "cancelled": "cancelled its turn",
}
Options = Sequence[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]


class PromptFailed(Exception):
    """The message is a sentence without its subject, which is the agent's name."""


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"a malformed {error.title} ({'.'.join(map(str, first['loc']))}: {first['msg'][:200]})"


class PromptExchange:
    def __init__(self, request: messages.PromptRequest, process: asyncio.subprocess.Process) -> None:
        self._request = request
        self._name = Path(request.command[0]).name
        self._process = process
        self._pipes = Pipes(process)
        self._listener = SessionListener(request)
        self._agent = acp.connect_to_agent(cast(acp.Client, self._listener), self._pipes, use_unstable_protocol=True)
        self._logins: list[str] = []
        self._reports_each_turn = False
        self._conversation = ""

    async def outcome(self) -> messages.Replied | messages.Failed:
        talking = asyncio.create_task(self._talk())
        # A child of the agent may keep its stdout open after it has died.
        while not talking.done() and self._process.returncode is None:
            await asyncio.wait([talking], timeout=0.2)
        has_answered = False
        try:
            return messages.Replied(await asyncio.wait_for(talking, _EXIT_SECONDS))
        except PromptFailed as error:
            reason = str(error)
            has_answered = bool(self._conversation)
        except acp.RequestError as error:
            reason = self._explain(error)
            has_answered = True
        except ValidationError as error:
            reason = f"sent {_describe(error)}"
        except (ConnectionError, TimeoutError):
            reason = await self._explain_silence()
        self._listener.end_message()
        return messages.Failed(f"{self._name} {reason}", has_answered)

    def _explain(self, error: acp.RequestError) -> str:
        said = f"{error} {json.dumps(error.data, default=str)[:500]}" if error.data else str(error)
        if error.code != _LOGIN_NEEDED:
            return f"gave an error: {said}"
        ways = f" It offers: {'; '.join(self._logins)}." if self._logins else ""
        return f"needs a login ({said}). Run `{self._name}` yourself and log in, then try again.{ways}"

    async def _explain_silence(self) -> str:
        if self._pipes.malformed:
            return f"sent {self._pipes.malformed}"
        await self._wait_for_exit()
        status = self._process.returncode
        if status is None:
            return "closed its output before it had answered"
        ending = f"was killed by signal {-status}" if status < 0 else f"exited {status}"
        return f"{ending} before it had answered"

    async def _wait_for_exit(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)

    async def close(self) -> None:
        """It has a moment to save its conversation. The run ends whatever is left."""
        await self._pipes.close()
        await self._wait_for_exit()

    async def _talk(self) -> str:
        is_resumed = await self._open(await self._greet())
        text = self._request.prompt if is_resumed else f"{self._request.opening}\n\n{self._request.prompt}".strip()
        self._pipes.allows_banners = False
        self._listener.is_prompted = True
        stop = await self._prompt(text, self._request.prompt)
        # A refusal carries no reason, and some agents end their turn at one.
        for _ in range(_MOST_EXPLANATIONS):
            if not self._listener.refusals:
                break
            text = "\n\n".join([*dict.fromkeys(self._listener.refusals), _CARRY_ON])
            self._listener.refusals.clear()
            stop = await self._prompt(text, text)
        if stop in _STOPS:
            raise PromptFailed(_STOPS[stop])
        return self._listener.reply

    async def _greet(self) -> schema.AgentCapabilities:
        try:
            greeting = await asyncio.wait_for(self._agent.initialize(acp.PROTOCOL_VERSION), START_SECONDS)
        except TimeoutError:
            command = shlex.join(self._request.command)
            raise PromptFailed(f"gave no answer in {START_SECONDS} s. Does `{command}` speak ACP?") from None
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            raise PromptFailed(f"speaks ACP {greeting.protocol_version}, and sssf speaks {acp.PROTOCOL_VERSION}")
        name = greeting.agent_info.name.lower() if greeting.agent_info else ""
        self._reports_each_turn = name.startswith(_REPORT_EACH_TURN)
        self._logins = [method.name for method in greeting.auth_methods or ()]
        return greeting.agent_capabilities or schema.AgentCapabilities()

    async def _open(self, can: schema.AgentCapabilities) -> bool:
        """Returns whether the earlier conversation was taken up."""
        can_resume = bool(can.session_capabilities and can.session_capabilities.resume)
        remembers = can_resume or bool(can.load_session)
        options = await self._resume(can_resume) if remembers and self._request.conversation else None
        is_resumed = options is not None
        if options is None:
            opened = await self._agent.new_session(cwd=str(Path.cwd()), mcp_servers=[])
            self._conversation = opened.session_id
            options = opened.config_options or []
        messages.send(messages.Opened(self._conversation if remembers else "", is_resumed))
        options = await self._choose(options, "model", "model", self._request.model)
        await self._choose(options, "thought_level", "thinking", self._request.thinking)
        return is_resumed

    async def _resume(self, can_resume: bool) -> Options | None:
        self._conversation = self._request.conversation
        method = self._agent.resume_session if can_resume else self._agent.load_session
        try:
            opened = await method(session_id=self._conversation, cwd=str(Path.cwd()), mcp_servers=[])
        except acp.RequestError as error:
            messages.send(
                ErrorReported(f"{self._name} could not take up its conversation ({error}), so it starts a new one")
            )
            return None
        if not can_resume:
            # Some agents are still replaying it when they answer.
            self._listener.last_update = time.monotonic()
            while time.monotonic() < self._listener.last_update + _REPLAY_QUIET_SECONDS:
                await asyncio.sleep(0.05)
        return opened.config_options or []

    async def _choose(self, options: Options, category: str, key: str, value: str) -> Options:
        """Returns the options as they then are, since a model brings its own."""
        if not value:
            return options
        selects = (each for each in options if isinstance(each, schema.SessionConfigOptionSelect))
        if not (option := next((each for each in selects if each.category == category), None)):
            messages.send(Warned(f"{self._name} offers no choice of `{key}` over ACP. Put its own flag in `command`."))
            return options
        try:
            chosen = await self._agent.set_config_option(option.id, self._conversation, value)
        except acp.RequestError as error:
            raise PromptFailed(f"does not take `{key}: {value}`: {error}") from error
        return chosen.config_options

    async def _prompt(self, text: str, label: str) -> str:
        """Returns why the turn stopped."""
        if notes := report("UserPromptSubmit", prompt=label).get("additionalContext"):
            text = f"{notes}\n\n{text}"
        block = schema.TextContentBlock(type="text", text=text)
        answer = await self._agent.prompt(session_id=self._conversation, prompt=[block])
        self._listener.end_message()
        report("Stop")
        if usage := answer.usage:
            used = Used(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cached_read_tokens or 0,
                cache_write_tokens=usage.cached_write_tokens or 0,
                reasoning_tokens=usage.thought_tokens or 0,
            )
            messages.send(used if self._reports_each_turn else messages.TotalUsed(used))
        return answer.stop_reason


class _SdkLogHandler(logging.Handler):
    """The SDK logs a notification that it cannot read, with a traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info[1] if record.exc_info else None
        if isinstance(cause, ValidationError):
            # A kind of update that is newer than the SDK is no fault.
            if cause.errors()[0]["type"] != "union_tag_invalid":
                messages.send(ErrorReported(f"it sent {_describe(cause)}, which was passed over"))
        elif not isinstance(cause, (acp.RequestError, ConnectionError)):
            messages.send(ErrorReported(f"{record.getMessage()}: {cause}"))


async def main(request: messages.PromptRequest) -> None:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(*request.command, stdin=pipe, stdout=pipe, limit=LONGEST_LINE)
    except OSError as error:
        messages.send(messages.Failed(f"{request.command[0]} could not be started: {error.strerror}"))
        return
    exchange = PromptExchange(request, process)
    messages.send(await exchange.outcome())
    await exchange.close()
    # Closing the loop would wait for an agent that does not exit.
    os._exit(0)


if __name__ == "__main__":
    logging.getLogger().addHandler(_SdkLogHandler())
    asyncio.run(main(wire.from_line(sys.stdin.buffer.read(), messages.PromptRequest)))
