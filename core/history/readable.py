"""A command's output, as it would have stood on a terminal."""

import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-B]|[=>78])")


def as_seen(output: str) -> str:
    """Without colour codes, and with only the last state of a line that was redrawn, such as a progress bar."""
    lines = _ESCAPES.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
