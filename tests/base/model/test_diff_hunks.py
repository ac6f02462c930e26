import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sssf.core.base.model.diff import TextDiff, parse_patch

pytestmark = pytest.mark.quick


texts = st.lists(st.sampled_from([b"a\n", b"b\r\n", b"\xff\n", b"\n", b"c", b"same\n" * 40]), max_size=14).map(b"".join)


@settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(before=texts, after=texts)
def test_taking_back_every_hunk_gives_the_old_bytes(before, after):
    diff = TextDiff.between(before, after)
    assert parse_patch(diff.patch()) == diff.lines()
    for _ in range(30):
        if diff.spans:
            diff = TextDiff.between(before, diff.without(diff.hunks()[-1]))
    assert diff.new.data == before


@settings(deadline=None, derandomize=True, max_examples=30, suppress_health_check=list(HealthCheck))
@given(pairs=st.lists(st.tuples(texts, texts), max_size=14))
def test_diffs_that_are_made_together_are_those_of_each_pair(pairs):
    long = b"diff --git a/x b/x\n@@ -1 +1 @@\n" * 70
    pairs = [*pairs, *((b"old\n" + long + before, b"new\n" + long + after + b"end") for before, after in pairs)]
    assert [diff.spans for diff in TextDiff.between_each(pairs)] == [TextDiff.between(*pair).spans for pair in pairs]
