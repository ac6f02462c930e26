"""The user's own commands. They run code that an agent wrote, so they are guarded like an agent."""

import os
import re
from collections.abc import Mapping

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Author
from sssf.core.base.protocol.events import AgentActed, CheckEnded
from sssf.core.config.model import Check
from sssf.core.engine.failures import PhaseFailed
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, TimedOut, exit_problem
from sssf.core.store.state.checkpoints import Moment

# What a shell exits with when it cannot run the command at all.
CANNOT_START = {126: "is not executable", 127: "was not found"}


@dataclass(frozen=True)
class Checked:
    name: str
    problem: str
    output: str
    has_timed_out: bool = False


def run_check(
    phase: Phase, name: str, check: Check, env: Mapping[str, str] | None = None, expect_failure: bool = False
) -> Checked:
    """Raises for a check that cannot start, which says nothing about the code and is not for an agent to mend."""
    run = phase.run
    output = Tail()
    echo = Echo(phase.notify)

    def listen(chunk: bytes, is_error: bool) -> None:
        output.add(chunk)
        echo(chunk, is_error)

    if is_of_the_tree := not phase.spec.in_copy:
        phase.checkpoint(Moment.SETTLED)
        phase.checks.begin(name)
    phase.notify(AgentActed("command", check.text))
    phase.attribute_to(f"check: {check.text}")
    env = {**(env or phase.environment), "SSSF_RUN_ID": run.id, "SSSF_PHASE": phase.spec.name}
    limits = Limits(check.timeout_seconds, shared=False)
    status: int | None = None
    problem = ""
    try:
        status = phase.execute(check.words, phase.guard.snapshotter.root, env, b"", limits, listen)
        problem = exit_problem(f"`{check.text}`", status)
    except TimedOut as timeout:
        problem = f"`{check.text}` {timeout}"
    finally:
        if is_of_the_tree:
            phase.view.catch_up()
            has_no_result = status in CANNOT_START or (status is None and not problem)
            phase.checks.end(name, None if has_no_result else not problem, (Author.AGENT, Author.UNSURE))
    phase.attribute_to("")
    phase.notify(CheckEnded(check.text, passed=not problem))
    note_check(phase, name, check, status, output, expect_failure)
    if status in CANNOT_START:
        last_line = output.text.strip().rpartition("\n")[2][-300:]
        cause = last_line or f"a program {CANNOT_START[status]}"
        advice = "Mend the command"
        if run.config.checkout:
            advice = f"A worktree has only what git tracks and `worktrees.setup` makes. Mend that in {run.config.root}"
        raise PhaseFailed(f"the check could not start: {problem} ({cause}). {advice}, then run `sssf resume {run.id}`.")
    return Checked(name, problem, output.text[-4000:], has_timed_out=status is None)


def note_check(
    phase: Phase, name: str, check: Check, status: int | None, output: Tail, expect_failure: bool = False
) -> None:
    """Keep its output in the hand-off folder, and its result in the trace. `status` is None if it timed out."""
    run = phase.run
    folder = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:60]
    log = run.handoff / "quality" / f"{run.seq:02d}_{folder}" / "command.log"
    run.write_data(log, output.data)
    result = {"returncode": status, "passed": status == 0, "output_artifact": os.path.relpath(log, run.config.root)}
    if expect_failure:
        result |= {"passed": bool(status) and status not in CANNOT_START, "expect_failure": True}
    phase.event("tool_call", f"quality:{name}", {"operation": name, "command": check.text, **result})
