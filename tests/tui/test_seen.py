"""What counts as seen, on a clock that the test sets."""

import pytest

from sssf.core.base.model.change import Change
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.tui.screens.run.seen import SeenChanges, SelectedRow

pytestmark = pytest.mark.quick


def change(path, oid="1"):
    return Change(path, (Delta(Kind.FILE, path, None, Entry(0o100644, oid)),), Verdict(Rule.WRITES, False, ""))


def test_what_comes_with_the_review_is_seen_and_a_late_arrival_needs_time():
    seen, first, late = SeenChanges(), change("first"), change("late")
    seen.listed([first], 0, during_review=False)
    assert not seen.why_unseen([first], 0)
    assert "has not been listed" in seen.why_unseen([first, late], 5)
    seen.listed([first, late], 5, during_review=True)
    assert "late has just changed" in seen.why_unseen([first, late], 5.1)
    assert not seen.why_unseen([first, late], 6)


def test_a_drawn_diff_vouches_for_a_new_file_and_not_for_a_rewrite():
    seen = SeenChanges()
    for now, version, refused in ((0, change("a"), False), (5, change("a", "2"), True)):
        seen.listed([version], now, during_review=True)
        seen.diff_drawn(version, now)
        assert bool(seen.why_unseen([version], now + 0.1)) is refused


@pytest.mark.parametrize("between", [[], [None], ["brief"]])
def test_a_row_that_slides_under_the_cursor_takes_no_key_at_first(between):
    selection = SelectedRow()
    selection.redrawn("a", change("a"), 0)
    assert not selection.why_unsteady(0)
    for key in (*between, "b"):
        selection.redrawn(key, key and change(key), 5)
    assert "moved under the cursor" in selection.why_unsteady(5.2)
    assert not selection.why_unsteady(6)


def test_the_person_s_own_move_needs_no_wait_and_a_rewrite_does():
    selection = SelectedRow()
    selection.redrawn("a", change("a"), 0)
    selection.redrawn("a", change("a", "2"), 5)
    assert "only just changed" in selection.why_unsteady(5.1)
    selection.moved_by_a_key("b", change("b"), 5.2)
    assert not selection.why_unsteady(5.2)
