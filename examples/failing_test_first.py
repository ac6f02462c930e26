"""A test has to fail before the code is written, and whoever writes the code cannot touch the tests."""

from sssf.core.api import Run


def workflow(run: Run) -> None:
    request = f"Write a test that fails until this is done, and nothing else.\n\n{run.request}"
    run.agent("write_test", agent="builder", prompt=request, output="build", within=["tests/"])
    red = run.check("red", "test", expect_failure=True)
    if not red.passed:
        run.fail("the new test passes already, so it proves nothing", redo="write_test")
    request = f"{run.request}\n\nMake this failing test pass:\n{red.output}"
    run.agent("build", agent="builder", prompt=request, output="build", within=["!tests/"])
    if not run.check("green", "test").passed:
        run.fail("the test still fails", redo="build")
    run.commit("commit")
