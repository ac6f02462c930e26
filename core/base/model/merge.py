"""Carrying one edit over to another version of the same file."""

import tempfile
from pathlib import Path

from sssf.core.base.system.git import isolated as git


def carry(before: bytes, after: bytes, onto: bytes) -> bytes | None:
    """`onto` with the edit from `before` to `after`, or None if the two touch the same lines."""
    if onto in (before, after):
        return after
    if before == after:
        return onto
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (("onto", onto), ("before", before), ("after", after)):
            Path(folder, name).write_bytes(data)
        env = {"GIT_DIR": folder, **git.NO_USER_CONFIG}
        merged = git.attempt("merge-file", "--stdout", "onto", "before", "after", cwd=folder, env=env)
    return None if merged.returncode else merged.stdout
