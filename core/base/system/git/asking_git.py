"""Read-only questions to git through GitPython, which is loaded at the first of them."""

import os
from pathlib import Path

from sssf.core.base.errors import GitError
from sssf.core.base.system.git import command as plumbing
from sssf.core.base.text import decode


def ask_git(root: Path, *arguments: str) -> str:
    """Its output, or nothing if it failed. No `GIT_*` variable of the caller's aims it at another repository."""
    try:
        import git
    except ImportError as error:
        if error.name:
            raise
        raise GitError("git is not on PATH") from error
    wanted = plumbing.environment()
    # GitPython can add to the environment, but not take from it.
    unset = [f"-u{name}" for name in os.environ.keys() - wanted.keys()]
    try:
        output = git.Git(root).execute(["env", *unset, "git", *arguments], env=wanted, stdout_as_string=False)
    except git.CommandError:
        return ""
    return decode(output)
