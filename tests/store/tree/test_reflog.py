"""A reftable's logs say what git's log files say."""

import pytest
from git_support import guarding

from sssf.core.store.tree.git import reflog
from sssf.core.store.tree.git.state import GitState
from sssf.core.store.tree.watcher import Watcher
from support import Repo

COMMITS = "git commit -q --allow-empty -m"
SCRIPTS = {
    "nothing": "git pack-refs --all",
    "switches": f"git switch -qc next; {COMMITS} 'für später'; git switch -q main; git merge -q next",
    "a pruned commit": f"{COMMITS} gone; rm .git/objects/$(git rev-parse @ | sed 's,..,&/,'); git update-ref HEAD $FIRST",
    "a deleted branch": f"git switch -qc next; {COMMITS} x; git switch -q main; git branch -qD next",
    "an expired log": f"{COMMITS} x; git reflog expire --expire=all --all; {COMMITS} y",
    "many blocks": 'seq -f "create refs/heads/b%g $FIRST" 900 | git update-ref -m $(seq -s , 60) --stdin',
    "another work tree": f"git worktree add -qb side $PWD-side; cd $PWD-side; {COMMITS} x",
}


def logs_since(repo, script):
    first = repo.git("rev-parse", "HEAD").strip()
    with guarding(repo) as guard:
        base = guard.snapshot.repos[""]
        repo.sh(f"FIRST={first}; {script}")
        logs = reflog.since(base, GitState.read(base.dirs, base.store, Watcher(), None))
    return {name: [move._replace(number=0) for move in log] for name, log in logs.items() if log}


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
@pytest.mark.parametrize("name", SCRIPTS)
def test_both_formats_give_the_same_moves(tmp_path, monkeypatch, new_git, name, algorithm):
    for variable in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(variable, "2020-01-01T00:00:00Z")
    in_files, in_tables = (
        logs_since(Repo.create(tmp_path / kind, f"--ref-format={kind}", f"--object-format={algorithm}"), SCRIPTS[name])
        for kind in ("files", "reftable")
    )
    assert in_tables == in_files
    assert bool(in_files) == (name != "nothing")


@pytest.mark.parametrize("kept", [0, 30, 200, -1])
def test_a_table_that_was_cut_short_gives_no_moves(reftable_repo, kept):
    newest = ".git/reftable/$(tail -1 .git/reftable/tables.list)"
    assert logs_since(reftable_repo, f"{COMMITS} x; git pack-refs; truncate -s {kept} {newest}") == {}
