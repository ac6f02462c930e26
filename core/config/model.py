"""The shape of sssf.config.yaml."""

import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from sssf.core.base.policy.boundary import GUARD_IGNORED
from sssf.core.config.choices import OnBreach, OnLoss
from sssf.core.config.fields import (
    Amount,
    Argv,
    Name,
    Patterns,
    Section,
    Template,
    Texts,
    Tools,
    Word,
    lowered,
)
from sssf.core.config.files import SSSF_PROTECTED
from sssf.core.config.steps import Workflow


class FenceSettings(Section):
    """`true`, `false`, or a mapping, which turns it on."""

    enabled: bool = True
    writable: Texts = ()

    @model_validator(mode="before")
    @classmethod
    def _switch(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, str | bool) else data


class Inheritable(Section):
    coding_agent: Word = ""
    command: Argv = ()
    model: str = ""
    thinking: Word = Field(default="", validation_alias=AliasChoices("thinking", "effort"))
    color: str = ""
    harness_engineering: Texts = ()
    tools: Tools = None
    writes: Patterns | None = None
    may_commit: bool = False
    outbox: bool = False
    timeout_seconds: Amount | None = None
    idle_timeout_seconds: Amount | None = None
    rate_limit_wait_seconds: Amount = 3600
    on_breach: Annotated[OnBreach, BeforeValidator(lowered)] = OnBreach.FAIL
    on_loss: Annotated[OnLoss, BeforeValidator(lowered)] = OnLoss.AUTO
    witness: bool = True
    # Where this is unset, the kind of run decides.
    block_edits: bool | None = None
    fence: FenceSettings = Field(default_factory=lambda: FenceSettings(enabled=False))


class Defaults(Inheritable):
    data_dir: str = ""
    protected_files: Patterns = SSSF_PROTECTED
    forbidden_globs: Patterns = ()
    guard_ignored: Patterns = GUARD_IGNORED
    noise: Patterns = ()
    max_run_cost: Amount | None = None
    max_run_tokens: int | None = Field(default=None, ge=0)
    trace_db: str = ""


class PromptFiles(Section):
    system: str = ""
    user: str = ""


class Agent(Inheritable):
    name: Name
    purpose: str = ""
    prompt_engineering: PromptFiles = Field(default_factory=PromptFiles)
    system_prompt: Template = ""
    within: Patterns | None = None
    protected_files: Patterns = ()
    forbidden_globs: Patterns = ()


class Check(Section):
    """`argv` runs as it is, and `command` through the shell."""

    name: str = ""
    command: str = ""
    argv: Texts = ()
    timeout_seconds: Amount = 600

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"command": data}
        if isinstance(data, list):
            return {"argv": data}
        return data or {}

    @property
    def words(self) -> tuple[str, ...]:
        return self.argv or ("sh", "-c", self.command)

    @property
    def text(self) -> str:
        return shlex.join(self.argv) or self.command.strip()

    @property
    def is_placeholder(self) -> bool:
        return not self.text or bool(re.match(r"echo\W+PLACEHOLDER", self.text))


class GrantSettings(Section):
    role: Annotated[Literal["observer", "rehearsal", "committer"], BeforeValidator(lowered)]
    readable_paths: Patterns = (".",)
    writable_paths: Patterns = ()
    allowed_bins: Texts = ()
    network_egress: Texts = ()
    env: Texts = ()
    ttl_seconds: Amount = 120


class SnapshotSettings(Section):
    max_file_mb: Amount = 256
    always_copy: bool = Field(default=False, validation_alias="copy")
    max_ignored_mb: Amount = 1000
    rebuildable: Patterns = ()

    @property
    def largest_held(self) -> int:
        return int(self.max_file_mb * 2**20)

    @property
    def ignored_budget(self) -> int:
        return int(self.max_ignored_mb * 2**20)


class WorktreeSettings(Section):
    setup: str = ""
    copied: Patterns = Field(default=(), validation_alias="copy")


class Retention(Section):
    max_age_days: Amount = 30
    max_size_mb: Amount = 2000


class Observability(Section):
    db: str = ""
    poll_ms: str = ""


class Quality(Section):
    test: Check | None = None
    test_timeout_seconds: Amount = 600
    checks: tuple[Check, ...] = ()


class Settings(Section):
    defaults: Defaults = Field(default_factory=Defaults)
    agents: tuple[Agent, ...] = ()
    checks: dict[Name, Check] = {}
    workflows: dict[Name, Workflow] = {}
    grants: dict[Name, GrantSettings] = {}
    committers: Texts = ()
    observability: Observability = Field(default_factory=Observability)
    quality: Quality = Field(default_factory=Quality)
    snapshot: SnapshotSettings = Field(default_factory=SnapshotSettings)
    worktrees: WorktreeSettings = Field(default_factory=WorktreeSettings)
    retention: Retention = Field(default_factory=Retention)


class Roster(Section):
    """A config of which only the agents are read."""

    agents: tuple[Agent, ...] = ()


class PermitFile(Section):
    version: int = 1
    demo_id: str = "default"
    write_roots: Patterns = ()
    forbidden_globs: Patterns = ()
    max_flush: int | None = Field(default=None, ge=0)
