"""How a run ended, in the shape that `--json` prints."""

import base64
from dataclasses import field, replace
from enum import StrEnum
from functools import cache
from typing import Any

from sssf.core.base.errors import Denial
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author, Change, Outcome
from sssf.core.base.secrets import Secrets
from sssf.core.base.text import encode, storable

VERSION = 1


class Status(StrEnum):
    SUCCESS = "success"
    FAIL = "fail"
    RUNNING = "running"
    INTERRUPTED = "interrupted"


def path_fields(path: str, name: str = "path") -> dict[str, str]:
    shown = storable(path)
    if shown == path:
        return {name: shown}
    return {name: shown, "path_base64": base64.b64encode(encode(path)).decode()}


def change_json(path: str, change: str, breach: bool, rule: str, lost: bool, outcome: str) -> dict[str, Any]:
    """The operator's own edit is no breach, and was kept."""
    mine = outcome == Outcome.MINE
    row = {
        **path_fields(path),
        "change": change,
        "breach": bool(breach) and not mine,
        "rule": rule,
        "discarded_work": bool(lost),
        "outcome": Outcome.KEPT if mine else outcome,
    }
    if mine:
        row["mine"] = True
    return row


def _json_of(change: Change) -> dict[str, Any]:
    outcome = change.outcome or Outcome.KEPT
    row = change_json(change.path, change.kind, change.verdict.breach, change.verdict.rule, change.lost, outcome)
    row["author"] = Author.OTHER if outcome is Outcome.MINE else change.author
    row["command"] = change.command or None
    if change.weakened:
        row["weakened"] = storable(change.weakened)
    if note := change.problem or change.note:
        row["note"] = storable(note)
    return row


@dataclass
class PhaseReport:
    name: str
    agent: str
    status: Status = Status.RUNNING
    error: str | None = None
    denial: Denial | None = None
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0
    # In US dollars, or None if any part of it is unknown.
    cost: float | None = 0
    details: dict[str, Any] = field(default_factory=dict)
    # Why it failed, apart from its breaches and losses. `error` has this too, and lists those.
    reason: str = ""
    # Why a person must look at the result, if one must.
    needs_person: str = ""
    # An agent CLI's own exit status, where the run stands in for that CLI.
    program_status: int = 0

    @property
    def failed_by_breach(self) -> bool:
        breached = any(change.breach and change.outcome is not Outcome.WAIVED for change in self.changes)
        return self.status is not Status.SUCCESS and (breached or self.denial is not None)

    def hide(self, secrets: Secrets) -> None:
        """Hide the secrets in every field that quotes an agent or a command."""
        self.error = self.error and secrets.hide(self.error)
        self.reason = secrets.hide(self.reason)
        self.warnings = secrets.hide_within(self.warnings)
        hide_command = cache(secrets.hide_with_lookalikes)
        for position, change in enumerate(changes := list(self.changes)):
            hidden = hide_command(change.command), secrets.hide(change.weakened)
            if hidden != (change.command, change.weakened):
                changes[position] = replace(change, command=hidden[0], weakened=hidden[1])
        self.changes = changes
        self.details = secrets.hide_within(self.details)

    def json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "agent": self.agent,
            "status": self.status,
            "error": self.error and storable(self.error),
            "denial": self.denial,
            "needs_person": storable(self.needs_person) or None,
            "changes": [_json_of(change) for change in self.changes],
            "warnings": [storable(warning) for warning in self.warnings],
            "cost": self.cost,
            **self.details,
        }


@dataclass
class RunReport:
    run_id: str
    status: Status = Status.RUNNING
    phases: list[PhaseReport] = field(default_factory=list)
    error: str | None = None
    signal: int = 0
    proposal: str = ""
    worktree: str = ""
    branch: str = ""
    # Whether the witness heard every command of the run.
    witness: bool = False
    # The same, where the run was ended between two phases.
    needs_person: str = ""
    title: str = ""
    # The runs that followed its agent into other work trees.
    followed: "list[RunReport]" = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if self.signal:
            return 128 + self.signal
        reports = [each for each in (self, *self.followed) if each.status is not Status.SUCCESS]
        last_phases = [phase for each in reports for phase in each.phases[-1:]]
        if any(phase.failed_by_breach for phase in last_phases):
            return 3
        if any(each.needs_person for each in reports) or any(phase.needs_person for phase in last_phases):
            return 4
        return max((phase.program_status for phase in last_phases), default=0) or int(bool(reports))

    def json(self) -> dict[str, Any]:
        report = {
            "version": VERSION,
            "run_id": self.run_id,
            "title": storable(self.title),
            "status": self.status,
            "witness": self.witness,
            "phases": [phase.json() for phase in self.phases],
            "error": self.error and storable(self.error),
        }
        if self.needs_person:
            report["needs_person"] = storable(self.needs_person)
        if self.followed:
            report["followed"] = [each.json() for each in self.followed]
        if self.proposal:
            report["proposal"] = self.proposal
        if self.worktree:
            report["worktree"] = storable(self.worktree)
            report["branch"] = self.branch
        return report
