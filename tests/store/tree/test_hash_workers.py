"""A tree with enough files that worker processes read it."""

import time
from types import SimpleNamespace

import pytest

from sssf.core.config.loading import Config
from sssf.core.engine.controls import Controls
from sssf.core.engine.single import exec_job
from sssf.core.store.tree.hash_workers import HashWorkers
from sssf.tui.headless import Headless

# The same size and mtime leave only the ctime to tell.
SCRIPT = """
for file in many/0/0 many/31/250 many/63/399 notes/todo.md; do
  touch -r $file $OUT/stamp; tr 0-9a-z 1-90b-za < $file > $OUT/other; cat $OUT/other > $file; touch -r $OUT/stamp $file
done
chmod +x many/7/7; rm many/8/8; echo new > many/9/new; touch many/10/10
"""
CHANGED = {"many/0/0", "many/31/250", "many/63/399", "notes/todo.md", "many/7/7", "many/8/8", "many/9/new"}


@pytest.fixture
def large(repo):
    for folder in range(64):
        (repo.root / f"many/{folder}").mkdir(parents=True)
        for name in range(400):
            (repo.root / f"many/{folder}/{name}").write_text(f"{name}\n")
    repo.commit()
    time.sleep(0.1)
    return repo


def test_workers_hold_the_user_s_work_and_find_every_change(large):
    for work in ("first run\n", "later run\n"):
        large.write("many/31/250", work)
        time.sleep(0.1)
        before = large.files()
        assert set(large.exec(SCRIPT).breaches) == CHANGED
        assert large.files() == before


@pytest.mark.parametrize("interpreter", ["/nowhere/python", "/bin/false"])
def test_the_verdict_does_not_need_its_workers(large, monkeypatch, interpreter):
    asked, ask = [], HashWorkers._ask

    def noted(workers, request):
        asked.append(request)
        return ask(workers, request)

    monkeypatch.setattr(HashWorkers, "_ask", noted)
    monkeypatch.setattr("sssf.core.store.tree.hash_workers.sys", SimpleNamespace(executable=interpreter))
    before, config = large.files(), Config.load(large.root)
    report = exec_job(config, config.agent("reader"), ["bash", "-c", SCRIPT], large.root)(Headless(), Controls())
    assert asked
    assert {change.path for change in report.phases[0].changes if change.breach} == CHANGED
    assert large.files() == before
