"""Environments through which a task would import the checkout's code, and so test the wrong tree."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sssf.core.base.text import decode

_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py")
_ADVICE = "so tests here would run the checkout's code, not this task's. Give the task its own with worktrees.setup"


def warnings(worktree: Path, checkout: Path) -> Iterator[str]:
    return (f"{way}, {_ADVICE}" for way in imports_from(checkout, worktree))


def imports_from(checkout: Path, worktree: Path) -> Iterator[str]:
    """Each way in which a command that runs in `worktree` would load the checkout's code, in words."""
    own = [marker.parent for pattern in ("*/pyvenv.cfg", "*/*/pyvenv.cfg") for marker in worktree.glob(pattern)]
    for environment in dict.fromkeys([*own, *_inherited()]):
        if pointer := _pointer_into(checkout, environment):
            yield f"{environment} imports from {checkout} ({pointer})"
    for name in ("PYTHONPATH", "NODE_PATH"):
        folders = filter(os.path.isabs, os.environ.get(name, "").split(os.pathsep))
        if any(Path(folder).resolve().is_relative_to(checkout) for folder in folders):
            yield f"{name} names {checkout}"
    modules = worktree / "node_modules"
    for link in (modules, *modules.glob("*"), *modules.glob("@*/*")):
        if link.is_symlink() and link.resolve().is_relative_to(checkout):
            yield f"{link} leads to {link.resolve()}"
            break


def _inherited() -> Iterator[Path]:
    """The environment that was active where the command was typed."""
    yield from (Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name))
    if python := shutil.which("python") or shutil.which("python3"):
        yield Path(python).parent.parent


def _pointer_into(checkout: Path, environment: Path) -> str:
    """The name of an editable install that leads into the checkout."""
    mention = re.compile(re.escape(str(checkout)) + r"(/[^\n'\"]*)?(?=$|['\"])", re.MULTILINE)
    for pattern in _POINTERS:
        for file in environment.glob(f"lib/python*/site-packages/{pattern}"):
            with suppress(OSError):
                if any("site-packages" not in found[0] for found in mention.finditer(decode(file.read_bytes()))):
                    return file.name
    return ""
