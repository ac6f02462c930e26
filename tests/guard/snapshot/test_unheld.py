"""What is past a limit is named, and all the rest is held."""

import os

from guarding import ANYONE, IGNORING, READER, guarded, lost, revert

from sssf.core.config.model import SnapshotSettings
from sssf.core.guard.snapshot import scope
from sssf.core.guard.snapshot.unheld import unheld_below, will_not_hold


def test_past_the_budget_the_smallest_are_held_and_the_rest_are_named_and_noticed(repo):
    repo.sh(
        f"{IGNORING}mkdir data node_modules; cd data; for n in 1 3 2; do head -c ${{n}}00000 /dev/urandom > $n; done"
    )
    said = "data/3 (300 kB, past snapshot.max_ignored_mb, 0.4)"
    limits = SnapshotSettings(max_ignored_mb=0.4)
    assert will_not_hold(repo.root, ANYONE, limits) == [said, "node_modules/ (rebuildable by a tool)"]
    with guarded(repo, max_ignored_mb=0.4) as guard:
        assert guard.snapshotter.not_held(guard.snapshot) == [said]
        assert unheld_below(guard.snapshot, ".") == ["data/3", "node_modules/"]
        assert unheld_below(guard.snapshot, "node_modules/p/i.js") == ["node_modules/"]
        repo.sh("rm -r data")
        guard.rescan()
        assert guard.open["data"].unheld == ("data/3",)
        assert list(revert(guard, lambda change: change.lost)[1]) == ["data", "data/3"]
        assert sorted(os.listdir(repo.root / "data")) == ["1", "2"] and lost(guard) == ["data/3"]


def test_a_file_that_was_past_the_budget_is_held_once_it_is_no_longer_ignored(repo):
    repo.sh("mkdir out; echo only > out/a; sleep 0.1")
    with guarded(repo, max_ignored_mb=0):
        repo.sh("sed -i /out/d .gitignore")
    with guarded(repo, READER, max_ignored_mb=0) as guard:
        repo.sh("rm out/a")
        guard.rescan()
        assert revert(guard)[1] == {} and repo.read("out/a") == "only\n"


def test_a_folder_with_too_many_files_is_named_and_its_removal_is_a_loss(repo, monkeypatch):
    monkeypatch.setattr(scope, "MOST_DATA_FILES", 3)
    repo.sh(f"{IGNORING}mkdir data build; touch data/{{a,b,c,d}} build/{{a,b,c,d}}")
    with guarded(repo) as guard:
        [named] = guard.snapshotter.not_held(guard.snapshot)
        assert named.startswith("data/ (more than")
        repo.sh("rm -r data build")
        guard.rescan()
        assert lost(guard) == ["data"] and guard.open["data"].unheld == ("data",)
        assert "too many files" in guard.open["build"].note


def test_a_patched_dependency_gets_one_dim_line_and_a_cache_in_it_none(repo):
    repo.sh(f"{IGNORING}mkdir -p node_modules/p/lib; echo x > node_modules/p/lib/i.js")
    with guarded(repo, READER) as guard:
        repo.sh("sleep 0.05; mkdir node_modules/p/__pycache__; touch node_modules/p/__pycache__/a")
        guard.rescan()
        assert guard.open == {}
        repo.sh("echo y > node_modules/p/lib/i.js")
        guard.rescan()
        [change] = guard.changes
        assert change.path == "node_modules" and change.is_incidental and "node_modules/p/lib/i.js" in change.note


def test_likely_output_is_held_after_the_user_s_data_and_no_run_warns_of_it(repo):
    repo.sh(f"{IGNORING}mkdir data logs; head -c 300000 /dev/urandom > data/big; echo small > logs/a")
    repo.sh("head -c 200000 /dev/urandom > logs/big")
    with guarded(repo, max_ignored_mb=0.4) as guard:
        assert unheld_below(guard.snapshot, ".") == ["logs/big"] and guard.snapshotter.not_held(guard.snapshot) == []
    assert will_not_hold(repo.root, ANYONE, SnapshotSettings(max_ignored_mb=0.4))[0].startswith("logs/big (200 kB")
