"""Drafting a proposal, and rehearsing its commands."""

import json
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from sssf.core.base.errors import Denial, DeniedError, RefusedError
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.model.entry import Delta, same
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.base.policy.grants import Role
from sssf.core.base.protocol.events import Noticed
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine import scratch_copy
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import Job, Run, conduct, run_id_from
from sssf.core.engine.spec import ClosedPhase, PhaseSpec
from sssf.core.engine.workspace import Workspace
from sssf.core.staging.proposal_records import Proposal, ProposalStatus, find
from sssf.core.staging.rehearsal import Rehearsal, read_only_boundary
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.store import Store


def _queued(changes: list[Change]) -> list[Delta]:
    return [change.file for change in changes if change.file and change.outcome is Outcome.QUEUED]


def begin_draft(phase: Phase, agent: Agent) -> None:
    boundary = phase.run.config.boundary(agent)
    settle = partial(scratch_copy.outcomes_in_copy, permitted=Outcome.QUEUED)
    scratch_copy.work_in_copy(phase, boundary, settle)


def end_draft(run: Run, closed: ClosedPhase[Any], message: str, commands: list[list[str]]) -> None:
    changes = closed.report.changes
    base = refs.head_commit(closed.snapshot.repos[""].refs)
    proposal = Proposal(run.id, closed.report.agent, base, message, _queued(changes), commands)
    proposal.masked = [change.path for change in changes if change.secret]
    _save_with_hash(proposal, run, closed.id)


def _save_with_hash(proposal: Proposal, run: Run, phase_id: str) -> None:
    proposal.hash = proposal.digest()
    proposal.save(run.workspace.ledger)
    run.record.proposal = run.report.proposal = proposal.id
    run.trace.event(run.id, phase_id, "log", "proposal", proposal.json())
    run.operator.notify(Noticed(f"Proposal {proposal.id} is {proposal.status}, with hash {proposal.hash[:12]}."))


def _check_hash(proposal: Proposal) -> None:
    if proposal.digest() != proposal.hash:
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"proposal {proposal.id} no longer matches its hash")


def _head(phase: Phase) -> str | None:
    return refs.head_commit(refs.read(phase.real.snapshot.repos[""].dirs))


def check_base(phase: Phase, proposal: Proposal, wants: list[Delta]) -> None:
    _check_hash(proposal)
    advice = f"`sssf proposal rehearse {proposal.id}` tries it on the tree as it is now."
    if _head(phase) != proposal.base:
        raise DeniedError(
            Denial.PROPOSAL_CHANGED, f"HEAD has moved since proposal {proposal.id} was rehearsed. {advice}"
        )
    if changed := phase.real.journal.changed_since(wants):
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"{', '.join(changed[:10])} changed since the rehearsal. {advice}")


def rebase_edits(edits: list[Delta], restorer: Restorer, root: str, store: Store) -> list[Delta]:
    """An edit that the tree has already is dropped. Raises if one touches lines that have changed since."""
    carried = []
    clashes = []
    for edit, current in zip(edits, restorer.current(edits), strict=True):
        if same(current, edit.before):
            carried.append(edit)
        elif isinstance(current, str):
            clashes.append(edit.path)
        elif not same(current, edit.after):
            if current and current.has_bytes:
                current = store.hold(f"{root}/{edit.path}", restorer.algorithm)
            try:
                carried.append(edit._replace(before=current, after=carry_over(edit.old, edit.new, current, store)))
            except Conflict:
                clashes.append(edit.path)
    if clashes:
        problem = f"{', '.join(clashes[:10])} changed since the proposal was drafted, in the same place as its edits"
        raise DeniedError(Denial.PROPOSAL_CHANGED, f"{problem}. Draft it again.")
    store.sync()
    return carried


def _on_current_base(phase: Phase, proposal: Proposal) -> Proposal:
    _check_hash(proposal)
    workspace = phase.run.workspace
    edits = rebase_edits(proposal.edits, phase.real.journal.restorer, str(workspace.root), workspace.store)
    moved = replace(proposal, base=_head(phase), edits=edits, produced=[])
    if (moved.base, moved.edits) != (proposal.base, proposal.edits):
        phase.notify(Noticed(f"The base of proposal {proposal.id} has moved, so it is rehearsed on the new one."))
    return moved


def rehearse(run: Run, name: str, grant: str, always_ask: bool) -> None:
    drafted = find(run.workspace.ledger, run.record.proposal)
    if drafted.status in (ProposalStatus.LANDED, ProposalStatus.DISCARDED):
        raise RefusedError(f"proposal {drafted.id} is {drafted.status}, so there is nothing to rehearse")
    boundary = read_only_boundary(run.config, run.config.grant_name(grant))
    step = next(iter(run.record.steps[run.record.step :]), name)
    spec = PhaseSpec(name=name, boundary=boundary, kind="code", step=step, always_ask=always_ask, in_copy=True)

    def body(phase: Phase) -> Proposal:
        proposal = _on_current_base(phase, drafted)
        rehearsal = Rehearsal(phase, run.config.grant(grant), proposal.edits)
        with phase.view.previewing(proposal.changes):
            rehearsal.conclude(rehearsal.run(proposal.commands, Outcome.QUEUED))
        return replace(proposal, results=rehearsal.results)

    closed = run.phase(spec, body)
    rehearsed = replace(
        closed.result,
        produced=_queued(closed.report.changes),
        masked=drafted.masked + [change.path for change in closed.report.changes if change.secret],
        grant=json.loads(json.dumps(asdict(run.config.grant(grant)))),
        status=ProposalStatus.REHEARSED,
    )
    _save_with_hash(rehearsed, run, closed.id)


def rehearse_again_job(config: Config, name: str, grant: str = "") -> Job:
    """Rehearses a proposal in a new run, under its last grant unless another is named."""
    with Workspace(config.root) as workspace:
        proposal = find(workspace.ledger, name)
    grant = grant or proposal.grant.get("name") or Role.REHEARSAL
    record = RunRecord(run_id_from(), "rehearse", f"proposal {proposal.id}", proposal=proposal.id)
    return partial(conduct, config, record, lambda run: rehearse(run, "rehearse", grant, always_ask=False))
