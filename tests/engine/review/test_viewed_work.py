"""Committing viewed work when hooks misbehave. The screen's own tests have the ordinary cases."""

import pytest
from live import executing, until
from task_support import add_hook

from sssf.core.base.protocol.commands import Done, Order, Refused
from sssf.core.base.protocol.review import CommitViewed, MarkViewed
from sssf.core.guard.content import version_of
from support import wait_for

WORK = "sed -i 's/^line 2$/first/; s/^line 29$/second/' lib/cart.py; rm lib/tax.py; printf '\\0' > lib/blob"


def mark(handle, path, hunks=slice(None)):
    until(handle, lambda state: state.due)
    [change] = [change for change in handle.state.changes if change.path == path]
    assert handle.send(MarkViewed({path: tuple(version_of(change, handle.store).marks[hunks])}, True)) == Done()


def test_a_deletion_and_a_binary_file(repo):
    with executing(repo, WORK) as handle:
        mark(handle, "lib/tax.py")
        mark(handle, "lib/blob")
        assert handle.send(CommitViewed("two")) == Done()
        assert "none of the agent's uncommitted work" in handle.send(CommitViewed("again")).reason
    assert repo.git("show", "--format=", "--name-status") == "A\tlib/blob\nD\tlib/tax.py\n"


def test_a_marked_breach_is_refused(repo):
    with executing(repo, "echo pass > exam/grade.py") as handle:
        mark(handle, "exam/grade.py")
        assert "exam/grade.py is a breach" in handle.send(CommitViewed("no")).reason


@pytest.mark.parametrize("ending", ["kill -9 $$", "touch $OUT/held; sleep 100"], ids=["it dies", "the run is stopped"])
def test_work_that_a_hook_has_set_aside_comes_back_and_stays_whose_it_was(repo, ending):
    repo.sh("sed -i 's/^line 15$/mine/' lib/cart.py; echo staged > notes/todo.md; git add notes")
    add_hook(repo, "pre-commit", f"git checkout -q -- .; {ending}")
    with executing(repo, WORK) as handle:
        mark(handle, "lib/cart.py", slice(1))
        before = repo.everything()
        if "held" in ending:
            handle.submit(CommitViewed("x"), lambda reply: None)
            wait_for(lambda: repo.has("../held"))
            handle.stop()
            assert repo.everything() == before
        else:
            assert isinstance(handle.send(CommitViewed("x")), Refused) and repo.everything() == before
            assert handle.send(Order.REVERT_ALL) == Done()
            assert repo.git("diff", "HEAD", "--numstat") == "1\t1\tlib/cart.py\n1\t1\tnotes/todo.md\n"


def test_what_a_hook_tidies_is_committed_and_the_next_commit_builds_on_it(repo):
    add_hook(repo, "pre-commit", "[ -e $OUT/once ] || { touch $OUT/once; echo tidy > lib/new; git add lib/new; }")
    with executing(repo, "echo untidy > lib/new; touch lib/other") as handle:
        for path in ("lib/new", "lib/other"):
            mark(handle, path)
            assert handle.send(CommitViewed(path)) == Done()
    assert repo.git("show", "HEAD:lib/new") == "tidy\n" and repo.git("status", "--porcelain") == ""
