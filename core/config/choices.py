"""Settings that take one of a few words. They stand apart from the models, which are slow to import."""

from enum import StrEnum

# In front of a shell command that stands where the name of a check could.
COMMAND_MARK = "$ "


class OnBreach(StrEnum):
    FAIL = "fail"
    STOP = "stop"
    PAUSE = "pause"
    REVERT = "revert"


class OnLoss(StrEnum):
    AUTO = "auto"
    WARN = "warn"
    BREACH = "breach"
