"""The verdict that a write to one path would get, without walking the tree."""

import os

from sssf.core.guard.scope import Knowledge
from sssf.core.policy.boundary import Boundary, Rule, Verdict
from sssf.core.state.workspace import Workspace
from sssf.core.tree.archive import Snapshot
from sssf.core.tree.entry import ancestors
from sssf.core.tree.git import command as git
from sssf.core.tree.git.index import Index
from sssf.core.tree.git.state import GitState, read_rules
from sssf.core.tree.manifest import Closed, Manifest

_WHY_CLOSED = {
    Closed.IGNORED: "in an ignored folder, which is not entered",
    Closed.NOISE: "in a cache or a virtual environment",
    Closed.WORKTREE: "in another worktree",
}


def verdict_on(workspace: Workspace, boundary: Boundary, path: str, is_folder: bool) -> Verdict:
    root = workspace.root
    if ".git" in path.split("/"):
        return Verdict(Rule.GIT, True, "git's own state, which no pattern unlocks")
    knowledge = Knowledge(str(root), Snapshot(Manifest(), workspace.algorithm), boundary)
    for folder in ("", *reversed(list(ancestors(path)))):
        names = tuple(os.listdir(root / folder)) if (root / folder).is_dir() else ()
        if closed := knowledge.closed_by_rules(folder) or knowledge.closed_by_content(folder, names):
            runtime = boundary.is_runtime(folder)
            return Verdict(
                Rule.RUNTIME if runtime else Rule.IGNORED, False, "in data_dir" if runtime else _WHY_CLOSED[closed]
            )
        if ".git" in names:
            state = GitState(git.locate(str(root), prefix := f"{folder}/" if folder else ""), workspace.store)
            state.index = Index.on_disk(workspace.store, state.dirs)
            state.read_ignore_settings(str(root))
            knowledge.snapshot.repos[prefix] = state
        knowledge.snapshot.rules[folder] = read_rules(str(root / folder / ".gitignore"))
    path = "" if path == "." else path
    return boundary.judge(path, knowledge.facts(path, is_folder or (root / path).is_dir()))
