"""A run as a page for a pull request or a CI summary."""

import os
import re
from contextlib import suppress
from pathlib import Path

from sssf.core.api.checkpoints import Timeline
from sssf.core.api.history import History, Past, Row, root_of, workflow_name
from sssf.core.api.story import story_of
from sssf.core.base.errors import StoreError, UsageError
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.secrets import Secrets, values_in
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.engine import secret_files
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import actions
from sssf.core.history.markdown import NetFile, RunPage
from sssf.core.staging.proposal_records import unlanded
from sssf.core.store.state.checkpoints import checkpoints_of
from sssf.core.store.state.documents import PhaseRecord

_BINARY_PART = re.compile(r"^GIT binary patch\n.*?(?=^diff --git |\Z)", re.MULTILINE | re.DOTALL)
_NOT_WORK = ("ignored", "git", "home", "packages", "in_use")


def markdown_of(past: Past, history: History, run: str) -> str:
    story = story_of(past, history, run)
    story["workflow"] = workflow_name(story["workflow"])
    for change in (change for phase in story["phases"] for change in phase["changes"]):
        if change["path"].startswith(f"{Path.home()}/"):
            change["path"] = change["path"].replace(str(Path.home()), "~", 1)
    root = root_of(past.root, run) if past.root else None
    secrets = Secrets().add_environment(os.environ)
    files = _files_in_trace(story)
    patch = ""
    if root:
        secrets = _secrets_of(root, run)
        with Workspace(root) as workspace:
            if proposal := unlanded(workspace.ledger, run):
                story["proposal"] = proposal.json()
        # Once retention has dropped the content, the trace still has the names.
        with suppress(UsageError, StoreError):
            files, patch = _net_change(root, run)
    return RunPage(story, files, patch, secrets.hide_with_lookalikes).text()


def _net_change(root: Path, run: str) -> tuple[list[NetFile], str]:
    timeline = Timeline(root, run)
    try:
        patch = timeline.patch()
    finally:
        timeline.store.close()
    files = {path: NetFile(path, remark=f"not shown: {reason}") for path, reason in patch.left_out.items()}
    counts = git.git("apply", "--numstat", "-z", stdin=patch.content) if patch.content else b""
    for line in filter(None, decode(counts).split("\0")):
        added, removed, path = line.split("\t", 2)
        files[path] = NetFile(path, remark="binary") if added == "-" else NetFile(path, int(added), int(removed))
    return sorted(files.values()), _BINARY_PART.sub("Binary files differ\n", decode(patch.content))


def _files_in_trace(story: Row) -> list[NetFile]:
    kinds: dict[str, list[str]] = {}
    for phase in story["phases"]:
        for change in phase["changes"]:
            if change["outcome"] in ("kept", "waived") and change["rule"] not in _NOT_WORK:
                kinds.setdefault(change["path"], []).append(change["change"])
    files = []
    for path, (first, *later) in sorted(kinds.items()):
        last = later[-1] if later else first
        if (first, last) != ("added", "deleted"):
            files.append(NetFile(path, remark=first if first == "added" else last if last == "deleted" else "modified"))
    return files


def _secrets_of(root: Path, run: str) -> Secrets:
    """The run's secrets, with every value in each version that we have of a secret file, and in the root's now."""
    with Workspace(root) as workspace:
        secrets = secret_files.known_to(workspace.ledger, run)
        records = workspace.ledger.load(PhaseRecord, run=run)
        boundary = records[0].boundary if records else Boundary("")
        deltas = [delta for record in records for delta in record.left]
        deltas += (step for action in actions(workspace.ledger, run=run) for step in action.steps)
        deltas += (step for checkpoint in checkpoints_of(workspace.ledger, run) for step in checkpoint.steps)
        files = [(delta.path, entry) for delta in deltas for entry in (delta.old, delta.new) if entry]
        with suppress(StoreError):
            if records:
                files += secret_files.files_in(workspace.archive.load(records[0].snapshot), boundary)
        guarded = ((path, entry) for path, entry in files if boundary.looks_secret(path))
        secret_files.learn(secrets, guarded, workspace.store, values_in)
    secret_files.learn_from_top(secrets, root, boundary, values_in)
    return secrets
