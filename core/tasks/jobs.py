"""A run in a task's worktree: what comes before its job, and after."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from sssf.core.base.errors import EXPECTED, RefusedError, UsageError
from sssf.core.base.protocol import events
from sssf.core.base.protocol.activity import AgentActivity
from sssf.core.base.protocol.events import Noticed, Operator
from sssf.core.base.protocol.report import PhaseReport, RunReport
from sssf.core.base.protocol.requests import Exec, RunRequest, Workflow
from sssf.core.base.system.git.user import WorkTree
from sssf.core.config.loading import Config
from sssf.core.engine.commit.committer import listed
from sssf.core.engine.controls import Controls
from sssf.core.engine.failures import Stopped
from sssf.core.engine.run import Job, run_id_from
from sssf.core.engine.workspace import Workspace
from sssf.core.tasks import creation, interrupted, removal, work
from sssf.core.tasks.task import Task, Tasks, overlaps

# Carries out a request, given the config of the tree that it is to work in.
Perform = Callable[[RunRequest, Config, Operator, Controls], RunReport]


class _TaskRecorder:
    """Keeps the task's record up with its run, and passes every event on."""

    def __init__(self, operator: Operator, task: Task, config: Config) -> None:
        self.attended = operator.attended
        self.has_started = False
        self._operator = operator
        self._task = task
        self._config = config
        self._tasks = Tasks(Path(task.checkout))
        self._passed_checks: list[str] = []
        self._is_first_run = not task.runs
        # While its agent is in another work tree, the events are those of the run that follows it.
        self._is_elsewhere = False

    def notify(self, event: events.Event) -> None:
        with suppress(*EXPECTED):
            if isinstance(event, events.RunStarted):
                self._is_elsewhere = event.root != self._task.worktree
            if self._is_elsewhere:
                pass
            elif isinstance(event, events.RunStarted):
                self._started(event)
            elif isinstance(event, events.RunNamed) and self._is_first_run and not self._task.is_titled:
                self._task.title = event.title
                self._task.save()
            elif isinstance(event, AgentActivity) and self._task.program:
                self._note_conversation(event.conversation)
            elif isinstance(event, events.PhaseStarted):
                self._phase_started(event)
            elif isinstance(event, events.CheckEnded):
                self._check_ended(event)
            elif isinstance(event, events.PhaseEnded):
                self._phase_ended(event.report)
            elif isinstance(event, events.RunEnded):
                self._ended(event.report)
        self._operator.notify(event)

    def _started(self, event: events.RunStarted) -> None:
        task = self._task
        self.has_started = True
        task.runs = list(dict.fromkeys([*task.runs, event.run_id]))
        task.title = task.title or event.title
        task.status = "running"
        task.problem = ""
        task.conflicts = []
        task.save()
        with Workspace(Path(task.checkout)) as checkout, closing(checkout.open_trace()) as trace:
            trace.started_from(event.run_id, checkout.checkout)

    def _note_conversation(self, conversation: str) -> None:
        if conversation and conversation != self._task.conversation:
            self._task.conversation = conversation
            self._task.save()

    def _phase_started(self, event: events.PhaseStarted) -> None:
        """The agent to hand the task back to is the last of the config's that could write."""
        boundary = event.boundary
        if boundary.agent in self._config.agent_names and boundary.writes != ():
            self._task.agent = boundary.agent
            self._task.save()

    def _check_ended(self, event: events.CheckEnded) -> None:
        self._task.passed_checks.pop(event.command, None)
        if event.passed:
            self._passed_checks.append(event.command)

    def _phase_ended(self, report: PhaseReport) -> None:
        """Note the content that passed, unless it changed while the checks ran."""
        passed, self._passed_checks = self._passed_checks, []
        if passed and not report.changes:
            tree = WorkTree(self._task.worktree)
            content = work.tree_with(tree, work.uncommitted(tree, self._config, self._task.prepared))
            self._task.passed_checks |= dict.fromkeys(passed, content)

    def _ended(self, report: RunReport) -> None:
        task = self._task
        report.worktree = task.worktree
        report.branch = task.branch
        changes = [change for phase in report.phases for change in phase.changes]
        task.status = report.status
        task.breaches += sum(change.breach for change in changes)
        task.losses += sum(change.is_open_loss for change in changes)
        task.seconds += sum(phase.seconds for phase in report.phases)
        task.cost += sum(phase.cost or 0 for phase in report.phases)
        try:
            task.paths = work.changed_paths(task, self._config)
        finally:
            task.save()
        if shared := overlaps({each.id: each.paths for each in self._tasks.open()}).get(task.id):
            others = ", ".join(sorted({name for names in shared.values() for name in names}))
            self._operator.notify(Noticed(f"task {others} has also changed {listed(list(shared))}", "warning"))
        self._operator.notify(
            Noticed(f"`sssf land {task.id}` brings its work here. `sssf drop {task.id}` sets it aside.")
        )


def in_new_worktree(request: RunRequest, root: Path, perform: Perform) -> Job:
    def job(operator: Operator, controls: Controls) -> RunReport:
        if outer := Tasks(root).for_run(""):
            raise UsageError(f"this is task {outer.id}'s worktree. Start another task from {outer.checkout}.")
        config = Config.load(root, Path(request.config_file) if request.config_file else None)
        removal.expire(Tasks(root), config.settings.retention.max_age_days)
        run = run_id_from(request.run_id if isinstance(request, Workflow) else "")
        # The screen shows the latest notice, so warnings come last.
        notices: list[Noticed] = []
        task = creation.create(config, run, request.with_changes, request.config_file, notices.append)
        operator.notify(Noticed(f"Working on {task.branch}, in {task.worktree}"))
        task.fence = request.fence
        task.witness = request.witness
        task.title = request.title or (request.request if isinstance(request, Workflow) else "")
        task.is_titled = bool(request.title)
        if isinstance(request, Exec):
            task.writes = list(request.agent.writes)
            task.may_commit = request.agent.may_commit
            task.on_breach = request.agent.on_breach
            task.program = request.cli
            task.command = list(request.command) if request.cli else []
        task.folder = str(Path(request.folder).resolve().relative_to(root))
        config = replace(
            config, root=Path(task.worktree), checkout=root, fence=request.fence, witness=request.witness, run_id=run
        )
        recorder = _TaskRecorder(operator, task, config)
        try:
            creation.prepare(task, config, operator.notify, controls.check)
            for notice in notices:
                operator.notify(notice)
            task.save()
            folder = Path(task.worktree, task.folder)
            folder.mkdir(parents=True, exist_ok=True)
            return _perform(replace(request, folder=str(folder)), task, config, perform, recorder, controls)
        except BaseException as error:
            if not recorder.has_started:
                with suppress(*EXPECTED):
                    removal.discard_unused(task)
            if isinstance(error, Stopped):
                raise RefusedError("stopped while the worktree was being set up") from error
            raise

    return job


def in_existing_worktree(request: RunRequest, found: Task, perform: Perform) -> Job:
    def job(operator: Operator, controls: Controls) -> RunReport:
        task = found
        if task.is_unfinished:
            with Tasks(Path(task.checkout)).locked(task) as task:
                interrupted.recover(task)
        task.require_worktree()
        with Workspace(Path(task.worktree)) as workspace:
            workspace.refuse_if_interrupted()
        config = work.config_of(task, request.config_file)
        if request.fence is not None:
            config = replace(config, fence=request.fence)
        if request.witness is not None:
            config = replace(config, witness=request.witness)
        is_inside = Path(request.folder).resolve().is_relative_to(task.worktree)
        there = request if is_inside else replace(request, folder=task.worktree)
        return _perform(there, task, config, perform, _TaskRecorder(operator, task, config), controls)

    return job


def _perform(
    request: RunRequest, task: Task, config: Config, perform: Perform, recorder: _TaskRecorder, controls: Controls
) -> RunReport:
    if isinstance(request, Workflow) and request.workflow.endswith(".py") and request.workflow not in config.workflows:
        request = replace(request, workflow=os.path.abspath(request.workflow))
    # The process is this run's own. Its commands, and a workflow in Python, inherit its folder and its variables.
    os.chdir(request.folder)
    os.environ["PWD"] = request.folder
    with creation.inheriting_variables(task):
        return perform(request, config, recorder, controls)
