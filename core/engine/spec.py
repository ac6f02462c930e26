"""What a phase is asked to be, and what its body can come to."""

import os
from collections.abc import Mapping
from dataclasses import field
from typing import Generic, TypeVar

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol.report import PhaseReport
from sssf.core.store.tree.archive import Snapshot

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class PhaseSpec:
    name: str
    # That of the real tree, even for a phase that works in a copy.
    boundary: Boundary
    kind: str = "agent"
    step: str = ""
    description: str = ""
    retries: int = 0
    on_breach: str = "fail"
    # Hold the phase for an attended operator's approval, even with no breach.
    always_ask: bool = True
    watching: bool = False
    in_copy: bool = False
    # Hook managers set the user's unstaged work aside while they run, so such a phase is judged only at its end.
    commits: bool = False
    # The last phase's agent is still alive, and what it has written since that verdict belongs to this phase.
    continues: bool = False
    # Its work tree is one that the agent moved into. If the agent removes it again, there is nothing to judge.
    may_vanish: bool = False
    # How its commands' variables differ from ours. None unsets one.
    env: Mapping[str, str | None] = field(default_factory=dict)


def environment_with(changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **changes}.items() if value is not None}


@dataclass(frozen=True)
class Red:
    """A body's result when it ran properly and the answer is bad, such as a failed check. The run goes on."""

    reason: str


@dataclass(frozen=True)
class ClosedPhase(Generic[Result]):
    """`result` is what the body returned, and `snapshot` the real tree as the phase found it."""

    id: str
    result: Result
    report: PhaseReport
    snapshot: Snapshot
