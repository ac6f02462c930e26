"""Starting a command for the person while a phase is open."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sssf.core.base.system.process import ProcessTree, RunningCommand
from sssf.core.engine.confinement import Launch
from sssf.core.engine.phase import Phase


def start_for_the_person(
    phase: Phase, argv: Sequence[str], env: Mapping[str, str], stdin: bytes = b""
) -> RunningCommand:
    """It may run the agent's code, so it is fenced as a check is. Unwitnessed, its writes are not the agent's."""
    run = phase.run
    launch = run.confinement.wrap(replace(phase.spec, kind="code"), Launch(argv, str(run.config.root), env))
    return RunningCommand(ProcessTree.new(gentle=True), launch.argv, launch.cwd, launch.env, stdin)
