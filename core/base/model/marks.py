"""Marking a file or a hunk as viewed. A mark is a digest of what was seen, so it stops applying when that changes."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sssf.core.base.model.diff import CONTEXT, Span, TextDiff
from sssf.core.base.model.entry import Delta
from sssf.core.base.text import encode

# A larger file is marked whole.
LARGEST_BY_HUNK = 2 << 20


class Version(NamedTuple):
    """A change to one file, with its diff if it has one that may be shown."""

    delta: Delta
    diff: TextDiff | None

    @property
    def is_by_hunk(self) -> bool:
        is_small = all(entry.size <= LARGEST_BY_HUNK for entry in (self.delta.old, self.delta.new) if entry)
        return bool(self.diff and self.diff.spans and is_small)

    @property
    def marks(self) -> list[str]:
        """One for each hunk, or with no hunks, one for the whole. The file is viewed when all of them are set."""
        delta, diff = self
        about = encode(repr([delta.path, *(entry and entry.mode for entry in (delta.old, delta.new))]))
        if not diff or not self.is_by_hunk:
            new = delta.new
            return [_digest(about, repr(new and (new.oid or (new.size, new.mtime))).encode())]
        marks = []
        seen = Counter[str]()
        for first, last in ((hunk[0], hunk[-1]) for hunk in diff.hunks()):
            old = diff.old.between(max(0, first.old_start - CONTEXT), min(len(diff.old), last.old_end + CONTEXT))
            digest = _digest(about, old, diff.new.between(first.new_start, last.new_end))
            seen[digest] += 1
            marks.append(f"{digest}.{seen[digest]}")
        return marks

    def spans(self, viewed: Collection[str]) -> tuple[list[Span], list[Span]]:
        """Those of its viewed hunks, and those of the others."""
        found: tuple[list[Span], list[Span]] = ([], [])
        marks = self.marks
        for number, hunk in enumerate(self.diff.hunks() if self.diff else ()):
            found[marks[number if self.is_by_hunk else 0] not in viewed].extend(hunk)
        return found


def viewed_part(whole: TextDiff, shown: Iterable[Version], viewed: Collection[str]) -> bytes:
    """The old side of `whole`, with those of its changes that were viewed.

    Each of `shown` ends in the same content as `whole`, but may begin from another, so hunks are matched by that end.
    """
    taken: set[Span] = set()
    for version in shown:
        seen, unseen = version.spans(viewed)
        taken.update(_touching(whole.spans, seen) - _touching(whole.spans, unseen))
    parts = []
    done = 0
    for span in sorted(taken):
        parts += [whole.old.between(done, span.old_start), whole.new.between(span.new_start, span.new_end)]
        done = span.old_end
    return b"".join([*parts, whole.old.between(done, len(whole.old))])


def _touching(spans: list[Span], others: list[Span]) -> set[Span]:
    edges = {edge for other in others for edge in range(other.new_start, other.new_end + 1)}
    return {span for span in spans if not edges.isdisjoint(range(span.new_start, span.new_end + 1))}


def _digest(*parts: bytes) -> str:
    return hashlib.blake2b(b"".join(len(part).to_bytes(8) + part for part in parts), digest_size=10).hexdigest()
