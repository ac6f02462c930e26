"""Marks that say what has been viewed."""

import pytest

from sssf.core.base.model.diff import TextDiff
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.model.marks import Version, viewed_part

pytestmark = pytest.mark.quick
BASE = "abcdefghijklmnopqrstuvwxyz"


def text(letters):
    return "".join(f"{letter}\n" for letter in letters).encode()


def version(before, after, mode=0o100644, path="file"):
    delta = Delta(Kind.FILE, path, Entry(0o100644, before), Entry(mode, after))
    return Version(delta, TextDiff.between(text(before), text(after)))


def edited(*edits):
    return BASE.translate(str.maketrans(dict(edits)))


def test_a_mark_lasts_until_its_own_hunk_changes():
    first, last = version(BASE, edited(("b", "B"), ("y", "Y"))).marks
    assert version(BASE, edited(("b", "BB"), ("y", "Y"))).marks[1] == last
    assert first not in version(BASE, edited(("b", "BB"), ("y", "Y"))).marks
    assert first not in version(BASE, edited(("b", "B")), mode=0o100755).marks
    assert first not in version(BASE, edited(("b", "B")), path="other").marks


def test_two_hunks_that_are_alike_are_marked_apart():
    assert len(set(version("aaaabaaaa" * 2, "aaaaBaaaa" * 2).marks)) == 2


def test_only_viewed_hunks_are_taken_also_on_top_of_an_earlier_commit():
    now = edited(("b", "X"), ("m", ""), ("y", "Y"))
    shown = version(BASE, now)
    assert viewed_part(shown.diff, [shown], shown.marks[1:2]) == text(edited(("m", "")))
    committed = version(edited(("b", "B")), now)
    assert viewed_part(committed.diff, [shown], shown.marks[2:]) == text(edited(("b", "B"), ("y", "Y")))


def test_a_hunk_that_was_not_viewed_never_rides_along():
    now = edited(("b", "B"), ("y", "Y"))
    shown, whole = version(BASE, now), version("", now)
    assert viewed_part(whole.diff, [shown], shown.marks[:1]) == b""
    assert viewed_part(whole.diff, [shown], shown.marks) == text(now)
