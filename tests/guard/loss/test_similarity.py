"""How much of the user's text a change has taken away."""

import random

import pytest

from sssf.core.guard.loss import similarity
from sssf.core.guard.loss.similarity import Gone, what_is_gone

pytestmark = pytest.mark.quick


def numbered(pattern, count):
    return "".join(f"{pattern.format(number)}\n" for number in range(count))


HEAD = numbered("committed({})", 20)
OLDER = numbered("older_edit = {}", 8)
FIX = "def hand_fix():\n    check_the_total()\n    }\n    return rounded\n"
CASES = {
    "appended to": (OLDER, OLDER + "more\n", Gone.NOTHING),
    "half removed": (OLDER, numbered("older_edit = {}", 4), Gone.NOTHING),
    "over half removed": (OLDER, numbered("older_edit = {}", 3), Gone.MOST),
    "a name changed in every line": (OLDER, OLDER.replace("older", "newer"), Gone.NOTHING),
    "reindented, with other line endings": (OLDER, OLDER.replace("\n", "\r\n  "), Gone.NOTHING),
    "rewrapped": ("call(first, second, third)\n", "call(\nfirst,\nsecond,\nthird,\n)\n", Gone.NOTHING),
    "keywords put in capitals": (
        numbered("select a{} from t", 9),
        numbered("SELECT a{} FROM t", 9).upper(),
        Gone.NOTHING,
    ),
    "hexadecimal digits too": (numbered("0xfe{}ab,", 30), numbered("0xFE{}AB,", 30), Gone.NOTHING),
    "the value in the only line changed": ("LIMIT = 100\n", "LIMIT = 250\n", Gone.NOTHING),
    "a version raised again": ("rev: v0.4.7\n", "rev: v0.5.6\n", Gone.NOTHING),
    "a version given a suffix": ('v = "8.1.0"\n', 'v = "8.2.0.dev0"\n', Gone.NOTHING),
    "another address": ("10.0.0.1\n", "192.168.7.9\n", Gone.MOST),
    "each line split in three": (OLDER, OLDER.replace(" = ", "=(\n").replace("\no", "\n)\no"), Gone.NOTHING),
    "short lines joined": (numbered("[\n{},\n],", 30), numbered("[{}],", 30).replace("\n", ""), Gone.NOTHING),
    "short lines joined, and most gone": (numbered("{},", 30), "0,1,2,3,4,5,6,7,8,9,10,11,12", Gone.MOST),
    "one line spread out and edited": (
        numbered("[{}],", 90).replace("\n", "") + "\n",
        numbered("[\n{}\n],", 90).replace("44", "x"),
        Gone.NOTHING,
    ),
    "many long lines replaced by one": (numbered("x" * 99 + " {}", 30), "x" * 99 + " 0\n", Gone.MOST),
    "marks alone, taken away": ("}\n]\n", "", Gone.MOST),
    "a line extended": ("draft\n", "drafted by me\n", Gone.NOTHING),
    "one word replaced by a like one": ("trained\n", "untrained\n", Gone.MOST),
    "many lines replaced by one that is like each": (OLDER, "older_edit = 99\n", Gone.MOST),
}


@pytest.mark.parametrize(("work", "now", "gone"), CASES.values(), ids=CASES)
def test_lines_that_are_edited_are_not_gone(work, now, gone):
    assert what_is_gone((HEAD + work).encode(), (HEAD + now).encode(), HEAD.encode()) is gone


@pytest.mark.parametrize(
    ("block", "now", "gone"),
    [
        (FIX, "", Gone.A_BLOCK),
        (FIX, "something = else\n", Gone.A_BLOCK),
        (FIX, "def hand_fix():\n", Gone.NOTHING),
        (FIX, "def hand_fix(total):\n    check_the_total(total)\n", Gone.NOTHING),
        ("import one\nimport two\n", "", Gone.NOTHING),
    ],
)
def test_a_block_that_vanishes_is_gone_though_other_work_remains(block, now, gone):
    assert what_is_gone((block + HEAD + OLDER).encode(), (now + HEAD + OLDER).encode(), HEAD.encode()) is gone


def test_what_is_not_text_is_gone_unless_it_only_grew():
    assert not what_is_gone(b"\0one", b"\0one two") and what_is_gone(b"\0one", b"\0two") is Gone.MOST


@pytest.mark.parametrize("rows", [500, 5000])
def test_a_regenerated_table_is_gone_and_its_size_does_not_add_to_the_lines_compared(rows, monkeypatch):
    numbers = random.Random(rows)
    before, after = (
        "".join(",".join(f"{numbers.random():.6f}" for _ in range(5)) + "\n" for _ in range(rows)) for _ in range(2)
    )
    compared, words_in = [], similarity._words_in
    monkeypatch.setattr(similarity, "_words_in", lambda line: compared.append(line) or words_in(line))
    assert what_is_gone(before.encode(), after.encode()) is Gone.MOST
    assert len(compared) < 2000
