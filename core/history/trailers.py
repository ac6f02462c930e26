"""What a path's commits say about themselves. It needs nothing but the repository, so it works in a fresh clone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sssf.core.base.system.git.user import WorkTree
from sssf.core.base.text import storable

_FORMAT = "%H%x00%cI%x00%s%x00%(trailers:only,unfold)"
_FIELDS = 4


def commits_of(root: Path, path: str) -> Iterator[dict[str, Any]]:
    options = ("-z", "--no-show-signature", "--grep=^Sssf-Run: ", f"--format={_FORMAT}")
    log = WorkTree(root).attempt("log", *options, "--", path, env={"GIT_LITERAL_PATHSPECS": "1"}).out
    fields = storable(log).split("\0")
    for start in range(0, len(fields) - _FIELDS + 1, _FIELDS):
        commit, at, subject, block = fields[start : start + _FIELDS]
        trailers = [(name, value) for name, _, value in (line.partition(": ") for line in block.split("\n"))]
        named = dict(trailers)
        if "Sssf-Run" in named:
            yield {
                "run_id": named["Sssf-Run"],
                "commit": commit,
                "at": at,
                "subject": subject,
                "actor": named.get("Sssf-Actor"),
                "proposal": named.get("Sssf-Proposal"),
                "commands": [value for name, value in trailers if name == "Sssf-Command"],
                "grant": named.get("Sssf-Grant"),
            }
