"""The outbox: writes that wait for a flush. The records are in the ledger; the files in data_dir are only a report."""

import json
import os
import secrets
import stat
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from sssf.core.base.errors import EXPECTED, Denial, DeniedError, RefusedError, UsageError
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, ancestors, same
from sssf.core.base.policy.boundary import Boundary, Facts, Rule, Verdict
from sssf.core.base.policy.permits import unsafe_path
from sssf.core.base.protocol.report import Status
from sssf.core.base.system.git import isolated as git
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine import scratch_copy
from sssf.core.engine.change_log import ChangeLog
from sssf.core.engine.data_folder import write_data
from sssf.core.engine.phase import Phase
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import Action, Journal, actions, in_effect
from sssf.core.staging.outbox_records import Record, RecordStatus, UsedFlush
from sssf.core.store.state.ledger import CLOSED
from sssf.core.store.tree.restore import Restorer

PROPOSER = "proposer"


def permit_boundary(config: Config, agent: Agent) -> Boundary:
    return replace(config.boundary(agent), roots=config.permit.write_roots)


def _of_run(queued: list[Record], typed: str) -> list[Record]:
    """A run is named by its id or the start of it. `last` is the latest that has something queued."""
    runs = list(dict.fromkeys(record.run for record in queued if record.run))
    if typed in runs:
        named = [typed]
    else:
        named = runs[-1:] if typed == "last" else [run for run in runs if run.startswith(typed)]
    if len(named) > 1:
        raise UsageError(f"{typed!r} could be {', '.join(named)}")
    if not named:
        raise RefusedError(f"no run {typed!r} has queued records. See `sssf outbox list`.")
    return [record for record in queued if record.run in named]


class Outbox:
    def __init__(self, workspace: Workspace, config: Config) -> None:
        self._workspace = workspace
        self._ledger = workspace.ledger
        self.config = config

    def records(self) -> list[Record]:
        """A record is flushed while its journal action is in effect, so its status follows a crash or an undo."""
        in_force = in_effect(self._ledger)
        known = {action.id for action in actions(self._ledger)}

        def with_current_status(record: Record) -> Record:
            if record.action not in known or record.status not in (RecordStatus.QUEUED, RecordStatus.FLUSHED):
                return record
            return replace(record, status=RecordStatus.FLUSHED if record.action in in_force else RecordStatus.QUEUED)

        return [with_current_status(record) for record in self._ledger.load(Record)]

    def _save(self, records: Iterable[Record]) -> None:
        self._ledger.save_all((record, record.ledger_state) for record in records)

    def _write_in_data_dir(self, name: str, text: str) -> None:
        """These files only report what has happened, so failing to write one is no error."""
        with suppress(*EXPECTED):
            write_data(self.config, self.config.data_dir / name, text.encode())

    def publish(self) -> None:
        self._write_in_data_dir("outbox.jsonl", "".join(json.dumps(record.json()) + "\n" for record in self.records()))

    def _refusal(self, delta: Delta, boundary: Boundary) -> str:
        """Why this write may not land, judged as strictly as if git tracked the path."""
        path = delta.path
        root = self._workspace.root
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
        secret = boundary.looks_secret(path) and self._is_ignored(path)
        verdict = boundary.judge(path, Facts(tracked=not secret, ignored=secret))
        return verdict.reason if verdict.breach else ""

    def _is_ignored(self, path: str) -> bool:
        return git.attempt("check-ignore", f"./{path}", cwd=self._workspace.root, env=git.PLAIN_PATHS).returncode == 0

    def propose(self, path: str, content: BinaryIO, agent_name: str = "") -> Record:
        workspace = self._workspace
        agent = self.config.agent(agent_name) if agent_name else self.config.with_defaults(Agent(name=PROPOSER))
        boundary = permit_boundary(self.config, agent)
        path = path if unsafe_path(path) else os.path.normpath(path)
        with workspace.records_lock():
            oid, size = workspace.store.put_stream(content, workspace.algorithm)
            delta = Delta(Kind.FILE, path, None, Entry(stat.S_IFREG | 0o644, oid, size))
            reason = self._refusal(delta, boundary)
            target = workspace.root / path
            if not reason and (target.is_symlink() or target.is_dir()):
                reason = f"{path} is a {'symlink' if target.is_symlink() else 'folder'}"
            if not reason and target.is_file():
                old = workspace.store.hold(str(target), workspace.algorithm)
                delta = delta._replace(before=old, after=Entry(old.mode, oid, size))
            workspace.store.sync()
            record = self._new_record(delta, boundary, reason, run="", masked=boundary.looks_secret(path))
            self._save([record])
            self.publish()
        if reason:
            self._trace("propose", [record], DeniedError(Denial.PATH_BLOCKED, reason), boundary)
        return record

    def _new_record(self, delta: Delta, boundary: Boundary, reason: str, run: str, masked: bool) -> Record:
        return Record(
            delta=delta,
            demo_id=self.config.permit.demo_id,
            agent=boundary.agent,
            writes=boundary.writes,
            status=RecordStatus.REJECTED if reason else RecordStatus.QUEUED,
            reason=reason,
            run=run,
            masked=masked,
        )

    def take_from_copy(self, changes: list[Change], boundary: Boundary, run: str) -> list[Change]:
        """Make a record of each write in a throwaway copy, and return the changes with their outcomes."""
        settled = []
        records = []
        # Deletions come first in the queue, so that a file which replaces a folder finds it empty.
        for change in sorted(changes, key=lambda change: change.kind != "deleted"):
            is_a_write = change.in_copy and not change.is_incidental and (change.breach or not change.is_reverted)
            if is_a_write and (file := change.file):
                reason = change.verdict.reason if change.breach else self._refusal(file, boundary)
                if reason and not change.breach:
                    change = replace(change, verdict=Verdict(Rule.PERMIT, True, reason))
                records.append(self._new_record(file, boundary, reason, run, change.secret))
                change = replace(change, outcome=Outcome.REJECTED if reason else Outcome.QUEUED)
            settled.append(change)
        with self._workspace.records_lock():
            self._save(records)
            self.publish()
        return sorted(settled, key=lambda change: change.rank)

    def _named(self, ids: Iterable[str]) -> list[Record]:
        records = {record.id: record for record in self.records()}
        named = []
        for name in dict.fromkeys(ids):
            if not (record := records.get(name)):
                raise UsageError(f"there is no outbox record {name!r}. See `sssf outbox list`.")
            if record.status is RecordStatus.REJECTED:
                raise DeniedError(Denial.PATH_BLOCKED, f"record {name} was rejected: {record.reason}")
            if not record.is_queued:
                raise RefusedError(f"record {name} is already {record.status}")
            named.append(record)
        return named

    def discard(self, ids: Iterable[str]) -> list[Record]:
        with self._workspace.records_lock():
            chosen = [replace(record, status=RecordStatus.DISCARDED) for record in self._named(ids)]
            self._save(chosen)
            self.publish()
        return chosen

    def used(self) -> int:
        return len(self._ledger.find(kind=UsedFlush.KIND, run=self.config.permit.demo_id))

    def _choose(self, ids: Sequence[str], everything: bool, run: str) -> list[Record]:
        if ids:
            return self._named(ids)
        queued = [record for record in self.records() if record.is_queued]
        if run:
            return _of_run(queued, run)
        permitted = [record for record in queued if record.demo_id == self.config.permit.demo_id]
        return permitted if everything else permitted[:1]

    def flush(self, ids: Sequence[str] = (), everything: bool = False, run: str = "") -> list[Record]:
        """Land the named records, or those of a run, or else the oldest that is queued: all of them or none."""
        workspace = self._workspace
        with workspace.records_lock(), workspace.beside_runs("an outbox flush"):
            chosen = self._choose(ids, everything, run)
            journal = Journal(Restorer(str(workspace.root), workspace.store, workspace.algorithm), self._ledger)
            try:
                self._check_permit(chosen)
            except DeniedError as denial:
                self._trace("flush", [], denial)
                raise
            self._check_targets(chosen, journal.restorer)
            flushed = self._write_files(chosen, journal)
            self._trace("flush", flushed)
            self.publish()
            self._write_receipt()
        return flushed

    def _write_files(self, chosen: list[Record], journal: Journal) -> list[Record]:
        action = Action("flush")
        self._save(replace(record, action=action.id) for record in chosen)
        # Counted before it lands: a crash may waste a flush, but can never give one too many.
        self._ledger.save_all((UsedFlush(action.id, record.id, record.demo_id), CLOSED) for record in chosen)
        if failures := journal.apply(action, [record.delta for record in chosen], all_or_nothing=True):
            self._save(chosen)
            spent = self._ledger.find(kind=UsedFlush.KIND)
            self._ledger.drop(stored for stored in spent if stored.id.startswith(action.id))
            paths = {record.delta.key: record.delta.path for record in chosen}
            key, reason = next(iter(failures.items()))
            raise RefusedError(
                f"nothing was flushed, since {paths.get(key, 'a folder')} could not be written: {reason}"
            )
        flushed = [replace(record, status=RecordStatus.FLUSHED, action=action.id) for record in chosen]
        self._save(flushed)
        return flushed

    def _check_permit(self, chosen: list[Record]) -> None:
        permit = self.config.permit
        used = self.used()
        if permit.max_flush is not None and used + max(1, len(chosen)) > permit.max_flush:
            spent = f"{used} of {permit.max_flush} used"
            raise DeniedError(Denial.FLUSH_LIMIT, f"max_flush for {permit.demo_id} does not allow it ({spent})")
        if not chosen:
            raise RefusedError(f"nothing is queued under the permit {permit.demo_id}")
        for record in chosen:
            path = record.delta.path
            if record.demo_id != permit.demo_id:
                raise DeniedError(Denial.PATH_BLOCKED, f"{path} was queued under another permit, {record.demo_id}")
            is_known = record.agent in self.config.agent_names
            agent = self.config.agent(record.agent) if is_known else Agent(name=record.agent, writes=record.writes)
            if reason := self._refusal(record.delta, permit_boundary(self.config, agent)):
                raise DeniedError(Denial.PATH_BLOCKED, f"{path}: {reason}")

    def _check_targets(self, chosen: list[Record], restorer: Restorer) -> None:
        expected: dict[str, Value] = {}
        deleted = {record.delta.path for record in chosen if record.delta.after is None}
        currents = restorer.current(record.delta for record in chosen)
        for record, current in zip(chosen, currents, strict=True):
            path = record.delta.path
            folders = (folder for folder in ancestors(path) if folder not in expected)
            in_the_way = next((folder for folder in folders if (self._workspace.root / folder).is_file()), "")
            if in_the_way or not same(expected.get(path, current), record.delta.before):
                advice = f"Discard it with `sssf outbox discard {record.id}`, and propose it again."
                raise RefusedError(f"{in_the_way or path} has changed since record {record.id} was queued. {advice}")
            # A file may take a folder's place only if everything in the folder is being deleted too.
            inside = restorer.removal_of(path)
            for entry, found in zip(inside, restorer.current(inside), strict=True):
                if not (isinstance(found, Entry) and found.is_folder) and entry.path not in deleted:
                    raise RefusedError(f"{path} is a folder that still holds {entry.path}")
            expected[path] = record.delta.after

    def _write_receipt(self) -> None:
        permit = self.config.permit
        flushed = (record for record in self.records() if record.status is RecordStatus.FLUSHED)
        receipt = {
            "version": 1,
            "demo_id": permit.demo_id,
            "max_flush": permit.max_flush,
            "count": self.used(),
            "flushed": [record.json() for record in flushed if record.demo_id == permit.demo_id],
        }
        self._write_in_data_dir("flushed.json", json.dumps(receipt, indent=2) + "\n")

    def _trace(
        self, verb: str, records: list[Record], denial: DeniedError | None = None, boundary: Boundary | None = None
    ) -> None:
        """Each landing and refusal is a small run of its own, so that `why` and `breaches` find it."""
        workspace = self._workspace
        run = secrets.token_hex(4)
        boundary = boundary or Boundary(records[0].agent if records else PROPOSER)
        status = Status.FAIL if denial else Status.SUCCESS
        changes = [replace(record.change, outcome=Outcome.REJECTED if denial else Outcome.KEPT) for record in records]
        with closing(workspace.open_trace()) as trace, trace.atomic():
            trace.start_run(run, f"outbox {verb}", ", ".join(change.path for change in changes), workspace.engineer)
            phase = trace.start_phase(run, 1, verb, "code", boundary.agent, "", 0)
            ChangeLog(trace, workspace.store, run, phase, verb, boundary).record(changes, final=True)
            if denial:
                trace.end_phase(run, phase, verb, status, str(denial), denial=denial.code)
            else:
                trace.decision(run, phase, "approve", workspace.actor)
                trace.end_phase(run, phase, verb, status, None)
            trace.end_run(run, status)


def into_outbox(phase: Phase, agent: Agent) -> Path:
    """Has the phase's agent work in a throwaway copy, whose writes become outbox records. Returns the copy."""
    run = phase.run
    boundary = permit_boundary(run.config, agent)

    def settle(changes: list[Change]) -> list[Change]:
        return Outbox(run.workspace, run.config).take_from_copy(scratch_copy.files_only(changes), boundary, run.id)

    return scratch_copy.work_in_copy(phase, boundary, settle)
