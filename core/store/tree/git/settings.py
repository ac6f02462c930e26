"""A git config file as keys and values, so that some keys can be put back while others stay."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from sssf.core.base.system.git import isolated as git
from sssf.core.base.text import decode
from sssf.core.store.tree.store import Store

Settings = dict[str, list[str]]


def parse(content: bytes) -> Settings:
    settings: Settings = {}
    for item in decode(git.git("config", "--file", "-", "--list", "-z", stdin=content)).split("\0")[:-1]:
        key, has_value, value = item.partition("\n")
        settings.setdefault(key, []).append(value if has_value else "true")
    return settings


def differing(one: Settings, other: Settings) -> set[str]:
    return {key for key in one.keys() | other.keys() if one.get(key) != other.get(key)}


def edited(content: bytes, values: Mapping[str, list[str]], store: Store) -> bytes:
    """The file with these keys set. An empty list removes its key."""
    with tempfile.TemporaryDirectory(dir=store.scratch) as folder:
        file = Path(folder, "config")
        file.write_bytes(content)
        for key, wanted in values.items():
            git.attempt("config", "--file", str(file), "--unset-all", "--", key)
            for value in wanted:
                git.git("config", "--file", str(file), "--add", "--", key, value)
        return file.read_bytes()
