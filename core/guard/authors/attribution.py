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


class Attribution:
    def __init__(self) -> None:
        self.calls: Sequence[OpenCall] = ()
        self._unexplained: dict[str, float] = {}

    def of(self, path: str) -> str:
        """The call behind a change that has just been seen."""
        label = self._label(path)
        if not label:
            self._unexplained[path] = time.monotonic()
        return label

    def announce(self, calls: Sequence[OpenCall]) -> dict[str, str]:
        """These are now the running calls. Returns the changes of a moment ago that they explain."""
        self.calls = calls
        since = time.monotonic() - _ANNOUNCED_WITHIN
        recent = [path for path, seen in self._unexplained.items() if seen > since]
        self._unexplained.clear()
        return {path: label for path in recent if (label := self._label(path))}

    def _label(self, path: str) -> str:
        edits = [call.label for call in self.calls if call.paths and path in call.paths]
        labels = edits or [call.label for call in self.calls if call.paths is None]
        if len(set(labels)) > 1:
            return f"cannot tell: {' or '.join(dict.fromkeys(labels))}"
        return labels[0] if labels else ""
