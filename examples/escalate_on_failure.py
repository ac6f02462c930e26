"""The cheapest model tries first. When it gives up, or the tests are red, a stronger one takes over."""

from sssf.core.api import PhaseError, Run

MODELS = ("haiku", "sonnet", "opus")


def workflow(run: Run) -> None:
    prompt = run.request
    for model in MODELS:
        try:
            run.agent(f"build_{model}", agent="builder", model=model, prompt=prompt, output="build")
        except PhaseError as failure:
            problem = str(failure)
        else:
            test = run.check(f"test_{model}", "test")
            if test.passed:
                run.commit("commit")
                return
            problem = test.output
        prompt = f"{run.request}\n\nAn earlier attempt is in the tree. It failed with:\n{problem}"
    run.fail(f"even {MODELS[-1]} could not do it")
