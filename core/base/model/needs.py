"""What a stored document needs retention to keep."""

from collections.abc import Iterable
from dataclasses import field, fields, is_dataclass
from typing import Self

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry, Kind, held_by


@dataclass
class Needs:
    """Ids of blobs, of snapshots, of lists of git's object files, and of the runs whose held files are needed."""

    blobs: set[str] = field(default_factory=set)
    snapshots: set[int] = field(default_factory=set)
    object_lists: set[str] = field(default_factory=set)
    held: set[str] = field(default_factory=set)

    def add(self, value: object) -> Self:
        """Add each delta and entry in `value`, however deep in lists, dictionaries and dataclasses it lies."""
        if isinstance(value, Entry):
            if value.has_bytes and value.oid:
                self.blobs.add(value.oid)
        elif isinstance(value, Delta):
            if value.kind is Kind.OBJECTS:
                self.object_lists.update(side for side in (value.before, value.after) if isinstance(side, str))
            elif value.kind is Kind.HELD:
                self.held.add(held_by(value))
            self._add_each((value.old, value.new))
        elif isinstance(value, dict):
            self._add_each(value.values())
        elif isinstance(value, list | tuple | set | frozenset):
            self._add_each(value)
        elif is_dataclass(value):
            self._add_each(getattr(value, each.name) for each in fields(value))
        return self

    def _add_each(self, values: Iterable[object]) -> None:
        for value in values:
            if value is not None and not isinstance(value, str):
                self.add(value)

    def update(self, other: "Needs") -> None:
        self.blobs |= other.blobs
        self.snapshots |= other.snapshots
        self.object_lists |= other.object_lists
        self.held |= other.held
