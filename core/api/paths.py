"""Paths as people type them."""

import os
from pathlib import Path

from sssf.core.history import advice


def path_in(root: Path, typed: str) -> str:
    """A path as typed in the current folder: relative to the root or, outside it, absolute."""
    place = Path(os.path.normpath(Path.cwd() / typed))
    resolved = place.parent.resolve() / place.name
    for spelling in (place, resolved):
        if spelling.is_relative_to(root):
            return str(spelling.relative_to(root))
    return str(resolved)


def restore_command(run: str, path: str, root: Path | None) -> str:
    """The `sssf restore` command for this path, spelled so that it works from the current folder."""
    if root and not os.path.isabs(path):
        path = os.path.relpath(root / path)
    return advice.restore_command(run, f"./{path}" if path.startswith("-") else path)
