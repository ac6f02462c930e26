"""The failures that a front end may raise or must report."""

from sssf.core.base.errors import (
    EXPECTED,
    BusyError,
    ConfigError,
    Denial,
    DeniedError,
    RefusedError,
    SssfError,
    StoreError,
    UsageError,
    explain,
)

__all__ = [
    "EXPECTED",
    "BusyError",
    "ConfigError",
    "Denial",
    "DeniedError",
    "RefusedError",
    "SssfError",
    "StoreError",
    "UsageError",
    "explain",
]
