"""Sending one prompt to an agent CLI, and following what it does."""

import hashlib
import json
import math
import time
from contextlib import ExitStack
from pathlib import Path

from sssf.core.agents import rate_limits
from sssf.core.agents.base import Adapter, Invocation
from sssf.core.agents.command import CommandAgent
from sssf.core.agents.events import AgentEvent, Denied, ErrorReported, Said, ToolEnded, ToolStarted, Used, Warned
from sssf.core.agents.hook_kits import KITS
from sssf.core.agents.registry import ADAPTERS
from sssf.core.base.errors import RefusedError
from sssf.core.base.protocol.commands import SendBack
from sssf.core.base.protocol.events import AgentActed, Noticed
from sssf.core.base.system.git import user as user_git
from sssf.core.base.text import storable
from sssf.core.config.model import Agent
from sssf.core.engine.data_folder import data_folder
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.hooks.call_log import CallLog
from sssf.core.engine.hooks.calls import PlacedCall
from sssf.core.engine.hooks.hooks import Hooks
from sssf.core.engine.notes import about_boundary, about_comments
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, exit_problem
from sssf.core.store.state.documents import Conversation
from sssf.core.workflow import budget

TOTAL_SECONDS = 1800
IDLE_SECONDS = 300
_AFTER_COMMENTS = "Do that, and then reply again in the same form."
_AFTER_A_WAIT = "A rate limit interrupted this request. Some of it may be done already: go on from there."


class AgentFailed(PhaseFailed):
    """The CLI or its model failed. The operator may still look at what it did."""


class RateLimited(AgentFailed):
    """The provider's limit outlasted the CLI's own retries."""


class _Alarm:
    """Wakes the phase's loop when it is time to stop waiting for a CLI's background tasks."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter

    def interests(self) -> dict[int, int]:
        return {}

    def due(self) -> float | None:
        until = self._adapter.waits_until
        return until if until and time.monotonic() < until < math.inf else None

    def attend(self, ready: set[int]) -> None:
        pass


class Talk:
    """One agent's conversation within a phase. It continues that of an earlier phase where nothing has changed."""

    def __init__(self, phase: Phase, agent: Agent, system: str, shell: bool) -> None:
        self._phase = phase
        self._run = phase.run
        self._agent = agent
        self._system = system
        self._shell = shell
        self._root = Path(phase.guard.snapshotter.root)
        self._conversation = self._find_conversation()
        self._history: list[str] = []
        self._calls = CallLog(phase, agent.name)
        self._hooks: Hooks | None = None
        self._is_working = False
        phase.actions.handle(SendBack, self._pass_on)
        self.attempt = 0
        self.usage = Used()
        self._waits = rate_limits.waits(agent.rate_limit_wait_seconds)
        self._is_unpriced = False
        phase.report.cost = 0
        about = agent.values_of({"model", "thinking", "color", "coding_agent", "purpose", "tools"})
        more = {"session_id": self._conversation.id, "harness_engineering": agent.harness_engineering}
        phase.event("agent_start", agent.name, {**about, **more, "writes": phase.guard.boundary.writes})

    def _find_conversation(self) -> Conversation:
        # Claude Code and Codex ignore a new system prompt on resume, and every CLI files conversations by folder.
        settings = [self._agent.coding_agent, self._agent.model, self._system, str(self._root)]
        key = hashlib.sha256(json.dumps(settings).encode()).hexdigest()
        conversations = self._run.record.conversations
        known = conversations.get(self._agent.name)
        conversations[self._agent.name] = known if known and known.key == key else Conversation(key)
        return conversations[self._agent.name]

    def send(self, prompt: str) -> str:
        self._is_working = True
        try:
            reply = self._exchange(prompt)
            # Comments that were sent while it worked, and came too late for its last request.
            while self._phase.notes.has_comments:
                reply = self._exchange(_AFTER_COMMENTS)
        finally:
            self._is_working = False
        return reply

    def _pass_on(self, sent: SendBack) -> None:
        if not self._is_working:
            raise RefusedError("the agent has replied, and its gates are running. Send them at the review.")
        self._phase.notes.tell(about_comments(sent.comments))
        self._phase.decisions.note("send_back", [comment.path for comment in sent.comments])
        self._phase.event("log", "comments", {"comments": [vars(comment) for comment in sent.comments]})
        self._phase.notify(Noticed(f"{self._agent.name} will be told before it goes on."))

    def _exchange(self, prompt: str) -> str:
        self.attempt += 1
        self._run.trace.note_attempt(self._phase.record.id, self.attempt)
        notes = self._phase.notes.take()
        # To an agent that remembers nothing, news of its earlier changes would mean nothing.
        if notes and (self._history or self._conversation.id):
            prompt = f"{notes}\n\n{prompt}"
        asked = prompt
        while True:
            try:
                return self._try(asked)
            except RateLimited as limited:
                self._wait_out(limited)
                asked = f"{_AFTER_A_WAIT}\n\n{prompt}"

    def _wait_out(self, limited: RateLimited) -> None:
        """Raises if the phase has waited as long as it may."""
        if (seconds := next(self._waits, None)) is None:
            most = self._agent.rate_limit_wait_seconds
            raise AgentFailed(f"{limited}\nThe rate limit outlasted rate_limit_wait_seconds, which is {most:g}.")
        self._phase.after_process()
        if self._phase.view.breaches:
            raise limited
        self._phase.event("log", "rate_limit", {"message": str(limited), "seconds": seconds})
        self._phase.notify(Noticed(f"{self._agent.name} met a rate limit. Trying again in {seconds:.0f} s."))
        self._phase.wait(seconds)

    def _try(self, prompt: str) -> str:
        self._check_budget()
        with ExitStack() as stack:
            if self._agent.coding_agent in KITS:
                self._hooks = stack.enter_context(self._new_hooks())
            try:
                reply = self._launch(prompt)
            except AgentFailed as failure:
                if not (self._hooks and self._hooks.do_without_refused_flag(str(failure))):
                    raise
                reply = self._launch(prompt)
        self._history += [prompt, f"Your reply was:\n{reply[-4000:]}"]
        return reply

    def _launch(self, prompt: str) -> str:
        adapter = ADAPTERS[self._agent.coding_agent](self._call(prompt), self._conversation)
        # An agent with no memory is given the conversation so far.
        text = adapter.stdin(prompt if adapter.remembers else "\n\n".join([*self._history, prompt]))
        return self._execute(adapter, storable(text).encode())

    def _new_hooks(self) -> Hooks:
        introduction = about_boundary(self._phase.guard.boundary, self._run.config)
        root = self._run.config.root
        hooks = Hooks(root, self._agent.coding_agent, block_edits=self._blocks_edits, introduction=introduction)
        hooks.move_to(self._phase)
        return hooks

    @property
    def _blocks_edits(self) -> bool:
        chosen = self._agent.block_edits
        return ADAPTERS[self._agent.coding_agent].blocks_edits if chosen is None else chosen

    def _execute(self, adapter: Adapter, stdin: bytes) -> str:
        agent = self._agent
        is_plain = isinstance(adapter, CommandAgent)
        stdout = Tail()
        stderr = Tail(20_000)
        echo = Echo(self._phase.notify)

        def listen(chunk: bytes, is_error: bool) -> None:
            if is_error or is_plain:
                (stderr if is_error else stdout).add(chunk)
                echo(chunk, is_error)
            else:
                for event in adapter.feed(chunk):
                    self._follow(event, adapter)
                self._check_budget(adapter.pending_tokens)

        earlier = self.usage
        argv = self._hooks.argv(adapter.argv()) if self._hooks else adapter.argv()
        self._phase.attach(_Alarm(adapter))
        try:
            status = self._phase.execute(
                argv, str(self._root), self._env(), stdin, self._limits(adapter), listen, lambda: adapter.is_over
            )
        finally:
            self._note_usage(adapter, earlier)
            self._calls.end_all()
            self._phase.attribute_to([])
            self._run.trace.conversation(
                self._run.id, agent.name, agent.coding_agent, agent.model, agent.color, self._conversation.id
            )
        for event in adapter.last_events():
            self._follow(event, adapter)
        self._check_budget()
        if adapter.is_rate_limited:
            raise RateLimited(f"{agent.name}: {adapter.error}")
        if adapter.error and adapter.finished:
            raise AgentFailed(f"{agent.name}: {adapter.error}")
        if status or not (is_plain or adapter.finished):
            if not adapter.finished:
                self._conversation.id = ""
            problem = adapter.error or exit_problem(Path(argv[0]).name, status) or "its output ended with no result"
            last_words = self._run.secrets.hide(stderr.text).strip()[-500:]
            raise AgentFailed(": ".join(filter(None, (agent.name, problem, last_words))))
        if not adapter.prices_each_use:
            self._require_a_bound(*self._reported_since(earlier))
        if self._hooks and self._blocks_edits and not self._hooks.is_live:
            self._phase.warn(f"{agent.name}'s hooks did not run, so block_edits refused nothing. Are hooks disabled?")
        return stdout.text if is_plain else adapter.reply

    def _limits(self, adapter: Adapter) -> Limits:
        total = self._agent.timeout_seconds
        idle = self._agent.idle_timeout_seconds
        if idle is None:
            # A command may print nothing until it is done, so only a limit that the user chose applies to it.
            idle = 0 if isinstance(adapter, CommandAgent) else IDLE_SECONDS
        return Limits(
            total=TOTAL_SECONDS if total is None else total,
            idle=idle,
            is_busy=lambda: self._calls.is_busy or adapter.finished,
        )

    def _command(self) -> tuple[str, ...]:
        """A script that a throwaway copy lacks is run from the real tree."""
        command = self._agent.command
        if command and "/" in command[0] and not (self._root / command[0]).exists():
            return (str(self._run.config.root / command[0]), *command[1:])
        return command

    def _call(self, prompt: str) -> Invocation:
        run = self._run
        # It holds the prompts, and the CLI may keep its conversation there.
        folder = data_folder(run.config, "sessions", run.id, self._agent.name, private=True)
        for name, text in (("system", self._system), ("user", prompt)):
            run.write_data(folder / f"prompts/{name}.md", storable(text).encode(), private=True)
        extensions = []
        for name in self._agent.harness_engineering:
            place = run.config.place(name)
            extensions.append(str(place) if place.exists() else name)
        dirs = self._phase.guard.snapshot.repos[""].dirs
        limit = run.config.settings.defaults.max_run_cost
        return Invocation(
            agent=self._agent,
            system=self._system,
            folder=folder,
            handoff=run.handoff,
            extensions=tuple(extensions),
            shell=self._shell,
            budget=limit - run.record.cost if limit else None,
            git_folders=tuple(dict.fromkeys((dirs.common_dir, dirs.git_dir))),
            root=self._root,
            command=self._command(),
            history=tuple(self._history),
        )

    def _env(self) -> dict[str, str]:
        agent = self._agent
        ours = {
            "SSSF_RUN_ID": self._run.id,
            "SSSF_PHASE": self._phase.spec.name,
            "SSSF_ATTEMPT": str(self.attempt),
            "SSSF_HANDOFF_DIR": str(self._run.handoff),
            "SSSF_AGENT": agent.name,
            "SSSF_MODEL": agent.model,
            "SSSF_THINKING": agent.thinking,
            "SSSF_SHELL": "1" if self._shell else "0",
        }
        if agent.tools is not None:
            ours["SSSF_TOOLS"] = ",".join(agent.tools)
        if self._hooks:
            ours |= self._hooks.env
        inherited = self._phase.environment
        return (user_git.environment(inherited) if self._phase.guard.in_copy else inherited) | ours

    def _follow(self, event: AgentEvent, adapter: Adapter) -> None:
        phase = self._phase
        match event:
            case Said(text):
                phase.notify(AgentActed("text", text))
            case ErrorReported(text):
                phase.notify(AgentActed("error", text))
            case Warned(text):
                phase.warn(text)
            case Denied(call) if not (self._hooks and call.id in self._hooks.refused_calls):
                label = PlacedCall(call, phase.guard, self._run.confinement).label
                phase.warn(f"{self._agent.name}'s own permissions denied {label}", "denied")
            case ToolStarted():
                self._calls.start(event)
                self._attribute()
            case ToolEnded():
                self._calls.end(event)
                self._attribute()
            case Used():
                self.usage += event
                phase.spend(event.total_tokens, event.total_cost)
                if adapter.prices_each_use and event.total_tokens and not event.total_cost:
                    phase.report.cost = None
                    self._is_unpriced = True
                self._check_budget()

    def _attribute(self) -> None:
        """Hooks know better: they come before a call runs, and the output only some time after."""
        if not (self._hooks and self._hooks.is_live):
            self._phase.attribute_to(self._calls.writers)

    def _reported_since(self, earlier: Used) -> tuple[bool, bool]:
        """Whether the agent has given a cost, and whether tokens."""
        return self.usage.total_cost > earlier.total_cost, self.usage.total_tokens > earlier.total_tokens

    def _note_usage(self, adapter: Adapter, earlier: Used) -> None:
        """For a process that has ended, however it did."""
        phase = self._phase
        has_cost, has_tokens = self._reported_since(earlier)
        was_only_refused = adapter.error and not has_tokens
        if adapter.pending_tokens or not adapter.reports_cost or not (has_cost or was_only_refused):
            phase.report.cost = None
        if adapter.pending_tokens:
            phase.spend(adapter.pending_tokens, 0)
        if adapter.model and not self._agent.model:
            self._run.trace.note_model(self._run.id, phase.record.id, adapter.model)

    def _require_a_bound(self, has_cost: bool, has_tokens: bool) -> None:
        limits = self._run.config.settings.defaults
        if problem := budget.unbounded(limits, self._agent, has_cost, has_tokens):
            raise PhaseFailed(f"{self._agent.name}: {problem}")
        if gap := budget.uncounted(limits, has_cost, has_tokens):
            self._phase.warn(f"{self._agent.name}: {gap}")

    def _check_budget(self, pending_tokens: int = 0) -> None:
        if self._is_unpriced:
            self._require_a_bound(has_cost=False, has_tokens=True)
        if problem := budget.overspent(self._run.config.settings.defaults, self._run.record, pending_tokens):
            raise PhaseFailed(problem)
