"""Asking of a phase's changes whether they have weakened the tests."""

from collections.abc import Iterable
from functools import partial

from sssf.core.base.errors import EXPECTED
from sssf.core.base.model.change import Change, Outcome
from sssf.core.base.text import decode
from sssf.core.guard.content import versions_of
from sssf.core.guard.weakening.rules import Read, weakened
from sssf.core.store.tree.store import Store

_LARGEST = 2 << 20


def weakened_in(changes: Iterable[Change], store: Store) -> dict[str, str]:
    """For each path, how. Only the agent's work counts, and only what stands or waits to land."""
    work = (c for c in changes if (c.stands or c.outcome is Outcome.QUEUED) and c.file and not c.secret)
    edits: dict[str, Read] = {change.path: partial(_texts, change, store) for change in work}
    return weakened(edits)


def _texts(change: Change, store: Store) -> tuple[str, str]:
    assert change.file
    if any(entry and entry.size > _LARGEST for entry in (change.file.old, change.file.new)):
        return "", ""
    try:
        before, after = versions_of(change.file, change.place, store)
    except EXPECTED:
        return "", ""
    return decode(before).removeprefix("\ufeff"), decode(after).removeprefix("\ufeff")
