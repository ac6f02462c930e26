"""Turning each kind of request into the job that carries it out."""

import os
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

from sssf.core.api.host.cards import cards_at
from sssf.core.base.errors import BusyError, RefusedError, UsageError
from sssf.core.base.protocol import requests
from sssf.core.base.protocol.events import Noticed, Operator
from sssf.core.base.protocol.report import RunReport
from sssf.core.base.protocol.requests import AgentChoice, RunRequest
from sssf.core.base.system import peers
from sssf.core.base.system.git.isolated import is_repository
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine.controls import Controls
from sssf.core.engine.run import Job
from sssf.core.engine.scratch_copy import OpenCopy
from sssf.core.engine.single import exec_job, watch_job
from sssf.core.engine.workspace import Workspace, find_root
from sssf.core.staging.outbox_socket import serving_proposals
from sssf.core.tasks.task import Tasks


def job_for(request: RunRequest) -> Job:
    def job(operator: Operator, controls: Controls) -> RunReport:
        root = find_root(Path(request.folder))
        try:
            _refuse_what_needs_git(request, root)
            if request.worktree or request.with_changes:
                from sssf.core.tasks.jobs import in_new_worktree

                return in_new_worktree(request, root, _perform)(operator, controls)
            if task := Tasks(root).for_run(getattr(request, "run_id", "")):
                from sssf.core.tasks.jobs import in_existing_worktree

                root = Path(task.worktree)
                return in_existing_worktree(request, task, _perform)(operator, controls)
            # An interrupted run is reported first, since its agent may have broken the config.
            with Workspace(root) as workspace:
                workspace.refuse_if_interrupted()
            config = Config.load(root, Path(request.config_file) if request.config_file else None)
            return _perform(request, replace(config, fence=request.fence, witness=request.witness), operator, controls)
        except BusyError as error:
            if holders := cards_at(root):
                run, pid = holders[-1].run_id, holders[-1].pid
                raise BusyError(
                    f"run {run} (process {pid}) is using this work tree, and runs share one only under the witness. "
                    f"`--worktree` starts yours in another. `sssf attach {run}` opens that run, and `sssf stop {run}` "
                    "ends it."
                ) from error
            raise

    return job


def _refuse_what_needs_git(request: RunRequest, root: Path) -> None:
    is_one_command = isinstance(request, requests.Interactive | requests.Exec | requests.Watch)
    if not is_repository(root) and (request.worktree or request.with_changes or not is_one_command):
        with Workspace(root) as workspace:
            workspace.refuse_if_interrupted()
        raise UsageError(
            f"{root} is not in a git repository, which tasks, workflows and rehearsals need. Go to one, or run "
            "`git init`. `sssf exec`, `watch`, `claude`, `codex` and `pi` work here."
        )


def _perform(request: RunRequest, config: Config, operator: Operator, controls: Controls) -> RunReport:
    for warning in config.brief_warnings:
        operator.notify(Noticed(warning, "warning"))
    with serving_proposals(config):
        return _job(request, replace(config, title=request.title), operator)(operator, controls)


def _job(request: RunRequest, config: Config, operator: Operator) -> Job:
    """Each kind's code is imported only when it is wanted, for the sake of start-up time."""
    folder = Path(request.folder)
    match request:
        case requests.Exec() if request.cli or isinstance(request, requests.Interactive):
            from sssf.core.interactive.run import interactive_job

            agent = chosen_agent(config, request.agent, operator)
            return interactive_job(config, agent, request, folder, _copy_for(agent))
        case requests.Exec():
            stdin = subprocess.DEVNULL if os.isatty(0) else os.dup(0)
            agent = chosen_agent(config, request.agent, operator)
            return exec_job(config, agent, request.command, folder, stdin, _copy_for(agent))
        case requests.Watch():
            return watch_job(config, chosen_agent(config, request.agent, operator))
        case requests.Workflow():
            from sssf.core.staging import steps
            from sssf.core.workflow.interpreter import run_job

            return run_job(config, steps, request)
        case requests.Resume():
            from sssf.core.staging import steps
            from sssf.core.workflow.interpreter import resume_job

            return resume_job(config, steps, request.run_id)
        case requests.Rehearse():
            from sssf.core.staging.rehearsal import rehearse_job

            return rehearse_job(config, request.grant, request.command, folder)
        case requests.RehearseProposal():
            from sssf.core.staging.proposals import rehearse_again_job

            return rehearse_again_job(config, request.proposal, request.grant)
        case requests.LandProposal():
            from sssf.core.staging.landing import land_job

            if peers.is_below_a_run():
                raise RefusedError("an agent may not land a proposal. Use a terminal of your own.")
            return land_job(config, request.proposal, request.expected_hash)
    raise UsageError(f"a run cannot be started from a {type(request).__name__}")


def _copy_for(agent: Agent) -> OpenCopy | None:
    if not agent.outbox:
        return None
    from sssf.core.staging.outbox import into_outbox

    return partial(into_outbox, agent=agent)


def _looks_like_a_program(pattern: str, root: Path) -> bool:
    """`--writes` takes every word up to `--`, so a misplaced `--` turns the start of the command into patterns."""
    if "/" in pattern:
        return pattern.startswith(("/", "./")) and bool(shutil.which(pattern))
    return not os.path.lexists(root / pattern) and bool(shutil.which(pattern))


def chosen_agent(config: Config, choice: AgentChoice, operator: Operator) -> Agent:
    for pattern in choice.writes:
        if _looks_like_a_program(pattern, config.root):
            advice = "If it begins the command, put `--` before it."
            operator.notify(
                Noticed(f"--writes took {pattern!r} as a pattern, but it is a program. {advice}", "warning")
            )
    flags = {
        "may_commit": choice.may_commit,
        "timeout_seconds": choice.timeout_seconds,
        "outbox": choice.outbox,
        "on_breach": choice.on_breach,
    }
    given = {key: value for key, value in flags.items() if value is not None}
    return config.chosen_agent(choice.name, choice.writes).changed(**given)
