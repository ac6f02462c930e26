"""Who had a part in a checkpoint's step, in a file that the agent and someone else have both written."""

from typing import NamedTuple

from sssf.core.base.model.entry import Delta, Value, same
from sssf.core.guard.facts import FactFinder


class StepAuthors(NamedTuple):
    are_only_others: bool
    include_others: bool


class SharedFiles:
    """For one phase. By path, it remembers the last version that each side had left at the checkpoint before."""

    def __init__(self, finder: FactFinder) -> None:
        self._finder = finder
        self._left_by_agent: dict[str, Value] = {}
        self._left_by_others: dict[str, Value] = {}

    def authors_of(self, step: Delta) -> StepAuthors:
        """Call once for each step."""
        path, finder = step.path, self._finder
        are_only_others = finder.have_only_others_written(path, self._left_by_agent.pop(path, step.before))
        if path in finder.left_by_agent:
            self._left_by_agent[path] = finder.left_by_agent[path]
        include_others = False
        if edits := finder.edits.get(path):
            include_others = not same(edits[-1].after, self._left_by_others.get(path))
            self._left_by_others[path] = edits[-1].after
        return StepAuthors(are_only_others, include_others)
