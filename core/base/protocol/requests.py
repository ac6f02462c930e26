"""The ways of starting a run. `core/api/host/jobs.py` turns each into work."""

import os
from dataclasses import field

from sssf.core.base.lazy_dataclass import dataclass


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """`folder` is where the command was typed. With no `config_file`, the repository's own is found.

    The run's environment and its standard input are those of the process that starts it.
    """

    folder: str = field(default_factory=os.getcwd)
    config_file: str | None = None
    title: str = ""
    # Whether the kernel confines the agent. None leaves that to the config.
    fence: bool | None = None
    witness: bool | None = None
    # Whether to work in a new worktree, and whether the checkout's uncommitted work comes along.
    worktree: bool = False
    with_changes: bool = False


@dataclass(frozen=True, kw_only=True)
class AgentChoice:
    """An agent of the config, or one that may write `writes`. What is None stays as the config has it."""

    name: str = ""
    writes: tuple[str, ...] = ()
    may_commit: bool | None = None
    timeout_seconds: float | None = None
    outbox: bool | None = None
    on_breach: str | None = None


@dataclass(frozen=True, kw_only=True)
class Exec(RunRequest):
    """`cli` says whose hooks to add, if the command is an agent CLI."""

    command: tuple[str, ...]
    cli: str = ""
    agent: AgentChoice = AgentChoice()


# Each CLI that has a command of its own, and its name as a `coding_agent`.
CLIS = {"claude": "claude_code", "codex": "codex", "pi": "pi"}


@dataclass(frozen=True, kw_only=True)
class Interactive(Exec):
    """With `awaits_viewer`, the program draws nothing until a viewer has described the user's terminal."""

    awaits_viewer: bool = True
    size: tuple[int, int] = (80, 24)


@dataclass(frozen=True, kw_only=True)
class Watch(RunRequest):
    agent: AgentChoice = AgentChoice()


@dataclass(frozen=True, kw_only=True)
class Workflow(RunRequest):
    workflow: str
    request: str
    agent: str = ""
    run_id: str = ""
    base: str = ""
    model: str = ""
    # A run of the same work tree, whose agents' conversations this one takes up.
    goes_on_from: str = ""


@dataclass(frozen=True, kw_only=True)
class Resume(RunRequest):
    run_id: str


@dataclass(frozen=True, kw_only=True)
class Rehearse(RunRequest):
    grant: str
    command: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class RehearseProposal(RunRequest):
    proposal: str
    grant: str = ""


@dataclass(frozen=True, kw_only=True)
class LandProposal(RunRequest):
    proposal: str
    expected_hash: str = ""
