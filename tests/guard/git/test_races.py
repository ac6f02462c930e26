"""Git's state changes while a live look reads it, and then goes back to the very bytes that the look began with."""

from git_support import guarding

from sssf.core.store.tree.git import refs
from sssf.core.store.tree.git.index import Index


def after(script, repo, read):
    def reading(*arguments):
        repo.sh(script)
        return read(*arguments)

    return reading


def test_the_verdict_has_no_index_entry_that_was_staged_only_while_a_look_read_it(repo, monkeypatch):
    with guarding(repo, "coder") as guard:
        repo.sh("git rm -q lib/tax.py; cp .git/index ../index")
        with monkeypatch.context() as patch:
            patch.setattr(Index, "on_disk", after("git rm -q --cached exam/grade.py", repo, Index.on_disk))
            guard.refresh(everywhere=True)
        assert guard.breaches
        repo.sh("cp ../index .git/index.lock; mv .git/index.lock .git/index")
        guard.rescan()
        assert list(guard.open) == ["lib/tax.py"]


def test_nor_a_branch_that_was_there_only_then(repo, monkeypatch):
    with guarding(repo, "coder") as guard:
        repo.sh("git tag first; git pack-refs --all; sleep 0.02")
        with monkeypatch.context() as patch:
            patch.setattr(refs, "read", after("git branch -f passing", repo, refs.read))
            guard.refresh(everywhere=True)
        assert ".git/refs/heads/passing" in guard.open
        repo.sh("git branch -qD passing")
        guard.rescan()
        assert list(guard.open) == [".git/refs/tags/first"]
