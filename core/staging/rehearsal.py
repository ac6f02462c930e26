"""Running commands in the sandbox, on a throwaway view of the tree, under a grant."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sssf.core.base.errors import Denial, DeniedError, UsageError
from sssf.core.base.model.change import Outcome
from sssf.core.base.model.entry import Delta
from sssf.core.base.policy.boundary import Boundary, Rule
from sssf.core.base.policy.grants import Grant, Request, authorize
from sssf.core.base.policy.patterns import ANY_NAME, PatternSet
from sssf.core.base.protocol.events import AgentActed, DecisionDue
from sssf.core.base.text import count
from sssf.core.config.loading import Config
from sssf.core.config.model import Agent, Check
from sssf.core.engine import scratch_copy
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, TimedOut, exit_problem
from sssf.core.engine.run import ActiveRun, Job, conduct, run_id_from
from sssf.core.engine.spec import PhaseSpec
from sssf.core.guard.journal import Action, Journal
from sssf.core.sandbox import blocked, bubblewrap
from sssf.core.sandbox.bubblewrap import Sandbox
from sssf.core.sandbox.copy_view import CopyView, holds_packages
from sssf.core.sandbox.proxy import proxy
from sssf.core.sandbox.toolchain import Toolchain
from sssf.core.staging.proposal_records import CommandResult
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.tree.restore import Restorer

# How shells report a program that they found and were not allowed to run.
_CANNOT_EXECUTE = 126
_NOT_FOUND = 127
_NO_LIMIT = 10**9
_MOST_NAMED = 20


def read_only_boundary(config: Config, grant_name: str) -> Boundary:
    return scratch_copy.read_only(config.boundary(Agent(name=grant_name)))


class Rehearsal:
    """Runs commands under one grant, on one copy. `results` has each command that ran."""

    def __init__(self, phase: Phase, grant: Grant, edits: Sequence[Delta] = (), folder: str = "") -> None:
        self._phase = phase
        self._grant = grant
        self._edits = edits
        self._folder = folder
        self._root = phase.run.config.root
        self._toolchain = Toolchain.of(self._root, grant.allowed_bins)
        self._passed = bubblewrap.passed_variables(grant.env, phase.environment)
        self._readable = PatternSet(grant.readable_paths)
        self._writable = PatternSet(grant.writable_paths)
        self._issued = time.monotonic()
        self._used_the_network = False
        self.results: list[CommandResult] = []
        phase.describe(commands=[])

    def _authorize(self, **request: Any) -> None:
        authorize(self._grant, Request(time.monotonic() - self._issued, **request))

    def _authorize_host(self, host: str, port: int) -> None:
        self._used_the_network = True
        self._authorize(host=host, port=port)

    def run(
        self, commands: Sequence[Sequence[str]], permitted: Outcome, checks: Mapping[str, Check] | None = None
    ) -> str:
        """Returns the failure of the first command or check that failed, if any did. A refusal raises."""
        for program, *_ in commands:
            self._authorize(folder=self._folder, program=self._toolchain.granted_name(program, self._folder))
            if not self._toolchain.find(program, self._folder):
                raise UsageError(f"{program}: command not found")
        bubblewrap.probe()
        phase = self._phase
        sandbox = Sandbox(self._view(), self._toolchain, self._passed, self._history())
        boundary = replace(phase.spec.boundary, writes=self._grant.writable_paths)
        settle = partial(scratch_copy.outcomes_in_copy, permitted=permitted)
        scratch_copy.watch_copy(phase, sandbox.view.copy, boundary, settle)
        # Making the copy is our time, not the command's.
        self._issued = time.monotonic()
        problem = ""
        for command in commands:
            if problem := self._run_one(sandbox, command):
                break
        phase.after_process()
        if outside := [change.path for change in phase.guard.breaches if change.verdict.rule is Rule.WRITES]:
            named = outside[:_MOST_NAMED]
            advice = self._grant.line_allowing("writable_paths", named)
            phase.warn(f"a command wrote {count(len(outside), 'path')}, outside the grant. {advice}")
        if checks and not problem and not phase.view.breaches:
            problem = self._run_checks(replace(sandbox, view=sandbox.view.duplicate()), checks)
            phase.after_process()
        return problem

    def _run_checks(self, sandbox: Sandbox, checks: Mapping[str, Check]) -> str:
        """Each has its own time limit, and the grant's network. Nothing that it writes is kept."""
        granted = self._grant
        for name, check in checks.items():
            self._grant = replace(granted, ttl_seconds=check.timeout_seconds or _NO_LIMIT)
            self._issued = time.monotonic()
            toolchain = Toolchain.for_check(self._root, granted.allowed_bins, check.words)
            result, refusals = self._run_recorded(replace(sandbox, toolchain=toolchain), check.words, check.text)
            if result.exit_status == 0:
                continue
            for refusal in refusals[:1]:
                self._phase.warn(f"the check {name} was refused the network: {refusal}")
            if result.exit_status in (_CANNOT_EXECUTE, _NOT_FOUND):
                cause = result.output.strip().rpartition("\n")[2][-300:]
                advice = f"Add its program to allowed_bins of the grant {granted.name}, or mend the check."
                raise PhaseFailed(f"the check {name} could not start in the sandbox ({cause}). {advice}")
            if result.exit_status is None:
                return f"the check `{check.text}` timed out after {check.timeout_seconds:g} s"
            return exit_problem(f"the check `{check.text}`", result.exit_status)
        return ""

    def _is_visible(self, path: str, is_folder: bool) -> bool:
        if is_folder:
            return self._readable.reaches(path) or self._writable.reaches(path)
        guard = self._phase.real
        matching = [*self._readable.matching(path), *self._writable.matching(path)]
        if guard.boundary.looks_secret(path) and guard.scope.facts(path).ignored:
            return any(pattern.glob == path for pattern in matching)
        return bool(matching)

    def _may_mount(self, folder: str) -> bool:
        return holds_packages(self._root / folder) or self._readable.matches(f"{folder}/{ANY_NAME}")

    def _view(self) -> CopyView:
        real = self._phase.real
        copy = scratch_copy.make_copy(self._phase, self._is_visible)
        journal = Journal(Restorer(str(copy), real.snapshotter.store, real.snapshot.algorithm), None)
        if failures := journal.apply(Action("rehearse"), self._edits):
            raise PhaseFailed(f"the edits could not be applied: {next(iter(failures.values()))}")
        view = CopyView(self._root, copy)
        ignored = scratch_copy.ignored_folders(real.snapshot, real.boundary)
        scratch_copy.borrow(self._phase, view, list(filter(self._may_mount, ignored)))
        (copy / self._folder).mkdir(parents=True, exist_ok=True)
        return view

    def _history(self) -> str | None:
        """Git's objects folder. It holds every file, so it is shown only to a grant that may read them all."""
        has_exceptions = any(pattern.startswith("!") for pattern in self._grant.readable_paths)
        if has_exceptions or not self._readable.matches(ANY_NAME):
            return None
        return f"{self._phase.real.snapshot.repos[''].dirs.common_dir}/objects"

    def _run_recorded(
        self, sandbox: Sandbox, command: Sequence[str], text: str
    ) -> tuple[CommandResult, list[DeniedError]]:
        output = Tail(4000)
        refusals: list[DeniedError] = []
        status: int | None = None
        self._authorize()
        self._phase.notify(AgentActed("command", text))
        self._phase.attribute_to(f"command: {text}")
        try:
            status = self._execute(sandbox, command, output, refusals)
        finally:
            result = CommandResult(list(command), status, output.text)
            self.results.append(result)
            self._phase.describe(commands=[vars(each) for each in self.results])
            self._phase.event("tool_call", f"rehearse: {text[:200]}", {**vars(result), "grant": self._grant.name})
        return result, refusals

    def _run_one(self, sandbox: Sandbox, command: Sequence[str]) -> str:
        text = shlex.join(command)
        result, refusals = self._run_recorded(sandbox, command, text)
        status = result.exit_status
        if refusals:
            raise refusals[0]
        if status == 0:
            return ""
        self._warn_of_certificates()
        if status is None:
            self._authorize()
            return f"`{text}` ran out of time"
        if programs := blocked.blocked_programs(self._toolchain, self._folder, status, result.output):
            advice = self._grant.line_allowing("allowed_bins", programs)
            raise DeniedError(Denial.BINARY_BLOCKED, f"`{text}` was not allowed to run {', '.join(programs)}. {advice}")
        if status == _CANNOT_EXECUTE:
            cause = result.output.strip().rpartition("\n")[2]
            raise DeniedError(Denial.BINARY_BLOCKED, f"`{text}` tried a program outside allowed_bins: {cause}")
        return exit_problem(f"`{text}`", status)

    def _execute(
        self, sandbox: Sandbox, command: Sequence[str], output: Tail, refusals: list[DeniedError]
    ) -> int | None:
        """The exit status, or None if the grant's time ran out."""
        phase = self._phase
        echo = Echo(phase.notify)

        def listen(chunk: bytes, is_error: bool) -> None:
            output.add(chunk)
            echo(chunk, is_error)

        limits = Limits(deadline=self._issued + self._grant.ttl_seconds)
        with proxy(self._authorize_host, refusals) as socket, suppress(TimedOut):
            argv = sandbox.command_line(socket, self._folder, command)
            return phase.follow(phase.start(argv, "/", sandbox.env, b"", is_sandboxed=True), limits, listen)
        return None

    def _warn_of_certificates(self) -> None:
        """Without them a package manager retries in silence, so the output would not say."""
        if self._used_the_network and (names := blocked.withheld_certificates(self._passed, os.environ)):
            advice = self._grant.line_allowing("env", names)
            self._phase.warn(f"the command used the network without your {', '.join(names)}. {advice}")

    def conclude(self, problem: str, **facts: str) -> None:
        ran = {shlex.join(result.command): f"exit {result.exit_status}" for result in self.results}
        self._phase.conclude(DecisionDue(problem, facts=ran | facts))


def rehearse_job(config: Config, grant_name: str, command: Sequence[str], folder: Path) -> Job:
    name = config.grant_name(grant_name)

    def rehearse(phase: Phase) -> None:
        inner = os.path.relpath(folder, config.root)
        rehearsal = Rehearsal(phase, config.grant(name), folder="" if inner == "." else inner)
        rehearsal.conclude(rehearsal.run([command], Outcome.REMOVED))

    def body(run: ActiveRun) -> None:
        boundary = read_only_boundary(config, name)
        spec = PhaseSpec(name="rehearse", boundary=boundary, kind="code", description=run.record.request, in_copy=True)
        run.phase(spec, rehearse)

    return partial(conduct, config, RunRecord(run_id_from(), "rehearse", shlex.join(command)), body)
