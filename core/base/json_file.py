"""A small record in a JSON file of its own, with a version. Reading one needs no git, SQLite or pydantic."""

import fcntl
import json
import os
from contextlib import suppress
from enum import EnumType
from pathlib import Path
from types import UnionType
from typing import Any, Generic, TypeVar, get_args, get_origin

from sssf.core.base.errors import StoreError
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.plain_data import to_json

Record = TypeVar("Record")


def flush_to_disk(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache. Not every file system there can do more."""
    os.fsync(descriptor)
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


@dataclass(frozen=True)
class JsonFile(Generic[Record]):
    """The format of one kind of file. `kind` is a dataclass or a named tuple of plain values.

    A field with a default can be added without a new `version`. With a `key`, the fields are stored under that name.
    A `durable` file is on the disk when `write` returns.
    """

    kind: type[Record]
    version: int = 1
    key: str = ""
    durable: bool = False

    def read(self, path: Path) -> Record | None:
        """None if the file is missing or damaged. Raises if a newer sssf wrote it."""
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] > self.version:
                raise StoreError(f"{path} was written by a newer sssf. Upgrade.")
            values = saved[self.key] if self.key else saved
            types = self.kind.__annotations__
            return self.kind(**{name: _checked(values[name], types[name]) for name in types if name in values})
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def write(self, path: Path, record: Record) -> None:
        """A reader sees the old file or the new one, never part of one. Only its owner can read it."""
        values = {name: getattr(record, name) for name in self.kind.__annotations__}
        draft = path.with_suffix(f".{os.getpid()}.draft")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
                file.write(to_json({"version": self.version, **({self.key: values} if self.key else values)}))
                if self.durable:
                    file.flush()
                    flush_to_disk(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _checked(value: object, wanted: Any) -> object:
    """Raises unless the value has the field's type. What a list or a dict holds is not looked at."""
    if isinstance(wanted, UnionType):
        required, _ = get_args(wanted)
        return None if value is None else _checked(value, required)
    if isinstance(wanted, EnumType):
        return wanted(value)
    if not isinstance(value, (int, float) if wanted is float else get_origin(wanted) or wanted):
        raise TypeError(value)
    return value
