"""Every failure that a user can cause or mend, with a message written for them."""

import sqlite3
from enum import StrEnum


class SssfError(Exception):
    exit_status = 2


class UsageError(SssfError):
    """The request cannot be carried out as it was made."""


class ConfigError(SssfError):
    """A config, permit or settings file is wrong."""


class GitError(SssfError):
    """Git is missing or refused."""


class StoreError(SssfError):
    """Something that we keep is missing or damaged, or cannot be written."""


class BusyError(SssfError):
    """Another run holds this work tree, or one was interrupted in it."""


class RefusedError(SssfError):
    """An action does not apply to the tree as it is now."""

    exit_status = 1


class Denial(StrEnum):
    PATH_BLOCKED = "PATH_BLOCKED"
    BINARY_BLOCKED = "BINARY_BLOCKED"
    EGRESS_BLOCKED = "EGRESS_BLOCKED"
    GRANT_STALE = "GRANT_STALE"
    OBSERVER_WITH_TEETH = "OBSERVER_WITH_TEETH"
    ACTOR_BLOCKED = "ACTOR_BLOCKED"
    PROPOSAL_CHANGED = "PROPOSAL_CHANGED"
    FLUSH_LIMIT = "FLUSH_LIMIT"
    SANDBOX_UNAVAILABLE = "SANDBOX_UNAVAILABLE"


class DeniedError(SssfError):
    exit_status = 3

    def __init__(self, code: Denial, reason: str) -> None:
        super().__init__(f"{code}: {reason}")
        self.code = code


# What the machine can do to any operation: these get a message, and anything else is a bug.
EXPECTED = (SssfError, OSError, sqlite3.Error)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, sqlite3.Error):
        return f"a database in the state folder cannot be used: {error}"
    return str(error)
