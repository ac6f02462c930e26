"""The outbox: writes that wait for a flush. The ledger is the truth; the files in data_dir are only for reading."""

import json
import os
import secrets
import stat
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine.change_log import ChangeLog
from sssf.core.errors import Denial, DeniedError, RefusedError, UsageError
from sssf.core.guard.change import Change, Outcome
from sssf.core.guard.journal import Action, Journal, actions, in_effect
from sssf.core.history.writer import Trace
from sssf.core.policy.boundary import Boundary, Facts, Rule, Verdict
from sssf.core.policy.permits import unsafe_path
from sssf.core.protocol.report import Status, path_fields
from sssf.core.state.data_folder import data_folder
from sssf.core.state.ledger import CLOSED
from sssf.core.state.retention import WAITING
from sssf.core.state.workspace import Workspace
from sssf.core.text import now
from sssf.core.tree.entry import Delta, Entry, Kind, ancestors, same
from sssf.core.tree.git import command as git
from sssf.core.tree.restore import Restorer

QUEUED, REJECTED, FLUSHED, DISCARDED = "queued", "rejected", "flushed", "discarded"
PROPOSER = "proposer"


@dataclass
class Record:
    """`writes` is the boundary that it was proposed under, and `action` the flush that last landed it."""

    delta: Delta
    demo_id: str
    agent: str
    writes: tuple[str, ...] | None
    status: str
    reason: str = ""
    run: str = ""
    action: str = ""
    masked: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    ts: str = field(default_factory=now)

    @property
    def change(self) -> Change:
        verdict = Verdict(Rule.PERMIT, self.status == REJECTED, self.reason)
        return Change(self.delta.path, (self.delta,), verdict, secret=self.masked)

    def json(self) -> dict[str, Any]:
        about = {"id": self.id, "ts": self.ts, "demo_id": self.demo_id, **path_fields(self.delta.path, "relpath")}
        verdict = {"bytes": self.delta.new.size if self.delta.new else 0, "status": self.status}
        more = {"change": self.change.kind, "agent": self.agent, "run_id": self.run or None}
        return {**about, **verdict, "reason": self.reason or None, **more}


def permit_boundary(config: Config, agent: Agent) -> Boundary:
    return replace(config.boundary(agent), roots=config.permit.write_roots)


class Outbox:
    def __init__(self, workspace: Workspace, config: Config) -> None:
        self._workspace, self.config, self._ledger = workspace, config, workspace.ledger

    def records(self) -> list[Record]:
        """A flush counts while its action is in effect, so a crash or an undo cannot leave the two at odds."""
        standing = in_effect(self._ledger)
        known = {action.id for action in actions(self._ledger)}
        records = []
        for stored in self._ledger.find(kind="outbox"):
            record = Record(**stored.body | {"delta": Delta.load(stored.body["delta"])})
            if record.action in known and record.status in (QUEUED, FLUSHED):
                record.status = FLUSHED if record.action in standing else QUEUED
            records.append(record)
        return records

    def _save(self, records: Iterable[Record]) -> None:
        rows = [(r.id, r.run, WAITING if r.status == QUEUED else CLOSED, vars(r)) for r in records]
        self._ledger.put_all("outbox", rows)

    def _write_for_readers(self, name: str, text: str) -> None:
        folder = data_folder(self.config)
        beside = folder / f".{name}.{secrets.token_hex(4)}"
        beside.write_text(text)
        beside.replace(folder / name)

    def publish(self) -> None:
        self._write_for_readers("outbox.jsonl", "".join(json.dumps(r.json()) + "\n" for r in self.records()))

    def _objection(self, delta: Delta, boundary: Boundary) -> str:
        """Why this write may not land, judged as strictly as if git tracked the path."""
        path, root = delta.path, self._workspace.root
        if unsafe := unsafe_path(path):
            return unsafe
        if link := next((folder for folder in ancestors(path) if (root / folder).is_symlink()), None):
            return f"{link} is a symlink"
        if delta.new and delta.new.is_link:
            target = os.fsdecode(self._workspace.store.read(delta.new.oid))
            leads_to = os.path.relpath(os.path.realpath((root / path).parent / target), root)
            if unsafe_path(leads_to) or boundary.judge(leads_to, Facts(tracked=True)).breach:
                return f"a symlink to {target}, which the permit does not cover"
        elif delta.new and not delta.new.has_bytes:
            return "not a file"
        secret = (
            boundary.looks_secret(path)
            and not git.attempt("check-ignore", f"./{path}", cwd=root, env=git.PLAIN_PATHS).returncode
        )
        verdict = boundary.judge(path, Facts(tracked=not secret, ignored=secret))
        return verdict.reason if verdict.breach else ""

    def propose(self, path: str, content: BinaryIO, agent: Agent) -> Record:
        workspace, boundary = self._workspace, permit_boundary(self.config, agent)
        path = path if unsafe_path(path) else os.path.normpath(path)
        with workspace.desk():
            oid, size = workspace.store.put_stream(content, workspace.algorithm)
            delta = Delta(Kind.FILE, path, None, Entry(stat.S_IFREG | 0o644, oid, size))
            reason = self._objection(delta, boundary)
            if not reason and ((target := workspace.root / path).is_symlink() or target.is_dir()):
                reason = f"{path} is a {'symlink' if target.is_symlink() else 'folder'}"
            if not reason and target.is_file():
                old = Entry(target.stat().st_mode, *workspace.store.put_path(str(target), workspace.algorithm))
                delta = delta._replace(before=old, after=Entry(old.mode, oid, size))
            workspace.store.sync()
            record = self._new(delta, boundary, reason, "", boundary.looks_secret(path))
            self._save([record])
            self.publish()
        if reason:
            self._trace("outbox propose", [record], f"{Denial.PATH_BLOCKED}: {reason}", Denial.PATH_BLOCKED, boundary)
        return record

    def _new(self, delta: Delta, boundary: Boundary, reason: str, run: str, masked: bool) -> Record:
        status = REJECTED if reason else QUEUED
        return Record(
            delta, self.config.permit.demo_id, boundary.agent, boundary.writes, status, reason, run, masked=masked
        )

    def take_from_copy(self, changes: list[Change], boundary: Boundary, run: str) -> list[Change]:
        """Make a record of each write in a throwaway copy, and return the changes with their outcomes."""
        settled, records = [], []
        # Deletions come first in the queue, so that a file which replaces a folder finds it empty.
        for change in sorted(changes, key=lambda change: change.kind != "deleted"):
            if (
                change.in_copy
                and (file := change.file)
                and not change.is_dim
                and (change.breach or not change.is_reverted)
            ):
                reason = change.verdict.reason if change.breach else self._objection(file, boundary)
                if reason and not change.breach:
                    change = replace(change, verdict=Verdict(Rule.PERMIT, True, reason))
                records.append(self._new(file, boundary, reason, run, change.secret))
                change = replace(change, outcome=Outcome.REJECTED if reason else Outcome.QUEUED)
            settled.append(change)
        with self._workspace.desk():
            self._save(records)
            self.publish()
        return sorted(settled, key=lambda change: change.rank)

    def _chosen(self, ids: Iterable[str]) -> list[Record]:
        records, chosen = {record.id: record for record in self.records()}, []
        for name in dict.fromkeys(ids):
            if name not in records:
                raise UsageError(f"there is no outbox record {name!r}. See `sssf outbox list`.")
            if records[name].status == REJECTED:
                raise DeniedError(Denial.PATH_BLOCKED, f"record {name} was rejected: {records[name].reason}")
            if records[name].status != QUEUED:
                raise RefusedError(f"record {name} is already {records[name].status}")
            chosen.append(records[name])
        return chosen

    def discard(self, ids: Iterable[str]) -> list[Record]:
        with self._workspace.desk():
            chosen = [replace(record, status=DISCARDED) for record in self._chosen(ids)]
            self._save(chosen)
            self.publish()
        return chosen

    def used(self) -> int:
        return len(self._ledger.find(kind="flush", run=self.config.permit.demo_id))

    def flush(self, ids: Iterable[str], everything: bool = False) -> list[Record]:
        """Land the named records, or else the oldest that is queued: all of them or none."""
        workspace = self._workspace
        with workspace.desk(), workspace.exclusive("an outbox flush"):
            permit = self.config.permit.demo_id
            queued = [record for record in self.records() if (record.status, record.demo_id) == (QUEUED, permit)]
            chosen = self._chosen(ids) or queued[: None if everything else 1]
            journal = Journal(Restorer(str(workspace.root), workspace.store, workspace.algorithm), self._ledger)
            try:
                self._check(chosen, journal)
            except DeniedError as denial:
                self._trace("outbox flush", [], str(denial), denial.code)
                raise
            action = Action("flush")
            self._save(replace(record, action=action.id) for record in chosen)
            # Counted before it lands: a crash may waste a flush, but can never give one too many.
            counted = [(f"{action.id}:{r.id}", self.config.permit.demo_id, CLOSED, None) for r in chosen]
            self._ledger.put_all("flush", counted)
            if failures := journal.apply(action, [record.delta for record in chosen], all_or_nothing=True):
                self._save(chosen)
                self._ledger.drop([s for s in self._ledger.find(kind="flush") if s.id.startswith(action.id)])
                key, reason = next(iter(failures.items()))
                raise RefusedError(f"nothing was flushed, since {key.partition(':')[2]} could not be written: {reason}")
            chosen = [replace(record, status=FLUSHED, action=action.id) for record in chosen]
            self._save(chosen)
            self._trace("outbox flush", chosen)
            self.publish()
            self._write_receipt()
        return chosen

    def _check(self, chosen: list[Record], journal: Journal) -> None:
        permit, used = self.config.permit, self.used()
        if permit.max_flush is not None and used + max(1, len(chosen)) > permit.max_flush:
            spent = f"{used} of {permit.max_flush} used"
            raise DeniedError(Denial.FLUSH_LIMIT, f"max_flush for {permit.demo_id} does not allow it ({spent})")
        if not chosen:
            raise RefusedError(f"nothing is queued under the permit {permit.demo_id}")
        expected: dict[str, Any] = {}
        deleted = {record.delta.path for record in chosen if record.delta.after is None}
        currents = journal.restorer.current(record.delta for record in chosen)
        for record, current in zip(chosen, currents, strict=True):
            path = record.delta.path
            if record.demo_id != permit.demo_id:
                raise DeniedError(Denial.PATH_BLOCKED, f"{path} was queued under another permit, {record.demo_id}")
            known = record.agent in self.config.agent_names
            agent = self.config.agent(record.agent) if known else Agent(name=record.agent, writes=record.writes)
            if reason := self._objection(record.delta, permit_boundary(self.config, agent)):
                raise DeniedError(Denial.PATH_BLOCKED, f"{path}: {reason}")
            blocked = next(
                (f for f in ancestors(path) if (self._workspace.root / f).is_file() and f not in expected), ""
            )
            if blocked or not same(expected.get(path, current), record.delta.before):
                advice = f"Discard it with `sssf outbox discard {record.id}`, and propose it again."
                raise RefusedError(f"{blocked or path} has changed since record {record.id} was queued. {advice}")
            # A file may take a folder's place only if all that the folder holds has been let go.
            inside = journal.restorer.removal_of(path)
            for entry, found in zip(inside, journal.restorer.current(inside), strict=True):
                if not (isinstance(found, Entry) and found.is_folder) and entry.path not in deleted:
                    raise RefusedError(f"{path} is a folder that still holds {entry.path}")
            expected[path] = record.delta.after

    def _write_receipt(self) -> None:
        permit = self.config.permit
        landed = [r.json() for r in self.records() if r.status == FLUSHED and r.demo_id == permit.demo_id]
        about = {"version": 1, "demo_id": permit.demo_id, "max_flush": permit.max_flush, "count": self.used()}
        self._write_for_readers("flushed.json", json.dumps({**about, "flushed": landed}, indent=2) + "\n")

    def _trace(
        self,
        what: str,
        records: list[Record],
        error: str | None = None,
        denial: Denial | None = None,
        boundary: Boundary | None = None,
    ) -> None:
        """Each landing and refusal is a small run of its own, so that `why` and `breaches` find it."""
        workspace, run, name = self._workspace, secrets.token_hex(4), what.split()[1]
        boundary = boundary or Boundary(records[0].agent if records else PROPOSER)
        status = Status.FAIL if error else Status.SUCCESS
        outcome = Outcome.REJECTED if error else Outcome.KEPT
        with closing(Trace(workspace.trace_path)) as trace, trace.atomic():
            trace.start_run(run, what, ", ".join(record.delta.path for record in records), workspace.engineer)
            phase = trace.start_phase(run, 1, name, "code", boundary.agent, "", 0)
            changes = [replace(record.change, outcome=outcome) for record in records]
            ChangeLog(trace, workspace.store, run, phase, name, boundary).record(changes, final=True)
            if not error:
                trace.decision(run, phase, "approve", workspace.actor)
            trace.end_phase(run, phase, name, status, error, denial=denial)
            trace.end_run(run, status)
