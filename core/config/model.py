"""The shape of sssf.config.yaml."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from sssf.core.config.choices import OnBreach, OnLoss
from sssf.core.config.fields import (
    Amount,
    Argv,
    Name,
    Patterns,
    Reference,
    Section,
    Texts,
    Tools,
    Word,
    as_list,
    lowered,
)
from sssf.core.policy.boundary import GUARD_IGNORED

SSSF_PROTECTED = ("adws/adw_modules/", "adws/adw_sssf_config/", "adws/adw_*.py")
GATES = ("artifacts_exist", "files_non_empty", "json_parses", "diff_matches_claims", "verdict_consistent", "tests_pass")
Output = Literal["generic", "plan", "build", "scout", "review", "document", "proposal"]


def _gate(text: str) -> str:
    if text not in GATES and not re.fullmatch(r"tests_pass\(.+\)", text, re.DOTALL):
        raise ValueError(f"there is no gate {text!r}; choose from {', '.join(GATES)}")
    return text


def _output(value: Any) -> Any:
    return lowered(value).removesuffix("output") if isinstance(value, str) else value


class Fence(Section):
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
    on_breach: Annotated[OnBreach, BeforeValidator(lowered)] = OnBreach.FAIL
    # Where these two are unset, the kind of run decides.
    on_loss: Annotated[OnLoss | None, BeforeValidator(lowered)] = None
    block_edits: bool | None = None
    fence: Fence = Field(default_factory=lambda: Fence(enabled=False))


class Defaults(Inheritable):
    data_dir: str = ""
    protected_files: Patterns = SSSF_PROTECTED
    forbidden_globs: Patterns = ()
    guard_ignored: Patterns = GUARD_IGNORED
    noise: Patterns = ()
    max_run_cost: Amount | None = None
    trace_db: str = ""


class PromptFiles(Section):
    system: str = ""
    user: str = ""


class Agent(Inheritable):
    name: Name
    purpose: str = ""
    prompt_engineering: PromptFiles = Field(default_factory=PromptFiles)
    system_prompt: str = ""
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


class Step(Section):
    name: Name
    description: str = ""
    agent: Reference = ""
    check: Texts = ()
    commit: bool = False
    changes: bool = False
    rehearse: str = ""
    land: bool = False
    output: Annotated[Output | None, BeforeValidator(_output)] = None
    gates: Annotated[tuple[Annotated[str, AfterValidator(_gate)], ...], BeforeValidator(as_list)] = ()
    retries: int = Field(default=0, ge=0, le=20)
    fix: Reference = ""
    rounds: int = Field(default=3, ge=0, le=20)
    outbox: bool = False
    observer: bool = False
    approve: Literal["always", "on_breach"] | None = None
    writes: Patterns | None = None
    if_changed: bool = False

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        jobs = ("agent", "check", "commit", "changes", "rehearse", "land")
        if sum(bool(getattr(self, job)) for job in jobs) != 1:
            raise ValueError(f"phase {self.name} needs exactly one of {', '.join(jobs)}")
        if self.fix and not self.check and self.output != "review":
            raise ValueError(f"phase {self.name} has `fix`, which goes with `check` or with `output: review`")
        if not self.agent and (self.outbox or self.gates or self.output or self.observer):
            raise ValueError(f"phase {self.name} has outbox, gates, output or observer, which go with `agent`")
        return self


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
    workflows: dict[Name, Annotated[tuple[Step, ...], Field(min_length=1)]] = {}
    grants: dict[Name, GrantSettings] = {}
    committers: Texts = ()
    observability: Observability = Field(default_factory=Observability)
    quality: Quality = Field(default_factory=Quality)
    snapshot: SnapshotSettings = Field(default_factory=SnapshotSettings)
    worktrees: WorktreeSettings = Field(default_factory=WorktreeSettings)
    retention: Retention = Field(default_factory=Retention)


class PermitFile(Section):
    version: int = 1
    demo_id: str = "default"
    write_roots: Patterns = ()
    forbidden_globs: Patterns = ()
    max_flush: int | None = Field(default=None, ge=0)
