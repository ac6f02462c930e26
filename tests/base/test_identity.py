import random

import pytest

from sssf.core.base.identity import gone_and_new

pytestmark = pytest.mark.quick


def test_what_is_gone_and_what_is_new_though_all_are_equal():
    chance = random.Random(1)
    items = [[] for _ in range(6)]
    for _ in range(500):
        before, now = ([item for item in items if chance.random() < 0.7] for _ in range(2))
        gone, new = gone_and_new(before, now)
        assert [*map(id, gone)] == [each for each in map(id, before) if each not in map(id, now)]
        assert [*map(id, new)] == [each for each in map(id, now) if each not in map(id, before)]
