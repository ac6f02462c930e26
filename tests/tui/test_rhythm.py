"""When the review may be painted while a person types, on a clock that the test sets."""

import pytest

from sssf.tui.terminal.rhythm import Rhythm

pytestmark = pytest.mark.quick


def painted_at(asked, keys):
    rhythm, now = Rhythm(), asked
    while True:
        while keys and keys[0] <= now:
            rhythm.note_key(keys.pop(0))
        if (wait := rhythm.time_to_wait(now)) < 0.001:
            return now
        now += wait


@pytest.mark.parametrize(
    ("asked", "keys", "expected"),
    [(5, [], 5), (0.001, [0], 0.012), (0.05, [0, 0.1], 0.112), (0.05, [0], 0.158), (1, [0], 1)],
)
def test_it_waits_for_an_echo_or_a_pause(asked, keys, expected):
    assert painted_at(asked, keys) == pytest.approx(expected)


def test_a_key_that_is_held_down_does_not_stop_it():
    assert painted_at(0.5, [number / 200 for number in range(1000)]) < 0.55
