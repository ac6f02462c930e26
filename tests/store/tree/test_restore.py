"""The restorer, called directly."""

import mmap
import os
import stat
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from sssf.core.base.errors import StoreError
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.system.git.isolated import locate
from sssf.core.store.tree import inventory
from sssf.core.store.tree.hashing import hash_bytes
from sssf.core.store.tree.restore import Restorer
from sssf.core.store.tree.store import Store
from support import files_of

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


def folder(path, mode=0o755, oid=""):
    return Delta(Kind.FILE, path, None, Entry(stat.S_IFDIR | mode, oid))


def removal(path):
    return Delta(Kind.FILE, path, None, None)


def test_folders_links_and_pipes_are_made_with_their_modes_and_can_be_taken_back(root, store, restorer):
    before = files_of(root)
    link = Delta(Kind.FILE, "link", None, store.hold_bytes(b"lib", stat.S_IFLNK | 0o777, "sha1"))
    pipe = Delta(Kind.FILE, "pipe", None, Entry(stat.S_IFIFO | 0o600))
    steps = planned(restorer, want(store, "new/deep/er/b", b"mine\n"), folder("new", 0o550), link, pipe)
    assert restorer.perform(steps) == {}
    made = {path: found for path, found in files_of(root).items() if path not in before}
    assert made == {
        "new": ("0o40550", None),
        "new/deep": ("0o40755", None),
        "new/deep/er": ("0o40755", None),
        "new/deep/er/b": ("0o100640", b"mine\n"),
        "link": ("0o120777", "lib"),
        "pipe": ("0o10600", None),
    }
    assert restorer.perform(planned(restorer, *(step.inverse() for step in steps))) == {} and files_of(root) == before


def test_a_file_replaces_a_folder_and_the_reverse_with_all_that_was_there_saved(root, store, restorer):
    (root / "lib/deep").mkdir()
    (root / "lib/deep/b").write_text("more\n")
    before = files_of(root)
    steps = planned(restorer, want(store, "lib", b"mine\n"))
    assert restorer.perform(steps) == {} and (root / "lib").read_text() == "mine\n"
    assert restorer.perform(planned(restorer, *(step.inverse() for step in steps))) == {} and files_of(root) == before


def test_what_is_already_as_wanted_needs_no_step(root, store, restorer):
    mode = (root / "lib/a").stat().st_mode
    assert planned(restorer, want(store, "lib/a", b"agent\n", mode), removal("nothing/here")) == []


def test_a_folder_that_holds_other_files_is_left(root, restorer):
    assert "holds other files" in restorer.perform(planned(restorer, removal("lib")))["file:lib"]
    assert restorer.perform(planned(restorer, removal("lib"), *restorer.removal_of("lib"))) == {}
    assert os.listdir(root) == []


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        (Entry(stat.S_IFDIR | 0o755, "12:34"), "not in the snapshot"),
        (Entry(stat.S_IFSOCK | 0o755), "socket or device"),
        (Entry(stat.S_IFREG | 0o644, size=9), "not held"),
    ],
)
def test_nothing_is_removed_for_what_cannot_be_made_again(restorer, goal, words):
    steps, failures = restorer.plan([Delta(Kind.FILE, "lib/a", None, goal)])
    assert steps == [] and words in failures["file:lib/a"]


def test_a_folder_that_was_not_entered_still_gets_its_mode_back(root, restorer):
    assert restorer.perform(planned(restorer, folder("lib", 0o700, "12:34"))) == {}
    assert files_of(root)["lib"][0] == "0o40700" and (root / "lib/a").exists()


@pytest.mark.parametrize("in_the_way", ["nothing", "an empty folder", "a file", "a full folder"])
def test_a_move_back_overwrites_nothing(root, restorer, in_the_way):
    home = root / "was/here"
    if in_the_way != "nothing":
        home.mkdir(parents=True)
    if in_the_way == "a file":
        home.rmdir()
        home.write_text("new\n")
    elif in_the_way == "a full folder":
        (home / "other").write_text("new\n")
    steps = planned(restorer, Delta(Kind.MOVE, "was/here", "lib", "was/here"))
    failures = restorer.perform(steps)
    if in_the_way in ("a file", "a full folder"):
        assert "exists again" in failures["move:was/here"] and (root / "lib/a").exists()
    else:
        assert failures == {} and (home / "a").exists() and restorer.perform(steps) == {}


def test_what_is_to_be_moved_out_of_a_folder_is_not_removed_with_it(root, store, restorer):
    inode = (root / "lib/a").stat().st_ino
    steps = planned(restorer, want(store, "lib", b"mine\n"), Delta(Kind.MOVE, "home", "lib/a", "home"))
    assert restorer.perform(steps) == {} and (root / "home").stat().st_ino == inode


def test_refs_and_index_records_are_saved_written_and_taken_back(root, restorer):
    def git(script):
        return subprocess.check_output(["sh", "-ec", script], cwd=root, text=True)

    git("git init -qb main; git add -A; git -c user.name=Op -c user.email=op@example.com commit -qm a; git branch x/y")
    look = "git for-each-ref; git ls-files -s"
    before = git(look)
    repo = locate(str(root))
    [record] = restorer.current([Delta(Kind.INDEX, "lib/a", None, None, repo)])
    commit = git("git rev-parse HEAD").strip()
    # Each new name clashes with one that is there: x with x/y, and lib with lib/a.
    steps = planned(
        restorer,
        Delta(Kind.REF, ".git/refs/heads/x", None, commit, repo),
        Delta(Kind.REF, ".git/refs/heads/x/y", None, None, repo),
        Delta(Kind.INDEX, "lib", None, record, repo),
    )
    assert (
        restorer.perform(steps) == {}
        and git("git branch --format='%(refname:short)'; git ls-files") == "main\nx\nlib\n"
    )
    assert restorer.perform(planned(restorer, *(step.inverse() for step in steps))) == {} and git(look) == before


def test_what_a_plan_saved_is_synced_before_it_returns(store, restorer, monkeypatch):
    hold, happened = store.hold, []
    monkeypatch.setattr(store, "hold", lambda *arguments: happened.append("hold") or hold(*arguments))
    monkeypatch.setattr(store, "sync", lambda: happened.append("sync"))
    planned(restorer, want(store, "lib/a", b"mine\n"))
    assert happened == ["hold", "sync"]


def test_a_file_that_was_only_touched_after_the_plan_is_still_replaced(root, store, restorer):
    steps = planned(restorer, want(store, "lib/a", b"mine\n"))
    os.utime(root / "lib/a", (1, 1))
    assert restorer.perform(steps) == {} and (root / "lib/a").read_text() == "mine\n"


def test_a_step_is_finished_over_the_temporary_file_that_a_crash_left(root, store, restorer, monkeypatch):
    steps = planned(restorer, want(store, "lib/a", b"mine\n"))
    temporary = []
    with monkeypatch.context() as patched:
        patched.setattr(os, "replace", lambda source, target: temporary.append(Path(source)))
        restorer.perform(steps)
    temporary[0].write_text("half")
    assert restorer.perform(steps) == {} and os.listdir(root / "lib") == ["a"]


def test_a_file_that_is_left_in_a_folder_s_place_keeps_its_mode(root, restorer):
    steps = planned(restorer, Delta(Kind.FILE, "new", None, Entry(stat.S_IFDIR | 0o711)))
    (root / "new").touch(0o600)
    assert list(restorer.perform(steps)) == ["file:new"] and (root / "new").stat().st_mode & 0o777 == 0o600


def test_a_staged_file_is_saved_before_a_folder_of_its_name_is_staged(root, restorer):
    subprocess.run("git init -q; git add lib/a", shell=True, cwd=root, check=True)
    staged = Delta(Kind.INDEX, "lib/a", None, None, locate(str(root)))
    [record] = restorer.current([staged])
    steps = planned(restorer, staged._replace(path="lib/a/inner", after=record))
    assert {step.path: step.before for step in steps} == {"lib/a": record, "lib/a/inner": None}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_what_root_makes_belongs_to_the_folder_s_owner(root, store, restorer):
    os.chown(root / "lib", 1234, 1234)
    link = Delta(Kind.FILE, "lib/link", None, store.hold_bytes(b"a", stat.S_IFLNK | 0o777, "sha1"))
    pipe = Delta(Kind.FILE, "lib/pipe", None, Entry(stat.S_IFIFO | 0o644))
    assert restorer.perform(planned(restorer, want(store, "lib/new/b", b"mine\n"), link, pipe)) == {}
    assert {(root / "lib" / name).lstat().st_uid for name in ("new", "new/b", "link", "pipe")} == {1234}


def removal_of(root, path):
    status = (root / path).lstat()
    return Delta(Kind.FILE, path, Entry.of(status, hash_bytes((root / path).read_bytes(), "sha1")), None)


@pytest.mark.skipif(sys.platform != "linux", reason="leases")
def test_a_removed_file_is_moved_into_the_store_and_an_undo_brings_it_back(root, store, restorer):
    before, removal = files_of(root), removal_of(root, "lib/a")
    steps = planned(restorer, removal)
    assert files_of(root) == before and not store.has_copy(removal.old.oid)
    assert restorer.perform(steps) == restorer.perform(steps) == {} and os.listdir(root / "lib") == []
    assert (store.blobs / removal.old.oid).stat().st_ino == removal.old.inode
    assert restorer.perform(planned(restorer, steps[0].inverse())) == {} and files_of(root) == before


@pytest.mark.parametrize("way", ["descriptor", "mapping", "link"])
def test_a_removed_file_that_can_still_be_written_is_copied(root, store, restorer, way):
    with (root / "lib/a").open("r+b", buffering=0) as file, ExitStack() as stack:
        writer = stack.enter_context(mmap.mmap(file.fileno(), 0)) if way == "mapping" else file
        if way == "link":
            os.link(root / "lib/a", root / "other")
            file.close()
        removal = removal_of(root, "lib/a")
        assert restorer.perform(planned(restorer, removal)) == {} and os.listdir(root / "lib") == []
        (stack.enter_context((root / "other").open("r+b")) if way == "link" else writer).write(b"later")
    assert store.read(removal.old.oid) == b"agent\n"


def test_a_file_that_changes_before_it_is_moved_is_left_alone(root, store, restorer):
    removal = removal_of(root, "lib/a")
    steps = planned(restorer, removal)
    (root / "lib/a").write_text("typed just now\n")
    assert "changed again" in restorer.perform(steps)["file:lib/a"]
    assert (root / "lib/a").read_text() == "typed just now\n" and not store.has_copy(removal.old.oid)


def test_a_file_whose_stat_hides_a_change_is_neither_moved_nor_removed(root, store, restorer):
    [step] = planned(restorer, removal_of(root, "lib/a"))
    stale = step._replace(before=step.old._replace(oid=hash_bytes(b"other\n", "sha1")))
    assert "changed again" in restorer.perform([stale])["file:lib/a"]
    assert (root / "lib/a").read_text() == "agent\n" and not store.has_copy(stale.old.oid)


def test_a_removed_file_can_be_the_source_of_another(root, restorer):
    removal = removal_of(root, "lib/a")
    assert restorer.perform(planned(restorer, removal, Delta(Kind.FILE, "b", None, removal.old))) == {}
    assert (root / "b").read_text() == "agent\n" and os.listdir(root / "lib") == []
