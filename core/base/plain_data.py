"""Writing dataclasses as JSON. The libraries that read them back cannot write a name that is not UTF-8."""

import base64
import json
import os
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache


def to_json(value: object) -> str:
    """A field is written under the `alias` in its metadata, if it has one. Names that are not UTF-8 survive."""
    return json.dumps(value, default=_plain, separators=(",", ":"))


@cache
def _keys(kind: type) -> dict[str, str]:
    return {each.metadata.get("alias", each.name): each.name for each in fields(kind)}


def _plain(value: object) -> object:
    if is_dataclass(value):
        kind: type = type(value)
        return {key: getattr(value, name) for key, name in _keys(kind).items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"{type(value).__name__} is not plain data")
