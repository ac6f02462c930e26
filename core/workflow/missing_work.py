"""A run cannot go on from work that is no longer in the tree: its checks would pass, and it would commit nothing."""

from datetime import datetime
from pathlib import Path

from sssf.core.base.errors import RefusedError
from sssf.core.base.model.entry import compose, same
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.engine.commit.committer import listed
from sssf.core.engine.commit.work import later_edits, uncommitted_paths
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.checkpoints import Checkpoint, checkpoints_of
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.tree.restore import Restorer


def refuse_if_missing(workspace: Workspace, record: RunRecord) -> None:
    """To take back some of its files is a fix by hand, and to clear away what a failed phase left is no loss."""
    work = [delta for delta in compose(record.uncommitted) if not delta.is_folder]
    restorer = Restorer(str(workspace.root), workspace.store, workspace.algorithm)
    edits = later_edits(restorer, record.uncommitted + record.provisional, record.others_versions)
    now = {edit.path: edit.after for edit in edits}
    if not (edited := {delta.path for delta in work} & now.keys()):
        return
    timeline = checkpoints_of(workspace.ledger, record.id)
    began = datetime.fromisoformat(timeline[0].at).timestamp() if timeline else 0
    clean = edited - uncommitted_paths(workspace.root)
    for stash in _stashes_since(workspace.root, int(began)) if clean else ():
        if stashed := sorted(clean & _set_aside_by(workspace.root, stash)):
            advice = f"Bring it back with `git stash pop {stash}`, and resume again."
            raise RefusedError(f"the work of run {record.id} has been stashed: {listed(stashed)}. {advice}")
    if all(delta.path in now and same(delta.before, now[delta.path]) for delta in work):
        way_back = f"`sssf diff {record.id}{_start_of(timeline, record)} | git apply` brings it back. Or start"
        gone = f"the work of run {record.id} is no longer in the tree: {listed(sorted(edited))}"
        raise RefusedError(f"{gone}. {way_back} a new run.")


def _start_of(timeline: list[Checkpoint], record: RunRecord) -> str:
    """The option that leaves what the run has committed out of its patch."""
    if len(record.uncommitted) == len(record.accepted):
        return ""
    versions = {(delta.path, delta.new and delta.new.oid) for delta in record.uncommitted}
    wrote = (each for each in timeline if any((s.path, s.new and s.new.oid) in versions for s in each.steps))
    return next((f" --from {each.number - 1}" for each in wrote), "")


def _stashes_since(root: Path, moment: int) -> list[str]:
    lines = decode(git.attempt("stash", "list", "--format=%ct %gd", cwd=root).stdout).splitlines()
    return [name for made, name in map(str.split, lines) if int(made) >= moment]


def _set_aside_by(root: Path, stash: str) -> set[str]:
    """Its paths, but for those that have been committed since."""

    def paths(command: str, *commits: str) -> set[str]:
        return set(decode(git.attempt(command, "-r", "-z", "--name-only", *commits, cwd=root).stdout).split("\0"))

    held = paths("diff-tree", f"{stash}^", stash) | paths("ls-tree", f"{stash}^3")
    return held - paths("diff-tree", f"{stash}^", "HEAD")
