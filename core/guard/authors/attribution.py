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

    def of(self, path: str) -> tuple[str, ...] | None:
        """The labels of the calls that could have made a change that has just been seen. None if that is not known."""
        labels = self._labels(path)
        if labels is None:
            self._unexplained[path] = time.monotonic()
        return labels

    def announce(self, calls: Sequence[OpenCall]) -> dict[str, tuple[str, ...]]:
        """These are now the running calls. Returns the changes of a moment ago that they explain."""
        self.calls = calls
        since = time.monotonic() - _ANNOUNCED_WITHIN
        recent = [path for path, seen in self._unexplained.items() if seen > since]
        self._unexplained.clear()
        return {path: labels for path in recent if (labels := self._labels(path)) is not None}

    def _labels(self, path: str) -> tuple[str, ...] | None:
        edits = [call for call in self.calls if call.paths and path in call.paths]
        calls = edits or [call for call in self.calls if call.paths is None]
        return tuple(dict.fromkeys(call.label for call in calls if call != NO_OTHER_CALL)) if calls else None
