"""Telling that a command which was given no terminal wanted one."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from sssf.core.base.lazy_regex import regex
from sssf.core.base.protocol.requests import CLIS

_COMPLAINT = regex(
    rb"not (?:an? |to a |from a )?(?:tty|terminal)"
    rb"|(?:requires|needs|must be) an? (?:interactive )?(?:tty|terminal)"
    rb"|inappropriate ioctl|/dev/tty|raw mode is not supported|input must be provided either through stdin",
    re.IGNORECASE,
)
_LAST_WORDS = 4096


def terminal_hint(command: Sequence[str], status: int, output: bytes) -> str:
    """Advice for a plain `exec` that has ended, or nothing."""
    program, *arguments = command
    name = Path(program).name
    # With no terminal and no prompt, pi exits without a word.
    said_nothing = name in CLIS and not arguments and not output.strip()
    if not (said_nothing or (status and _COMPLAINT.search(output[-_LAST_WORDS:]))):
        return ""
    better = ["sssf", "exec", "--tty", "--", *command]
    if name in CLIS:
        better = ["sssf", name, *arguments]
    return f"{name} seems to want a terminal. `{shlex.join(better)}` gives it one."
