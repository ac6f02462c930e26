"""A run as a page for a pull request or a CI summary."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sssf.core.api.checkpoints import Timeline
from sssf.core.api.history import History, Past, Row, root_of, workflow_name
from sssf.core.api.story import story_of
from sssf.core.base.errors import EXPECTED, StoreError, UsageError
from sssf.core.base.model.entry import Entry, join
from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.engine.workspace import Workspace
from sssf.core.guard.journal import actions
from sssf.core.history import redaction
from sssf.core.history.markdown import NetFile, Page
from sssf.core.store.state.checkpoints import checkpoints_of
from sssf.core.store.state.documents import PhaseRecord

_LARGEST_SECRET_FILE = 1 << 20
_BINARY_PART = re.compile(r"^GIT binary patch\n.*?(?=^diff --git |\Z)", re.MULTILINE | re.DOTALL)
_NOT_WORK = ("ignored", "git", "home", "in_use")


def markdown_of(past: Past, history: History, run: str) -> str:
    story = story_of(past, history, run)
    story["workflow"] = workflow_name(story["workflow"])
    for change in (change for phase in story["phases"] for change in phase["changes"]):
        if change["path"].startswith(f"{Path.home()}/"):
            change["path"] = change["path"].replace(str(Path.home()), "~", 1)
    root = root_of(past.root, run) if past.root else None
    secrets = set(redaction.values_of(os.environ))
    files = _files_in_trace(story)
    patch = ""
    if root:
        for content in _secret_files(root, run):
            secrets.update(redaction.values_in(decode(content)))
        # Once retention has dropped the content, the trace still has the names.
        with suppress(UsageError, StoreError):
            files, patch = _net_change(root, run)
    return Page(story, files, patch, redaction.Redactor(secrets)).text()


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


def _secret_files(root: Path, run: str) -> Iterator[bytes]:
    """Every version that we have of each secret file of the run, and those that are in the work tree's root now."""
    boundary = Boundary("")
    with Workspace(root) as workspace:
        records = workspace.ledger.load(PhaseRecord, run=run)
        boundary = records[0].boundary if records else boundary
        for oid in {entry.oid for entry in _secret_entries(workspace, run, records, boundary)}:
            with suppress(StoreError):
                yield workspace.store.read(oid)
    for path in root.glob("*"):
        with suppress(*EXPECTED):
            if boundary.looks_secret(path.name) and path.is_file() and path.stat().st_size <= _LARGEST_SECRET_FILE:
                yield path.read_bytes()


def _secret_entries(workspace: Workspace, run: str, records: list[PhaseRecord], boundary: Boundary) -> Iterator[Entry]:
    deltas = [delta for record in records for delta in record.left]
    deltas += (step for action in actions(workspace.ledger, run=run) for step in action.steps)
    deltas += (step for checkpoint in checkpoints_of(workspace.ledger, run) for step in checkpoint.steps)
    found = [(delta.path, entry) for delta in deltas for entry in (delta.old, delta.new) if entry]
    with suppress(StoreError):
        for path, folder in workspace.archive.load(records[0].snapshot).manifest.items() if records else ():
            names = (name for name in folder.names if boundary.looks_secret(join(path, name)))
            found += ((join(path, name), entry) for name in names if (entry := folder.get(name)))
    for path, entry in found:
        if entry.has_bytes and entry.size <= _LARGEST_SECRET_FILE and boundary.looks_secret(path):
            yield entry
