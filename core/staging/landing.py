"""Landing a rehearsed proposal: its files and its commit, both or neither."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from sssf.core.base.errors import Denial, DeniedError
from sssf.core.base.model.entry import Kind
from sssf.core.base.policy.boundary import Facts, Rule
from sssf.core.base.policy.grants import Grant, Request, Role, authorize
from sssf.core.base.protocol.events import DecisionDue, Noticed
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.config.steps import LandStep
from sssf.core.engine.commit.committer import Committer, Message
from sssf.core.engine.commit.landings import Landing
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import ActiveRun, Job, conduct
from sssf.core.engine.spec import PhaseSpec
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action
from sssf.core.staging.proposal_records import Proposal, ProposalStatus, find
from sssf.core.staging.proposals import NOTHING_RAN, check_base
from sssf.core.store.state.documents import RunRecord

_INSTALL = {
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install",
    "yarn.lock": "yarn install",
    "bun.lock*": "bun install",
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "pdm.lock": "pdm sync",
    "Pipfile.lock": "pipenv sync",
    "requirements*.txt": "pip install -r {name}",
    "requirements*.lock": "pip install -r {name}",
    "Gemfile.lock": "bundle install",
    "composer.lock": "composer install",
}


def stale_package_warnings(paths: Iterable[str]) -> list[str]:
    """A warning for each lock file that has landed. Its packages were installed only in the throwaway copy."""
    warnings = []
    for path in paths:
        folder, _, name = path.rpartition("/")
        if command := next((text for pattern, text in _INSTALL.items() if fnmatchcase(name, pattern)), None):
            where = f" in {folder}/" if folder else ""
            advice = f"Run `{command.format(name=name)}`{where}."
            warnings.append(f"{path} has changed, so the installed packages are stale. {advice}")
    return warnings


def _authorize_landing(run: ActiveRun, proposal: Proposal) -> None:
    config = run.config
    paths = tuple(delta.path for delta in proposal.deltas)
    has_grant = any(grant.role == "committer" for grant in config.settings.grants.values())
    grant = config.grant(Role.COMMITTER) if has_grant else Grant("committer", Role.COMMITTER)
    grant = replace(grant, writable_paths=grant.writable_paths or (".",))
    authorize(grant, Request(writes=paths, lands_as=run.workspace.actor), config.settings.committers)
    boundary = config.boundary(Agent(name=proposal.agent))
    for path in paths:
        if (verdict := boundary.judge(path, Facts(tracked=True))).rule is Rule.FORBIDDEN:
            raise DeniedError(Denial.PATH_BLOCKED, f"{path} is {verdict.reason}")


def land(run: ActiveRun, asked: LandStep, step: str, expected_hash: str = "") -> str | None:
    """Returns the commit, if there was anything to commit."""
    proposal = find(run.workspace.ledger, run.record.proposal)
    wants = proposal.deltas
    run.report.proposal = proposal.id
    boundary = run.config.boundary(Agent(name="git", may_commit=True))
    spec = PhaseSpec(
        name=asked.name,
        env=asked.env,
        boundary=replace(boundary, accepted=tuple(want.path for want in wants)),
        kind="code",
        step=step,
        always_ask=False,
        commits=True,
    )

    def body(phase: Phase) -> None:
        if proposal.status is not ProposalStatus.REHEARSED:
            code = Denial.PROPOSAL_CHANGED if proposal.status is ProposalStatus.DRAFTED else None
            raise PhaseFailed(f"proposal {proposal.id} is {proposal.status}; only a rehearsed one can land", code)
        _authorize_landing(run, proposal)
        if not proposal.results:
            phase.warn(NOTHING_RAN)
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

    earlier = list(run.record.provisional)
    try:
        run.phase(spec, body)
    except BaseException:
        run.record.provisional = earlier
        raise
    landed = {want.path for want in wants}
    run.record.uncommitted = [delta for delta in run.record.uncommitted if delta.path not in landed]
    return proposal.commit or None


def _apply_and_commit(phase: Phase, proposal: Proposal) -> None:
    run = phase.run
    action = Action("land", run.id, phase.record.id)

    def write_files() -> None:
        for key, reason in phase.real.journal.apply(action, proposal.deltas, all_or_nothing=True).items():
            path = key.removeprefix(f"{Kind.FILE}:")
            raise DeniedError(Denial.PROPOSAL_CHANGED, f"{path} cannot be written as rehearsed: {reason}")

    trailers = [
        ("Proposal", proposal.hash),
        *(("Command", shlex.join(command)) for command in proposal.commands),
        *(("Check", name) for name in proposal.checks or ()),
        ("Grant", proposal.grant["name"]),
        ("Grant-Rights", json.dumps(proposal.grant)),
    ]
    landing = Landing(proposal.id, run.id, action.id)
    committer = Committer(phase, proposal.deltas)
    proposal.commit = committer.commit(Message(proposal.message, trailers), landing, write_files) or ""
    proposal.status = ProposalStatus.LANDED
    proposal.save(run.workspace.ledger)
    phase.event("log", "proposal", proposal.json())
    landed = f"landed as {proposal.commit[:10]}" if proposal.commit else "landed, with nothing to commit"
    phase.notify(Noticed(f"Proposal {proposal.id} {landed}."))
    for warning in stale_package_warnings(delta.path for delta in proposal.deltas):
        phase.warn(warning)


def land_job(config: Config, name: str, expected_hash: str) -> Job:
    with Workspace(config.root) as workspace:
        proposal = find(workspace.ledger, name)
        record = RunRecord.load(workspace.ledger, proposal.run) or RunRecord(proposal.run, "staged", proposal.message)
    latest = record.proposal or proposal.id
    record.proposal = proposal.id
    remaining = record.steps[record.step :]
    step = remaining[0] if remaining else "commit"
    is_awaited = bool(remaining) and latest == proposal.id and _awaits_landing(config, record)

    phase_name = step if is_awaited else "commit"

    def body(run: ActiveRun) -> None:
        try:
            land(run, LandStep(name=phase_name), step, expected_hash)
        finally:
            record.proposal = latest
        if is_awaited:
            record.step += 1
        if record.step < len(record.steps):
            run.operator.notify(Noticed(f"The workflow has yet to finish. Go on with: sssf resume {run.id}"))

    return partial(conduct, config, record, body)


def _awaits_landing(config: Config, record: RunRecord) -> bool:
    """Whether the run stands at a `land` step of the config. A workflow in Python finds out when it is resumed."""
    steps = "" if record.workflow_file else config.workflows.get(record.workflow, "")
    return not isinstance(steps, str) and record.step < len(steps) and isinstance(steps[record.step], LandStep)
