"""One supervised phase, from its snapshot to its verdict."""

import select
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from sssf.core.base.errors import EXPECTED, RefusedError, explain
from sssf.core.base.model.change import Author, Change, Outcome
from sssf.core.base.protocol import events
from sssf.core.base.protocol.commands import Approve, SendBack
from sssf.core.base.protocol.events import DecisionDue, Noticed, State
from sssf.core.base.protocol.report import PhaseReport, Status
from sssf.core.base.system.process import Input, ProcessTree, RunningCommand
from sssf.core.base.text import name_or_count, storable
from sssf.core.engine import closing
from sssf.core.engine.change_log import (
    ChangeLog,
    finished,
    notice_of_removed_output,
    warnings_for,
    warnings_of_weakening,
    with_weakenings,
)
from sssf.core.engine.confinement import Launch
from sssf.core.engine.context import RunContext
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.live.actions import Actions
from sssf.core.engine.live.check_results import CheckResults
from sssf.core.engine.live.checkpointer import Checkpointer
from sssf.core.engine.live.neighbours import Neighbours
from sssf.core.engine.live.reverts import DecisionLog, Reverts
from sssf.core.engine.live.view import LiveView
from sssf.core.engine.notes import AgentNotes
from sssf.core.engine.outcome import Ending, PhaseOutcome, harm_in, outcome_of, protected_by_others
from sssf.core.engine.output import Echo
from sssf.core.engine.process_loop import Limits, Listener, ProcessLoop, never
from sssf.core.engine.sidecar import Sidecar
from sssf.core.engine.spec import PhaseSpec, environment_with
from sssf.core.engine.witnessing import PRIVILEGES_DENIED, STATE_DEFENDED
from sssf.core.guard.authors.attribution import OpenCall
from sssf.core.guard.authors.evidence import Cause, Uncertainty
from sssf.core.guard.guard import Guard
from sssf.core.store.state.checkpoints import Moment
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.state.ledger import OPEN

# Gives a throwaway copy's changes their outcomes when the phase closes.
Settle = Callable[[list[Change]], list[Change]]
_RETRY_CHECKPOINT = 10.0
_LONGEST_PROMPT = 300


class Phase:
    """A phase's body reads these fields and calls these methods. Only the phase sets them."""

    def __init__(
        self, run: RunContext, spec: PhaseSpec, record: PhaseRecord, guard: Guard, checkpointer: Checkpointer
    ) -> None:
        self._checkpointer = checkpointer
        self.run = run
        self.spec = spec
        self.record = record
        self.environment = environment_with(spec.env)
        self.notify = run.operator.notify
        self.report = PhaseReport(spec.name, spec.boundary.agent, cost=None if spec.kind == "agent" else 0)
        # Unwound after the phase has closed.
        self.cleanup = ExitStack()
        # Unwound once the body has ended.
        self.before_verdict = ExitStack()
        self.processes = ProcessLoop(self.notify, self._wait, lambda: run.controls.is_output_held)
        change_log = ChangeLog(run.trace, run.workspace.store, run.id, record.id, spec.name, spec.boundary)
        self.view = LiveView(guard, change_log, run.operator, self._note_change, self._warn_of_put_back)
        self.notes = AgentNotes(run.record, spec.boundary.agent)
        self.decisions = DecisionLog(run, record, self.view, self.notes)
        self._reverts = Reverts(self.view, self.decisions)
        self.actions = Actions(run, self.view, self.processes, self._reverts)
        self._neighbours = Neighbours(run.workspace, record, guard, self.warn)
        self.checks = CheckResults(run.record.check_results, checkpointer, guard, run.operator)
        self._sidecars: list[Sidecar] = [self._neighbours, self.checks]
        self._authors_known = events.AuthorsKnown(None, "")
        self._settle_copy: Settle | None = None

    @property
    def real(self) -> Guard:
        return self.view.real

    @property
    def guard(self) -> Guard:
        """The copy's guard if there is a copy, else the work tree's."""
        return self.view.copy or self.view.real

    def watch_copy(self, guard: Guard, settle: Settle) -> None:
        self._settle_copy = settle
        self.view.watch_copy(guard)

    def attach(self, sidecar: Sidecar) -> None:
        """Have the loop serve this sidecar for the rest of the phase."""
        if sidecar not in self._sidecars:
            self._sidecars.append(sidecar)

    def announce(self) -> None:
        """Tell the operator that the events which follow are this phase's."""
        spec = self.spec
        self.run.controls.begin_phase()
        fenced = self.run.confinement.fences(spec)
        self.notify(events.PhaseStarted(spec.name, spec.step, spec.boundary, spec.in_copy, spec.watching, fenced))

    @property
    def has_vanished(self) -> bool:
        return self.spec.may_vanish and not self.run.config.root.exists()

    def attribute_to(self, calls: Sequence[OpenCall] | str) -> None:
        for guard in self.view.guards:
            guard.attribute_to(calls)

    def doubt(self, cause: Cause, reason: str, named: Collection[str] = ()) -> None:
        """From now on, a change that the witness did not hear counts as the agent's. No `reason` ends that."""
        evidence = self.real.authors.evidence
        earlier = evidence.doubts.get(cause) if evidence else None
        if evidence and earlier != (Uncertainty(reason, frozenset(named)) if reason else None):
            if not self.view.is_scanned:
                self.real.refresh()
            self.real.authors.set_doubt(cause, reason, named)

    def hear_witness(self) -> None:
        """Pass on what the witness has learned that is no change to a file."""
        if not (evidence := self.real.authors.evidence):
            return
        self.real.authors.listen()
        while evidence.privileged:
            text = PRIVILEGES_DENIED.format(evidence.privileged.pop())
            self.warn(text, "privileges_denied")
            self.notes.tell(text)
        if evidence.refused:
            self.warn(STATE_DEFENDED.format(self.run.workspace.state), "state_defended")
            evidence.refused.clear()
        reasons = [doubt.reason for doubt in evidence.doubts.values()]
        news = events.AuthorsKnown(self.run.witnessing.heard_all, reasons[-1] if reasons else "")
        if news != self._authors_known:
            self._authors_known = news
            self.notify(news)

    def _note_change(self, paths: set[str]) -> None:
        self.processes.note_activity()
        self._checkpointer.note(paths)
        self._neighbours.note_change()
        self.checks.note_change()

    def checkpoint(self, moment: Moment, label: str = "") -> None:
        """Take a checkpoint of the work tree now. `label` is the prompt or the call, and must hold no secret."""
        self.view.catch_up()
        with self._checkpointing():
            self._checkpointer.take(moment, label)

    def note_end_of_calls(self) -> None:
        self.view.publish()
        self._checkpointer.note_end_of_calls()

    def note_prompt(self, prompt: str) -> None:
        """What is written from now on answers this. Take a checkpoint first."""
        self._checkpointer.prompt = storable(" ".join(self.run.secrets.hide(prompt[:5000]).split()))[:_LONGEST_PROMPT]

    def begin_round(self) -> None:
        """At the last checkpoint the agent was asked for more. The screen can show only what has changed since."""
        self.notify(events.RoundBegan(tuple(self._checkpointer.held)))

    @contextmanager
    def _checkpointing(self) -> Iterator[None]:
        """The agent is still guarded without checkpoints, so one that fails ends nothing."""
        try:
            yield
        except EXPECTED as error:
            self._checkpointer.rest(_RETRY_CHECKPOINT)
            with suppress(*EXPECTED):
                self.warn(f"a checkpoint could not be taken: {explain(error)}")
        if self._checkpointer.is_full:
            self.warn("checkpoints have used half of retention.max_size_mb, so only each phase's end is held from now")

    def event(self, kind: str, name: str, payload: object, **columns: object) -> None:
        self.run.trace.event(self.run.id, self.record.id, kind, name, payload, **columns)

    def warn(self, text: str, name: str = "warning", **payload: object) -> None:
        if text not in self.report.warnings:
            self.report.warnings.append(text)
            self.notify(Noticed(text, "warning"))
            self.event("log", name, {"message": text, "level": "warning", **payload})

    def _warn_of_put_back(self, path: str) -> None:
        self.warn(f"{path} was changed and then put back during the phase", "put_back", path=path)

    def describe(self, **details: object) -> None:
        """Add fields to the phase's report, such as `summary` and `commit`."""
        self.report.details.update(details)

    def spend(self, tokens: int, cost: float) -> None:
        self.run.record.cost += cost
        self.run.record.tokens += tokens
        self.run.trace.spend(self.run.id, tokens, cost)
        if self.report.cost is not None:
            self.report.cost += cost
            self.notify(events.CostChanged(self.report.cost))

    def wait(self, seconds: float) -> None:
        """With no command running. The tree is still watched, and the operator obeyed."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._attend(self._wait([], left), None)

    def execute(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        stdin: Input,
        limits: Limits,
        listener: Listener | None = None,
        is_finished: Callable[[], bool] = never,
    ) -> int:
        """Run a command to its end under watch. When this returns or raises, none of its processes is left."""
        status = self.follow(self.start(argv, cwd, env, stdin), limits, listener, is_finished)
        assert status is not None
        return status

    def start(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], stdin: Input, is_sandboxed: bool = False
    ) -> RunningCommand:
        """Every command starts here, or is taken over. Hand the tree to `follow` at once."""
        self.run.controls.check()
        witnessing = self.run.witnessing
        typed = launch = Launch(argv, cwd, env)
        if not is_sandboxed:
            launch = self.run.confinement.wrap(self.spec, launch)
        self._remember(tree := ProcessTree.new(gentle=self.spec.commits))
        witness = None
        if witnessing.can_hear(self.real.snapshot.algorithm, typed):
            witness = witnessing.settings(self.real.scope)
        else:
            self.doubt(Cause.NO_WITNESS, events.NO_WITNESS)
        running = RunningCommand(tree, launch.argv, launch.cwd, launch.env, stdin, witness)
        self._note_started(running, argv)
        return running

    def take_over(self, running: RunningCommand) -> None:
        """For a command that was started before the snapshot, and whose writes have waited for this."""
        self.run.controls.check()
        self._remember(running.tree)
        self._note_started(running, running.argv)
        running.tell_witness(self.run.witnessing.settings(self.real.scope))

    def _note_started(self, running: RunningCommand, argv: Sequence[str]) -> None:
        self.run.witnessing.note_started(running)
        try:
            if uncovered := self.run.witnessing.first_word_of_absence():
                self.notify(Noticed(uncovered))
            self.run.trace.start_process(self.run.id, "agent", self.report.agent, running.tree.keeper, " ".join(argv))
        except BaseException:
            running.end()
            raise

    def follow(
        self,
        running: RunningCommand,
        limits: Limits,
        listener: Listener | None = None,
        is_finished: Callable[[], bool] = never,
        due: Callable[[], DecisionDue | None] = lambda: None,
        has_left: Callable[[], bool] = never,
    ) -> int | None:
        """Returns the exit status, with no process left; or None, if the phase was approved while a decision was `due`.

        It is also None once the command `has_left` this work tree. Its tree is then still alive, for the next
        phase to follow. Call its `end` if there will be none.
        """

        def attend(ready: set[int]) -> bool:
            return self.has_vanished or self._attend(ready, due()) is not None or has_left()

        try:
            self._remember(running.tree)
        except BaseException:
            running.end()
            raise
        with self.run.confinement.reporting(listener or Echo(self.notify), self.warn) as listen:
            status = self.processes.follow(running, limits, listen, is_finished, attend)
        if status is not None:
            self.view.expect_writes()
            self.run.trace.end_process(self.run.id, running.tree.keeper)
        return status

    def _remember(self, tree: ProcessTree) -> None:
        """So that a recovery can end it. Session ids may have been reused by then, so none is kept."""
        self.view.expect_writes()
        self.record.processes = tree._replace(sessions=())
        self.record.save(self.run.workspace.ledger, OPEN)

    @property
    def _is_looking(self) -> bool:
        return not (self.spec.commits and self.processes.is_running)

    def _wait(self, descriptors: list[int], longest: float) -> set[int]:
        interests = dict.fromkeys([*descriptors, self.run.controls.descriptor], select.POLLIN)
        times = [time.monotonic() + longest]
        if self._is_looking:
            interests |= dict.fromkeys(self.view.descriptors, select.POLLIN)
            times.append(0 if self.view.has_new_breaches and not self.actions.is_editing else self.view.due)
            if (settled := self._checkpointer.due) is not None:
                times.append(settled)
        for sidecar in self._sidecars:
            interests |= sidecar.interests()
            if (due := sidecar.due()) is not None:
                times.append(due)
        poll = select.poll()
        for descriptor, wanted in interests.items():
            poll.register(descriptor, wanted)
        return {descriptor for descriptor, _ in poll.poll(max(0, min(times) - time.monotonic()) * 1000)}

    def _attend(self, ready: set[int], due: DecisionDue | None) -> Approve | SendBack | None:
        """One turn of watching and obeying. Returns the decision that ends a review, if one came."""
        self.run.controls.check()
        # The full scan that follows a command would repeat the rest of a long look.
        if self._is_looking:
            self.view.look(ready, until=self.processes.has_exited)
        for sidecar in self._sidecars:
            sidecar.attend(ready)
        self.hear_witness()
        self.view.publish()
        if self._is_looking and not self.actions.is_editing:
            self._apply_policy()
        with self._checkpointing():
            self._checkpointer.write_unsaved()
            if self._is_looking and not self.processes.has_exited():
                self._checkpointer.take_if_settled()
        return self.actions.take(due)

    def _apply_policy(self) -> None:
        policy, new = self.spec.on_breach, self.view.take_new_breaches()
        if not self.processes.is_running:
            return
        if policy == "revert":
            # Not only the new ones: a file may have been written again the moment that it was put back.
            if keys := {change.key for change in self.view.lasting_breaches if not change.problem}:
                self._revert_by_policy(lambda change: change.key in keys or not change.file)
        elif new and policy == "pause" and self.run.operator.attended:
            self.processes.pause()
            self.notify(Noticed("Paused at a breach. Decide on it, then resume.", "warning"))
        elif new and policy != "fail":
            raise PhaseFailed(f"stopped at the breach of {name_or_count([change.path for change in new])}")

    def _revert_by_policy(self, wanted: Callable[[Change], bool]) -> None:
        notice = None
        with self.processes.frozen(), suppress(RefusedError):
            self.guard.refresh()
            notice = self._reverts.revert(lambda change: change.is_open_breach and wanted(change), "on_breach")
        self.actions.announce(notice)

    def after_process(self) -> None:
        """Judge the tree. Call it when no process is left."""
        self.view.scan()
        self._neighbours.look()
        self.hear_witness()
        self.view.take_new_breaches()
        if not self.spec.watching:
            self.doubt(Cause.NO_WITNESS, "")
            self.real.scanner.git.clear_stale_locks()
        if self.view.breaches and self.spec.on_breach == "revert":
            self._revert_by_policy(lambda change: True)

    @property
    def harm(self) -> str:
        """Why a person must see this phase, if one must. A check is the user's own command, and may do as it likes."""
        changes = self.real.open.values()
        may_harm = self.spec.kind == "agent" and not self.spec.watching and not self.spec.boundary.loss_is_warning
        return "; ".join(filter(None, (harm_in(changes) if may_harm else "", protected_by_others(changes))))

    def conclude(self, due: DecisionDue) -> SendBack | None:
        """Returns for an accepted phase, or with comments for another round. Anything else raises."""
        if not self.view.is_scanned:
            self.after_process()
        breached = bool(self.view.breaches)
        if breached and self.spec.on_breach == "stop" and not self.spec.watching:
            raise PhaseFailed(due.problem)
        is_tangled = any(change.is_tangled for change in self.real.open.values())
        must_ask = self.spec.always_ask or breached or is_tangled or self.harm
        if self.spec.watching or (self.run.operator.attended and must_ask):
            return self.review(due)
        if breached or due.problem:
            raise PhaseFailed(due.problem)
        return None

    def review(self, due: DecisionDue) -> SendBack | None:
        self.view.show()
        self.notify(due)
        self.notify(events.StateChanged(State.REVIEW))
        told = ""
        decision = None
        try:
            while not decision:
                if not self.spec.watching and (harm := self.harm) != told:
                    told = harm
                    self.notify(events.HarmKnown(harm))
                decision = self._attend(self._wait([], 3600), due)
        except PhaseFailed as failure:
            self.view.expect_writes()
            failure.args = ("; ".join(filter(None, (due.problem, str(failure)))),)
            raise
        finally:
            self.notify(events.StateChanged(State.WORKING))
        if not isinstance(decision, SendBack):
            return None
        prompt = f"comments: {decision.comments[0].text}" if decision.comments else "comments"
        self.checkpoint(Moment.PROMPT, prompt)
        self.note_prompt(prompt)
        self.begin_round()
        return decision

    def judge(self, ending: Ending) -> PhaseOutcome:
        """The run calls this once the body has ended, to scan, roll back if need be, and fill in the report."""
        report = self.report
        if self.has_vanished:
            report.status = Status.SUCCESS
            self.run.trace.decide_open_paths(self.record.id, Outcome.REMOVED, Outcome.RESTORED)
            return PhaseOutcome(Status.SUCCESS, credits_work=True)
        report.status = Status.FAIL
        self.before_verdict.close()
        if not self.view.is_scanned:
            self.view.rescan()
            self._neighbours.look()
        if ending.rolls_back:
            with suppress(*EXPECTED):
                self.view.publish(final=True)
        closing.settle_tree(self.real, self._checkpointer, ending, self.record, "sssf")
        self._neighbours.close()
        changes = [finished(change, ending.rolls_back) for change in self.view.changes]
        if ending.rolls_back:
            self.notes.tell_of("revert", [change.path for change in changes if change.decided_by == "sssf"])
        if self._settle_copy:
            blocked = [change for change in changes if change.outcome is Outcome.BLOCKED]
            changes = (
                self._settle_copy([change for change in changes if change.outcome is not Outcome.BLOCKED]) + blocked
            )
        if self.spec.commits:
            # That the index follows a commit is no news.
            changes = [c for c in changes if c.file or c.breach or (c.is_incidental and c.author is not Author.OTHER)]
        if not ending.needs_person and not self.run.operator.attended:
            ending = replace(ending, needs_person=self.harm)
        outcome = outcome_of(ending, changes, self.guard.boundary)
        report.changes = with_weakenings(changes, self.run.workspace.store)
        report.status = outcome.status
        report.error = outcome.error
        report.reason = outcome.reason
        report.denial = outcome.denial
        report.needs_person = outcome.needs_person
        return outcome

    def write_down(self) -> None:
        """The run calls this after `judge`, to store the phase's warnings and its record."""
        workspace = self.run.workspace
        for warning in warnings_for([change for change in self.report.changes if not change.in_copy], self.run.id):
            self.warn(warning)
        for warning in warnings_of_weakening(self.report.changes, self.run.id):
            self.warn(warning)
        if notice := notice_of_removed_output(self.report.changes, self.run.id):
            self.notify(Noticed(notice))
        self.record.adopted, self.record.waived = self.real.rulings
        self.record.others = self.real.others_edits
        self.checks.publish()
        if standings := self.checks.standings():
            self.event("log", "checks", {"checks": [vars(each) for each in standings]})
        self.view.change_log.note_origins(self._checkpointer.timeline, self._checkpointer.prompt)
        closing.write_down(self.report, self.record, self.view.change_log, self.run.trace, workspace.ledger)
        self.run.save()
        if self.processes.log.data:
            (workspace.state / "output").mkdir(exist_ok=True)
            (workspace.state / "output" / f"{self.record.id}.log").write_bytes(self.processes.log.data)
