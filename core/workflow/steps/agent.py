"""An agent phase: the prompt, the envelope, the gates, the corrections and the operator's comments."""

import json
import os
from pathlib import Path

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.boundary import Rule
from sssf.core.base.protocol.events import DecisionDue, GateResult, Noticed
from sssf.core.config.model import Agent
from sssf.core.config.steps import AgentStep
from sssf.core.engine import scratch_copy
from sssf.core.engine.checks import run_check
from sssf.core.engine.commit.committer import Message
from sssf.core.engine.context import RunContext
from sssf.core.engine.notes import about_boundary, about_comments
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import TimedOut
from sssf.core.engine.run import RunOver
from sssf.core.engine.spec import PhaseSpec
from sssf.core.guard.authors.evidence import Cause
from sssf.core.store.state.documents import RunRecord
from sssf.core.workflow import envelopes, gates, prompts
from sssf.core.workflow.calls import Call, Fields, Judge, PhaseError
from sssf.core.workflow.conversation import AgentFailed, Talk
from sssf.core.workflow.preflight import Cast
from sssf.core.workflow.steps.context import StepContext

JSON_CORRECTIONS = 2
_MOST_COMPLAINTS = 50
_DRAFTING = (
    "You are drafting a proposal in a throwaway copy, and must run nothing. Make the edits, and list in `commands`"
    " what should be run afterwards, such as a lock file's update and the tests. Programs that may be run: {}."
)


@dataclass(frozen=True)
class ParsedReply:
    """`given` is the agent's own JSON, and `envelope` the same with its defaults filled in."""

    given: Fields
    envelope: Fields


def ask_agent(context: StepContext, step: AgentStep, call: Call, judge: Judge, cast: Cast) -> Fields:
    run = context.run
    agent = _for_this_step(cast.agents[step.agent], step, run.record.model)
    is_drafting = step.output == "proposal"
    in_copy = is_drafting or step.outbox or agent.outbox
    boundary = run.config.boundary(agent)
    spec = PhaseSpec(
        name=step.name,
        boundary=scratch_copy.read_only(boundary) if in_copy or step.observer else boundary,
        step=context.step_name,
        description=step.description or agent.purpose,
        retries=step.retries,
        on_breach=agent.on_breach,
        always_ask=step.approve != "on_breach",
        in_copy=in_copy,
        env=step.env,
    )
    exchange: Exchange | None = None

    def body(phase: Phase) -> ParsedReply:
        nonlocal exchange
        if is_drafting:
            context.staging.begin_draft(phase, agent)
        elif in_copy:
            context.staging.into_outbox(phase, agent)
        exchange = Exchange(phase, step, call, judge, agent, cast.templates[step.agent])
        return exchange.hold()

    context.take_later_edits()
    if step.fresh:
        run.record.conversations.pop(agent.name, None)
    try:
        closed = context.phase(spec, body)
    except RunOver:
        if exchange and exchange.problem and not context.was_breached:
            raise PhaseError(exchange.problem) from None
        raise
    envelope = closed.result.envelope
    run.record.envelope = envelope
    if step.output == "build":
        earlier = run.record.built["changed_files"] if call.fixing and run.record.built else []
        run.record.built = envelope | {"changed_files": list(dict.fromkeys([*earlier, *envelope["changed_files"]]))}
    for check in filter(None, map(gates.check_of, () if in_copy else step.gates)):
        context.note_check(check, passed=True)
    standing = [change for change in closed.report.changes if change.stands]
    # A commit is named for the work, not for a fix to it or a review of it.
    if standing and not (call.fixing and run.record.commit_message):
        run.record.commit_message = _commit_message(run, envelope)
    if is_drafting:
        context.staging.end_draft(run, closed, _commit_message(run, envelope), envelope["commands"])
    changed = [change.path for change in standing if change.file and not change.file.is_folder]
    return {"envelope": envelope, "reply": closed.result.given, "changed": changed, "cost": closed.report.cost}


def _for_this_step(agent: Agent, step: AgentStep, model: str) -> Agent:
    settings: Fields = {"model": model or step.model or agent.model, "thinking": step.thinking or agent.thinking}
    if step.observer:
        settings["writes"] = ()
    elif step.writes is not None:
        settings["writes"] = step.writes
    if step.within is not None:
        settings["within"] = step.within
    return agent.changed(**settings)


def _shown(record: RunRecord, step: AgentStep, call: Call) -> Fields | None:
    """The envelope that the agent is shown. A reviewer needs the build's, and not word that its tests passed."""
    if call.previous is not None:
        return call.previous
    last = record.envelope or {}
    if step.output != "review" or not record.built:
        return last
    is_the_build_s = last | {"changed_files": []} == record.built | {"changed_files": []}
    return record.built if is_the_build_s or last.get("passed") else last


def _commit_message(run: RunContext, envelope: Fields) -> str:
    if message := envelope.get("commit_message"):
        return run.secrets.hide(str(message))
    summary = Message.subject_from(envelope["summary"], run.secrets, 100)
    return f"sssf({run.id}): {summary or Message.subject_from(run.record.request, run.secrets, 60)}"


class Exchange:
    """All that is said to the agent in one phase. `problem` is what kept its latest round from being accepted."""

    def __init__(
        self, phase: Phase, step: AgentStep, call: Call, judge: Judge, agent: Agent, templates: prompts.Templates
    ) -> None:
        self._phase = phase
        self._run = phase.run
        self._step = step
        self._call = call
        self._judge = judge
        self._agent = agent
        self._root = Path(phase.guard.snapshotter.root)
        handoff = self._run.handoff
        place = str(handoff.relative_to(self._root) if handoff.is_relative_to(self._root) else handoff)
        record = self._run.record
        system, request = templates.render(step.prompt or record.request, _shown(record, step, call), place)
        phase.note_prompt(step.prompt or record.request)
        self._first_prompt = "\n\n".join([request, *self._instructions()])
        self._talk = Talk(phase, agent, system, shell=step.has_shell)
        self._reply: ParsedReply | None = None
        self._gates: tuple[GateResult, ...] = ()
        self.problem = ""

    def _instructions(self) -> list[str]:
        config = self._run.config
        instructions = [about_boundary(self._phase.guard.boundary, config)] if self._step.output else []
        if self._step.output == "proposal":
            grants = [grant for grant in config.settings.grants.values() if grant.role == "rehearsal"]
            programs = dict.fromkeys(name for grant in grants for name in grant.allowed_bins)
            instructions.append(_DRAFTING.format(", ".join(programs) or "none"))
        return instructions

    def hold(self) -> ParsedReply:
        """Returns once the boundary has held and the phase is accepted."""
        phase = self._phase
        prompt = self._first_prompt
        while True:
            self._reply = None
            self._gates = ()
            self.problem = ""
            try:
                self.problem = self._round(prompt)
            except (AgentFailed, TimedOut) as failure:
                self.problem = str(failure)
            shown = self._reply.envelope if self._reply else None
            if not (sent_back := phase.conclude(DecisionDue(self.problem, shown, self._gates, can_send_back=True))):
                break
            prompt = about_comments(sent_back.comments)
            phase.processes.restart_clock()
        assert self._reply
        self._hand_off(self._reply.envelope)
        return self._reply

    def _hand_off(self, envelope: Fields) -> None:
        phase = self._phase
        name = self._agent.name
        usage = self._talk.usage
        self._store(envelope, valid=True)
        self._run.write_data(self._run.folder / name / "envelope.json", json.dumps(envelope, indent=2).encode())
        phase.event("handoff", name, {"artifacts": envelope["artifacts"], "summary": envelope["summary"]})
        phase.event("agent_end", name, {"cost": phase.report.cost, "usage": usage.json()}, tokens=usage.total_tokens)
        phase.describe(summary=envelope["summary"])

    def _round(self, prompt: str) -> str:
        """Returns what stands in the way of accepting the phase, if anything does."""
        for tries_left in range(self._step.retries, -1, -1):
            self._reply = reply = self._parsed_reply(prompt)
            if reply.envelope["status"] == "fail":
                return f"{self._agent.name} reported failure: {reply.envelope['summary'] or 'no reason was given'}"
            self._gates = self._judged(reply)
            complaints = [f"{result.gate}: {violation}" for result in self._gates for violation in result.violations]
            complaints = complaints[:_MOST_COMPLAINTS]
            if not complaints:
                return ""
            if tries_left:
                self._phase.notify(Noticed(f"Sent back to {self._agent.name}: {complaints[0][:300]}"))
                prompt = prompts.correction(complaints)
        return "a gate failed: " + "; ".join(complaints)

    def _parsed_reply(self, prompt: str) -> ParsedReply:
        for corrections_left in range(JSON_CORRECTIONS, -1, -1):
            text = self._talk.send(f"{prompt}\n\n{self._contract()}" if self._step.output else prompt)
            self._phase.after_process()
            given = envelopes.find_in(text) if self._step.output else _as_envelope(text)
            parsed = given if isinstance(given, str) else self._judge.parse(given)
            if not isinstance(given, str) and not isinstance(parsed, str):
                return ParsedReply(given, parsed)
            self._store({"raw": text[-2000:]}, valid=False)
            if corrections_left:
                self._phase.notify(Noticed(f"Sent back to {self._agent.name}: {parsed}"))
                prompt = prompts.correction([str(parsed)])
        raise AgentFailed(f"{self._agent.name} gave no valid envelope in {JSON_CORRECTIONS + 1} tries: {parsed}")

    def _contract(self) -> str:
        own = self._call.output
        return own.contract if own else envelopes.contract(envelopes.model_of(self._step.output))

    def _judged(self, reply: ParsedReply) -> tuple[GateResult, ...]:
        results = [gates.evaluate(gate, self._evidence(reply)) for gate in self._step.gates]
        for position, name in enumerate(self._call.own_gates):
            self._phase.view.expect_writes()
            self._phase.doubt(Cause.OWN_CODE, "a gate of the workflow's own is running")
            results.append(GateResult(name, tuple(self._judge.complaints(position, reply.given))))
            self._phase.doubt(Cause.OWN_CODE, "")
        for result in results:
            phase_id = self._phase.record.id
            attempt = self._talk.attempt
            self._run.trace.gate_result(self._run.id, phase_id, attempt, result.gate, result.checked, result.violations)
        return tuple(results)

    def _evidence(self, reply: ParsedReply) -> gates.Evidence:
        record = self._run.record
        return gates.Evidence(
            envelope=reply.envelope,
            is_review=self._step.output == "review",
            root=self._root,
            seen_root=self._run.confinement.as_seen(self._root),
            handoff=self._run.handoff,
            changes=self._phase.guard.changes,
            earlier={delta.path for delta in record.accepted + record.provisional},
            is_unlisted=self._is_unlisted,
            test=self._test,
        )

    def _is_unlisted(self, path: str) -> bool:
        guard = self._phase.guard
        if path.startswith(".."):
            return Path(os.path.normpath(self._root / path)).is_relative_to(self._run.config.data_dir)
        return guard.boundary.judge(path, guard.scope.facts(path)).rule in (Rule.RUNTIME, Rule.IGNORED)

    def _test(self, name: str) -> str:
        result = run_check(self._phase, "tests_pass", self._run.config.checks_named([name])[name])
        self._phase.after_process()
        return f"failed: {result.problem}\n{result.output[-1000:]}" if result.problem else ""

    def _store(self, payload: object, valid: bool) -> None:
        own = self._call.output
        output_type = own.name if own else envelopes.model_of(self._step.output).__name__
        attempt = self._talk.attempt
        self._run.trace.envelope(
            self._run.id, self._phase.record.id, self._agent.name, output_type, payload, valid, attempt
        )


def _as_envelope(text: str) -> Fields:
    """With no `output`, any reply will do."""
    return {"status": "success", "summary": text.strip()[-4000:]}
