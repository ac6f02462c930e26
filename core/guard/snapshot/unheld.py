"""What a snapshot does not hold, so that it can be said before it matters."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sssf.core.base.model.entry import join
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import count, size
from sssf.core.config.model import SnapshotSettings
from sssf.core.guard.snapshot import ignored_data
from sssf.core.guard.snapshot.ignored_data import DataFile
from sssf.core.guard.snapshot.scope import MOST_DATA_FILES, SnapshotFacts, SurveyScope
from sssf.core.store.tree import survey
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.hashing import SMALL
from sssf.core.store.tree.manifest import Closed, Manifest
from sssf.core.store.tree.store import Store
from sssf.core.store.tree.walk import Walk
from sssf.core.store.tree.watcher import Watcher

_MOST_NAMED = 10
_SURVEY_SECONDS = 0.5


def in_snapshot(known: SnapshotFacts, store: Store, limits: SnapshotSettings) -> list[str]:
    """Each path with its reason. What a tool can rebuild, or probably made, is left out."""
    snapshot = known.snapshot
    largest_held = limits.largest_held
    large = {}
    found = []
    left_out: list[DataFile] = []
    for path, folder in snapshot.manifest.items():
        if folder.closed is Closed.UNREADABLE:
            found.append(f"{path}/ (cannot be read)")
        elif folder.largest > largest_held:
            large.update({e.oid: join(path, n) for n, e in folder.files().items() if e.size > largest_held})
        in_data = known.in_data(path)
        if folder.has_unsure_stats and not in_data:
            unread = (name for name, e in folder.files().items() if e.has_bytes and not e.oid and e.size <= SMALL)
            found += (f"{join(path, name)} (cannot be read)" for name in unread)
        if (in_data or folder.has_unsure_stats or folder.largest > SMALL) and folder.has_unread:
            left_out += (file for file in ignored_data.files_in(known, path, folder) if not file.entry.oid)
    large.pop("", None)
    found += (_too_large(large[oid], limits) for oid in store.missing(large.keys(), snapshot.algorithm))
    left_out = [file for file in left_out if not known.may_be_output(file.path)]
    crowded = [path for path in snapshot.crowded if not known.boundary.may_be_output_folder(path)]
    return _first_few(found + _of_ignored_data(known, crowded, left_out, limits))


def will_not_hold(root: Path, boundary: Boundary, limits: SnapshotSettings) -> list[str]:
    """The same for a snapshot that has not been taken, and then the folders that a tool can rebuild.

    It reads no file, and keeps nothing.
    """
    largest_held = limits.largest_held
    with TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        snapshot = Snapshot(Manifest(), git.locate(str(root)).algorithm)
        scope = SurveyScope(SnapshotFacts(str(root), snapshot, boundary), store)
        Walk(str(root), snapshot.manifest, scope, snapshot.algorithm, Watcher(enabled=False)).everything()
        found = []
        rebuildable = []
        for path, each in sorted(snapshot.manifest.items()):
            if each.closed is Closed.UNREADABLE:
                found.append(f"{path}/ (cannot be read)")
            elif is_rebuildable(scope, path):
                rebuildable.append(f"{path}/")
            elif each.largest > largest_held:
                large = (join(path, name) for name, e in each.files().items() if e.size > largest_held)
                found += (_too_large(f, limits) for f in large if scope.is_judged(f) and not scope.facts(f).tracked)
        left_out = ignored_data.past_the_budget(scope, limits.ignored_budget)
        found = _first_few(found + _of_ignored_data(scope, snapshot.crowded, left_out, limits))
    if rebuildable:
        found.append(f"{', '.join(_first_few(rebuildable))} (rebuildable by a tool)")
    return found


def is_rebuildable(known: SnapshotFacts, path: str) -> bool:
    """Whether a snapshot left this folder closed as a tool's output or an environment. Mere caches are not meant."""
    boundary = known.boundary
    if known.snapshot.manifest[path].closed not in (Closed.IGNORED, Closed.NOISE) or path in known.snapshot.crowded:
        return False
    return not boundary.is_runtime(path) and not boundary.is_noise(path)


def written_folders(known: SnapshotFacts, matters: Callable[[str], bool]) -> dict[str, str]:
    """The folders that are not entered and have been written to since the snapshot, each with an example."""
    snapshot = known.snapshot
    closed = [path for path, folder in snapshot.manifest.items() if folder.closed]
    wanted = [path for path in closed if path in snapshot.crowded or is_rebuildable(known, path)]
    ours = [path for path in wanted if snapshot.manifest[path].closed is not Closed.WORKTREE]
    ours = [path for path in ours if matters(path) and not known.is_in_another_checkout(path)]
    return survey.written_since(known.root, ours, snapshot.taken, _SURVEY_SECONDS) if snapshot.taken else {}


def unheld_below(snapshot: Snapshot, path: str) -> list[str]:
    """What a restore of this path cannot vouch for: folders that were not entered, and files that were not read."""
    path = "" if path == "." else path
    above = path
    while above and above not in snapshot.manifest:
        above = os.path.dirname(above)
    if snapshot.manifest[above].closed:
        return [f"{above}/"]
    found = []
    for each, entry in snapshot.manifest.below(path):
        if entry.is_folder and snapshot.manifest[each].closed not in (Closed.NO, Closed.GIT, Closed.NOISE):
            found.append(f"{each}/")
        elif entry.has_bytes and not entry.oid:
            found.append(each)
    return sorted(found)


def _too_large(path: str, limits: SnapshotSettings) -> str:
    return f"{path} (over snapshot.max_file_mb, {limits.max_file_mb:g})"


def _of_ignored_data(
    known: SnapshotFacts, crowded: list[str], left_out: list[DataFile], limits: SnapshotSettings
) -> list[str]:
    found = [f"{path}/ (more than {MOST_DATA_FILES:,} files)" for path in sorted(crowded)]
    by_folder: dict[str, list[DataFile]] = defaultdict(list)
    for file in left_out:
        by_folder[known.data_folder(file.path) or file.path].append(file)
    for folder, files in sorted(by_folder.items()):
        what = files[0].path if len(files) == 1 else f"{count(len(files), 'file')} in {folder}/"
        if os.access(os.path.join(known.root, files[0].path), os.R_OK):
            total = size(sum(file.entry.size for file in files))
            found.append(f"{what} ({total}, past snapshot.max_ignored_mb, {limits.max_ignored_mb:g})")
        else:
            found.append(f"{what} (cannot be read)")
    return found


def _first_few(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_NAMED
    return lines if more <= 1 else [*lines[:_MOST_NAMED], f"and {more:,} more"]
