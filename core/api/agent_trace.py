"""A run's lines as an Agent Trace 0.1.0 record, for other tools. It holds no prompt, tool call or command."""

import json
import uuid
from contextlib import suppress
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from sssf.core.api.blame import blame
from sssf.core.api.history import History, Past, Row, root_of
from sssf.core.base.errors import UsageError
from sssf.core.base.model.change import Author
from sssf.core.base.system.git.user import WorkTree
from sssf.core.base.text import storable

_PROVIDERS = {"claude_code": "anthropic", "codex": "openai"}


def agent_trace(root: Path, history: History, run: str) -> Row:
    """Lines are counted in the files as they are now: in the run's work tree or, once that is gone, in this one."""
    there = root_of(root, run)
    tree = WorkTree(there if there.is_dir() else root)
    phases = history.phases(run)
    changes = [change for phase in phases for change in history.changes(phase["phase_id"])]
    paths = sorted({change.path for change in changes if change.author != Author.OTHER and change.added is not None})
    starts = [start for phase in phases for *_, start in history.events(run, phase["phase_id"], "agent_start")]
    providers = {str(start.get("model")): _PROVIDERS.get(str(start.get("coding_agent"))) for start in starts}
    files = []
    for path in paths:
        with suppress(UsageError):
            if conversations := _conversations(blame(tree.root, history, path), run, providers):
                files.append({"path": storable(path), "conversations": conversations})
    [about] = Past(root).runs(history, 1, run)
    deleted = {change.path for change in changes if change.change == "deleted"}.intersection(paths)
    record: Row = {
        "version": "0.1.0",
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, json.dumps([run, about["started_at"], files]))),
        "timestamp": about["ended_at"] or about["started_at"],
        "tool": {"name": "sssf", "version": version("sssf-supervisor")},
        "files": files,
        "metadata": {
            "dev.sssf": {"run_id": run, "deleted": sorted(storable(p) for p in deleted if not (tree.root / p).exists())}
        },
    }
    # A revision is named only if the line numbers hold for it.
    if (head := tree.commit_of("HEAD")) and {row.path for row in tree.dirty()}.isdisjoint(paths):
        record["vcs"] = {"type": "git", "revision": head}
    return record


def _conversations(lines: list[Row], run: str, providers: Row) -> list[Row]:
    ranges: dict[tuple[str, str | None], list[Row]] = {}
    for (run_id, author, model), group in groupby(lines, lambda r: (r.get("run_id"), r["author"], r.get("model"))):
        if run_id == run:
            numbers = [row["line"] for row in group]
            ranges.setdefault((author, model), []).append({"start_line": numbers[0], "end_line": numbers[-1]})
    conversations = []
    for (author, model), its_ranges in ranges.items():
        contributor = {"type": "ai" if author == Author.AGENT else "unknown"}
        if model:
            provider = providers.get(model)
            contributor["model_id"] = f"{provider}/{model}" if provider and "/" not in model else model
        conversations.append({"contributor": contributor, "ranges": its_ranges})
    return conversations
