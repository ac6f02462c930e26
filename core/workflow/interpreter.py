"""Taking a request through a workflow. Steps from the config make the same calls as a workflow in Python."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sssf.core.base.errors import UsageError
from sssf.core.base.protocol.requests import Workflow
from sssf.core.config import steps as kinds
from sssf.core.config.loading import Config
from sssf.core.config.steps import AgentStep, CheckStep, CommitStep, JudgingStep, RehearseStep, Step
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import ActiveRun, Job, conduct
from sssf.core.store.state.documents import RunRecord
from sssf.core.workflow import preflight, prompts
from sssf.core.workflow.authoring import PhaseOptions, Run
from sssf.core.workflow.calls import PhaseError
from sssf.core.workflow.performer import Performer
from sssf.core.workflow.preflight import Cast
from sssf.core.workflow.records import conversations_of, new_record, unfinished_record
from sssf.core.workflow.script.jobs import file_job
from sssf.core.workflow.steps.context import Staging, StepContext


def run_job(config: Config, staging: Staging, asked: Workflow) -> Job:
    """The workflow is a name, or the path of a .py file from the current folder."""
    workflow = asked.workflow
    steps: Sequence[Step] | str
    if workflow.endswith(".py") and workflow not in config.workflows:
        name = Path(workflow).stem
        steps = os.path.abspath(workflow)
    else:
        name, steps = config.workflow(workflow)
    record = new_record(config, name, asked.request, asked.run_id)
    record.agent = asked.agent
    record.base = asked.base
    record.model = asked.model
    if asked.goes_on_from:
        record.conversations = conversations_of(config, asked.goes_on_from)
    if isinstance(steps, str):
        file = config.place(steps)
        top = config.place(".")
        record.workflow_file = str(file.relative_to(top) if file.is_relative_to(top) else file)
        return file_job(config, staging, record)
    record.steps = [step.name for step in steps]
    return _steps_job(config, staging, record, steps)


def resume_job(config: Config, staging: Staging, run_id: str) -> Job:
    record = unfinished_record(config, run_id)
    if record.workflow_file:
        return file_job(config, staging, record)
    _, steps = config.workflow(record.workflow)
    if isinstance(steps, str) or [step.name for step in steps[: record.step]] != record.steps[: record.step]:
        raise UsageError(f"the finished phases of {record.workflow} have changed in the config since run {run_id}")
    if record.steps[record.step] not in (step.name for step in steps[record.step : record.step + 1]):
        record.results = []
    record.steps = [step.name for step in steps]
    if not record.passed_checks and not record.stale_checks:
        record.passed_checks = _checks_since_the_last_commit(config, steps[: record.step])
    return _steps_job(config, staging, record, steps)


def _checks_since_the_last_commit(config: Config, finished: Sequence[Step]) -> list[str]:
    """A run that version 0.1.0 stored does not say which of its checks passed."""
    names: list[str] = []
    for step in finished:
        if isinstance(step, CommitStep):
            names = []
        elif isinstance(step, CheckStep):
            names += config.checks if "all" in step.check else step.check
    return names


def _steps_job(config: Config, staging: Staging, record: RunRecord, steps: Sequence[Step]) -> Job:
    remaining = _with_agent(steps, record.agent)[record.step :]
    for position, step in enumerate(steps):
        earlier = ["", *record.marks, *(each.name for each in steps[record.step : position])]
        if isinstance(step, kinds.ChangesStep) and step.since not in earlier:
            raise UsageError(f"phase {step.name} has `since: {step.since}`, but no earlier step has that name")
    cast = Cast(config)
    cast.admit(remaining, bool(record.proposal))

    def body(run: ActiveRun) -> None:
        _refuse_without_sandbox(StepContext(run, staging), remaining)
        performer = Performer(run, cast, staging)
        client = Run(performer, performer.begin(steps[: record.step]))

        def workflow() -> None:
            for step in remaining:
                _take_step(client, step)
                performer.finish_step()

        performer.drive(workflow)

    return partial(conduct, config, record, body)


def _refuse_without_sandbox(context: StepContext, steps: Sequence[Step]) -> None:
    run = context.run
    if refusal := preflight.sandbox_refusal(run.config, steps):
        step, denial = refusal

        def refuse(phase: Phase) -> None:
            raise denial

        run.phase(replace(context.code_spec(step, "sandbox"), step=step.name), refuse)


def _take_step(run: Run, step: Step) -> None:
    if step.if_changed and run.checked:
        return
    match step:
        case CheckStep():
            _until_accepted(run, step, "fix", lambda name: _check(run, step, name))
        case AgentStep(output="review"):
            _until_accepted(run, step, "revise", lambda name: _ask(run, step, name).complaint)
        case AgentStep():
            _ask(run, step, step.name)
        case kinds.CommitStep():
            run.commit(step.name, **_options(step))
        case kinds.ChangesStep():
            run.changes(step.name, since=step.since, **_options(step))
        case kinds.RehearseStep():
            _until_accepted(run, step, "redraft", lambda name: _rehearse(run, step, name))
        case kinds.LandStep():
            run.land(step.name, env=step.env)


def _options(step: Step) -> PhaseOptions:
    return {
        "description": step.description,
        "approve": step.approve,
        "writes": step.writes,
        "within": step.within,
        "env": step.env,
    }


def _prompt(run: Run, step: JudgingStep) -> str | None:
    return prompts.fill(step.prompt, run.request, run.previous, str(run.handoff)) if step.prompt else None


def _check(run: Run, step: CheckStep, name: str) -> str:
    result = run.check(name, *step.check, expect_failure=step.expect_failure, **_options(step))
    return "" if result.passed else result.summary


def _rehearse(run: Run, step: RehearseStep, name: str) -> str:
    try:
        run.rehearse(name, step.rehearse, checks=step.checks, approve=step.approve, env=step.env)
    except PhaseError as failure:
        if not step.fix:
            raise
        return str(failure).partition("\n")[0]
    return ""


def _ask(run: Run, step: AgentStep, name: str) -> Any:
    return run.agent(
        name,
        step.agent,
        prompt=_prompt(run, step),
        model=step.model,
        thinking=step.thinking,
        output=step.output,
        gates=step.gates,
        retries=step.retries,
        observer=step.observer,
        outbox=step.outbox,
        fresh=step.fresh,
        **_options(step),
    ).envelope


def _until_accepted(run: Run, step: JudgingStep, verb: str, complaint_of: Callable[[str], str]) -> None:
    """Up to `rounds` fixes, and every one of them is judged, the last too."""
    # Room is left for the number within the longest name.
    names = [f"{step.name[:76]}_{number}" for number in range(1, step.rounds + 2)] if step.fix else [step.name]
    if is_draft := isinstance(step, RehearseStep):
        names[0] = step.name
    for number, name in enumerate(names, start=1):
        if not (complaint := complaint_of(name)):
            return
        if number < len(names):
            run.agent(
                f"{verb}_{number}",
                step.fix,
                prompt=_prompt(run, step) if not isinstance(step, AgentStep) else None,
                output="proposal" if is_draft else "build",
                gates=[] if is_draft else ["diff_matches_claims"],
                env=step.env,
                retries=1,
                approve=step.approve,
                fixing=True,
            )
    run.fail(f"{step.name} was not accepted: {complaint}", redo=names[0])


def _with_agent(steps: Sequence[Step], name: str) -> list[Step]:
    """`--agent` takes the place of a workflow's only agent, or else of its builder."""
    if not name:
        return list(steps)
    roles = {role for step in steps for role in step.agents}
    role = next(iter(roles)) if len(roles) == 1 else "builder"
    if role not in roles:
        raise UsageError("--agent does not apply: this workflow has neither one agent nor a builder")
    return [
        step.model_copy(update={key: name for key in ("agent", "fix") if getattr(step, key, "") == role})
        for step in steps
    ]
