"""An agent phase: the prompt, the envelope, the gates, the corrections and the operator's comments."""

import json
import os
from pathlib import Path

from sssf.core.config.model import Agent, Check, Step
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import TimedOut
from sssf.core.history.writer import new_id
from sssf.core.policy.boundary import Rule
from sssf.core.protocol.events import DecisionDue, GateResult, Noticed
from sssf.core.text import now
from sssf.core.workflow import envelopes, gates, prompts
from sssf.core.workflow.conversation import AgentFailed, Talk
from sssf.core.workflow.envelopes import GenericOutput
from sssf.core.workflow.steps.check import run_check

JSON_CORRECTIONS = 2
_DRAFTING = (
    "You are drafting a proposal in a throwaway copy, and must run nothing. Make the edits, and list in `commands`"
    " what should be run afterwards, such as a lock file's update and the tests. Programs that may be run: {}."
)


class Asking:
    def __init__(self, phase: Phase, step: Step, agent: Agent, templates: prompts.Templates) -> None:
        self._phase, self._step, self._agent, self._run = phase, step, agent, phase.run
        run, self._root = phase.run, Path(phase.guard.snapshotter.root)
        handoff = run.handoff.relative_to(self._root) if run.handoff.is_relative_to(self._root) else run.handoff
        system, self._prompt = templates.render(run.record.request, run.record.envelope, str(handoff))
        self._ending = f"\n\n{envelopes.contract(step.output)}" if step.output else ""
        if step.output:
            self._prompt += f"\n\n{prompts.about_boundary(phase.guard.boundary)}"
        if step.output == "proposal":
            grants = run.config.settings.grants.values()
            programs = dict.fromkeys(
                name for grant in grants if grant.role == "rehearsal" for name in grant.allowed_bins
            )
            self._prompt += f"\n\n{_DRAFTING.format(', '.join(programs) or 'none')}"
        self._talk = Talk(phase, agent, system, shell=has_shell(step))
        self._envelope: GenericOutput | None = None
        self._gates: tuple[GateResult, ...] = ()

    def ask(self) -> GenericOutput:
        """Returns the envelope once the boundary has held and the phase is accepted."""
        phase, prompt = self._phase, self._prompt
        while True:
            self._envelope, self._gates = None, ()
            try:
                problem = self._round(prompt)
            except (AgentFailed, TimedOut) as failure:
                problem = str(failure)
            shown = self._envelope.model_dump() if self._envelope else None
            if not (sent_back := phase.conclude(DecisionDue(problem, shown, self._gates, can_send_back=True))):
                break
            prompt = prompts.review_comments(sent_back.comments)
            phase.processes.restart_clock()
        assert self._envelope and shown
        self._store(shown, valid=True)
        (folder := self._run.folder / self._agent.name).mkdir(parents=True, exist_ok=True)
        (folder / "envelope.json").write_text(json.dumps(shown, indent=2))
        phase.event("handoff", self._agent.name, {key: shown[key] for key in ("artifacts", "summary")})
        usage = {"cost": phase.report.cost, "usage": self._talk.usage.json()}
        phase.event("agent_end", self._agent.name, usage, tokens=self._talk.tokens)
        phase.describe(summary=self._envelope.summary)
        return self._envelope

    def _round(self, prompt: str) -> str:
        """Returns what stands in the way of accepting the phase, if anything does."""
        for tries_left in range(self._step.retries, -1, -1):
            self._envelope = envelope = self._parsed_reply(prompt)
            if envelope.status == "fail":
                return f"{self._agent.name} reported failure: {envelope.summary or 'no reason was given'}"
            self._gates = tuple(self._gate(gate, envelope) for gate in self._step.gates)
            if not (complaints := [f"{r.gate}: {v}" for r in self._gates for v in r.violations][:50]):
                return ""
            if tries_left:
                self._phase.notify(Noticed(f"Sent back to {self._agent.name}: {complaints[0][:300]}"))
                prompt = prompts.correction(complaints)
        return "a gate failed: " + "; ".join(complaints)

    def _parsed_reply(self, prompt: str) -> GenericOutput:
        for corrections_left in range(JSON_CORRECTIONS, -1, -1):
            reply = self._talk.send(prompt + self._ending)
            self._phase.after_process()
            if not self._step.output:
                return GenericOutput(status="success", summary=reply.strip()[-4000:])
            try:
                return envelopes.parse(reply, self._step.output)
            except ValueError as error:
                problem = str(error)
            self._store({"raw": reply[-2000:]}, valid=False)
            if corrections_left:
                self._phase.notify(Noticed(f"Sent back to {self._agent.name}: {problem}"))
                prompt = prompts.correction([problem])
        raise AgentFailed(f"{self._agent.name} gave no valid envelope in {JSON_CORRECTIONS + 1} tries: {problem}")

    def _gate(self, gate: str, envelope: GenericOutput) -> GateResult:
        phase, run, guard = self._phase, self._run, self._phase.guard

        def is_unlisted(path: str) -> bool:
            if path.startswith(".."):
                return Path(os.path.normpath(self._root / path)).is_relative_to(run.config.data_dir)
            return guard.boundary.judge(path, guard.scope.facts(path)).rule in (Rule.RUNTIME, Rule.IGNORED)

        def test(command: str) -> str:
            check = Check(command=command) if command else run.config.checks["test"]
            result = run_check(phase, "tests_pass", check)
            phase.after_process()
            return result.problem and f"failed: {result.problem}\n{result.output[-1000:]}"

        earlier = {delta.path for delta in run.record.accepted + run.record.provisional}
        evidence = gates.Evidence(envelope, self._root, run.handoff, guard.changes, earlier, is_unlisted, test)
        result = gates.evaluate(gate, evidence)
        checks = [{"item": item, "ok": True, "note": ""} for item in result.checked]
        checks += [{"item": violation, "ok": False, "note": ""} for violation in result.violations]
        run.trace.insert(
            "gate_results",
            adw_id=run.id,
            phase_id=phase.record.id,
            attempt=self._talk.attempt,
            gate=gate,
            passed=not result.violations,
            violations_json=json.dumps(result.violations),
            checks_json=json.dumps(checks),
            created_at=now(),
        )
        payload = {"attempt": self._talk.attempt, "violations": result.violations, "checks": checks}
        phase.event("gate_fail" if result.violations else "gate_pass", gate, payload)
        return result

    def _store(self, payload: object, valid: bool) -> None:
        self._run.trace.insert(
            "envelopes",
            envelope_id=new_id("env"),
            adw_id=self._run.id,
            phase_id=self._phase.record.id,
            agent=self._agent.name,
            output_type=envelopes.OUTPUTS[self._step.output or "generic"][0].__name__,
            payload_json=json.dumps(payload),
            valid=valid,
            attempt=self._talk.attempt,
            created_at=now(),
        )


def has_shell(step: Step) -> bool:
    return not step.observer and step.output != "proposal"
