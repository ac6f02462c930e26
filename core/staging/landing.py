"""Landing a rehearsed proposal: its files and its commit, both or neither."""

import json
import shlex
from dataclasses import replace
from functools import partial

from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine.committer import commit_phase
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import Job, Run, conduct
from sssf.core.engine.spec import PhaseSpec
from sssf.core.errors import Denial, DeniedError
from sssf.core.guard.journal import Action
from sssf.core.policy.boundary import Facts, Rule
from sssf.core.policy.grants import Grant, Request, Role, authorize
from sssf.core.protocol.events import DecisionDue, Noticed
from sssf.core.staging.proposal_records import Proposal, ProposalStatus, find
from sssf.core.staging.proposals import check_base
from sssf.core.state.documents import RunRecord
from sssf.core.state.workspace import Workspace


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
        name=name,
        boundary=replace(boundary, accepted=tuple(want.path for want in wants)),
        kind="code",
        step=name,
        always_ask=False,
        commits=True,
    )

    def body(phase: Phase) -> None:
        if proposal.status is not ProposalStatus.REHEARSED:
            code = Denial.PROPOSAL_CHANGED if proposal.status is ProposalStatus.DRAFTED else None
            raise PhaseFailed(f"proposal {proposal.id} is {proposal.status}; only a rehearsed one can land", code)
        _authorize_landing(run, proposal)
        if not proposal.hash.startswith(expected_hash):
            raise DeniedError(Denial.PROPOSAL_CHANGED, f"the proposal's hash is {proposal.hash}, not {expected_hash}")
        if run.operator.attended:
            ran = {
                shlex.join(result.command): f"exit {result.exit_status} {result.output[-600:]}"
                for result in proposal.results
            }
            about = {"proposal": proposal.hash[:12], "lands as": run.workspace.actor, "message": proposal.message}
            with phase.view.previewing(proposal.changes):
                phase.review(DecisionDue(facts=about | ran))
        else:
            phase.decisions.note("approve")
        check_base(phase, proposal, wants)
        _apply_and_commit(phase, proposal)
        phase.conclude(DecisionDue())

    run.phase(spec, body)
    run.record.uncommitted = [delta for delta in run.record.uncommitted if delta.path not in spec.boundary.accepted]
    run.record.step = len(run.record.steps) if run.record.steps[-1:] == [name] else run.record.step


def _apply_and_commit(phase: Phase, proposal: Proposal) -> None:
    guard, action = phase.real, Action("land", phase.run.id, phase.record.id)
    phase.view.expect_writes()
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
    proposal.status = ProposalStatus.LANDED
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
