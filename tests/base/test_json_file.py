"""Typed, versioned JSON files."""

import json
from dataclasses import dataclass, field
from enum import StrEnum

import pytest

from sssf.core.base.errors import StoreError
from sssf.core.base.json_file import JsonFile

pytestmark = pytest.mark.quick
Colour = StrEnum("Colour", "red")


@dataclass
class Sample:
    name: str
    cost: float = 0
    colour: Colour | None = None
    paths: list[str] = field(default_factory=list)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sample.json"


@pytest.mark.parametrize("key", ["", "sample"])
def test_a_record_reads_back_and_is_private(path, key):
    file = JsonFile(Sample, key=key, durable=True)
    sample = Sample("caf\udce9", 2, Colour.red, ["a"])
    file.write(path, sample)
    assert file.read(path) == sample and file.read(path).colour is Colour.red
    assert path.stat().st_mode & 0o777 == 0o600 and not list(path.parent.glob("*.draft"))


def test_fields_can_be_added_but_a_newer_version_is_refused(path):
    path.write_text(json.dumps({"version": 1, "name": "a", "later": 1}))
    assert JsonFile(Sample).read(path) == Sample("a")
    path.write_text(json.dumps({"version": 2, "name": "a"}))
    with pytest.raises(StoreError, match="newer sssf"):
        JsonFile(Sample).read(path)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"name": "a"}',
        '{"version": 1}',
        '{"version": 1, "name": 7}',
        '{"version": 1, "name": "a", "colour": "x"}',
    ],
)
def test_a_damaged_file_reads_as_none(path, text):
    path.write_text(text)
    assert JsonFile(Sample).read(path) is None
