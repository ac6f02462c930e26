"""One supervised phase: its processes, its watch, the operator's orders, and the verdict."""

import select
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sssf.core.engine.change_log import ChangeLog
from sssf.core.engine.decisions import Decisions, naming
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Echo
from sssf.core.engine.process_loop import Limits, Listener, ProcessLoop
from sssf.core.engine.scan_scheduler import ScanScheduler
from sssf.core.errors import EXPECTED, RefusedError, explain
from sssf.core.guard.change import Change, Tally
from sssf.core.guard.guard import Guard
from sssf.core.policy.boundary import Boundary
from sssf.core.process import Family, ProcessTree
from sssf.core.protocol import events
from sssf.core.protocol.commands import Command, EditBegan, Order, SendBack
from sssf.core.protocol.events import DecisionDue, Noticed, State
from sssf.core.protocol.report import PhaseReport
from sssf.core.state.documents import PhaseRecord
from sssf.core.state.ledger import OPEN
from sssf.core.text import count, now

if TYPE_CHECKING:
    from sssf.core.engine.run import Run


@dataclass(frozen=True)
class PhaseSpec:
    """`boundary` is that of the real tree. `always_ask` holds the phase for an attended operator's approval."""

    name: str
    boundary: Boundary
    kind: str = "agent"
    step: str = ""
    description: str = ""
    retries: int = 0
    on_breach: str = "fail"
    always_ask: bool = True
    watching: bool = False
    in_copy: bool = False


class Phase:
    """`guards` has the real tree's guard under False, and a throwaway copy's under True."""

    def __init__(self, run: "Run", spec: PhaseSpec, record: PhaseRecord, guard: Guard) -> None:
        self.run, self.spec, self.record = run, spec, record
        self.notify = run.operator.notify
        self.report = PhaseReport(spec.name, spec.boundary.agent)
        self.guards = {False: guard}
        self._schedulers = [ScanScheduler(guard)]
        self.change_log = ChangeLog(run.trace, run.workspace.store, run.id, record.id, spec.name, spec.boundary)
        self.decisions = Decisions(self.guards, record, run.trace, run.workspace.actor)
        record.adopted, record.waived = guard.adopted, guard.waived
        self.processes = ProcessLoop(self.notify, self._wait, self._attend)
        # Changes to show that no guard has, such as those of a proposal.
        self.preview: list[Change] = []
        # Set for a phase that ran properly, and whose result is bad: a red check, or a rejection.
        self.red = ""
        self.scanned = False
        # A phase in a throwaway copy gives the copy's changes their outcomes, and removes the copy afterwards.
        self.settle: Callable[[list[Change]], list[Change]] = lambda changes: changes
        self.cleanup = ExitStack()
        self._resume_after_edit = False

    def watch_copy(self, guard: Guard) -> None:
        self.guards[True] = guard
        self._schedulers.append(ScanScheduler(guard))
        self.change_log.boundary = guard.boundary
        self.notify(events.CopyMade(guard.boundary))

    @property
    def guard(self) -> Guard:
        """That of the tree in which the agent works."""
        return self.guards.get(True) or self.guards[False]

    @property
    def changes(self) -> list[Change]:
        found = {change.key: change for change in self.preview}
        for guard in self.guards.values():
            found.update((change.key, change) for change in (guard.settled | guard.open).values())
        return sorted(found.values(), key=lambda change: change.rank)

    @property
    def breaches(self) -> list[Change]:
        return [change for guard in self.guards.values() for change in guard.breaches]

    def attribute_to(self, tool_call: str) -> None:
        for guard in self.guards.values():
            guard.attribute_to(tool_call)

    def event(self, kind: str, name: str, payload: object, **columns: object) -> None:
        self.run.trace.event(self.run.id, self.record.id, kind, name, payload, **columns)

    def warn(self, text: str, name: str = "warning", **payload: object) -> None:
        if text not in self.report.warnings:
            self.report.warnings.append(text)
            self.notify(Noticed(text, "warning"))
            self.event("log", name, {"message": text, "level": "warning", **payload})

    def execute(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        stdin: bytes | int,
        limits: Limits,
        listener: Listener | None = None,
        is_finished: Callable[[], bool] = lambda: False,
    ) -> int:
        """Run a command to its end under watch. When this returns or raises, none of its processes is left."""
        run, record = self.run, self.record
        run.controls.check()
        record.family, self.scanned = Family.new(), False
        record.save(run.workspace.ledger, OPEN)
        tree = ProcessTree(record.family, argv, cwd, env, stdin)

        def started() -> None:
            record.family = tree.family
            record.save(run.workspace.ledger, OPEN)
            about = {"kind": "agent", "name": self.report.agent, "command": " ".join(argv)[:1000]}
            run.trace.insert("processes", adw_id=run.id, pid=tree.family.keeper, started_at=now(), **about)

        status = self.processes.run(tree, started, limits, listener or Echo(self.notify), is_finished)
        run.trace.run(
            "UPDATE processes SET ended_at = ? WHERE adw_id = ? AND pid = ?", now(), run.id, tree.family.keeper
        )
        return status

    def _wait(self, descriptors: list[int], longest: float) -> set[int]:
        poll = select.poll()
        for descriptor in (*descriptors, self.run.controls.descriptor, *(each.descriptor for each in self._schedulers)):
            if descriptor is not None:
                poll.register(descriptor, select.POLLIN)
        seconds = min(longest, *(scheduler.due - time.monotonic() for scheduler in self._schedulers))
        return {descriptor for descriptor, _ in poll.poll(max(0, seconds) * 1000)}

    def _attend(self, ready: set[int], due: DecisionDue | None = None) -> Order | SendBack | None:
        """One turn of watching and obeying. Returns the decision that ends a review, if one came."""
        self.run.controls.check()
        for scheduler in self._schedulers:
            scheduler.look(scheduler.guard.snapshotter.watcher.descriptor in ready)
        if confirmed := self.publish():
            self._react(confirmed)
        for command in self.run.controls.take():
            try:
                if command is Order.APPROVE or isinstance(command, SendBack):
                    return self._decision(command, due)
                self._obey(command)
            except EXPECTED as error:
                self.notify(Noticed(explain(error), "refusal"))
            finally:
                self.publish()
        return None

    def publish(self, final: bool = False) -> list[Change]:
        """Show and record what the guards have found. Returns the breaches that are new."""
        findings = [scheduler.findings(final) for scheduler in self._schedulers]
        if any(found.changed for found in findings):
            self.processes.note_activity()
            self.show()
        for found in findings:
            if found.confirmed:
                self.notify(events.BreachDetected(sorted(found.confirmed, key=lambda change: change.path)))
            if found.updated or found.vanished:
                self.change_log.record(found.updated, found.vanished)
            for path in sorted(found.put_back):
                self.warn(f"{path} was changed and then put back during the phase", "put_back", path=path)
        return [change for found in findings for change in found.confirmed]

    def show(self) -> None:
        if self.run.operator.attended:
            self.notify(events.ChangesUpdated(changes := self.changes, Tally.of(changes)))

    def _react(self, confirmed: list[Change]) -> None:
        policy = self.spec.on_breach
        if not self.processes.is_running or self.decisions.is_editing:
            return
        if policy == "revert":
            keys = {change.key for change in confirmed}
            self._revert_by_policy(lambda change: change.is_open_breach and (change.key in keys or not change.file))
        elif policy == "pause" and self.run.operator.attended:
            self.processes.pause()
            self.notify(Noticed("Paused at a breach. Decide on it, then resume.", "warning"))
        elif policy != "fail":
            raise PhaseFailed(f"stopped at the breach of {naming([change.path for change in confirmed])}")

    def _revert_by_policy(self, wanted: Callable[[Change], bool]) -> None:
        notice = None
        with self.processes.frozen(), suppress(RefusedError):
            self.guard.refresh()
            notice = self.decisions.revert(wanted, "on_breach")
        self._announce(notice)

    def _announce(self, notice: Noticed | None) -> None:
        """The changes go first: a key pressed in answer to the notice is judged by them."""
        self.publish()
        if notice:
            self.notify(notice)

    def _obey(self, command: Command) -> None:
        decisions = self.decisions
        if command is Order.FAIL:
            decisions.note("fail")
            raise PhaseFailed(f"failed by {self.run.workspace.actor}")
        if command is Order.PAUSE:
            if not self.processes.is_running:
                raise RefusedError("no process of ours is running")
            decisions.note("resume" if self.processes.is_paused else "pause")
            self.processes.resume() if self.processes.is_paused else self.processes.pause()
            return
        if isinstance(command, EditBegan):
            self._resume_after_edit = not self.processes.is_paused
            self.processes.pause()
            try:
                decisions.begin_edit(command.change)
            finally:
                command.ready.set()
            return
        with self.processes.frozen():
            notice = decisions.carry_out(command)
        self.record.save(self.run.workspace.ledger, OPEN)
        self._announce(notice)
        if command is Order.EDIT_ENDED and self._resume_after_edit:
            self.processes.resume()

    def _decision(self, command: Order | SendBack, due: DecisionDue | None) -> Order | SendBack:
        if not due:
            raise RefusedError("the agent is still running")
        if isinstance(command, SendBack):
            if not due.can_send_back:
                raise RefusedError("this phase has no agent conversation to send comments to")
            self.decisions.note("send_back", [comment.path for comment in command.comments])
            self.event("log", "comments", {"comments": [vars(comment) for comment in command.comments]})
            return command
        if due.problem:
            raise RefusedError(f"this phase cannot be approved: {due.problem}")
        seen = {change.key: change for change in self.changes}
        self.scan()
        if breaches := self.breaches:
            raise RefusedError(f"revert or waive {count(len(breaches), 'breach')} first")
        for change in self.changes:
            if not change.is_dim and not (change.key in seen and seen[change.key].has_same_result(change.deltas)):
                raise RefusedError(f"{change.path} has just changed. Look at it, then approve again.")
        self.decisions.note("approve")
        return command

    def scan(self) -> None:
        """The full scan that gives the verdict. Call it when no process is left."""
        if not self.scanned or self.run.operator.attended:
            for guard in self.guards.values():
                guard.rescan()
            self.scanned = True
        self.publish(final=True)

    def after_process(self) -> None:
        self.scan()
        if not self.spec.watching:
            self.guards[False].clear_stale_locks()
        if self.breaches and self.spec.on_breach == "revert":
            self._revert_by_policy(lambda change: change.is_open_breach)

    def conclude(self, due: DecisionDue) -> SendBack | None:
        """Returns for an accepted phase, or with comments for another round. Anything else raises."""
        if not self.scanned:
            self.after_process()
        attended = self.run.operator.attended
        if self.breaches and self.spec.on_breach == "stop" and not self.spec.watching:
            raise PhaseFailed(due.problem)
        if self.spec.watching or (attended and (self.spec.always_ask or self.breaches)):
            return self.review(due)
        if self.breaches or due.problem:
            raise PhaseFailed(due.problem)
        return None

    def review(self, due: DecisionDue) -> SendBack | None:
        self.show()
        self.notify(due)
        self.notify(events.StateChanged(State.REVIEW))
        try:
            while not (decision := self._attend(self._wait([], 3600), due)):
                pass
        except PhaseFailed as failure:
            self.scanned = False
            failure.args = ("; ".join(filter(None, (due.problem, str(failure)))),)
            raise
        finally:
            self.notify(events.StateChanged(State.WORKING))
        return decision if isinstance(decision, SendBack) else None
