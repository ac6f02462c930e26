"""Under `watch`, work that is typed after the baseline can be lost too."""

import pytest
from guarding import DIRTY, guarded, lost, revert

TYPED = {
    "checked out": ("", "lib/tax.py", "git checkout -q lib/tax.py", True),
    "checked out over older work": (DIRTY, "lib/tax.py", "git reset -q --hard", True),
    "cleaned": ("", "lib/new.py", "git clean -qf", True),
    "rewritten": ("", "lib/tax.py", "echo 'something else' > lib/tax.py", False),
    "stashed": ("", "lib/tax.py", "git stash -q", False),
    "renamed": ("", "lib/new.py", "mv lib/new.py lib/newer.py", False),
}


@pytest.mark.parametrize(("setup", "path", "does", "is_lost"), TYPED.values(), ids=TYPED)
def test_work_typed_under_watch_and_then_wiped(repo, setup, path, does, is_lost):
    repo.sh(setup)
    with guarded(repo, watching=True) as guard:
        repo.sh(f"echo 'an hour of work' >> {path}")
        typed = repo.read(path)
        guard.refresh(everywhere=True)
        guard.hold_open()
        repo.sh(does)
        guard.refresh(everywhere=True)
        guard.hold_open()
        guard.rescan()
        assert lost(guard) == ([path] if is_lost else [])
        if is_lost:
            assert revert(guard, lambda change: change.lost)[1] == {}
            assert repo.read(path) == typed and lost(guard) == []


def test_under_watch_neither_a_save_nor_our_own_revert_is_a_loss(repo):
    with guarded(repo, watching=True) as guard:
        repo.sh("echo 'an hour of work' >> lib/tax.py")
        guard.refresh(everywhere=True)
        guard.hold_open()
        for step in ("mv lib/tax.py $OUT/saving", "cp $OUT/saving lib/tax.py"):
            repo.sh(step)
            guard.refresh(everywhere=True)
        assert lost(guard) == [] and guard.open["lib/tax.py"].file.old.size == len("RATE = 1\n")
        revert(guard, lambda change: True)
        guard.rescan()
        assert guard.open == {}
