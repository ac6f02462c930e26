"""The restorer, called directly."""

import os
import stat
import subprocess
from contextlib import closing

import pytest

from sssf.core.base.errors import StoreError
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.store.tree import inventory
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.store import Store

pytestmark = pytest.mark.quick


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "store")) as store:
        yield store


@pytest.fixture
def root(tmp_path):
    (tmp_path / "tree/lib").mkdir(parents=True)
    (tmp_path / "tree/lib/a").write_text("agent\n")
    return tmp_path / "tree"


@pytest.fixture
def restorer(root, store):
    return Restorer(str(root), store, "sha1")


def want(store, path, data, mode=0o640):
    return Delta(Kind.FILE, path, None, Entry(stat.S_IFREG | mode, store.put_bytes(data, "sha1"), len(data)))


def planned(restorer, *wants):
    steps, failures = restorer.plan(wants)
    assert failures == {}
    return steps


def test_a_plan_saves_what_it_will_overwrite_and_changes_nothing(root, store, restorer):
    [step] = planned(restorer, want(store, "lib/a", b"mine\n"))
    assert store.read(step.old.oid) == (root / "lib/a").read_bytes() == b"agent\n"
    assert restorer.perform([step]) == {}
    assert (root / "lib/a").read_bytes() == b"mine\n" and (root / "lib/a").stat().st_mode & 0o777 == 0o640
    assert restorer.perform([step]) == {} and os.listdir(root / "lib") == ["a"]


@pytest.mark.parametrize("goal", [b"mine\n", None], ids=["overwrite", "remove"])
def test_a_file_that_changed_after_it_was_saved_is_left_alone(root, store, restorer, goal):
    steps = planned(restorer, want(store, "lib/a", goal) if goal else Delta(Kind.FILE, "lib/a", None, None))
    (root / "lib/a").write_text("typed just now\n")
    assert "changed again" in restorer.perform(steps)["file:lib/a"]
    assert (root / "lib/a").read_text() == "typed just now\n" and os.listdir(root / "lib") == ["a"]


def test_a_file_that_appeared_after_the_plan_is_left_alone(root, store, restorer):
    steps = planned(restorer, want(store, "lib/b", b"mine\n"))
    (root / "lib/b").write_text("typed just now\n")
    assert "changed again" in restorer.perform(steps)["file:lib/b"]
    assert (root / "lib/b").read_text() == "typed just now\n"


@pytest.mark.parametrize("harm", [lambda place: open(place, "w").close(), lambda place: os.chmod(place, 0o777)])
def test_nothing_counts_as_restored_until_it_is_read_back(store, restorer, monkeypatch, harm):
    steps = planned(restorer, want(store, "lib/a", b"mine\n"))
    rename = os.replace

    def rename_and_harm(source, target):
        rename(source, target)
        harm(target)

    monkeypatch.setattr(os, "replace", rename_and_harm)
    assert "did not read back" in restorer.perform(steps)["file:lib/a"]


def test_a_damaged_copy_is_never_written(root, store, restorer):
    goal = want(store, "lib/a", b"mine\n")
    (store.blobs / goal.new.oid).write_bytes(b"junk\n")
    assert restorer.plan([goal]) == ([], {"file:lib/a": "its saved copy is damaged"})


@pytest.mark.parametrize("link", ["lib/a", "lib"])
@pytest.mark.parametrize("when", ["before the plan", "after the plan"])
def test_no_write_follows_a_link(root, store, restorer, tmp_path, link, when):
    outside = tmp_path / "outside"
    (outside / "lib").mkdir(parents=True)
    (outside / "lib/a").write_text("agent\n")
    untouched = (outside / "lib/a").stat()
    goal = want(store, "lib/a", b"mine\n")
    steps = planned(restorer, goal)
    subprocess.run(["rm", "-r", root / link], check=True)
    (root / link).symlink_to(outside / link)
    if when == "before the plan":
        assert restorer.perform(planned(restorer, goal)) == {}
        assert (root / "lib/a").read_text() == "mine\n" and not (root / link).is_symlink()
    else:
        assert "file:lib/a" in restorer.perform(steps)
    assert os.listdir(outside / "lib") == ["a"] and (outside / "lib/a").read_text() == "agent\n"
    assert (outside / "lib/a").stat().st_ctime_ns == untouched.st_ctime_ns


def test_a_work_tree_that_became_a_link_is_not_followed(root, store, restorer, tmp_path):
    root.rename(tmp_path / "away")
    root.symlink_to(tmp_path / "away")
    folder = Delta(Kind.FILE, "", None, Entry(stat.S_IFDIR | 0o700))
    failures = restorer.perform(planned(restorer, folder, want(store, "new", b"mine\n")))
    assert "symlink" in failures["file:"] and os.listdir(tmp_path / "away") == ["lib"]


def test_the_store_writes_through_no_link(store, tmp_path):
    victim = tmp_path / "victim"
    victim.write_bytes(b"mine\n")
    oid = store.put_bytes(b"mine\n", "sha1")
    (store.blobs / oid).unlink()
    for name in ("inventory.json", f"blobs/{oid}"):
        (store.folder / name).symlink_to(victim)
    inventory.note(store, 1)
    store.put_bytes(b"mine\n", "sha1")
    assert victim.read_bytes() == b"mine\n" and not (store.blobs / oid).is_symlink()
    store.scratch.rmdir()
    store.scratch.symlink_to(tmp_path)
    with pytest.raises(StoreError, match="symlink"):
        Store(store.folder)
