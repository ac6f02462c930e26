"""The verdict that a write to one path would get, without walking the tree."""

import os

from sssf.core.base.model.entry import Entry, ancestors
from sssf.core.base.policy.boundary import Boundary, Rule, Verdict
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.snapshot.scope import SnapshotFacts, repository_on_disk
from sssf.core.store.tree.archive import Snapshot
from sssf.core.store.tree.git.state import read_rules
from sssf.core.store.tree.manifest import Closed, Folder, Manifest

_WHY_CLOSED = {
    Closed.IGNORED: "in an ignored folder that no pattern names",
    Closed.NOISE: "in a cache or a virtual environment",
    Closed.WORKTREE: "in another worktree",
}


def verdict_on(workspace: Workspace, boundary: Boundary, path: str, is_folder: bool) -> Verdict:
    root = workspace.root
    if ".git" in path.split("/"):
        return Verdict(Rule.GIT, True, "git's own state, which no pattern unlocks")
    known = SnapshotFacts(str(root), Snapshot(Manifest(), workspace.algorithm), boundary)
    for folder in ("", *reversed(list(ancestors(path)))):
        names = tuple(os.listdir(root / folder)) if (root / folder).is_dir() else ()
        if closed := known.closed_by_rules(folder) or known.closed_by_content(folder, names):
            if boundary.is_runtime(folder):
                return Verdict(Rule.RUNTIME, False, "in data_dir")
            return Verdict(Rule.IGNORED, False, _WHY_CLOSED[closed])
        if ".git" in names:
            prefix = f"{folder}/" if folder else ""
            known.snapshot.repos[prefix] = repository_on_disk(str(root), prefix, workspace.store)
        known.snapshot.manifest[folder] = Folder(Entry(0), names=names)
        known.snapshot.rules[folder] = read_rules(str(root / folder / ".gitignore"))
    path = "" if path == "." else path
    return boundary.judge(path, known.facts(path, is_folder or (root / path).is_dir()))
