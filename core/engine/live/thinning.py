"""When a changed path is next worth a version, so that one which never stops changing cannot fill the disk."""

from collections.abc import Iterable

from sssf.core.base.lazy_dataclass import dataclass

_STILL = 0.5
# A path that is never still is held this long after it began to change.
_RESTLESS = 5.0
# While more paths than this are waiting, they are taken for one write, and are still only when all of them are.
_FLOOD = 200
# What a version takes on disk, however small its content.
_BLOCK = 4096
# A path's versions are counted in thousandths of the retention limit. So many of those come with no wait.
_FREE_SHARES = 8


@dataclass
class _Unheld:
    first: float
    last: float


class Thinning:
    """Past its free share, a path waits for the square of the shares that it has used, in seconds.

    What it takes then grows only with the cube root of the time. All paths together get half of the limit.
    """

    def __init__(self, retention_bytes: float) -> None:
        self._share = max(retention_bytes / 1000, _BLOCK)
        self._room = retention_bytes / 2
        self._unheld: dict[str, _Unheld] = {}
        self._last_change = 0.0
        self._used: dict[str, int] = {}
        self._not_before: dict[str, float] = {}

    @property
    def is_full(self) -> bool:
        return self._room < 0

    def changed(self, paths: Iterable[str], now: float) -> None:
        for path in paths:
            self._unheld.setdefault(path, _Unheld(now, now)).last = self._last_change = now

    def _ripe_at(self, path: str) -> float:
        unheld = self._unheld[path]
        last = self._last_change if len(self._unheld) > _FLOOD else unheld.last
        return max(min(last + _STILL, unheld.first + _RESTLESS), self._not_before.get(path, 0))

    def due(self) -> float | None:
        """When some path will have been still for long enough."""
        return None if self.is_full else min(map(self._ripe_at, self._unheld), default=None)

    def waiting(self, now: float) -> set[str]:
        """The changed paths that may not have a version yet."""
        return {path for path in self._unheld if self.is_full or self._not_before.get(path, 0) > now}

    def held(self, sizes: dict[str, int], left_out: set[str], now: float) -> None:
        """A checkpoint was taken, with new versions of these sizes."""
        self._unheld = {path: unheld for path, unheld in self._unheld.items() if path in left_out}
        for path, size in sizes.items():
            cost = max(size, _BLOCK)
            self._room -= cost
            # The first version is what the end of the phase would hold in any case.
            self._used[path] = self._used[path] + cost if path in self._used else 0
            if (excess := self._used[path] / self._share - _FREE_SHARES) > 0:
                self._not_before[path] = now + excess**2
