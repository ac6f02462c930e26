"""Sending one prompt to an agent CLI, and following what it does."""

import hashlib
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from sssf.core.agents.base import (
    Adapter,
    AgentEvent,
    Call,
    Complained,
    Conversation,
    Said,
    ToolEnded,
    ToolStarted,
    Used,
)
from sssf.core.agents.command import Command
from sssf.core.agents.registry import ADAPTERS
from sssf.core.config.model import Agent
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits
from sssf.core.protocol.events import AgentActed
from sssf.core.text import now, storable
from sssf.core.tree.git import command as git
from sssf.core.workflow.single import exit_problem

TOTAL_SECONDS, IDLE_SECONDS = 1800, 300
_MAIN_ARGUMENTS = ("command", "path", "file_path", "pattern", "query", "url", "description")
_LONGEST_ARGUMENT = 4000


class AgentFailed(PhaseFailed):
    """The CLI or its model failed. The operator may still look at what it did."""


class Talk:
    """One agent's conversation within a phase. It continues that of an earlier phase where nothing has changed."""

    def __init__(self, phase: Phase, agent: Agent, system: str, shell: bool) -> None:
        self._phase, self._agent, self._system, self._shell = phase, agent, system, shell
        self._run, self._root = phase.run, Path(phase.guard.snapshotter.root)
        # Claude Code and Codex ignore a new system prompt on resume, and every CLI files sessions by folder.
        key = hashlib.sha256(
            json.dumps([agent.coding_agent, agent.model, system, str(self._root)]).encode()
        ).hexdigest()
        known = self._run.record.conversations.get(agent.name)
        self._conversation = known if known and known.key == key else Conversation(key)
        self._run.record.conversations[agent.name] = self._conversation
        self._history: list[str] = []
        self._tools: dict[str, tuple[ToolStarted, str, float]] = {}
        self.attempt = self.tokens = 0
        about = agent.model_dump(include={"model", "thinking", "color", "coding_agent", "purpose", "tools"})
        more = {"session_id": self._conversation.id, "harness_engineering": agent.harness_engineering}
        phase.event("agent_start", agent.name, {**about, **more, "writes": phase.guard.boundary.writes})

    def send(self, prompt: str) -> str:
        self.attempt += 1
        self._run.trace.update("phases", "phase_id", self._phase.record.id, attempt=self.attempt)
        adapter = ADAPTERS[self._agent.coding_agent](self._call(prompt), self._conversation)
        # An agent with no memory is given the conversation so far.
        text = adapter.stdin(prompt if adapter.remembers else "\n\n".join([*self._history, prompt]))
        stdout, stderr, echo = Tail(), Tail(2000), Echo(self._phase.notify)
        is_plain = isinstance(adapter, Command)

        def listen(chunk: bytes, is_error: bool) -> None:
            if is_error or is_plain:
                (stderr if is_error else stdout).add(chunk)
                echo(chunk, is_error)
            else:
                for event in adapter.feed(chunk):
                    self._follow(event)

        agent = self._agent
        # A command may print nothing until it is done, so only a limit that the user chose applies to it.
        idle = agent.idle_timeout_seconds if agent.idle_timeout_seconds is not None else IDLE_SECONDS * (not is_plain)
        limits = Limits(TOTAL_SECONDS if agent.timeout_seconds is None else agent.timeout_seconds, idle)
        argv, stdin = self._argv(adapter), storable(text).encode()
        try:
            status = self._phase.execute(
                argv, str(self._root), self._env(), stdin, limits, listen, lambda: adapter.finished
            )
        finally:
            for call in list(self._tools):
                self._tool_ended(ToolEnded(call, False, "it had not finished when the agent ended"))
            self._note_session()
        self._check_cost()
        if adapter.error or status or not (is_plain or adapter.finished):
            problem = adapter.error or exit_problem(Path(argv[0]).name, status) or "its output ended with no result"
            last_words = "" if adapter.error else stderr.text.strip()[-500:]
            if not adapter.finished:
                self._conversation.id = ""
            raise AgentFailed(f"{agent.name}: {problem}" + f": {last_words}" * bool(last_words))
        reply = stdout.text if is_plain else adapter.reply
        self._history += [prompt, f"Your reply was:\n{reply[-4000:]}"]
        return reply

    def _argv(self, adapter: Adapter) -> list[str]:
        argv = adapter.argv()
        if "/" in argv[0] and not (self._root / argv[0]).exists():
            argv[0] = str(self._run.config.root / argv[0])
        return argv

    def _call(self, prompt: str) -> Call:
        run, agent = self._run, self._agent
        (folder := run.folder / agent.name).joinpath("prompts").mkdir(parents=True, exist_ok=True)
        for name, text in (("system", self._system), ("user", prompt)):
            (folder / f"prompts/{name}.md").write_text(storable(text), encoding="utf-8")
        self._check_cost()
        limit = run.config.settings.defaults.max_run_cost
        places = (run.config.place(name) for name in agent.harness_engineering)
        extensions = tuple(str(p) if p.exists() else n for p, n in zip(places, agent.harness_engineering, strict=True))
        git_dir = self._phase.guard.snapshot.repos[""].dirs.common_dir
        budget = limit - run.record.cost if limit else None
        return Call(agent, self._system, folder, run.handoff, extensions, self._shell, budget, git_dir)

    def _env(self) -> dict[str, str]:
        agent, run = self._agent, self._run
        place = {"RUN_ID": run.id, "PHASE": self._phase.spec.name, "ATTEMPT": self.attempt, "HANDOFF_DIR": run.handoff}
        settings = {"AGENT": agent.name, "MODEL": agent.model, "THINKING": agent.thinking, "SHELL": int(self._shell)}
        tools = {} if agent.tools is None else {"TOOLS": ",".join(agent.tools)}
        inherited = git.user_environment() if self._phase.guard.in_copy else dict(os.environ)
        return inherited | {f"SSSF_{name}": str(value) for name, value in {**place, **settings, **tools}.items()}

    def _follow(self, event: AgentEvent) -> None:
        phase = self._phase
        match event:
            case Said(text):
                phase.notify(AgentActed("text", text))
            case Complained(text):
                phase.notify(AgentActed("error", text))
            case ToolStarted() if event.id not in self._tools:
                event, summary = self._fit_to_keep(event)
                self._tools[event.id] = (event, summary, time.monotonic())
                phase.attribute_to(summary)
                phase.notify(AgentActed("tool", summary))
            case ToolEnded() if event.id in self._tools:
                self._tool_ended(event)
            case Used(tokens, cost):
                self.tokens += tokens
                phase.spend(tokens, cost)
                self._check_cost()

    def _fit_to_keep(self, call: ToolStarted) -> tuple[ToolStarted, str]:
        """A call that names a secret file keeps only that name, since its arguments may hold the content."""
        main = next((str(call.arguments[key]) for key in _MAIN_ARGUMENTS if key in call.arguments), "")
        main = main.replace(f"{self._root}/", "")
        words = re.split(r"""[\s'"<>|;&=()]+""", main[:100_000])
        secret = next(filter(self._phase.guard.boundary.looks_secret, words), None)
        arguments: dict[str, Any] = {"path": secret, "masked": True}
        if secret:
            main = f"{secret} (masked)"
        else:
            arguments = {
                k: v if len(str(v)) <= _LONGEST_ARGUMENT else str(v)[:_LONGEST_ARGUMENT]
                for k, v in call.arguments.items()
            }
        return ToolStarted(call.id, call.tool, arguments), f"{call.tool}: {' '.join(main[:300].split())}".rstrip(": ")

    def _tool_ended(self, end: ToolEnded) -> None:
        call, summary, began = self._tools.pop(end.id)
        self._phase.attribute_to(next((running for _, running, _ in self._tools.values()), ""))
        output = "" if call.arguments.get("masked") else end.output[:1000]
        about = {"tool": call.tool, "tool_call_id": call.id, "args": call.arguments, "agent": self._agent.name}
        result = {"ok": end.ok, "duration_ms": round((time.monotonic() - began) * 1000), "result_snippet": output}
        self._phase.event("tool_call", summary, about | result, ended_at=now())
        if not end.ok:
            self._phase.notify(AgentActed("failed", output.strip().split("\n")[-1][:300] or "failed"))

    def _check_cost(self) -> None:
        limit, spent = self._run.config.settings.defaults.max_run_cost, self._run.record.cost
        if limit and round(spent, 6) >= limit:
            raise PhaseFailed(f"the run has cost ${spent:.4f}, and max_run_cost is ${limit:g}")

    def _note_session(self) -> None:
        agent = self._agent
        self._run.trace.run(
            "INSERT INTO agent_sessions"
            " (adw_id, agent, coding_agent, model, color, session_id, created_at, last_used_at)"
            " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)"
            " ON CONFLICT DO UPDATE SET coding_agent = ?3, model = ?4, session_id = ?6, last_used_at = ?7",
            *(self._run.id, agent.name, agent.coding_agent, agent.model, agent.color, self._conversation.id, now()),
        )
