"""What a change's diff shows."""

import pytest
from guarding import guarded

from sssf.core.guard.content import describe


@pytest.mark.parametrize("listed", ["", "first\n"])
def test_a_file_that_is_still_being_written_is_shown_as_it_was_listed(repo, listed):
    with guarded(repo) as guard:
        repo.write("notes/todo.md", listed)
        guard.rescan()
        change = guard.open["notes/todo.md"]
        before = describe(change, guard.snapshotter.store)
        repo.write("notes/todo.md", f"{listed}second\n")
        after = describe(change, guard.snapshotter.store)
    assert after.diff.lines(3) == before.diff.lines(3)
    assert (before.exact, after.exact) == (True, False), "reverting a hunk would take the later line with it"
