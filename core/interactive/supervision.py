"""The phases of a conversation in one work tree.

When the agent moves into another, a second run follows it there, with the same boundary. The first run's phase stays
open meanwhile, and goes on when the agent is back or has ended.
"""

import time
from dataclasses import replace
from pathlib import Path

from sssf.core.base.errors import EXPECTED, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol.events import DecisionDue, Event, Noticed, Operator, RunEnded
from sssf.core.base.system.git.user import WorkTree
from sssf.core.base.text import name_or_count
from sssf.core.engine.failures import PhaseFailed, Stopped
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import ActiveRun, conduct, run_id_from
from sssf.core.engine.spec import PhaseSpec
from sssf.core.interactive.program import Program
from sssf.core.store.state.documents import RunRecord


@dataclass
class _UntilItsEnd:
    """An operator who is not told that a run has ended, since the conversation goes on."""

    operator: Operator
    attended: bool

    def notify(self, event: Event) -> None:
        if not isinstance(event, RunEnded):
            self.operator.notify(event)


class Supervision:
    """`came_from` is the supervision of the work tree in which the agent was started, if this is another."""

    def __init__(
        self, run: ActiveRun, program: Program, boundary: Boundary, came_from: "Supervision | None" = None
    ) -> None:
        self._run = run
        self._program = program
        self._boundary = boundary
        self._came_from = came_from
        self._began = time.time()

    def carry_out(self) -> None:
        if not self._run.config.title and (not self._came_from or self._program.unnamed):
            self._program.unnamed.append(self._run)
        if not self._came_from:
            self._program.start_before_the_snapshot(self._run, self._next_spec())
        while self._run.phase(self._next_spec(), self._supervise).result:
            pass

    def _next_spec(self) -> PhaseSpec:
        program = self._program
        number = len(self._run.report.phases) + 1
        return PhaseSpec(
            name=program.name if number == 1 else f"{program.name}_{number}",
            boundary=self._boundary,
            description=self._run.record.request,
            on_breach=program.agent.on_breach,
            always_ask=False,
            in_copy=program.agent.outbox,
            continues=number > 1,
            may_vanish=bool(self._came_from),
        )

    def _supervise(self, phase: Phase) -> bool:
        """Returns whether the work so far was accepted, with the program still here."""
        program = self._program
        try:
            if self._came_from and not phase.spec.continues:
                self._arrive(phase, self._came_from)
            program.follow(phase)
            while program.moved_to and not program.has_ended and not self._came_from:
                self._follow_into(program.moved_to, phase)
                if not program.has_ended:
                    program.follow(phase)
            if phase.has_vanished:
                return False
            if not (program.has_ended or program.moved_to):
                return True
            self._conclude(phase)
        except Stopped:
            # Ending a conversation is no failure, unless it leaves a breach to roll back.
            if self._run.controls.signal or not program.terminal:
                raise
            if not phase.has_vanished:
                phase.after_process()
                if phase.view.breaches:
                    raise
        return False

    def _conclude(self, phase: Phase) -> None:
        program = self._program
        if program.has_ended:
            program.tell_of_its_end(phase)
        if not self._came_from:
            phase.report.program_status = program.status
        phase.after_process()
        due = DecisionDue(facts={program.name: program.problem} if program.problem else {})
        if phase.view.breaches:
            phase.conclude(due)
        elif self._run.operator.attended and (phase.harm or any(change.is_open_loss for change in phase.view.changes)):
            phase.review(due)
        if program.problem and not self._came_from:
            raise PhaseFailed(program.problem)

    def _follow_into(self, root: Path, phase: Phase) -> None:
        run = self._run
        checkout = run.config.checkout or run.config.root
        config = replace(run.config, root=root, checkout=checkout, witness=False, run_id="", agent_made=())
        record = RunRecord(run_id_from(), run.record.workflow, run.record.request, title=run.record.title)

        def body(there: ActiveRun) -> None:
            Supervision(there, self._program, phase.guard.boundary, came_from=self).carry_out()

        problem = ""
        try:
            report = conduct(config, record, body, _UntilItsEnd(run.operator, run.operator.attended), run.controls)
            run.report.followed.append(report)
            if not report.phases:
                problem = report.error or "no phase began"
        except EXPECTED as error:
            problem = explain(error)
        self._program.unnamed[:] = [each for each in self._program.unnamed if each is run]
        run.announce()
        phase.announce()
        phase.view.expect_writes()
        phase.view.show()
        run.controls.check()
        if problem and self._program.hooks:
            self._program.hooks.stay()
            phase.warn(f"{self._program.name} has moved to {root}, and is not guarded there: {problem}")

    def _arrive(self, phase: Phase, came_from: "Supervision") -> None:
        run = self._run
        root = run.config.root
        run.trace.started_from(run.id, came_from._run.workspace.checkout)
        phase.notify(Noticed(f"{self._program.name} has moved to {root}. Run {run.id} guards it there."))
        if (root / ".git").is_file() and (root / ".git").stat().st_mtime >= came_from._began:
            # One command may have made the worktree, gone there and written, with no hook in between.
            guard = phase.real
            paths = [row.path for row in WorkTree(root).dirty() if not row.is_untracked]
            if barred := [path for path in paths if guard.boundary.judge(path, guard.scope.facts(path)).breach]:
                phase.warn(f"{name_or_count(barred)}, outside the boundary, changed in {root} before sssf could follow")
