"""A file that the witness held, beside what is in its place now."""

import os
from typing import NamedTuple

from sssf.core.base.model.entry import Entry
from sssf.core.base.system.own_files import read_start
from sssf.core.guard.loss.similarity import LARGEST_TEXT


class HeldFile(NamedTuple):
    """`path` is absolute. `old` lies at `held_at`, and `now` at `place`, where the path has moved to."""

    path: str
    old: Entry
    held_at: str
    now: Entry | None
    place: str

    def held_place_of(self, other: str) -> str:
        """Where the same run would have held another path."""
        return self.held_at.removesuffix(self.path) + other


def content_of(place: str, entry: Entry) -> bytes:
    return os.fsencode(os.readlink(place)) if entry.is_link else read_start(place, LARGEST_TEXT)
