"""Proposals: edits and commands that are drafted, then rehearsed, and then landed by a named committer."""

import hashlib
import json
import secrets
import shlex
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from sssf.core.config.loading import Config
from sssf.core.config.model import Agent, Step
from sssf.core.engine import scratch_copy
from sssf.core.engine.committer import commit_phase
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.phase import Phase, PhaseSpec
from sssf.core.engine.run import Job, Run, conduct
from sssf.core.errors import Denial, DeniedError, RefusedError, UsageError
from sssf.core.guard.change import Change, Outcome
from sssf.core.guard.journal import Action
from sssf.core.policy.boundary import Facts, Rule, Verdict
from sssf.core.policy.grants import Grant, Request, Role, authorize
from sssf.core.protocol.events import DecisionDue, Noticed
from sssf.core.protocol.report import path_fields
from sssf.core.staging.rehearsal import Rehearsal, real_boundary
from sssf.core.state.documents import RunRecord, deltas
from sssf.core.state.ledger import CLOSED, Ledger
from sssf.core.state.retention import WAITING
from sssf.core.state.workspace import Workspace
from sssf.core.text import now
from sssf.core.tree.entry import Delta, compose
from sssf.core.tree.git import refs
from sssf.core.workflow.envelopes import ProposalOutput

DRAFTED, REHEARSED, LANDED, DISCARDED = "drafted", "rehearsed", "landed", "discarded"


@dataclass
class Proposal:
    """`edits` are the agent's, and `produced` what its commands changed on top of them."""

    run: str
    agent: str
    base: str | None
    message: str
    edits: list[Delta]
    commands: list[list[str]]
    produced: list[Delta] = field(default_factory=list)
    results: list[dict[str, Any]] = field(default_factory=list)
    grant: dict[str, Any] = field(default_factory=dict)
    masked: list[str] = field(default_factory=list)
    status: str = DRAFTED
    hash: str = ""
    commit: str = ""
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    ts: str = field(default_factory=now)

    @property
    def deltas(self) -> list[Delta]:
        return compose(self.edits + self.produced)

    @property
    def changes(self) -> list[Change]:
        verdict = Verdict(Rule.WRITES, False, f"in proposal {self.id}")
        listed = (Change(d.path, (d,), verdict, secret=d.path in self.masked, in_copy=True) for d in self.deltas)
        return [replace(change, outcome=Outcome.QUEUED) for change in listed]

    def digest(self) -> str:
        files = sorted((d.path, d.old and d.old[:2], d.new and d.new[:2]) for d in self.deltas)
        content = json.dumps([self.base, self.message, files, self.commands, self.grant], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    def save(self, ledger: Ledger) -> None:
        ledger.put("proposal", self.id, self.run, WAITING if self.status == REHEARSED else CLOSED, vars(self))

    def json(self) -> dict[str, Any]:
        about = {key: getattr(self, key) for key in ("id", "ts", "status", "hash", "agent", "base", "message")}
        changes = [{**path_fields(change.path), "change": change.kind} for change in self.changes]
        rehearsed = {"commands": self.commands, "results": self.results, "grant": self.grant}
        return {**about, "run_id": self.run, "changes": changes, **rehearsed, "commit": self.commit or None}


def proposals(ledger: Ledger) -> list[Proposal]:
    bodies = (stored.body for stored in ledger.find(kind="proposal"))
    return [Proposal(**body | {key: deltas(body[key]) for key in ("edits", "produced")}) for body in bodies]


def find(ledger: Ledger, name: str) -> Proposal:
    """By its id, or the id of its run."""
    if not (found := [proposal for proposal in proposals(ledger) if name in (proposal.id, proposal.run)]):
        raise UsageError(f"there is no proposal {name!r}. See `sssf proposal list`.")
    return found[-1]


def discard(workspace: Workspace, name: str) -> Proposal:
    proposal = find(workspace.ledger, name)
    if proposal.status == LANDED:
        raise RefusedError(f"proposal {proposal.id} has landed, as {proposal.commit[:10]}")
    proposal.status = DISCARDED
    proposal.save(workspace.ledger)
    return proposal


def _queued(changes: list[Change]) -> list[Delta]:
    return [change.file for change in changes if change.file and change.outcome is Outcome.QUEUED]


def begin_draft(phase: Phase, agent: Agent) -> None:
    boundary = phase.run.config.boundary(agent)
    settle = partial(scratch_copy.outcomes_in_copy, permitted=Outcome.QUEUED)
    scratch_copy.watch_copy(phase, scratch_copy.make_copy(phase), boundary, settle)


def end_draft(phase: Phase, envelope: ProposalOutput) -> None:
    """Call once the phase has closed."""
    run, changes = phase.run, phase.report.changes
    base = refs.head_commit(phase.guards[False].snapshot.repos[""].refs)
    message = envelope.commit_message or f"sssf({run.id}): {envelope.summary or run.record.request[:60]}"
    proposal = Proposal(run.id, phase.report.agent, base, message, _queued(changes), envelope.commands)
    proposal.masked = [change.path for change in changes if change.secret]
    _seal(proposal, phase)


def _seal(proposal: Proposal, phase: Phase) -> None:
    run = phase.run
    proposal.hash = proposal.digest()
    proposal.save(run.workspace.ledger)
    run.record.proposal = run.report.proposal = proposal.id
    phase.event("log", "proposal", proposal.json())
    run.operator.notify(Noticed(f"Proposal {proposal.id} is {proposal.status}, with hash {proposal.hash[:12]}."))


def _check_base(phase: Phase, proposal: Proposal, wants: list[Delta]) -> None:
    guard = phase.guards[False]
    if proposal.digest() != proposal.hash:
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"proposal {proposal.id} no longer matches its hash")
    if refs.head_commit(refs.read(guard.snapshot.repos[""].dirs)) != proposal.base:
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"HEAD has moved since proposal {proposal.id} was drafted")
    if changed := guard.journal.changed_since(wants):
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"{', '.join(changed[:10])} changed since the proposal was made")


def rehearse(run: Run, step: Step) -> None:
    proposal, name = find(run.workspace.ledger, run.record.proposal), run.config.grant_name(step.rehearse)
    ask = step.approve == "always"
    with run.phase(
        PhaseSpec(step.name, real_boundary(run.config, name), "code", step.name, always_ask=ask, in_copy=True)
    ) as phase:
        _check_base(phase, proposal, proposal.edits)
        grant = run.config.grant(name)
        phase.preview = replace(proposal, produced=[]).changes
        phase.show()
        rehearsal = Rehearsal(phase, grant, proposal.edits)
        try:
            rehearsal.conclude(rehearsal.run(proposal.commands, Outcome.QUEUED))
        finally:
            phase.preview = []
    proposal.produced, proposal.results = _queued(phase.report.changes), rehearsal.results
    proposal.masked += [change.path for change in phase.report.changes if change.secret]
    proposal.grant, proposal.status = json.loads(json.dumps(asdict(grant))), REHEARSED
    _seal(proposal, phase)


def _authorize_landing(run: Run, proposal: Proposal) -> None:
    config, paths = run.config, tuple(delta.path for delta in proposal.deltas)
    has_grant = any(grant.role == "committer" for grant in config.settings.grants.values())
    grant = config.grant(Role.COMMITTER) if has_grant else Grant("committer", Role.COMMITTER)
    grant = replace(grant, writable_paths=grant.writable_paths or (".",))
    authorize(grant, Request(writes=paths, lands_as=run.workspace.actor), config.settings.committers)
    boundary = config.boundary(Agent(name=proposal.agent))
    for path in paths:
        if (verdict := boundary.judge(path, Facts(tracked=True))).rule is Rule.FORBIDDEN:
            raise DeniedError(Denial.PATH_BLOCKED, f"{path} is {verdict.reason}")


def land(run: Run, name: str, expected_hash: str = "") -> None:
    proposal = find(run.workspace.ledger, run.record.proposal)
    wants, run.report.proposal = proposal.deltas, proposal.id
    boundary = run.config.boundary(Agent(name="git", may_commit=True))
    spec = PhaseSpec(
        name, replace(boundary, accepted=tuple(want.path for want in wants)), "code", name, always_ask=False
    )
    with run.phase(spec) as phase:
        if proposal.status != REHEARSED:
            code = Denial.PROPOSAL_CHANGED if proposal.status == DRAFTED else None
            raise PhaseFailed(f"proposal {proposal.id} is {proposal.status}; only a rehearsed one can land", code)
        _authorize_landing(run, proposal)
        if not proposal.hash.startswith(expected_hash):
            raise DeniedError(Denial.PROPOSAL_CHANGED, f"the proposal's hash is {proposal.hash}, not {expected_hash}")
        if run.operator.attended:
            ran = {
                shlex.join(result["command"]): f"exit {result['exit_status']} {result['output'][-600:]}"
                for result in proposal.results
            }
            about = {"proposal": proposal.hash[:12], "lands as": run.workspace.actor, "message": proposal.message}
            phase.preview = proposal.changes
            try:
                phase.review(DecisionDue(facts=about | ran))
            finally:
                phase.preview = []
        else:
            phase.decisions.note("approve")
        _check_base(phase, proposal, wants)
        _apply_and_commit(phase, proposal)
        phase.conclude(DecisionDue())
    run.record.uncommitted = [delta for delta in run.record.uncommitted if delta.path not in spec.boundary.accepted]
    run.record.step = len(run.record.steps) if run.record.steps[-1:] == [name] else run.record.step


def _apply_and_commit(phase: Phase, proposal: Proposal) -> None:
    guard, action = phase.guards[False], Action("land", phase.run.id, phase.record.id)
    phase.scanned = False
    if failures := guard.journal.apply(action, proposal.deltas, all_or_nothing=True):
        key, reason = next(iter(failures.items()))
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"{key.partition(':')[2]} cannot be written as rehearsed: {reason}")
    trailers = [("Proposal", proposal.hash), *(("Command", shlex.join(command)) for command in proposal.commands)]
    trailers += [("Grant", proposal.grant["name"]), ("Grant-Rights", json.dumps(proposal.grant))]
    try:
        proposal.commit = commit_phase(phase, proposal.deltas, proposal.message, trailers, exact=True) or ""
    except Exception:
        guard.journal.apply(Action("undo", phase.run.id, phase.record.id, action.id), action.undoing)
        raise
    proposal.status = LANDED
    proposal.save(phase.run.workspace.ledger)
    phase.event("log", "proposal", proposal.json())
    landed = f"landed as {proposal.commit[:10]}" if proposal.commit else "landed, with nothing to commit"
    phase.notify(Noticed(f"Proposal {proposal.id} {landed}."))


def land_job(config: Config, name: str, expected_hash: str) -> Job:
    with Workspace(config.root) as workspace:
        proposal = find(workspace.ledger, name)
        record = RunRecord.load(workspace.ledger, proposal.run) or RunRecord(proposal.run, "staged", proposal.message)
    record.proposal = proposal.id
    step = record.steps[record.step] if record.step < len(record.steps) else "commit"
    return partial(conduct, config, record, lambda run: land(run, step, expected_hash))
