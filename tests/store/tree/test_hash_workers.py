"""A tree with enough files that worker processes read it."""

import sys
import time
from types import SimpleNamespace

import pytest
from git_support import breaches, judged

from sssf.core.store.tree.hash_workers import HashWorkers

# The same size and mtime leave only the ctime to tell.
SCRIPT = """
for file in many/0/0 many/15/12 many/31/19 notes/todo.md; do
  touch -r $file $OUT/stamp; tr 0-9a-z 1-90b-za < $file > $OUT/other; cat $OUT/other > $file; touch -r $OUT/stamp $file
done
chmod +x many/7/7; rm many/8/8; echo new > many/9/new; touch many/10/10
"""
CHANGED = {"many/0/0", "many/15/12", "many/31/19", "notes/todo.md", "many/7/7", "many/8/8", "many/9/new"}


@pytest.fixture
def asked(repo, monkeypatch):
    """A tree of 640 files, which is made to count as large. Gives each request that went to a worker."""
    for name in ("walk._MANY_TO_HASH", "walk._MANY_TO_CHECK", "hash_workers._BATCH"):
        monkeypatch.setattr(f"sssf.core.store.tree.{name}", 50)
    for folder in range(32):
        for name in range(20):
            repo.write(f"many/{folder}/{name}", f"{name}\n")
    repo.commit()
    requests, ask = [], HashWorkers._ask

    def noted(workers, request):
        requests.append(request)
        return ask(workers, request)

    monkeypatch.setattr(HashWorkers, "_ask", noted)
    return requests


@pytest.mark.parametrize(
    "interpreter", [sys.executable, "/nowhere/python", "/bin/false"], ids=["works", "gone", "fails"]
)
def test_the_user_s_work_is_held_and_every_change_is_found_whatever_becomes_of_the_workers(
    repo, asked, monkeypatch, interpreter
):
    monkeypatch.setattr("sssf.core.store.tree.hash_workers.sys", SimpleNamespace(executable=interpreter))
    for work in ("first run\n", "later run\n"):
        repo.write("many/15/12", work)
        # Only a stat that is older than this is trusted, and only such a folder goes to a worker.
        time.sleep(0.1)
        before = repo.files()
        asked.clear()
        assert breaches(judged(repo, SCRIPT)) == CHANGED
        assert asked and repo.files() == before
