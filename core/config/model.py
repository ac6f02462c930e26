"""The shape of sssf.config.yaml."""

import re
import shlex
from dataclasses import field
from typing import TYPE_CHECKING, Annotated, Any, Literal

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.boundary import GUARD_IGNORED
from sssf.core.config.choices import OnBreach, OnLoss
from sssf.core.config.fields import (
    Amount,
    Argv,
    Count,
    Name,
    Patterns,
    Template,
    Texts,
    Tools,
    Word,
    lowered,
)
from sssf.core.config.files import SSSF_PROTECTED
from sssf.core.config.section import Before, Section


def _workflow(data: Any) -> Any:
    from sssf.core.config.steps import read_workflow

    return read_workflow(data)


# Its steps, or its file. Steps are pydantic's models, so they are loaded only for a config that has some.
if TYPE_CHECKING:
    from sssf.core.config.steps import Step

    Workflow = tuple[Step, ...] | str
else:
    Workflow = Annotated[Any, Before(_workflow)]


@dataclass(frozen=True, kw_only=True)
class FenceSettings(Section):
    """`true`, `false`, or a mapping, which turns it on."""

    enabled: bool = True
    writable: Texts = ()

    @classmethod
    def spelled_out(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, str | bool) else data


@dataclass(frozen=True, kw_only=True)
class Inheritable(Section):
    coding_agent: Word = ""
    command: Argv = ()
    model: str = ""
    thinking: Word = ""
    color: str = ""
    harness_engineering: Texts = ()
    tools: Tools = None
    writes: Patterns | None = None
    may_commit: bool = False
    outbox: bool = False
    timeout_seconds: Amount | None = None
    idle_timeout_seconds: Amount | None = None
    rate_limit_wait_seconds: Amount = 3600
    on_breach: Annotated[OnBreach, Before(lowered)] = OnBreach.FAIL
    on_loss: Annotated[OnLoss, Before(lowered)] = OnLoss.AUTO
    witness: bool = True
    # Where this is unset, the kind of run decides.
    block_edits: bool | None = None
    fence: FenceSettings = field(default_factory=lambda: FenceSettings(enabled=False))

    @classmethod
    def known_keys(cls) -> dict[str, Any]:
        return super().known_keys() | {"effort": Word}

    @classmethod
    def spelled_out(cls, data: Any) -> Any:
        return {"thinking": data["effort"], **data} if isinstance(data, dict) and "effort" in data else data


@dataclass(frozen=True, kw_only=True)
class Defaults(Inheritable):
    data_dir: str = ""
    protected_files: Patterns = SSSF_PROTECTED
    forbidden_globs: Patterns = ()
    guard_ignored: Patterns = GUARD_IGNORED
    noise: Patterns = ()
    max_run_cost: Amount | None = None
    max_run_tokens: Count | None = None
    trace_db: str = ""


@dataclass(frozen=True, kw_only=True)
class PromptFiles(Section):
    system: str = ""
    user: str = ""


@dataclass(frozen=True, kw_only=True)
class Agent(Inheritable):
    name: Name
    purpose: str = ""
    prompt_engineering: PromptFiles = field(default_factory=PromptFiles)
    system_prompt: Template = ""
    within: Patterns | None = None
    protected_files: Patterns = ()
    forbidden_globs: Patterns = ()


@dataclass(frozen=True, kw_only=True)
class Check(Section):
    """`argv` runs as it is, and `command` through the shell."""

    name: str = ""
    command: str = ""
    argv: Texts = ()
    timeout_seconds: Amount = 600

    @classmethod
    def spelled_out(cls, data: Any) -> Any:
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


@dataclass(frozen=True, kw_only=True)
class GrantSettings(Section):
    role: Annotated[Literal["observer", "rehearsal", "committer"], Before(lowered)]
    readable_paths: Patterns = (".",)
    writable_paths: Patterns = ()
    allowed_bins: Texts = ()
    network_egress: Texts = ()
    env: Texts = ()
    ttl_seconds: Amount = 120


@dataclass(frozen=True, kw_only=True)
class SnapshotSettings(Section):
    max_file_mb: Amount = 256
    always_copy: bool = field(default=False, metadata={"alias": "copy"})
    max_ignored_mb: Amount = 1000
    rebuildable: Patterns = ()

    @property
    def largest_held(self) -> int:
        return int(self.max_file_mb * 2**20)

    @property
    def ignored_budget(self) -> int:
        return int(self.max_ignored_mb * 2**20)


@dataclass(frozen=True, kw_only=True)
class WorktreeSettings(Section):
    setup: str = ""
    copied: Patterns = field(default=(), metadata={"alias": "copy"})


@dataclass(frozen=True, kw_only=True)
class Retention(Section):
    max_age_days: Amount = 30
    max_size_mb: Amount = 2000


@dataclass(frozen=True, kw_only=True)
class Observability(Section):
    db: str = ""
    poll_ms: str = ""


@dataclass(frozen=True, kw_only=True)
class Quality(Section):
    test: Check | None = None
    test_timeout_seconds: Amount = 600
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Settings(Section):
    defaults: Defaults = field(default_factory=Defaults)
    agents: tuple[Agent, ...] = ()
    checks: dict[Name, Check] = field(default_factory=dict)
    workflows: dict[Name, Workflow] = field(default_factory=dict)
    grants: dict[Name, GrantSettings] = field(default_factory=dict)
    committers: Texts = ()
    observability: Observability = field(default_factory=Observability)
    quality: Quality = field(default_factory=Quality)
    snapshot: SnapshotSettings = field(default_factory=SnapshotSettings)
    worktrees: WorktreeSettings = field(default_factory=WorktreeSettings)
    retention: Retention = field(default_factory=Retention)


@dataclass(frozen=True, kw_only=True)
class Roster(Section):
    """A config of which only the agents are read."""

    agents: tuple[Agent, ...] = ()


@dataclass(frozen=True, kw_only=True)
class PermitFile(Section):
    version: int = 1
    demo_id: str = "default"
    write_roots: Patterns = ()
    forbidden_globs: Patterns = ()
    max_flush: Count | None = None
