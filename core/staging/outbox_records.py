"""What the ledger keeps of the outbox."""

import secrets
from dataclasses import field
from enum import StrEnum
from typing import Any

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.protocol.report import path_fields
from sssf.core.base.text import count, now
from sssf.core.store.state.ledger import CLOSED, WAITING, Document


class RecordStatus(StrEnum):
    QUEUED = "queued"
    REJECTED = "rejected"
    FLUSHED = "flushed"
    DISCARDED = "discarded"


@dataclass(frozen=True)
class Record(Document):
    """`writes` is the boundary that it was proposed under, and `action` the flush that last landed it."""

    KIND = "outbox"

    delta: Delta
    demo_id: str
    agent: str
    writes: tuple[str, ...] | None
    status: RecordStatus
    reason: str = ""
    run: str = ""
    action: str = ""
    masked: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    ts: str = field(default_factory=now)

    @property
    def is_queued(self) -> bool:
        return self.status is RecordStatus.QUEUED

    @property
    def ledger_state(self) -> str:
        return WAITING if self.is_queued else CLOSED

    @property
    def change(self) -> Change:
        verdict = Verdict(Rule.PERMIT, self.status is RecordStatus.REJECTED, self.reason)
        return Change(self.delta.path, (self.delta,), verdict, secret=self.masked)

    def json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "ts": self.ts,
            "demo_id": self.demo_id,
            **path_fields(self.delta.path, "relpath"),
            "bytes": self.delta.new.size if self.delta.new else 0,
            "status": self.status,
            "reason": self.reason or None,
            "change": self.change.kind,
            "agent": self.agent,
            "run_id": self.run or None,
        }


@dataclass(frozen=True)
class UsedFlush(Document):
    """One flush of one record. It counts against the permit's `max_flush` even if it is undone."""

    KIND = "flush"

    action: str
    record: str
    demo_id: str

    def identity(self) -> tuple[str, str]:
        return f"{self.action}:{self.record}", self.demo_id


def partial_flush_warnings(flushed: list[Record], records: list[Record]) -> list[str]:
    """A warning for each run of which only a part has landed, since that part may not work alone."""
    warnings = []
    for run in dict.fromkeys(record.run for record in flushed if record.run):
        statuses = [record.status for record in records if record.run == run]
        if queued := statuses.count(RecordStatus.QUEUED):
            advice = f"`sssf outbox flush --run {run}` lands them together."
            warnings.append(f"Left behind: {count(queued, 'queued record')} of run {run}. {advice}")
        if rejected := statuses.count(RecordStatus.REJECTED):
            warnings.append(f"Left behind: {count(rejected, 'rejected record')} of run {run}, which cannot land.")
    return warnings
