"""Running commands in the sandbox, on a throwaway view of the tree, under a grant."""

import os
import shlex
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sssf.core.config.loading import Config
from sssf.core.config.model import Agent
from sssf.core.engine import scratch_copy
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, TimedOut
from sssf.core.engine.run import Job, Run, conduct, run_id_from
from sssf.core.engine.spec import PhaseSpec
from sssf.core.errors import Denial, DeniedError, UsageError
from sssf.core.guard.change import Outcome
from sssf.core.guard.journal import Action, Journal
from sssf.core.policy.boundary import Boundary
from sssf.core.policy.grants import Grant, Request, authorize
from sssf.core.policy.patterns import ANY_NAME, PatternSet
from sssf.core.protocol.events import AgentActed, DecisionDue
from sssf.core.sandbox import bubblewrap
from sssf.core.sandbox.proxy import proxy
from sssf.core.sandbox.toolchain import Toolchain
from sssf.core.state.documents import RunRecord
from sssf.core.tree.entry import Delta
from sssf.core.tree.manifest import Closed
from sssf.core.tree.restore import Restorer
from sssf.core.workflow.single import exit_problem

# How shells report a program that they found and were not allowed to run.
_CANNOT_EXECUTE = 126


def real_boundary(config: Config, grant_name: str) -> Boundary:
    return scratch_copy.read_only(config.boundary(Agent(name=grant_name)))


class Rehearsal:
    """`results` has each command that ran, with its exit status and the end of its output."""

    def __init__(self, phase: Phase, grant: Grant, edits: Sequence[Delta] = (), folder: str = "") -> None:
        self._phase, self._grant, self._edits, self._folder = phase, grant, edits, folder
        self._root = phase.run.config.root
        self._toolchain = Toolchain.of(self._root, grant.allowed_bins)
        self._visible = PatternSet(grant.readable_paths), PatternSet(grant.writable_paths)
        self._issued = time.monotonic()
        self.results: list[dict[str, Any]] = []
        phase.describe(commands=self.results)

    def _authorize(self, **request: Any) -> None:
        authorize(self._grant, Request(time.monotonic() - self._issued, **request))

    def run(self, commands: Sequence[Sequence[str]], permitted: Outcome) -> str:
        """Returns the first command's failure, if one failed. A refusal raises."""
        for command in commands:
            self._authorize(folder=self._folder, program=self._toolchain.granted_name(command[0], self._folder))
            if not self._toolchain.find(command[0], self._folder):
                raise UsageError(f"{command[0]}: command not found")
        bubblewrap.probe()
        phase, view = self._phase, self._view()
        boundary = replace(phase.spec.boundary, writes=self._grant.writable_paths)
        scratch_copy.watch_copy(phase, view.copy, boundary, partial(scratch_copy.outcomes_in_copy, permitted=permitted))
        # Making the copy is our time, not the command's.
        self._issued = time.monotonic()
        problem = next(filter(None, (self._one(view, command) for command in commands)), "")
        phase.after_process()
        return problem

    def _shows(self, path: str, is_folder: bool) -> bool:
        if is_folder:
            return any(patterns.reaches(path) for patterns in self._visible)
        guard = self._phase.real
        matching = [pattern for patterns in self._visible for pattern in patterns.matching(path)]
        if guard.boundary.looks_secret(path) and guard.scope.facts(path).ignored:
            return any(pattern.glob == path for pattern in matching)
        return bool(matching)

    def _view(self) -> bubblewrap.View:
        guard = self._phase.real
        copy, snapshot = scratch_copy.make_copy(self._phase, self._shows), guard.snapshot
        journal = Journal(Restorer(str(copy), guard.snapshotter.store, snapshot.algorithm), None)
        if failures := journal.apply(Action("rehearse"), self._edits):
            raise PhaseFailed(f"the edits could not be applied: {next(iter(failures.values()))}")
        borrowed = []
        for path, folder in snapshot.manifest.items():
            if folder.closed in (Closed.IGNORED, Closed.NOISE) and not guard.boundary.is_runtime(path):
                is_toolchain = path.endswith("node_modules") or (self._root / path / "pyvenv.cfg").exists()
                is_readable = folder.closed is Closed.IGNORED and self._visible[0].matches(f"{path}/{ANY_NAME}")
                # A mount point must not be reached through a link that the edits made.
                if (is_toolchain or is_readable) and os.path.realpath(copy / path) == str(copy / path):
                    (copy / path).mkdir(parents=True, exist_ok=True)
                    borrowed.append(path)
        (copy / self._folder).mkdir(parents=True, exist_ok=True)
        # History holds every file, so it is shown only to a grant that may read them all.
        everything = self._visible[0].matches(ANY_NAME) and not any(
            p.startswith("!") for p in self._grant.readable_paths
        )
        objects = f"{snapshot.repos[''].dirs.common_dir}/objects" if everything else None
        return bubblewrap.View(self._root, copy, borrowed, objects)

    def _one(self, view: bubblewrap.View, command: Sequence[str]) -> str:
        phase, text, output, echo = self._phase, shlex.join(command), Tail(4000), Echo(self._phase.notify)

        def listen(chunk: bytes, is_error: bool) -> None:
            output.add(chunk)
            echo(chunk, is_error)

        self._authorize()
        if any(os.path.realpath(view.copy / path) != str(view.copy / path) for path in view.borrowed):
            raise DeniedError(Denial.PATH_BLOCKED, "a command put a link on the way to an ignored folder")
        phase.notify(AgentActed("command", text))
        phase.attribute_to(f"command: {text}")
        refusals: list[DeniedError] = []
        status: int | None = None
        with proxy(lambda host, port: self._authorize(host=host, port=port), refusals) as socket:
            argv = bubblewrap.command_line(view, self._toolchain, socket, self._folder, command)
            try:
                # An empty environment for bwrap too, since the command can read that of its first process.
                status = phase.execute(
                    argv, "/", {}, b"", Limits(deadline=self._issued + self._grant.ttl_seconds), listen
                )
            except TimedOut:
                self._authorize()
            finally:
                self.results.append(result := {"command": list(command), "exit_status": status, "output": output.text})
                phase.event("tool_call", f"rehearse: {text[:200]}", {**result, "grant": self._grant.name})
        if refusals:
            raise refusals[0]
        if status == _CANNOT_EXECUTE or (status and self._names_a_blocked_program(output.text)):
            cause = output.text.strip().rpartition("\n")[2]
            raise DeniedError(Denial.BINARY_BLOCKED, f"`{text}` tried a program outside allowed_bins: {cause}")
        return exit_problem(f"`{text}`", status or 0)

    def _names_a_blocked_program(self, output: str) -> bool:
        """Landlock gives no event, so a refusal shows only in the words of the process that met it."""
        named = output.rpartition("Permission denied: '")[2].partition("'")[0]
        path = self._toolchain.find(named) if "Permission denied: '" in output and "\0" not in named else None
        return bool(path and os.path.isfile(path) and os.access(path, os.X_OK) and named not in self._toolchain.found)

    def conclude(self, problem: str, **facts: str) -> None:
        ran = {shlex.join(result["command"]): f"exit {result['exit_status']}" for result in self.results}
        self._phase.conclude(DecisionDue(problem, facts=ran | facts))


def rehearse_job(config: Config, grant_name: str, command: Sequence[str], folder: Path) -> Job:
    name = config.grant_name(grant_name)

    def rehearse(phase: Phase) -> None:
        inner = os.path.relpath(folder, config.root)
        rehearsal = Rehearsal(phase, config.grant(name), folder="" if inner == "." else inner)
        rehearsal.conclude(rehearsal.run([command], Outcome.REMOVED))

    def body(run: Run) -> None:
        boundary = real_boundary(config, name)
        spec = PhaseSpec(name="rehearse", boundary=boundary, kind="code", description=run.record.request, in_copy=True)
        run.phase(spec, rehearse)

    return partial(conduct, config, RunRecord(run_id_from(), "rehearse", shlex.join(command)), body)
