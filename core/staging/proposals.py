"""Proposals: edits and commands that are drafted, then rehearsed, and then landed by a named committer."""

import hashlib
import json
import secrets
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from sssf.core.config.model import Agent, Step
from sssf.core.engine import scratch_copy
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import Run
from sssf.core.engine.spec import ClosedPhase, PhaseSpec
from sssf.core.errors import Denial, DeniedError, RefusedError, UsageError
from sssf.core.guard.change import Change, Outcome
from sssf.core.policy.boundary import Rule, Verdict
from sssf.core.protocol.events import Noticed
from sssf.core.protocol.report import path_fields
from sssf.core.staging.rehearsal import Rehearsal, real_boundary
from sssf.core.state.documents import deltas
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
    scratch_copy.work_in_copy(phase, boundary, settle)


def end_draft(run: Run, closed: ClosedPhase[Any], envelope: ProposalOutput) -> None:
    changes = closed.report.changes
    base = refs.head_commit(closed.snapshot.repos[""].refs)
    message = envelope.commit_message or f"sssf({run.id}): {envelope.summary or run.record.request[:60]}"
    proposal = Proposal(run.id, closed.report.agent, base, message, _queued(changes), envelope.commands)
    proposal.masked = [change.path for change in changes if change.secret]
    _seal(proposal, run, closed.id)


def _seal(proposal: Proposal, run: Run, phase_id: str) -> None:
    proposal.hash = proposal.digest()
    proposal.save(run.workspace.ledger)
    run.record.proposal = run.report.proposal = proposal.id
    run.trace.event(run.id, phase_id, "log", "proposal", proposal.json())
    run.operator.notify(Noticed(f"Proposal {proposal.id} is {proposal.status}, with hash {proposal.hash[:12]}."))


def check_base(phase: Phase, proposal: Proposal, wants: list[Delta]) -> None:
    guard = phase.real
    if proposal.digest() != proposal.hash:
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"proposal {proposal.id} no longer matches its hash")
    if refs.head_commit(refs.read(guard.snapshot.repos[""].dirs)) != proposal.base:
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"HEAD has moved since proposal {proposal.id} was drafted")
    if changed := guard.journal.changed_since(wants):
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"{', '.join(changed[:10])} changed since the proposal was made")


def rehearse(run: Run, step: Step) -> None:
    proposal, name = find(run.workspace.ledger, run.record.proposal), run.config.grant_name(step.rehearse)
    ask = step.approve == "always"
    boundary = real_boundary(run.config, name)
    spec = PhaseSpec(name=step.name, boundary=boundary, kind="code", step=step.name, always_ask=ask, in_copy=True)

    def body(phase: Phase) -> Rehearsal:
        check_base(phase, proposal, proposal.edits)
        rehearsal = Rehearsal(phase, run.config.grant(name), proposal.edits)
        with phase.view.previewing(replace(proposal, produced=[]).changes):
            rehearsal.conclude(rehearsal.run(proposal.commands, Outcome.QUEUED))
        return rehearsal

    closed = run.phase(spec, body)
    proposal.produced = _queued(closed.report.changes)
    proposal.results = closed.result.results
    proposal.masked += [change.path for change in closed.report.changes if change.secret]
    proposal.grant = json.loads(json.dumps(asdict(run.config.grant(name))))
    proposal.status = REHEARSED
    _seal(proposal, run, closed.id)
