"""Carrying a change over, and taking it out."""

import pytest

from sssf.core.base.model.entry import Entry
from sssf.core.base.model.merge import Conflict, carry_over
from sssf.core.store.tree.hashing import hash_bytes

pytestmark = pytest.mark.quick
PLAIN, RUNNABLE, LINK = 0o100644, 0o100755, 0o120777


class Blobs(dict):
    read = dict.__getitem__

    def put_bytes(self, data, algorithm):
        self[hash_bytes(data, algorithm)] = data
        return hash_bytes(data, algorithm)


BLOBS = Blobs()


def file(letters, mode=PLAIN, algorithm="sha1"):
    data = "\n".join(letters).encode()
    return Entry(mode, BLOBS.put_bytes(data, algorithm), len(data))


@pytest.mark.parametrize(
    ("before", "after", "onto", "merged"),
    [
        (file("abc"), file("Abc"), file("abC"), file("AbC")),
        (file("abc"), file("Abc", RUNNABLE), file("abC"), file("AbC", RUNNABLE)),
        (file("abc"), file("Abc"), file("abC", RUNNABLE), file("AbC", RUNNABLE)),
        (file("a\0"), file("a\0", RUNNABLE), file("b\0"), file("b\0", RUNNABLE)),
        [file(letters, algorithm="sha256") for letters in ("abc", "Abc", "abC", "AbC")],
        (file("a"), None, file("a"), None),
        (None, file("a"), None, file("a")),
    ],
)
def test_a_change_is_carried_over_and_taken_out_with_its_mode(before, after, onto, merged):
    assert carry_over(before, after, onto, BLOBS) == merged
    assert carry_over(after, before, merged, BLOBS) == onto


@pytest.mark.parametrize(
    "sides",
    [
        (file("a"), file("b"), file("c")),
        (file("a"), None, file("c")),
        (None, file("b"), file("c")),
        (file("abc", LINK), file("Abc", LINK), file("abC", LINK)),
        (Entry(PLAIN, size=9), file("Abc"), file("abC")),
    ],
)
def test_what_cannot_be_merged_is_a_conflict(sides):
    with pytest.raises(Conflict):
        carry_over(*sides, BLOBS)


@pytest.mark.parametrize(
    ("before", "after", "onto", "merged"),
    [
        ("abc", "Abc", "aBc", "ABc"),
        ("ab.", "a.", "abc.", "ac."),
        ("ab", "xab", "Ab", "xAb"),
        ("a.", "ax.", "ay.", None),
    ],
)
def test_neighbouring_lines_merge_only_when_that_is_asked_for(before, after, onto, merged):
    versions = list(map(file, (before, after, onto)))
    with pytest.raises(Conflict):
        carry_over(*versions, BLOBS)
    if merged:
        assert carry_over(*versions, BLOBS, may_touch=True) == file(merged)
    else:
        with pytest.raises(Conflict):
            carry_over(*versions, BLOBS, may_touch=True)
