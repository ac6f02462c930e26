"""The three-way merge: carrying a change over to another version of a file, or taking it out of one."""

import tempfile
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from subprocess import CompletedProcess
from typing import Protocol

from sssf.core.base.model.diff import Span, TextDiff, is_binary
from sssf.core.base.model.entry import Entry, same
from sssf.core.base.system.git import isolated as git

# `git merge-file` ends with the number of conflicts. Any higher status is a refusal, as for a file that is not text.
_MOST_CONFLICTS_COUNTED = 127


class Blobs(Protocol):
    """Where the versions' content is read, and the result's is written."""

    def read(self, oid: str, /) -> bytes: ...

    def put_bytes(self, data: bytes, algorithm: str, /) -> str: ...


class Conflict(Exception):
    """The two changes touch the same lines, or are of a kind that cannot be merged."""


def carry_over(
    before: Entry | None, after: Entry | None, onto: Entry | None, blobs: Blobs, may_touch: bool = False
) -> Entry | None:
    """`onto` with the change from `before` to `after`, in both content and mode. None stands for no file.

    To take a change out instead, swap `before` and `after`. With `may_touch`, changes to neighbouring lines do not
    conflict, as they do for git. That is for a result which a person asks for and will see.
    """
    if same(onto, before) or same(onto, after):
        return after
    if same(before, after):
        return onto
    if not (before and after and onto) or not all(S_ISREG(each.mode) and each.oid for each in (before, after, onto)):
        raise Conflict
    mode = onto.mode if after.mode == before.mode else after.mode
    versions = [blobs.read(each.oid) for each in (before, after, onto)]
    try:
        content = _merge_content(*versions)
    except Conflict:
        if not may_touch or any(map(is_binary, versions)):
            raise
        content = _merge_neighbours(*versions)
    return _stored(content, mode, onto, blobs)


def keeping_both(common: Entry | None, older: Entry, newer: Entry, blobs: Blobs) -> Entry:
    """What each of two texts changed in `common`. Where they clash, both stand between git's conflict markers."""
    if not all(S_ISREG(each.mode) and each.oid for each in (older, newer)):
        raise Conflict
    base, old, new = (blobs.read(each.oid) if each else b"" for each in (common, older, newer))
    merged = _merge_file(sssf_older=old, base=base, sssf_newer=new)
    if not 0 <= merged.returncode <= _MOST_CONFLICTS_COUNTED:
        raise Conflict
    with suppress(Conflict):
        if merged.returncode:
            return _stored(_merge_neighbours(base, new, old), newer.mode, newer, blobs)
    return _stored(merged.stdout, newer.mode, newer, blobs)


def _stored(content: bytes, mode: int, like: Entry, blobs: Blobs) -> Entry:
    return Entry(mode, blobs.put_bytes(content, "sha1" if len(like.oid) == 40 else "sha256"), len(content))


def _merge_content(before: bytes, after: bytes, onto: bytes) -> bytes:
    if onto in (before, after):
        return after
    if before == after:
        return onto
    merged = _merge_file(onto=onto, before=before, after=after)
    if merged.returncode:
        raise Conflict
    return merged.stdout


def _merge_file(**versions: bytes) -> CompletedProcess[bytes]:
    """One side, the base and the other side, under the names that conflict markers are to show."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in versions.items():
            Path(folder, name).write_bytes(data)
        env = {"GIT_DIR": folder, **git.NO_USER_CONFIG}
        return git.attempt("merge-file", "--stdout", *versions, cwd=folder, env=env)


def _merge_neighbours(before: bytes, after: bytes, onto: bytes) -> bytes:
    diffs = [TextDiff.between(before, version) for version in (after, onto)]
    edits = [(span, diff.new.between(span.new_start, span.new_end)) for diff in diffs for span in diff.spans]
    old = diffs[0].old
    parts = []
    last = Span(-1, 0, 0, 0)
    for span, text in sorted(edits, key=lambda edit: edit[0][:2]):
        # Two insertions at one place have no order.
        if span.old_start < last.old_end or span[:2] == last[:2]:
            raise Conflict
        parts += [old.between(last.old_end, span.old_start), text]
        last = span
    parts = list(filter(None, [*parts, old.between(last.old_end, len(old))]))
    if not all(part.endswith(b"\n") for part in parts[:-1]):
        raise Conflict
    return b"".join(parts)
