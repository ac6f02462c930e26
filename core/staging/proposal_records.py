"""What the ledger keeps of a proposal."""

import hashlib
import json
import secrets
from dataclasses import field, replace
from enum import StrEnum
from typing import Any

from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.model.entry import Delta, Entry, compose
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.protocol.report import path_fields
from sssf.core.base.text import now
from sssf.core.engine.commit.landings import landings
from sssf.core.store.state.ledger import CLOSED, WAITING, Document, Ledger


class ProposalStatus(StrEnum):
    DRAFTED = "drafted"
    REHEARSED = "rehearsed"
    LANDED = "landed"
    DISCARDED = "discarded"


@dataclass(frozen=True)
class CommandResult:
    """`exit_status` is None for a command that was ended, and `output` is the last of what it printed."""

    command: list[str]
    exit_status: int | None
    output: str


def _mode_and_id(entry: Entry | None) -> tuple[int, str] | None:
    return (entry.mode, entry.oid) if entry else None


@dataclass
class Proposal(Document):
    """`edits` are the agent's, and `produced` what its commands changed on top of them.

    `grant` has the rights that it was rehearsed under, as the JSON that goes into its hash and its commit.
    """

    KIND = "proposal"

    run: str
    agent: str
    base: str | None
    message: str
    edits: list[Delta]
    commands: list[list[str]]
    produced: list[Delta] = field(default_factory=list)
    results: list[CommandResult] = field(default_factory=list)
    grant: dict[str, Any] = field(default_factory=dict)
    masked: list[str] = field(default_factory=list)
    # The checks that its last rehearsal was given, and whether a command or one of them failed there.
    checks: list[str] | None = None
    has_failed: bool = False
    status: ProposalStatus = ProposalStatus.DRAFTED
    hash: str = ""
    commit: str = ""
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    ts: str = field(default_factory=now)

    @property
    def deltas(self) -> list[Delta]:
        return compose(self.edits + self.produced)

    @property
    def changes(self) -> list[Change]:
        verdict = Verdict(Rule.WRITES, False, f"in proposal {self.id}")
        listed = (Change(d.path, (d,), verdict, secret=d.path in self.masked, in_copy=True) for d in self.deltas)
        return [replace(change, outcome=Outcome.QUEUED) for change in listed]

    def digest(self) -> str:
        files = sorted((delta.path, _mode_and_id(delta.old), _mode_and_id(delta.new)) for delta in self.deltas)
        content = json.dumps([self.base, self.message, files, self.commands, self.grant], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    def save(self, ledger: Ledger) -> None:
        ledger.save(self, WAITING if self.status is ProposalStatus.REHEARSED else CLOSED)

    def json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "ts": self.ts,
            "status": self.status,
            "hash": self.hash,
            "agent": self.agent,
            "base": self.base,
            "message": self.message,
            "run_id": self.run,
            "changes": [{**path_fields(change.path), "change": change.kind} for change in self.changes],
            "commands": self.commands,
            "checks": self.checks or [],
            "results": [vars(result) for result in self.results],
            "grant": self.grant,
            "commit": self.commit or None,
        }


def load_proposals(ledger: Ledger, **equal: str) -> list[Proposal]:
    """A recovery may have finished a landing, or an undo taken one back, since the proposal was saved."""
    found = ledger.load(Proposal, **equal)
    landed = landings(ledger)
    for proposal in found:
        if proposal.id in landed and proposal.status in (ProposalStatus.REHEARSED, ProposalStatus.LANDED):
            landing = landed[proposal.id]
            proposal.status = ProposalStatus.LANDED if landing else ProposalStatus.REHEARSED
            proposal.commit = landing.commit if landing else ""
    return found


def find(ledger: Ledger, name: str) -> Proposal:
    """Finds a proposal by its id or its run's. `last` is the latest."""
    found = load_proposals(ledger, id=name) or load_proposals(ledger, run=name)
    if not found and name == "last":
        found = load_proposals(ledger)
    if not found:
        raise UsageError(f"there is no proposal {name!r}. See `sssf proposal list`.")
    return found[-1]


def unlanded(ledger: Ledger, run: str) -> Proposal | None:
    """The run's latest proposal, unless it has landed or was discarded."""
    latest = load_proposals(ledger, run=run)[-1:]
    return next((each for each in latest if each.status in (ProposalStatus.DRAFTED, ProposalStatus.REHEARSED)), None)


def discard(ledger: Ledger, name: str) -> Proposal:
    proposal = find(ledger, name)
    if proposal.status is ProposalStatus.LANDED:
        raise RefusedError(f"proposal {proposal.id} has landed, as {proposal.commit[:10]}")
    proposal.status = ProposalStatus.DISCARDED
    proposal.save(ledger)
    return proposal
