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
from sssf.core.config.steps import RehearseStep
from sssf.core.engine import scratch_copy
from sssf.core.engine.context import RunContext
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import ActiveRun, Job, RunOver, conduct, run_id_from
from sssf.core.engine.spec import ClosedPhase, PhaseSpec
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, Journal
from sssf.core.staging.proposal_records import Proposal, ProposalStatus, discard, find
from sssf.core.staging.rehearsal import Rehearsal, read_only_boundary
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.tree.git import refs
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.store import Store

NOTHING_RAN = "the proposal is untested: it lists no command, and its rehearsal had no check to run"
_DRAFT_AGAIN = "The failed draft's edits are in your copy. Mend them, and list all of the commands again."


def _queued(changes: list[Change]) -> list[Delta]:
    return [change.file for change in changes if change.file and change.outcome is Outcome.QUEUED]


def begin_draft(phase: Phase, agent: Agent) -> None:
    boundary = phase.run.config.boundary(agent)
    settle = partial(scratch_copy.outcomes_in_copy, permitted=Outcome.QUEUED)
    copy = scratch_copy.work_in_copy(phase, boundary, settle)
    if failed := _failed_draft(phase.run):
        # After the copy's snapshot, so that they are this draft's edits too, and are judged by its boundary.
        store = phase.run.workspace.store
        restorer = Restorer(str(copy), store, phase.real.snapshot.algorithm)
        edits = rebase_edits(failed.edits, restorer, str(copy), store)
        if failures := Journal(restorer, None).apply(Action("rehearse"), edits):
            raise PhaseFailed(f"the last draft's edits could not be applied: {next(iter(failures.values()))}")


def _failed_draft(run: RunContext) -> Proposal | None:
    """The one that this workflow is to mend. A workflow that has only just joined the run starts from the tree."""
    record = run.record
    latest = find(run.workspace.ledger, record.proposal) if record.proposal and record.results else None
    return latest if latest and latest.has_failed and latest.status is ProposalStatus.DRAFTED else None


def end_draft(run: ActiveRun, closed: ClosedPhase[Any], message: str, commands: list[list[str]]) -> None:
    changes = closed.report.changes
    base = refs.head_commit(closed.snapshot.repos[""].refs)
    proposal = Proposal(run.id, closed.report.agent, base, message, _queued(changes), commands)
    proposal.masked = [change.path for change in changes if change.secret]
    if failed := _failed_draft(run):
        discard(run.workspace.ledger, failed.id)
    _save_with_hash(proposal, run, closed.id)


def _save_with_hash(proposal: Proposal, run: ActiveRun, phase_id: str) -> None:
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


def rehearse(run: ActiveRun, asked: RehearseStep) -> dict[str, Any] | None:
    """If a command or a check fails, returns an envelope that says so, for another draft. A refusal ends the run."""
    drafted = find(run.workspace.ledger, run.record.proposal)
    if drafted.status in (ProposalStatus.LANDED, ProposalStatus.DISCARDED):
        raise RefusedError(f"proposal {drafted.id} is {drafted.status}, so there is nothing to rehearse")
    grant = asked.rehearse
    checks = run.config.rehearsal_checks(asked.checks)
    drafted.checks = list(checks)
    spec = PhaseSpec(
        name=asked.name,
        boundary=read_only_boundary(run.config, run.config.grant_name(grant)),
        kind="code",
        step=next(iter(run.record.steps[run.record.step :]), asked.name),
        always_ask=asked.approve == "always",
        in_copy=True,
        env=asked.env,
    )
    problem = output = ""

    def body(phase: Phase) -> Proposal:
        nonlocal problem, output
        proposal = _on_current_base(phase, drafted)
        rehearsal = Rehearsal(phase, run.config.grant(grant), proposal.edits)
        with phase.view.previewing(proposal.changes):
            problem = rehearsal.run(proposal.commands, Outcome.QUEUED, checks)
            if rehearsal.results:
                output = rehearsal.results[-1].output
            else:
                phase.warn(NOTHING_RAN)
            rehearsal.conclude(problem)
        return replace(proposal, results=rehearsal.results)

    try:
        closed = run.phase(spec, body)
    except RunOver:
        if not problem or run.report.phases[-1].failed_by_breach:
            raise
        replace(drafted, status=ProposalStatus.DRAFTED, has_failed=True).save(run.workspace.ledger)
        return {
            "status": "fail",
            "summary": f"the rehearsal failed: {problem}",
            "passed": False,
            "failures": [f"{problem}\n{output}"],
            "commands": drafted.commands,
            "notes_for_next_agent": _DRAFT_AGAIN,
        }
    rehearsed = replace(
        closed.result,
        produced=_queued(closed.report.changes),
        masked=drafted.masked + [change.path for change in closed.report.changes if change.secret],
        grant=json.loads(json.dumps(asdict(run.config.grant(grant)))),
        status=ProposalStatus.REHEARSED,
        has_failed=False,
    )
    _save_with_hash(rehearsed, run, closed.id)
    return None


def rehearse_again_job(config: Config, name: str, grant: str = "") -> Job:
    """Rehearses a proposal in a new run, with its last checks, and under its last grant unless another is named."""
    with Workspace(config.root) as workspace:
        proposal = find(workspace.ledger, name)
    grant = grant or proposal.grant.get("name") or Role.REHEARSAL
    checks = tuple(proposal.checks) if proposal.checks else None
    record = RunRecord(run_id_from(), "rehearse", f"proposal {proposal.id}", proposal=proposal.id)

    def body(run: ActiveRun) -> None:
        if rehearse(run, RehearseStep(name="rehearse", rehearse=grant, checks=checks)):
            raise RunOver

    return partial(conduct, config, record, body)
