"""Settings that take one of a few words. They stand apart from the models, which are slow to import."""

from enum import StrEnum


class OnBreach(StrEnum):
    FAIL = "fail"
    STOP = "stop"
    PAUSE = "pause"
    REVERT = "revert"


class OnLoss(StrEnum):
    AUTO = "auto"
    WARN = "warn"
    BREACH = "breach"
