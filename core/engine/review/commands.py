"""The commands of a review, for a run that a person can attach to. Each loads its code when it is first given."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

from sssf.core.base.protocol.review import CommitViewed, MarkViewed, RunTest, ViewedKnown
from sssf.core.engine.phase import Phase

if TYPE_CHECKING:
    from sssf.core.engine.review.side_test import SideTest


class Review:
    """One for each run, since marks outlast a phase."""

    def __init__(self) -> None:
        self._viewed: dict[str, set[str]] = {}
        self._committed: set[str] = set()

    def offer_in(self, phase: Phase) -> None:
        tester = _Tester(phase)
        phase.actions.handle(RunTest, lambda command: tester.test.start_or_stop())
        phase.actions.handle(MarkViewed, partial(self._mark, phase))
        phase.actions.handle(CommitViewed, partial(self._commit, phase))

    def _mark(self, phase: Phase, command: MarkViewed) -> None:
        for path, marks in command.marks.items():
            known = self._viewed.get(path, set())
            self._viewed[path] = known.union(marks) if command.is_viewed else known.difference(marks)
        self._publish(phase)

    def _commit(self, phase: Phase, command: CommitViewed) -> None:
        from sssf.core.engine.review.viewed_work import commit_viewed

        self._committed |= commit_viewed(phase, self._viewed, command.message)
        self._publish(phase)

    def _publish(self, phase: Phase) -> None:
        phase.notify(ViewedKnown(frozenset().union(*self._viewed.values()), frozenset(self._committed)))


class _Tester:
    def __init__(self, phase: Phase) -> None:
        self._phase = phase

    @cached_property
    def test(self) -> "SideTest":
        from sssf.core.engine.review.side_test import SideTest

        return SideTest(self._phase)
