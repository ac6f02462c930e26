"""What a path's commits say about themselves. It needs nothing but the repository, so it works in a fresh clone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sssf.core.tree.git import command as git

_FORMAT = "--format=%H%x00%cI%x00%s%x00%(trailers:only,unfold)"


def commits_of(root: Path, path: str) -> Iterator[dict[str, Any]]:
    options = ("-z", "--no-show-signature", "--grep=^Sssf-Run: ", _FORMAT)
    fields = git.attempt("log", *options, "--", path, cwd=root).stdout.decode(errors="replace").split("\0")
    for start in range(0, len(fields) - 3, 4):
        commit, at, subject, block = fields[start : start + 4]
        trailers = [line.partition(": ")[::2] for line in block.split("\n")]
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
