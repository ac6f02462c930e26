"""Stats that lie, great depth, a work tree that is removed, and a watcher that gives out."""

import errno
import inspect
import mmap
import os
import select
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from guarding import ANYONE, READER, guarded, revert

from sssf.core.engine.live.scan_scheduler import ScanScheduler
from sssf.core.store.tree.file_events import FileEvents
from support import wait_for


@contextmanager
def mapped(place):
    """Only the first write to a page moves the file's times."""
    with place.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = memory[0]
        time.sleep(0.1)
        yield memory


def test_a_protected_file_is_read_for_the_verdict_whatever_its_stat(repo):
    with mapped(repo.root / "exam/grade.py") as memory, guarded(repo, replace(ANYONE, protected=("exam/",))) as guard:
        memory[7:12] = b"True "
        guard.rescan()
        assert [change.path for change in guard.breaches] == ["exam/grade.py"]


@pytest.mark.parametrize("path", ["draft", "data/rows"])
def test_a_mapped_file_is_held_as_it_is_now_and_not_as_the_last_run_saw_it(repo, monkeypatch, path):
    if path == "draft":
        # Uncommitted work is read again even if whoever mapped it was out of sight.
        monkeypatch.setattr("sssf.core.base.system.open_files.writers_below", lambda root: {})
    repo.sh("echo data/ >> .git/info/exclude")
    repo.write(path, "old work\n")
    with mapped(repo.root / path) as memory, guarded(repo):
        memory[:3] = b"new"
    with guarded(repo) as guard:
        repo.sh(f"rm {path}")
        guard.rescan()
        revert(guard, lambda change: change.lost)
    assert repo.read(path) == "new work\n"


@contextmanager
def shallow_stack():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 120)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.parametrize("top", ["deep", "data"])
@pytest.mark.parametrize("does", ["rm -r $TOP", "rm -r $TOP; echo x > $TOP", "rm lib/tax.py; mv $TOP/b lib/tax.py"])
def test_depth_costs_no_recursion(repo, top, does):
    bottom = top + "/b" * 140
    repo.sh(f"echo data/ >> .git/info/exclude; mkdir -p {bottom}; echo mine > {bottom}/a")
    before = repo.files()
    with guarded(repo, READER):
        pass
    with shallow_stack(), guarded(repo, READER) as guard:
        repo.sh(f"TOP={top}; {does}")
        guard.refresh()
        guard.rescan()
        assert revert(guard, lambda change: change.breach or change.lost)[1] == {}
        assert len(list(guard.snapshot.manifest.below(top))) == 142
    assert repo.files() == before


def test_a_removed_work_tree_is_reported_as_restored(repo):
    before = repo.everything()
    with guarded(repo, READER) as guard:
        repo.sh('rm -rf "$PWD"')
        guard.rescan()
        assert revert(guard)[1] == {} and guard.open == {}
    assert repo.everything() == before


@pytest.mark.skipif(sys.platform != "linux", reason="inotify")
def test_when_watches_run_out_polling_begins_at_once(repo, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with guarded(repo, READER) as guard:
        scheduler = ScanScheduler(guard)
        monkeypatch.setattr("inotify_simple.INotify.add_watch", refuse)
        repo.sh("mkdir new")
        for _ in range(2):
            scheduler.look(hinted=True, until=lambda: False)
        repo.sh("touch new/a")
        assert scheduler.descriptor is None and scheduler.due < time.monotonic() + 1
        guard.refresh()
        assert [change.path for change in guard.breaches] == ["new/a"]


@pytest.mark.parametrize("then", ["refresh", "rescan"])
def test_what_a_look_that_was_cut_short_has_left_is_judged_by_the_next(repo, then):
    with guarded(repo, READER) as guard:
        for script, breaches in (("mkdir new; cd new; touch $(seq 500)", 500), ("rm -r new", 0)):
            repo.sh(script)
            guard.refresh(everywhere=True, until=lambda: True)
            assert 0 < len(guard.breaches) < 500 and guard.has_work_left
            getattr(guard, then)()
            assert len(guard.breaches) == breaches and not guard.has_work_left


def test_without_inotify_hints_come_from_watchfiles_and_nothing_relies_on_them(repo, monkeypatch):
    monkeypatch.setenv("SSSF_WATCHFILES", "1")
    with guarded(repo, READER) as guard:
        watcher = guard.snapshotter.watcher
        wait_for(lambda: watcher.descriptor)
        repo.sh("echo x > lib/tax.py; mv notes moved; git branch new")

        def seen_by_hints():
            assert select.select([watcher.descriptor], [], [], 60)[0]
            guard.refresh(everywhere=False)
            return set(guard.open) == {"lib/tax.py", "notes/todo.md", "moved/todo.md", ".git/refs/heads/new"}

        wait_for(seen_by_hints)
        monkeypatch.setattr(FileEvents, "take", lambda events: set())
        repo.sh("touch unheard")
        guard.refresh()
        assert "unheard" in guard.open
        repo.sh("echo mine > later")
        assert guard.snapshotter.take(READER).manifest.entry("later")


@pytest.mark.skipif(sys.platform != "linux", reason="inotify")
def test_more_writes_than_the_event_queue_holds(repo):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with guarded(repo, READER) as guard:
        # The kernel merges an event with the one before it only if the two are the same.
        for number in range(room):
            os.utime(repo.root / "lib" / ("tax.py" if number % 2 else "cart.py"))
        repo.write("notes/unheard", "x")
        guard.refresh()
        assert [change.path for change in guard.breaches] == ["notes/unheard"]
