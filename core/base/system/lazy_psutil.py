"""psutil, loaded when it is first used. A quiet run first uses it while it waits for its command to start."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["psutil"]


class _OnFirstUse:
    def __getattr__(self, name: str) -> object:
        return getattr(importlib.import_module("psutil"), name)


if TYPE_CHECKING:
    import psutil
else:
    psutil = _OnFirstUse()
