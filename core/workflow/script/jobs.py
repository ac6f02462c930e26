"""Running a workflow that is a function, or a file that holds one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sssf.core.base.errors import UsageError
from sssf.core.base.protocol.events import Operator
from sssf.core.base.protocol.report import RunReport
from sssf.core.config.loading import Config
from sssf.core.engine.controls import Controls
from sssf.core.engine.run import ActiveRun, Job, conduct
from sssf.core.store.state.documents import RunRecord
from sssf.core.workflow.calls import Beginning
from sssf.core.workflow.own_writes import Heard, OwnWrites, WriteLog, nothing_heard
from sssf.core.workflow.performer import Performer
from sssf.core.workflow.preflight import Cast
from sssf.core.workflow.steps.context import Staging


def python_job(
    config: Config,
    staging: Staging,
    record: RunRecord,
    workflow: Callable[[Performer, Beginning], None],
    heard: Heard = nothing_heard,
) -> Job:
    def body(run: ActiveRun) -> None:
        performer = Performer(run, Cast(config), staging, OwnWrites(run, heard))
        beginning = performer.begin()

        def whole() -> None:
            workflow(performer, beginning)
            performer.finish_step()

        performer.drive(whole)

    return partial(conduct, config, record, body)


def file_job(config: Config, staging: Staging, record: RunRecord) -> Job:
    from sssf.core.workflow.script.runner import Script

    file = config.place(record.workflow_file)
    if not file.is_file():
        raise UsageError(f"there is no workflow file {record.workflow_file}")
    if record.agent:
        config.agent(record.agent)

    def job(operator: Operator, controls: Controls) -> RunReport:
        with WriteLog(config, record) as log, Script(file, config, operator, controls, log.settings) as script:
            protecting = replace(config, workflow_files=script.load())
            return python_job(protecting, staging, record, script.serve, log.take)(operator, controls)

    return job
