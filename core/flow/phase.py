"""One supervised phase: its processes, its watch, the operator's orders, and the verdict."""

import os
import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sssf.core.errors import EXPECTED, RefusedError, explain
from sssf.core.flow import events
from sssf.core.flow.controls import (
    Command,
    EditBegan,
    Mine,
    Order,
    PhaseFailed,
    Revert,
    RevertHunk,
    SendBack,
    Waive,
)
from sssf.core.flow.decisions import Decisions, naming
from sssf.core.flow.events import DecisionDue, Noticed, State
from sssf.core.flow.lookout import Lookout
from sssf.core.flow.output import Echo, Tail
from sssf.core.flow.recorder import Recorder
from sssf.core.flow.records import PhaseRecord
from sssf.core.flow.report import PhaseReport
from sssf.core.guard.change import Change
from sssf.core.guard.guard import Guard
from sssf.core.guard.ledger import OPEN
from sssf.core.policy.boundary import Boundary
from sssf.core.process import Family, ProcessTree
from sssf.core.text import count, now

if TYPE_CHECKING:
    from sssf.core.flow.run import Run

# Called with each chunk and whether it is from stderr. An empty chunk ends a stream.
Listener = Callable[[bytes, bool], None]
# How long a CLI may stay alive after it has given its result.
_LINGER = 2.0


class TimedOut(PhaseFailed):
    pass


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


@dataclass(frozen=True)
class Limits:
    """Seconds, with 0 for none. Time spent paused counts only against `deadline`, a `time.monotonic` value.

    A `shared` total is for all such commands of the phase together, as an agent's tries are.
    """

    total: float = 0
    idle: float = 0
    deadline: float = 0
    shared: bool = True


class Phase:
    """`guards` has the real tree's guard under False, and a throwaway copy's under True."""

    def __init__(self, run: "Run", spec: PhaseSpec, record: PhaseRecord, guard: Guard) -> None:
        self.run, self.spec, self.record = run, spec, record
        self.notify = run.operator.notify
        self.report = PhaseReport(spec.name, spec.boundary.agent)
        self.guards = {False: guard}
        self._lookouts = [Lookout(guard)]
        self.recorder = Recorder(run.trace, run.workspace.store, run.id, record.id, spec.name, spec.boundary)
        self.decisions = Decisions(self.guards, record, run.trace, run.workspace.actor)
        record.adopted, record.waived = guard.adopted, guard.waived
        self.log = Tail()
        # Changes to show that no guard has, such as those of a proposal.
        self.preview: list[Change] = []
        # Set for a phase that ran properly, and whose result is bad: a red check, or a rejection.
        self.red = ""
        self.scanned = False
        # A phase in a throwaway copy gives the copy's changes their outcomes, and removes the copy afterwards.
        self.settle: Callable[[list[Change]], list[Change]] = lambda changes: changes
        self.cleanup = ExitStack()
        self._family: Family | None = None
        self._paused_at: float | None = None
        self._resume_after_edit = False
        self._paused_for = self._ran_for = self._active = 0.0

    def watch_copy(self, guard: Guard) -> None:
        self.guards[True] = guard
        self._lookouts.append(Lookout(guard))
        self.recorder.boundary = guard.boundary
        self.notify(events.PhaseStarted(self.spec.name, self.spec.step, guard.boundary, True, False))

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
        stdin: bytes | int = b"",
        limits: Limits = Limits(),
        listener: Listener | None = None,
        is_finished: Callable[[], bool] = lambda: False,
    ) -> int:
        """Run a command to its end under watch. When this returns or raises, none of its processes is left."""
        self.run.controls.check()
        trace, listener = self.run.trace, listener or Echo(self.notify)
        self.record.family = Family.new()
        self.record.save(self.run.workspace.ledger, OPEN)
        self.scanned = False
        tree = ProcessTree(self.record.family, argv, cwd, env, stdin)
        self._family = self.record.family = tree.family
        began, pipes = self._clock(), {tree.stdout: False, tree.stderr: True}
        try:
            self.record.save(self.run.workspace.ledger, OPEN)
            about = {"kind": "agent", "name": self.report.agent, "command": " ".join(argv)[:1000]}
            row = trace.insert("processes", adw_id=self.run.id, pid=tree.family.keeper, started_at=now(), **about)
            self.notify(events.StateChanged(State.RUNNING))
            status = self._supervise(tree, pipes, limits, listener, is_finished)
        finally:
            survivors = tree.family.end()
            self._resume_clock()
            self._family, self._ran_for = None, self._ran_for + (self._clock() - began) * limits.shared
            for descriptor in list(pipes):
                # What the pipe holds is all there is, unless a process that we could not end still writes.
                with suppress(PhaseFailed):
                    for _ in range(64):
                        if not self._read(descriptor, pipes, listener):
                            break
            tree.close()
            self.notify(events.StateChanged(State.WORKING))
        trace.update("processes", "id", row, ended_at=now())
        if survivors:
            raise PhaseFailed(f"could not end process {', '.join(map(str, survivors))}, which may still be writing")
        return status

    def _supervise(
        self,
        tree: ProcessTree,
        pipes: dict[int, bool],
        limits: Limits,
        listener: Listener,
        is_finished: Callable[[], bool],
    ) -> int:
        self._active = self._clock()
        end = self._active + limits.total - self._ran_for * limits.shared
        finished_at = 0.0
        while True:
            clock = self._clock()
            finished_at = finished_at or (clock if is_finished() else 0)
            if finished_at and clock >= finished_at + _LINGER:
                return 0
            left = {
                f"timed out after {limits.total:g} s": limits.total and end - clock,
                f"timed out: silent for {limits.idle:g} s": limits.idle and limits.idle - clock + self._active,
                "ran out of time": limits.deadline and limits.deadline - time.monotonic(),
            }
            for reason, seconds in left.items():
                if seconds < 0:
                    raise TimedOut(reason)
            wait = min(*(seconds or 60 for seconds in left.values()), 0.2 if finished_at else 60)
            ready = self._wait([*pipes, tree.report], max(wait, 0.05) if self._paused_at else wait)
            for descriptor in ready & pipes.keys():
                self._read(descriptor, pipes, listener)
            self._attend(ready)
            if tree.report in ready:
                return tree.exit_status()

    def _read(self, descriptor: int, pipes: dict[int, bool], listener: Listener) -> bool:
        try:
            chunk = os.read(descriptor, 1 << 16)
        except BlockingIOError:
            return False
        self._active = self._clock()
        self.log.add(chunk)
        listener(chunk, pipes[descriptor] if chunk else pipes.pop(descriptor))
        return bool(chunk)

    def _wait(self, descriptors: list[int], longest: float) -> set[int]:
        poll = select.poll()
        for descriptor in (*descriptors, self.run.controls.descriptor, *(each.descriptor for each in self._lookouts)):
            if descriptor is not None:
                poll.register(descriptor, select.POLLIN)
        seconds = min(longest, *(lookout.due - time.monotonic() for lookout in self._lookouts))
        return {descriptor for descriptor, _ in poll.poll(max(0, seconds) * 1000)}

    def _attend(self, ready: set[int], due: DecisionDue | None = None) -> Order | SendBack | None:
        """One turn of watching and obeying. Returns the decision that ends a review, if one came."""
        self.run.controls.check()
        for lookout in self._lookouts:
            lookout.look(lookout.guard.camera.watcher.descriptor in ready)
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
        findings = [lookout.findings(final) for lookout in self._lookouts]
        if any(found.changed for found in findings):
            self._active = self._clock()
            self.show()
        for found in findings:
            if found.confirmed:
                self.notify(events.BreachDetected(sorted(found.confirmed, key=lambda change: change.path)))
            if found.updated or found.vanished:
                self.recorder.record(found.updated, found.vanished)
            for path in sorted(found.put_back):
                self.warn(f"{path} was changed and then put back during the phase", "put_back", path=path)
        return [change for found in findings for change in found.confirmed]

    def show(self) -> None:
        if self.run.operator.attended:
            self.notify(events.ChangesUpdated(self.changes))

    def _react(self, confirmed: list[Change]) -> None:
        policy = self.spec.on_breach
        if not self._family or self.decisions.is_editing:
            return
        if policy == "revert":
            keys = {change.key for change in confirmed}
            self._revert_by_policy(lambda change: change.is_open_breach and (change.key in keys or not change.file))
        elif policy == "pause" and self.run.operator.attended:
            self._pause()
            self.notify(Noticed("Paused at a breach. Decide on it, then resume.", "warning"))
        elif policy != "fail":
            raise PhaseFailed(f"stopped at the breach of {naming([change.path for change in confirmed])}")

    def _revert_by_policy(self, wanted: Callable[[Change], bool]) -> None:
        with self._frozen(), suppress(RefusedError):
            self.notify(self.decisions.revert(wanted, "on_breach"))
        self.publish()

    def _obey(self, command: Command) -> None:
        decisions = self.decisions
        if command is Order.FAIL:
            decisions.note("fail")
            raise PhaseFailed(f"failed by {self.run.workspace.actor}")
        if command is Order.PAUSE:
            if not self._family:
                raise RefusedError("no process of ours is running")
            decisions.note("resume" if self._paused_at else "pause")
            self._resume() if self._paused_at else self._pause()
            return
        if isinstance(command, EditBegan):
            self._resume_after_edit = not self._paused_at
            self._pause()
            try:
                decisions.begin_edit(command.change)
            finally:
                command.ready.set()
            return
        with self._frozen():
            if notice := self._change_the_tree(command):
                self.notify(notice)
        self.record.save(self.run.workspace.ledger, OPEN)
        if command is Order.EDIT_ENDED and self._resume_after_edit:
            self._resume()

    def _change_the_tree(self, command: Command) -> Noticed | None:
        decisions = self.decisions
        match command:
            case Revert(changes):
                keys = {change.key for change in changes}
                return decisions.revert(lambda change: change.key in keys)
            case RevertHunk(change, hunk):
                return decisions.revert_hunk(change, hunk)
            case Order.REVERT_BREACHES:
                return decisions.revert(lambda change: change.is_open_breach)
            case Order.REVERT_ALL:
                return decisions.revert_all()
            case Order.UNDO:
                return decisions.undo()
            case Order.REDO:
                return decisions.redo()
            case Waive(changes):
                return decisions.waive(changes)
            case Mine(changes):
                return decisions.mine(changes)
        decisions.end_edit()
        return None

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

    def restart_clock(self) -> None:
        """A round that the operator asked for gets the whole time limit again."""
        self._ran_for = 0

    def _clock(self) -> float:
        return (self._paused_at or time.monotonic()) - self._paused_for

    def _pause(self) -> None:
        if self._family and not self._paused_at:
            self._family.freeze()
            self._paused_at = time.monotonic()
            self.notify(events.StateChanged(State.PAUSED))

    def _resume_clock(self) -> None:
        if self._paused_at:
            self._paused_for += time.monotonic() - self._paused_at
            self._paused_at = None

    def _resume(self) -> None:
        if self._family and self._paused_at:
            self._family.thaw()
            self._resume_clock()
            self.notify(events.StateChanged(State.RUNNING))

    @contextmanager
    def _frozen(self) -> Iterator[None]:
        """So that the agent cannot write between our saving a file and our replacing it."""
        family = None if self._paused_at else self._family
        if family:
            family.freeze()
        try:
            for guard in self.guards.values():
                guard.refresh()
            yield
        finally:
            if family:
                family.thaw()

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
