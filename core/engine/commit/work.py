"""Keeping a run's work true to the tree, so that what is committed is what is there."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import StoreError
from sssf.core.base.model.entry import Delta, Entry, Kind, Value, same
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.engine.context import RunContext
from sssf.core.store.state.documents import PhaseRecord
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.restore import Restorer


def _file(value: Value) -> Entry | None:
    return value if isinstance(value, Entry) and value.has_bytes else None


def _has_same_stat(restorer: Restorer, delta: Delta) -> bool:
    with suppress(OSError):
        return bool(delta.new and Entry.of(os.lstat(restorer.place(delta.path))) == delta.new._replace(oid=""))
    return False


def later_edits(
    restorer: Restorer, work: Iterable[Delta], others: Mapping[str, Entry | None], trust_stats: bool = False
) -> list[Delta]:
    """How each file of the work has changed since the work left it, or since `others` did if that was later."""
    latest = {delta.path: delta for delta in work if delta.kind is Kind.FILE and not delta.is_folder}
    latest.update((path, latest[path]._replace(after=others[path])) for path in others.keys() & latest.keys())
    doubtful = [delta for delta in latest.values() if not (trust_stats and _has_same_stat(restorer, delta))]
    edits = []
    for delta, now in zip(doubtful, restorer.current(doubtful), strict=True):
        is_unreadable = isinstance(now, str)
        if not is_unreadable and not same(_file(delta.after), _file(now)):
            edits.append(delta._replace(before=delta.after, after=now))
    return edits


def take_later_edits(run: RunContext, trust_stats: bool) -> list[str]:
    """Between phases: make edits to the run's files, by hand or by a restore, part of its work. Returns their paths."""
    record = run.record
    if not (work := record.uncommitted + record.provisional):
        return []
    restorer = Restorer(str(run.config.root), run.workspace.store, run.workspace.algorithm)
    edits = later_edits(restorer, work, record.others_versions, trust_stats)
    provisional = {delta.path for delta in record.provisional}
    for edit in edits:
        record.others_versions.pop(edit.path, None)
        if edit.path in provisional:
            record.provisional.append(edit)
        else:
            record.accepted.append(edit)
            record.uncommitted.append(edit)
    return [edit.path for edit in edits]


def uncommitted_paths(root: Path) -> set[str]:
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules")
    return {line[len("XY ") :] for line in decode(git.git("status", *options, cwd=root)).split("\0")[:-1]}


def first_snapshot(run: RunContext, now: Snapshot) -> Snapshot:
    """The one from before any resume. If that has been dropped, `now`."""
    first = PhaseRecord.find(run.workspace.ledger, run=run.id)[0].snapshot
    with suppress(StoreError):
        loaded = (each for each in (now, run.origin) if each and each.id == first)
        return next(loaded, None) or run.workspace.archive.load(first)
    return now


def changed_by_others(run: RunContext, now: Snapshot) -> list[str]:
    """Uncommitted files that are not the run's, and were changed since it began."""
    if (then := first_snapshot(run, now)) is now:
        return []
    others = uncommitted_paths(run.config.root) - {delta.path for delta in run.record.accepted}
    return sorted(path for path in others if not same(then.manifest.entry(path), now.manifest.entry(path)))
