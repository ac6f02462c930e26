"""Rows of the trace, as both its writer and its readers see them."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from sssf.core.base.lazy_dataclass import dataclass

# The outcome of a change that nobody has decided on yet.
UNDECIDED = "open"

BREACH = "permission_breach"


@dataclass(frozen=True)
class WriteRow:
    """One of several origins of a change. `lines` are the ranges that it wrote in the file as the phase left it."""

    author: str
    prompt: str
    tool_call: str
    command: str
    # The first and last line of each, counted from 1.
    lines: Sequence[Sequence[int]] = ()


def writes_from(column: str) -> tuple[WriteRow, ...]:
    return tuple(WriteRow(**each) for each in json.loads(column)) if column else ()


@dataclass(frozen=True)
class PathRow:
    """`discarded_work` marks a loss. `brought_back` says that a later restore has mended it."""

    path: str
    outcome: str
    change: str = ""
    rule: str = ""
    reason: str = ""
    breach: bool = True
    in_copy: bool = False
    discarded_work: bool = False
    note: str = ""
    added: int | None = None
    removed: int | None = None
    diff: bytes = b""
    tool_call: str = ""
    decided_by: str = ""
    brought_back: bool = False
    # A release before the witness noted no author.
    author: str = "unsure"
    command: str = ""
    prompt: str = ""
    # Oldest first. It is empty unless there were several.
    writes: tuple[WriteRow, ...] = ()
    # How it weakened the tests, if it did.
    weakened: str = ""

    @property
    def is_lost(self) -> bool:
        """Whether the user's work is still gone from the tree, and nobody has said that this was meant."""
        return bool(self.discarded_work) and not self.brought_back and self.outcome in STILL_LOST


STILL_LOST = (UNDECIDED, "kept", "not_restored")


class Checkout(NamedTuple):
    """A work tree. `key` is the name of its state folder, which a rename leaves as it is."""

    key: str = ""
    root: str = ""
