"""The user's own commands. They run code that an agent wrote, so they are guarded like an agent."""

import os
import re
from dataclasses import dataclass

from sssf.core.config.model import Check
from sssf.core.engine.output import Echo, Tail
from sssf.core.engine.phase import Phase
from sssf.core.engine.process_loop import Limits, TimedOut, exit_problem
from sssf.core.engine.spec import Red
from sssf.core.protocol.events import AgentActed, DecisionDue


@dataclass(frozen=True)
class CheckResult:
    name: str
    problem: str
    output: str


def run_check(phase: Phase, name: str, check: Check) -> CheckResult:
    run, output, echo = phase.run, Tail(), Echo(phase.notify)

    def listen(chunk: bytes, is_error: bool) -> None:
        output.add(chunk)
        echo(chunk, is_error)

    phase.notify(AgentActed("command", check.text))
    phase.attribute_to(f"check: {check.text}")
    env = {**os.environ, "SSSF_RUN_ID": run.id, "SSSF_PHASE": phase.spec.name}
    limits = Limits(check.timeout_seconds, shared=False)
    status: int | None = None
    try:
        status = phase.execute(check.words, phase.guard.snapshotter.root, env, b"", limits, listen)
        problem = exit_problem(f"`{check.text}`", status)
    except TimedOut as timeout:
        problem = f"`{check.text}` {timeout}"
    phase.attribute_to("")
    log = run.handoff / "quality" / f"{run.seq:02d}_{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[:60]}" / "command.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(output.data)
    result = {"returncode": status, "passed": not problem, "output_artifact": os.path.relpath(log, run.config.root)}
    phase.event("tool_call", f"quality:{name}", {"operation": name, "command": check.text, **result})
    return CheckResult(name, problem, output.text[-4000:])


def check_phase(phase: Phase, checks: dict[str, Check]) -> Red | None:
    """Leaves a VerifyOutput envelope for the next agent, and is red if any check failed."""
    results = [run_check(phase, name, check) for name, check in checks.items()]
    failed = [result for result in results if result.problem]
    phase.conclude(DecisionDue(facts={result.name: result.problem or "passed" for result in results}))
    complaint = "; ".join(result.problem for result in failed)
    phase.run.record.envelope = {
        "status": "fail" if failed else "success",
        "summary": complaint or f"passed: {', '.join(checks)}",
        "passed": not failed,
        "failures": [f"{result.name}: {result.problem}\n{result.output}" for result in failed],
    }
    return Red(complaint) if failed else None
