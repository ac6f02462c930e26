"""Every failure that a user can cause or mend, with a message written for them."""

import errno
import os
import sqlite3
from enum import StrEnum

from sssf.core.base.state_home import is_state_disk_full, state_home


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


class RunLostError(SssfError):
    """A run whose agent had started cannot be followed to its end."""


class BusyError(SssfError):
    """Another process holds this work tree."""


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


def _is_for_want_of_room(error: BaseException) -> bool:
    """Whether a full disk could be the cause. SQLite often calls that an I/O error, or a file that it cannot open."""
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN"))
    return isinstance(error, OSError) and error.errno == errno.ENOSPC and not _is_elsewhere(error.filename)


def _is_elsewhere(filename: object) -> bool:
    return isinstance(filename, str) and os.path.isabs(filename) and not filename.startswith(str(state_home()))


def explain(error: BaseException) -> str:
    if _is_for_want_of_room(error) and is_state_disk_full():
        advice = "Free some space there (`sssf gc` can), or point SSSF_STATE_DIR at another disk"
        return f"the disk that holds the state folder {state_home()} is full. {advice}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, sqlite3.Error):
        return f"a database in the state folder cannot be used: {error}"
    return str(error)
