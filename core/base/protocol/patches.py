"""A list of changes crosses the socket as its difference from the last, so an update costs what changed."""

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change, ChangeList, Key, Tally
from sssf.core.base.protocol.events import ChangesUpdated, Event


@dataclass(frozen=True)
class ChangesPatched(Event):
    changed: list[Change]
    gone: list[Key]
    tally: Tally


class Patcher:
    """What one connection has carried so far. Each end has its own."""

    def __init__(self) -> None:
        self._sent: dict[Key, Change] = {}
        self._received = ChangeList()

    def shrink(self, event: Event) -> Event:
        if not isinstance(event, ChangesUpdated):
            return event
        before = self._sent
        self._sent = {change.key: change for change in event.changes}
        changed = [change for key, change in self._sent.items() if before.get(key) is not change]
        return ChangesPatched(changed, list(before.keys() - self._sent.keys()), event.tally)

    def expand(self, event: Event) -> Event:
        if not isinstance(event, ChangesPatched):
            return event
        self._received.update(event.changed, event.gone)
        return ChangesUpdated(self._received.changes, event.tally)
