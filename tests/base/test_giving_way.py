from types import SimpleNamespace

import pytest

from sssf.core.base import giving_way

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(("is_wanted", "pauses"), [(True, [0, 4, 8]), (False, [])])
def test_a_loop_pauses_once_a_millisecond_and_only_beside_a_terminal(monkeypatch, is_wanted, pauses):
    paused = []
    clock = SimpleNamespace(monotonic=lambda: step * 0.0003, sleep=lambda seconds: paused.append(step))
    monkeypatch.setattr(giving_way, "time", clock)
    monkeypatch.setattr(giving_way, "_due", 0)
    giving_way.set_wanted(is_wanted)
    for step in range(10):  # noqa: B007
        giving_way.give_way()
    assert paused == pauses
