"""The record with which a workflow starts, or starts again."""

from dataclasses import replace

from sssf.core.base.errors import UsageError
from sssf.core.config.loading import Config
from sssf.core.engine.run import run_id_from
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import Conversation, RunRecord
from sssf.core.workflow.missing_work import refuse_if_missing


def new_record(config: Config, name: str, request: str, run_id: str) -> RunRecord:
    """A run that is joined keeps its hand-off, conversations and uncommitted work."""
    if not request.strip():
        raise UsageError("the request is empty")
    run_id = run_id_from(run_id or config.run_id)
    with Workspace(config.root) as workspace:
        record = RunRecord.load(workspace.ledger, run_id) or RunRecord(run_id)
    return replace(
        record,
        workflow=name,
        workflow_file="",
        request=request,
        steps=[name],
        step=0,
        results=[],
        provisional=[],
        checked=False,
    )


def conversations_of(config: Config, run_id: str) -> dict[str, Conversation]:
    with Workspace(config.root) as workspace:
        record = RunRecord.load(workspace.ledger, run_id)
    return record.conversations if record else {}


def unfinished_record(config: Config, run_id: str) -> RunRecord:
    with Workspace(config.root) as workspace:
        record = RunRecord.load(workspace.ledger, run_id)
    if not record:
        raise UsageError(f"run {run_id} cannot be resumed: it is unknown, or retention has dropped it")
    if not record.steps:
        raise UsageError(f"run {run_id} was `sssf {record.workflow}`, not a workflow. Run the command again.")
    if record.step >= len(record.steps):
        raise UsageError(f"run {run_id} has finished, so there is nothing to resume")
    with Workspace(config.root) as workspace:
        refuse_if_missing(workspace, record)
    return record
