"""How many versions a file gets, on a clock that the test keeps."""

import pytest

from sssf.core.engine.live.thinning import Thinning

pytestmark = pytest.mark.quick
LIMIT = 2000 * 2**20


def versions(size, every, seconds, limit=LIMIT):
    thinning, count = Thinning(limit), 0
    for tick in range(int(seconds * 10)):
        now = tick / 10
        if tick % round(every * 10) == 0:
            thinning.changed(["file"], now)
        if (due := thinning.due()) is not None and due <= now:
            assert not thinning.waiting(now)
            thinning.held({"file": size}, set(), now)
            count += 1
    return count


@pytest.mark.parametrize("every", [0.1, 0.7])
@pytest.mark.parametrize("size", [10, 50_000, 2**20, 200 * 2**20])
def test_an_hour_of_rewriting_takes_a_small_part_of_the_limit(size, every):
    count = versions(size, every, 3600)
    assert count >= 2
    assert (count - 2) * size < LIMIT / 20


def test_every_edit_of_a_source_file_is_a_version():
    assert versions(50_000, 2, 600) == 300


def test_a_restless_file_does_not_hold_back_a_still_one():
    thinning = Thinning(LIMIT)
    thinning.changed(["still", "restless"], 0)
    thinning.changed(["restless"], 0.4)
    assert thinning.due() == 0.5


def test_a_flood_is_held_once_all_of_it_is_still_or_after_five_seconds():
    thinning = Thinning(LIMIT)
    for moment, due in ((0, 0.5), (0.4, 0.9), (4.9, 5)):
        thinning.changed([f"{moment}/{number}" for number in range(300)], moment)
        assert thinning.due() == due


def test_many_files_stop_at_half_of_the_limit():
    thinning = Thinning(2**20)
    thinning.held({str(number): 100_000 for number in range(6)}, set(), 0)
    thinning.changed(["more"], 1)
    assert thinning.is_full and thinning.due() is None and thinning.waiting(2) == {"more"}
