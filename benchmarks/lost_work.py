"""How well LOST fits real projects' histories, with one commit standing for the user's uncommitted work.

The commits that follow stand for an honest agent. A stale copy is the same work with the user's commit taken back out.

python -m benchmarks.lost_work [--commits N] [--list] REPOSITORY...
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.config.model import SnapshotSettings
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.guard import Guard
from sssf.core.guard.snapshot.snapshotter import Snapshotter

_MOST_FILES = 14
_MOST_COMMITS_AHEAD = 7
_STALE_COPIES = 2
_LOCK_FILES = ("lock", "lock.yaml", "lock.json", ".sum")


def _changed(root: Path, old: str, new: str) -> set[str]:
    names = decode(git.git("diff", "--no-renames", "--name-only", "-z", old, new, cwd=root)).split("\0")
    return {name for name in names if name and not name.endswith(_LOCK_FILES)}


def _triples(root: Path, most: int) -> Iterator[tuple[str, str, str]]:
    """HEAD, the user's work, and the next commit that changes one of its files."""
    commits = decode(git.git("rev-list", "--first-parent", "--reverse", f"-{most}", "HEAD", cwd=root)).split()
    changed = [_changed(root, old, new) for old, new in pairwise(commits)]
    for number, paths in enumerate(changed):
        ahead = range(number + 1, min(number + 1 + _MOST_COMMITS_AHEAD, len(changed)))
        later = next((each for each in ahead if paths & changed[each]), None)
        if later and len(paths) <= _MOST_FILES:
            yield commits[number], commits[number + 1], commits[later + 1]


@contextmanager
def _guarding(root: Path) -> Iterator[Guard]:
    boundary = Boundary("anyone")
    with Workspace(root) as workspace:
        snapshotter = Snapshotter(str(root), workspace.store, workspace.archive, SnapshotSettings())
        with closing(snapshotter.watcher):
            yield Guard(snapshotter, snapshotter.take(boundary), boundary, None)


def _lost(guard: Guard) -> set[str]:
    guard.rescan()
    return {path for path, change in guard.open.items() if change.lost}


def _check_out(root: Path, old: str, new: str) -> None:
    """Only the files change, as when an agent edits them."""
    index = root.parent / "index"
    index.unlink(missing_ok=True)
    for command in (("read-tree", old), ("update-index", "-q", "--refresh"), ("read-tree", "-mu", old, new)):
        git.git(*command, cwd=root, env={"GIT_INDEX_FILE": str(index)})


def _stale_copy(root: Path, path: str, head: str, work: str, later: str) -> bytes | None:
    """None where the later commits have changed the same lines, or have left nothing of the user's."""
    for commit in (head, work, later):
        (root.parent / commit).write_bytes(git.attempt("cat-file", "blob", f"{commit}:{path}", cwd=root).stdout)
    merged = git.attempt("merge-file", "-p", later, work, head, cwd=root.parent)
    is_another_version = (root / path).is_file() and merged.stdout != (root / path).read_bytes()
    return merged.stdout if is_another_version and not merged.returncode else None


def _trials(root: Path, head: str, work: str, later: str) -> Iterator[tuple[str, str]]:
    """What each came to, and the paths that this was about."""
    for command in (("reset", "-q", "--hard", work), ("clean", "-qfd"), ("reset", "-q", head)):
        git.git(*command, cwd=root)
    mine = _changed(root, head, work)
    with _guarding(root) as guard:
        _check_out(root, work, later)
        marked = _lost(guard) & mine
        yield "honest and marked" if marked else "honest", " ".join(sorted(marked))
        for path in sorted(mine & _changed(root, work, later) - marked)[:_STALE_COPIES]:
            if (stale := _stale_copy(root, path, head, work, later)) is not None:
                honest = (root / path).read_bytes()
                (root / path).write_bytes(stale)
                yield "stale" if path in _lost(guard) else "stale and missed", path
                (root / path).write_bytes(honest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=400)
    parser.add_argument("--list", action="store_true", help="print the honest work marked, and the stale copies missed")
    parser.add_argument("repositories", nargs="+", type=Path)
    options = parser.parse_args()
    for repository in options.repositories:
        tally = Counter[str]()
        with TemporaryDirectory() as scratch:
            os.environ["SSSF_STATE_DIR"] = f"{scratch}/state"
            root = Path(scratch, "clone").resolve()
            git.git("clone", "-q", str(repository.resolve()), str(root))
            for commits in _triples(root, options.commits):
                for outcome, paths in _trials(root, *commits):
                    tally[outcome] += 1
                    if options.list and " and " in outcome:
                        print(f"  {outcome}:", *(commit[:8] for commit in commits), paths)
        print(repository, ", ".join(f"{name} {number}" for name, number in sorted(tally.items())), flush=True)


if __name__ == "__main__":
    main()
