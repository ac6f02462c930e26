"""What a revert checks first, and what it reports."""

from dataclasses import replace

import pytest
from guarding import ANYONE, READER, guarded, revert

from sssf.core.base.errors import RefusedError
from sssf.core.guard import reverting
from sssf.core.guard.content import describe
from sssf.core.guard.journal import Action


@pytest.mark.parametrize(("protected", "problems"), [((), []), (("lib/",), ["lib/tax.py"])])
def test_a_file_that_another_process_opened_since_the_last_look_is_not_replaced(repo, monkeypatch, protected, problems):
    with guarded(repo, replace(READER, protected=protected)) as guard:
        repo.write("lib/tax.py", "a server's\n")
        guard.rescan()
        assert guard.open["lib/tax.py"].is_open_breach and not guard.open["lib/tax.py"].open_in
        monkeypatch.setattr("sssf.core.guard.authors.in_use.writers_below", lambda root: {"lib/tax.py": "server"})
        assert list(revert(guard)[1]) == problems
    assert repo.read("lib/tax.py") == "a server's\n"


def test_a_revert_that_fails_says_why_until_the_file_changes_again(repo):
    repo.write("draft", "mine\n")
    with guarded(repo, READER) as guard:
        (guard.snapshotter.store.blobs / guard.snapshot.manifest.entry("draft").oid).write_text("junk\n")
        repo.write("draft", "agent\n")
        guard.rescan()
        assert revert(guard)[1] == {"draft": "its saved copy is damaged"} and repo.read("draft") == "agent\n"
        guard.rescan()
        assert guard.open["draft"].problem and guard.settled == {}
        repo.write("draft", "again\n")
        guard.rescan()
        assert not guard.open["draft"].problem


def test_a_hunk_is_reverted_only_in_the_version_that_was_drawn(repo):
    with guarded(repo, ANYONE) as guard:
        repo.sh("sed -i '1s/.*/top/; $s/.*/bottom/' lib/cart.py")
        guard.rescan()
        drawn = guard.open["lib/cart.py"]
        first, last = describe(drawn, guard.snapshotter.store).diff.hunks()
        reverting.revert_hunk(guard, drawn, first, Action("revert"), "op")
        with pytest.raises(RefusedError, match="changed after it was drawn"):
            reverting.revert_hunk(guard, drawn, last, Action("revert"), "op")
    assert repo.read("lib/cart.py").startswith("line 1\n") and repo.read("lib/cart.py").endswith("bottom\n")
