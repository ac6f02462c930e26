"""The `check` step: it runs the named checks, and tells the next agent how they went."""

from sssf.core.base.protocol.events import DecisionDue
from sssf.core.config.steps import CheckStep
from sssf.core.engine.checks import Checked, run_check
from sssf.core.engine.phase import Phase
from sssf.core.engine.spec import Red, environment_with
from sssf.core.workflow.calls import Fields
from sssf.core.workflow.steps.context import StepContext


def run_checks(context: StepContext, step: CheckStep) -> Fields:
    """Leaves SSSF's VerifyOutput as the envelope for the next agent."""
    run = context.run
    checks = run.config.checks_named(step.check)
    results: list[Checked] = []

    def problem_of(result: Checked) -> str:
        if not step.expect_failure or result.has_timed_out:
            return result.problem
        return "" if result.problem else f"`{checks[result.name].text}` passed, and was meant to fail"

    def body(phase: Phase) -> Red | None:
        for name, check in checks.items():
            env = environment_with(context.variables_of_checks.get(name, step.env))
            results.append(run_check(phase, name, check, env, step.expect_failure))
        phase.conclude(DecisionDue(facts={result.name: result.problem or "passed" for result in results}))
        complaint = "; ".join(filter(None, map(problem_of, results)))
        return Red(complaint) if complaint else None

    context.take_later_edits()
    red = context.phase(context.code_spec(step, "checks"), body).result
    failed = [result for result in results if result.problem]
    for result in results:
        context.note_check(result.name, passed=not result.problem and not step.expect_failure)
    run.record.checked = not red and not step.expect_failure
    went = "failed, as expected" if step.expect_failure else "passed"
    run.record.envelope = {
        "status": "fail" if red else "success",
        "summary": red.reason if red else f"{went}: {', '.join(checks)}",
        "passed": not red,
        "failures": [f"{result.name}: {result.problem}\n{result.output}" for result in failed],
    }
    output = "".join(result.output for result in failed or results)
    return {"envelope": run.record.envelope, "output": output}
