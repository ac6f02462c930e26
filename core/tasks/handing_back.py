"""The run that has a task's agent mend what kept it from landing."""

from pathlib import Path

from sssf.core.base.model.command_line import CommandLine, Use
from sssf.core.base.protocol.requests import AgentChoice, Exec, Interactive, RunRequest, Workflow
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import RunRecord
from sssf.core.tasks.task import Task


def request_for(task: Task, prompt: str, on_a_terminal: bool) -> RunRequest:
    """It goes on in the same conversation, with the same flags."""
    if not task.program:
        return _workflow(task, prompt)
    choice = AgentChoice(
        name="" if task.writes else task.agent,
        writes=tuple(task.writes),
        may_commit=task.may_commit,
        on_breach=task.on_breach,
    )
    command = CommandLine(task.command or [task.program]).going_on(task.conversation, prompt, not on_a_terminal)
    kind = Exec if CommandLine(command).use is Use.PRINT else Interactive
    # A CLI looks for a conversation among those of the folder in which it is started.
    folder = Path(task.worktree, task.folder)
    folder.mkdir(parents=True, exist_ok=True)
    return kind(command=command, cli=task.program, agent=choice, folder=str(folder), title=_title(task))


def _workflow(task: Task, prompt: str) -> Workflow:
    with Workspace(Path(task.worktree)) as workspace:
        records = [record for run in task.runs if (record := RunRecord.load(workspace.ledger, run))]
    last = next((record for record in reversed(records) if record.conversations), RunRecord(""))
    return Workflow(
        workflow="prompt",
        request=prompt,
        agent=task.agent,
        model=last.model,
        goes_on_from=last.id,
        folder=task.worktree,
        title=_title(task),
    )


def _title(task: Task) -> str:
    return f"Mend: {task.title}"
