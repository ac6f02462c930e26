"""How much a snapshot may hold. The config's `snapshot` section has this shape."""

from dataclasses import dataclass
from typing import Protocol


class Limits(Protocol):
    @property
    def max_file_mb(self) -> float: ...

    @property
    def max_ignored_mb(self) -> float: ...

    @property
    def always_copy(self) -> bool: ...


@dataclass(frozen=True)
class DefaultLimits:
    max_file_mb: float = 256
    max_ignored_mb: float = 1000
    always_copy: bool = False


def in_bytes(megabytes: float) -> int:
    return int(megabytes * 2**20)
