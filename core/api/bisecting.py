"""Finding the checkpoint of a run at which a command begins to fail."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from sssf.core.api.checkpoints import Timeline
from sssf.core.api.history import Row
from sssf.core.base.errors import RefusedError, UsageError
from sssf.core.base.system.process import cannot_run
from sssf.core.base.text import storable
from sssf.core.config.loading import Config
from sssf.core.engine.checks import CANNOT_START
from sssf.core.engine.past_trees import PastTrees
from sssf.core.engine.workspace import Workspace
from sssf.core.sandbox.availability import fence_problem
from sssf.core.tasks.environments import imports_from

# As for `git bisect run`.
_CANNOT_TELL = 125


class Found(NamedTuple):
    """`untested` are the checkpoints just before `number` of which the command could not tell."""

    number: int
    untested: list[int]


def first_failing(numbers: Sequence[int], fails: Callable[[int], bool | None]) -> Found | None:
    """None if the last one passes. `fails` gives None for one that cannot be tested, and is asked once about each."""
    left = list(numbers)
    while left and (verdict := fails(left[-1])) is None:
        left.pop()
    if not left:
        raise RefusedError(f"the command exited {_CANNOT_TELL} at every checkpoint, so none could be tested")
    if not verdict:
        return None
    good, bad = 0, left.pop()
    while left:
        # The start comes first, since a command that fails there says nothing about the run.
        middle = 0 if left[0] == numbers[0] else len(left) // 2
        verdict = fails(number := left.pop(middle))
        if verdict:
            bad, left = number, left[:middle]
        elif verdict is not None:
            good, left = number, left[middle:]
    return Found(bad, [number for number in numbers if good < number < bad])


def bisect(
    timeline: Timeline, command: Sequence[str], folder: Path, seconds: float, progress: Callable[[str], None]
) -> Row:
    """`folder` is where the command was typed, from the root. The result's `checkpoint` is None if the end passes."""
    timeline.require()
    root = timeline.root
    if not root.is_dir():
        raise RefusedError(
            f"the work tree {root} is gone, and its packages with it. `sssf reopen` makes a task's again."
        )
    if "/" not in command[0] and (problem := cannot_run(command[0], root)):
        raise UsageError(problem)
    outputs: dict[int, str] = {}
    with Workspace(root) as workspace, ExitStack() as stack:
        trees = PastTrees(workspace, Config.load(root), timeline.checkpoints, stack)
        if not trees.is_in_place and (imported := next(imports_from(root, root), None)):
            raise RefusedError(
                f"{imported}, so a copy at another path would not be tested. To show it at this one, {fence_problem()}"
            )
        if trees.unwritable:
            progress(
                f"too big to copy, so {'read-only' if trees.is_in_place else 'left out'}: {', '.join(trees.unwritable)}"
            )

        def fails(number: int) -> bool | None:
            trees.check_out(number)
            status, output = trees.run(command, root / folder, seconds)
            if status in CANNOT_START and not outputs:
                raise UsageError(f"the command could not start in the copy: {output.strip()[-300:]}")
            outputs[number] = output
            went = {0: "passes", _CANNOT_TELL: "cannot be tested", None: "fails, by timing out"}.get(status, "fails")
            progress(f"checkpoint {number} {went}")
            return None if status == _CANNOT_TELL else status != 0

        found = first_failing(_distinct(timeline), fails)
    if not found:
        return {"run_id": timeline.run, "checkpoint": None, "label": None, "paths": []}
    return _about(timeline, found) | {"output": storable(timeline.secrets.hide(outputs[found.number]))}


def _distinct(timeline: Timeline) -> list[int]:
    """The first checkpoint, and each at which something changed."""
    return [each.number for each in timeline.checkpoints if each.steps or each.number == 1]


def _about(timeline: Timeline, found: Found) -> Row:
    """A call's checkpoint is the tree before it, so the label is that of the call which led to this one."""
    checkpoint = timeline.checkpoints[found.number - 1]
    origins = timeline.origins_at(found.number)
    calls = " and ".join(dict.fromkeys(origin.tool_call for origin in origins if origin.tool_call))
    commands = " and ".join(dict.fromkeys(origin.command for origin in origins if origin.command))
    return {
        "run_id": timeline.run,
        "checkpoint": str(found.number),
        "label": calls or commands or checkpoint.phase,
        "paths": [storable(path) for path in checkpoint.paths],
        "author": origins[0].author if origins else "other",
        "prompt": next((origin.prompt for origin in origins if origin.prompt), None),
        "tool_call": calls or None,
        "command": commands or None,
        "call": str(number) if (number := timeline.call_behind(found.number)) else None,
        "untested": list(map(str, found.untested)),
    }
