"""Commands that we offer people to copy."""

import shlex

from sssf.core.base.text import visible


def restore_command(run: str, path: str) -> str:
    """A name that is drawn with symbols could not be typed back, so for that one it restores all of the losses."""
    # The trace has already spelled out each byte that is not UTF-8.
    if visible(path) != path or "\\x" in path:
        return shlex.join(["sssf", "restore", run, "--lost"])
    return shlex.join(["sssf", "restore", run, "--", path] if path.startswith("-") else ["sssf", "restore", run, path])
