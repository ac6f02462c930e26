"""The outbox's permit, and which paths may be proposed at all."""

import re

from sssf.core.base.lazy_dataclass import dataclass


@dataclass(frozen=True)
class Permit:
    """With no permit file there are no write roots and no limit, and the agent's boundary decides alone."""

    demo_id: str = "default"
    write_roots: tuple[str, ...] | None = None
    forbidden_globs: tuple[str, ...] = ()
    max_flush: int | None = None


def unsafe_path(path: str) -> str | None:
    """Why this spelling could lead out of a write root, if it could."""
    names = path.split("/")
    if path.startswith("/") or re.match(r"[A-Za-z]:/", path):
        return "an absolute path"
    if "\\" in path:
        return "a path with a backslash"
    if ".." in names:
        return "a path with .. in it"
    if any(name.lower().rstrip(". ") == ".git" for name in names):
        return "a path in git's own folder"
    if "\0" in path or names[-1] in ("", "."):
        return "not the name of a file"
    return None
