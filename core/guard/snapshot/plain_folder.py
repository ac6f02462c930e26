"""A folder that is no git repository. An empty repository in the state folder stands in for its own."""

import os
import re
from contextlib import suppress
from pathlib import Path

from sssf.core.base.errors import UsageError
from sssf.core.base.policy.rebuildable import names_of_tool_folders
from sssf.core.base.state_home import home_folder
from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import encode

# Up to this many files are copied and compared like a repository's. The rest are held as ignored data is.
_MOST_FILES = 20_000


def prepare(root: Path, budget: int) -> None:
    """Make the stand-in, whose ignore rules name what is too large to copy: `budget` is in bytes."""
    if Path(home_folder()).parent.is_relative_to(root):
        raise UsageError(f"{root} is too wide to guard. Go to the folder that the agent is to work in.")
    folder = git.stand_in_for(str(root))
    if not (folder / "HEAD").exists():
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        git.make_bare(folder, "sha1")
    tools = names_of_tool_folders()
    is_home = str(root) == home_folder()
    names = [name for name in os.listdir(root) if name not in tools and not (is_home and name.startswith("."))]
    rules = [f"{name}/" for name in sorted(tools)]
    files_left = _MOST_FILES
    for size, files, name in sorted((*_measure(f"{root}/{name}", budget, tools), name) for name in names):
        budget -= size
        files_left -= files
        if budget < 0 or files_left < 0:
            rules.append("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?"))
    (folder / "info").mkdir(exist_ok=True)
    (folder / "info/exclude").write_bytes(encode("\n".join([*rules, ".env", ".env.*", "*.pem", "*.key", ""])))


def _measure(place: str, budget: int, passed_over: set[str]) -> tuple[int, int]:
    """Its bytes and its files, counted only until one of them is too many."""
    size = files = 0
    pending = [place]
    while pending and size <= budget and files <= _MOST_FILES:
        place = pending.pop()
        with suppress(OSError):
            if os.path.isdir(place) and not os.path.islink(place):
                pending += (f"{place}/{name}" for name in os.listdir(place) if name not in passed_over)
            else:
                size += os.lstat(place).st_size
                files += 1
    return size, files
