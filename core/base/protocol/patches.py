"""A list of changes crosses the socket as its difference from the last, so an update costs what changed."""

from sssf.core.base.identity import gone_and_new
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.change import Change, ChangeList, Key, Tally
from sssf.core.base.protocol.events import ChangesUpdated, Event

_MOST_AT_ONCE = 100


@dataclass(frozen=True)
class ChangesPatched(Event):
    changed: list[Change]
    gone: list[Key]
    tally: Tally


@dataclass(frozen=True)
class ChangesAhead(Event):
    """Part of a large patch, sent before the rest. No key is served while a message is being decoded."""

    changed: list[Change]


class Patcher:
    """What one connection has carried so far. Each end has its own."""

    def __init__(self) -> None:
        self._sent: list[Change] = []
        self._received = ChangeList()

    def shrink(self, event: Event) -> tuple[list[ChangesAhead], Event]:
        """What to send first, each part in a message of its own, and then the event."""
        if not isinstance(event, ChangesUpdated):
            return [], event
        replaced, changed = gone_and_new(self._sent, event.changes)
        self._sent = event.changes
        gone = {change.key for change in replaced} - {change.key for change in changed}
        last = max(0, len(changed) - _MOST_AT_ONCE)
        ahead = [
            ChangesAhead(changed[start : min(start + _MOST_AT_ONCE, last)]) for start in range(0, last, _MOST_AT_ONCE)
        ]
        return ahead, ChangesPatched(changed[last:], list(gone), event.tally)

    def expand(self, event: Event) -> Event | None:
        if isinstance(event, ChangesAhead):
            self._received.update(event.changed)
            return None
        if not isinstance(event, ChangesPatched):
            return event
        self._received.update(event.changed, event.gone)
        return ChangesUpdated(self._received.changes, event.tally)
