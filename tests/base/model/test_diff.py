import tracemalloc

import pytest

from sssf.core.base.model import diff
from sssf.core.base.model.diff import TextDiff

pytestmark = pytest.mark.quick


def test_a_diff_of_many_short_lines_costs_little_more_than_its_text(monkeypatch):
    monkeypatch.setattr(diff, "_TOO_LONG", 60_000)
    before = b"0\n" * 35_000
    after = b"1\n" * 35_000
    tracemalloc.start()
    found = TextDiff.between(before, after)
    patch = found.patch(limit=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.added, found.removed) == (35_000, 35_000)
    assert 1000 < len(patch) < 1010 and patch.startswith(b"@@ -1,35000 +1,35000 @@\n-0\n")
    assert peak < 5 * len(before + after)


def test_a_diff_too_long_for_the_screen_says_where_it_stops(monkeypatch):
    monkeypatch.setattr(diff, "MOST_LINES", 5)
    lines = TextDiff.between(b"", b"x\n" * 9).lines()
    assert len(lines) == 6 and b"only the first 5 lines" in lines[-1].text
