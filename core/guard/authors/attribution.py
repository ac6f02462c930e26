"""Which tool call a change appeared during."""

import time
from collections.abc import Sequence
from typing import NamedTuple

# A CLI may announce a call just after its first write.
_ANNOUNCED_WITHIN = 1.0


class OpenCall(NamedTuple):
    """A call that may write. `paths` are those that an edit names; a shell has None, and may write anywhere."""

    label: str
    paths: frozenset[str] | None = None


# Among the running calls, this says that the hooks would have told of any other.
NO_OTHER_CALL = OpenCall("")


class Attribution:
    def __init__(self) -> None:
        self.calls: Sequence[OpenCall] = ()
        self._unexplained: dict[str, float] = {}
        self._recent: list[OpenCall] = []

    def of(self, path: str) -> tuple[str, ...] | None:
        """The labels of the calls that could have made a change that has just been seen. None if that is not known."""
        labels = labels_for(path, self.calls)
        if labels is None:
            self._unexplained[path] = time.monotonic()
        return labels

    def announce(self, calls: Sequence[OpenCall]) -> dict[str, tuple[str, ...]]:
        """These are now the running calls. Returns the changes of a moment ago that they explain."""
        self.calls = calls
        self._recent += calls
        since = time.monotonic() - _ANNOUNCED_WITHIN
        recent = [path for path, seen in self._unexplained.items() if seen > since]
        self._unexplained.clear()
        return {path: labels for path in recent if (labels := labels_for(path, calls)) is not None}

    def take_recent(self) -> list[OpenCall]:
        """The calls that have run at any time since this was last asked."""
        recent, self._recent = self._recent, list(self.calls)
        return recent


def labels_for(path: str, calls: Sequence[OpenCall]) -> tuple[str, ...] | None:
    """The edits that name this path, or else the shells. None if these calls say nothing about it."""
    edits = [call for call in calls if call.paths and path in call.paths]
    found = edits or [call for call in calls if call.paths is None]
    return tuple(dict.fromkeys(call.label for call in found if call != NO_OTHER_CALL)) if found else None
