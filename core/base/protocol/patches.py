"""A list of changes crosses the socket as its difference from the last, so an update costs what changed."""

from dataclasses import dataclass

from sssf.core.base.model.change import Change, Tally
from sssf.core.base.protocol.events import ChangesUpdated, Event

Key = tuple[bool, str]


@dataclass(frozen=True)
class ChangesPatched(Event):
    changed: list[Change]
    gone: list[Key]
    tally: Tally


class Patcher:
    """What one connection has carried so far. Each end has its own."""

    def __init__(self) -> None:
        self._known: dict[Key, Change] = {}

    def shrink(self, event: Event) -> Event:
        if not isinstance(event, ChangesUpdated):
            return event
        before = self._known
        self._known = {change.key: change for change in event.changes}
        changed = [change for key, change in self._known.items() if before.get(key) is not change]
        return ChangesPatched(changed, list(before.keys() - self._known.keys()), event.tally)

    def expand(self, event: Event) -> Event:
        if not isinstance(event, ChangesPatched):
            return event
        for key in event.gone:
            del self._known[key]
        self._known.update((change.key, change) for change in event.changed)
        return ChangesUpdated(sorted(self._known.values(), key=lambda change: change.rank), event.tally)
