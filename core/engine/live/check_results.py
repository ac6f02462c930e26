"""Tying each check's result to the bytes that it ran on, and saying what has changed since."""

import time
from collections.abc import Collection, Mapping

from sssf.core.base.model.change import Author
from sssf.core.base.model.entry import Delta, compose
from sssf.core.base.protocol.events import Operator
from sssf.core.base.protocol.review import ChecksKnown, CheckStanding
from sssf.core.engine.live.checkpointer import Checkpointer
from sssf.core.guard.guard import Guard
from sssf.core.store.state.checkpoints import between
from sssf.core.store.state.documents import LastResult

_MOST_NAMED = 20
# After a look, so many times its cost passes before the next.
_REST = 4


class CheckResults:
    """A sidecar for one phase. `results` are the run's, by name, and outlast it."""

    def __init__(
        self, results: dict[str, LastResult], checkpointer: Checkpointer, guard: Guard, operator: Operator
    ) -> None:
        self._results = results
        self._checkpointer = checkpointer
        self._guard = guard
        self._operator = operator
        # The checkpoint at which each check that is running began.
        self._running: dict[str, int] = {}
        self._told: tuple[CheckStanding, ...] = ()
        self._is_stale = True
        self._rested = 0.0

    def begin(self, name: str) -> None:
        """Take a checkpoint first."""
        self._running[name] = len(self._checkpointer.timeline)
        self.publish()

    def end(self, name: str, passed: bool | None, made_by: Collection[Author]) -> None:
        """Look at the tree first. The files that `made_by` has added meanwhile are taken for the check's own output.

        A check that was stopped has None for `passed`, and its earlier result stands.
        """
        began = self._running.pop(name)
        if passed is not None:
            added = [(delta, self._guard.open.get(delta.path)) for delta in self._since(began) if not delta.old]
            output = {d.path: d.new.oid for d, change in added if d.new and change and change.author in made_by}
            self._results[name] = LastResult(passed, began, output)
        self.publish()

    def note_change(self) -> None:
        self._is_stale = True

    def standings(self) -> tuple[CheckStanding, ...]:
        found = {name: CheckStanding(name, None) for name in self._running}
        for name, result in self._results.items():
            since = self._since(result.checkpoint)
            changed = sorted(d.path for d in since if not (d.new and result.output.get(d.path) == d.new.oid))
            found.setdefault(name, CheckStanding(name, result.passed, tuple(changed[:_MOST_NAMED]), len(changed)))
        return tuple(found.values())

    def _since(self, checkpoint: int) -> list[Delta]:
        """The files that differ from then, whoever changed them, apart from those that git ignores."""
        timeline, guard = self._checkpointer.timeline, self._guard
        undone = (delta.inverse() for delta in self._checkpointer.held)
        deltas = compose([*between(timeline, checkpoint, len(timeline)), *undone, *guard.differences])
        files = (delta for delta in deltas if not delta.is_folder and not guard.boundary.is_runtime(delta.path))
        return [delta for delta in files if not guard.scope.facts(delta.path).ignored]

    def publish(self) -> None:
        began = time.monotonic()
        self._is_stale = False
        if (standings := self.standings()) != self._told:
            self._told = standings
            self._operator.notify(ChecksKnown(standings))
        self._rested = time.monotonic() + _REST * (time.monotonic() - began)

    def interests(self) -> Mapping[int, int]:
        return {}

    def due(self) -> float | None:
        return self._rested if self._is_stale and self._results else None

    def attend(self, ready: set[int]) -> None:
        if (due := self.due()) is not None and due <= time.monotonic():
            self.publish()
