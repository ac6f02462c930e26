"""Testing a workflow on the real engine, in a scratch repository, with scripted agents. See docs/python.md."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

from sssf.core.base.protocol import events, requests
from sssf.core.base.system.git import isolated as git
from sssf.core.config.files import PLACES
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent, Check, Observability, PromptFiles
from sssf.core.engine.controls import Controls
from sssf.core.engine.run import Job, RunOver
from sssf.core.staging import steps as staging_steps
from sssf.core.store.state.documents import RunRecord
from sssf.core.workflow import records, stand_in
from sssf.core.workflow.authoring import Run
from sssf.core.workflow.calls import Beginning, PhaseError
from sssf.core.workflow.interpreter import resume_job, run_job
from sssf.core.workflow.performer import Performer
from sssf.core.workflow.script.jobs import python_job

__all__ = ["AgentCall", "Reply", "ScratchProject", "Trial"]
Workflow = Callable[[Run], object] | str | Path


class Reply:
    """One turn of an agent. It writes `files`, deleting those given as None, and replies with the other fields."""

    def __init__(self, files: Mapping[str, str | None] | None = None, **fields: Any) -> None:
        self.files = dict(files or {})
        self.fields = {"status": "success", "changed_files": list(self.files), **fields}


@dataclass(frozen=True)
class AgentCall:
    agent: str
    phase: str
    model: str
    prompt: str


@dataclass(frozen=True)
class Trial:
    """How a run or a resume ended. `phases` and `calls` are only its own."""

    run_id: str
    passed: bool
    error: str
    phases: list[str]
    calls: list[AgentCall]
    breaches: list[str]


class _Unattended:
    attended = False

    def notify(self, event: events.Event) -> None:
        if isinstance(event, events.OutputArrived):
            sys.stdout.write(event.text)


class ScratchProject:
    """A new repository in `folder`. `config` is the file whose boundaries apply; none of its agents is ever started."""

    def __init__(self, folder: Path, files: Mapping[str, str] | None = None, config: str | Path | None = None) -> None:
        self._folder = folder.resolve()
        self.root = self._folder / "project"
        self._checks: dict[str, Check] = {}
        self._agents: list[str] = []
        self._last: tuple[Workflow, str] | None = None
        self.root.mkdir(parents=True)
        for name, text in (files or {}).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, encoding="utf-8")
        if config:
            (self.root / PLACES[0]).write_bytes(Path(config).read_bytes())
        with self._isolated():
            for command in ("init -q -b main", "config user.name Tester", "config user.email tester@example.com"):
                git.git(*command.split(), cwd=self.root)
            git.git("add", "--all", cwd=self.root)
            git.git("commit", "--quiet", "--allow-empty", "--message=Start", cwd=self.root)

    def agent(self, name: str, *replies: Reply) -> None:
        """Add to an agent's turns. Each try, and each correction, takes one."""
        self._agents.append(name)
        turns = [{"files": reply.files, "output": json.dumps(reply.fields), "status": 0} for reply in replies]
        self._script(f"agent-{name}", turns)

    def check(self, name: str, *results: bool | str) -> None:
        """Add to a check's results: True passes, and False or its output fails. A check with none runs for real."""
        turns: list[dict[str, Any]] = [
            {"files": {}, "output": result if isinstance(result, str) else "", "status": 0 if result is True else 1}
            for result in results
        ]
        self._checks[name] = Check(argv=self._script(f"check-{name}", turns))

    def run(self, workflow: Workflow, request: str = "Do the work") -> Trial:
        """`workflow` is the function, a .py file, or a name in the config. A function's exception is raised here."""
        with self._isolated():
            config = self._config()
            if callable(workflow):
                trial = self._try_function(config, records.new_record(config, "workflow", request, ""), workflow)
            else:
                trial = self._try(
                    run_job(config, staging_steps, requests.Workflow(workflow=str(workflow), request=request))
                )
        self._last = (workflow, trial.run_id)
        return trial

    def resume(self) -> Trial:
        """Resume the last run, as `sssf resume` does."""
        if not self._last:
            raise ValueError("there has been no run to resume")
        workflow, run_id = self._last
        with self._isolated():
            config = self._config()
            if callable(workflow):
                return self._try_function(config, records.unfinished_record(config, run_id), workflow)
            return self._try(resume_job(config, staging_steps, run_id))

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        with mock.patch.dict(os.environ, {"SSSF_STATE_DIR": str(self._folder / "state"), **git.NO_USER_CONFIG}):
            yield

    def _script(self, part: str, turns: list[dict[str, Any]]) -> tuple[str, ...]:
        """Returns the command that plays the part."""
        folder = self._folder / "parts" / part
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / "turns.json"
        earlier = json.loads(file.read_text()) if file.exists() else []
        file.write_text(json.dumps(earlier + turns))
        return (sys.executable, "-I", "-S", "-X", "utf8", str(stand_in.__file__), str(folder))

    def _config(self) -> Config:
        config = Config.load(self.root)
        agents = {name: config.agent(name) for name in config.agent_names}
        agents |= {name: config.with_defaults(Agent(name=name)) for name in self._agents if name not in agents}
        scripted = {
            "agents": tuple(map(self._scripted, agents.values())),
            "checks": config.settings.checks | self._checks,
            "observability": Observability(),
            "committers": ("tester@example.com", "ci"),
        }
        return replace(config, settings=config.settings.changed(**scripted), fence=False)

    def _scripted(self, agent: Agent) -> Agent:
        command = self._script(f"agent-{agent.name}", [])
        unused = {"prompt_engineering": PromptFiles(), "harness_engineering": (), "tools": None}
        # A command spends nothing that a run's limits could count, so it has to be bound by time.
        played = {"coding_agent": "command", "command": command, "timeout_seconds": agent.timeout_seconds or 600}
        return agent.changed(**played | unused)

    def _calls(self) -> list[AgentCall]:
        files = self._folder.glob("parts/agent-*/calls.jsonl")
        calls = [json.loads(line) for file in files for line in file.read_text().splitlines()]
        calls.sort(key=lambda call: call["at"])
        return [AgentCall(call["agent"], call["phase"], call["model"], call["prompt"]) for call in calls]

    def _try(self, job: Job) -> Trial:
        earlier = len(self._calls())
        report = job(_Unattended(), Controls())
        passed = report.exit_status == 0
        last_error = report.phases[-1].error if report.phases and not passed else ""
        return Trial(
            run_id=report.run_id,
            passed=passed,
            error=report.error or last_error or "",
            phases=[phase.name for phase in report.phases],
            calls=self._calls()[earlier:],
            breaches=[change.path for phase in report.phases for change in phase.changes if change.breach],
        )

    def _try_function(self, config: Config, record: RunRecord, workflow: Callable[[Run], object]) -> Trial:
        def call(engine: Performer, beginning: Beginning) -> None:
            try:
                workflow(Run(engine, beginning))
            except PhaseError:
                raise
            except Exception as error:
                raised.append(error)
                raise RunOver(str(error)) from error

        raised: list[Exception] = []
        self._last = (workflow, record.id)
        trial = self._try(python_job(config, staging_steps, record, call))
        if raised:
            raise raised[0]
        return trial
