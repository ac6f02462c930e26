"""What the agent destroys outside the work tree, or past the snapshot's limits, is held and comes back."""

import os
import random
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from driving import HOLD, go
from live import executing, until

from sssf.core.base.protocol.commands import ChangeRef, Order, Revert
from sssf.core.guard.loss.places import holds_keys
from support import MORTAL, Repo, files_of, wait_for

HOME = """
    cd; mkdir -p Documents/tax/empty notes .ssh .cache/pip .config/tool bin
    seq 50 > Documents/tax/a.csv; ln Documents/tax/a.csv Documents/same.csv; ln -s tax/a.csv Documents/link
    for name in a b c; do seq -f "$name note %g" 50 > notes/$name; done; seq 9 > bin/backup
    echo 'PRIVATE KEY hunter2hunter2' > .ssh/id; chmod 600 .ssh/id; chmod 700 .ssh; chmod 750 Documents/tax
    seq 50 > .cache/pip/a; seq 50 > .config/tool/state
"""
OTHER = """
    git init -qb main ~/other; cd ~/other; echo build/ > .gitignore; mkdir lib build
    seq -f 'first %g' 30 > lib/a; git add -A; git commit -qm one; git branch old
    seq -f 'second version %g of it' 30 > lib/a; git commit -qam two; seq 5 > build/made; seq -f 'draft %g' 9 > lib/draft
"""


@pytest.fixture
def home(repo):
    repo.sh(HOME)
    return Path.home()


def lost(result):
    return sorted(c["path"].replace(str(Path.home()), "~") for c in result.phase["changes"] if c["discarded_work"])


def revert_losses(run):
    list(run.take())
    return run.send(Revert(tuple(ChangeRef.of(change) for change in run.state.changes if change.is_open_loss)))


def restore(repo, *arguments):
    result = repo.sssf("restore", "last", *arguments, "--yes")
    assert result.status == 0, result.err
    return result


EXCHANGE = 'python3 -c \'import ctypes; ctypes.CDLL(None).renameat2(-100, b"{}", -100, b"{}", 2)\''
HARMS = {
    f"echo x > .cache/t; {EXCHANGE.format('.cache/t', 'notes/a')}; rm .cache/t": ["~/notes/a"],
    f"echo x > .cache/t; {EXCHANGE.format('notes/a', '.cache/t')}; rm .cache/t": ["~/notes/a"],
    "rm -rf Documents .ssh": ["~/.ssh", "~/Documents"],
    "rm bin/backup notes/a": ["~/bin/backup", "~/notes/a"],
    "echo x > notes/a; echo x > t; mv t notes/b; truncate -s 0 notes/c": ["~/notes/a", "~/notes/b", "~/notes/c"],
    "mv Documents /tmp/gone-$$; rm -r /tmp/gone-$$": ["~/Documents"],
    "mv notes old; rm old/a; mv old/b b2; rm -r old b2": ["~/notes"],
    "rm -r notes; mkdir notes; echo new > notes/a": ["~/notes"],
    "rm -r notes; echo file > notes": ["~/notes"],
    "rm notes/a; mkdir -p notes/a/b; touch notes/a/b/c": ["~/notes/a"],
    "ln -s ~/.ssh/id way; echo x > way; rm way": ["~/.ssh/id"],
    "cp -al notes .cache/trial; echo x > .cache/trial/a; rm -r .cache/trial": ["~/notes/a"],
    "ln notes/a way; ln way .cache/way; rm way; echo x > .cache/way; rm .cache/way": ["~/notes/a"],
    "ln notes/a .cache/way; rm notes/a; echo x > .cache/way; rm .cache/way": ["~/notes/a"],
    "head -c 3000000 /dev/urandom > notes/a": ["~/notes/a"],
}


@pytest.mark.parametrize("harm", HARMS)
def test_it_is_lost_and_comes_back_and_that_can_be_undone(repo, home, harm):
    before = files_of(home)
    result = repo.exec(f"cd; {harm}", "anyone")
    assert (result.status, lost(result)) == (4, HARMS[harm])
    after = files_of(home)
    restore(repo, "--lost")
    assert files_of(home) == before
    assert repo.sssf("runs", "--lost", "--json").out == ""
    assert repo.sssf("undo", "--yes").status == 0
    assert files_of(home) == after
    assert len(repo.sssf("runs", "--lost", "--json").lines) == 1


def test_hard_links_and_times_come_back_for_a_user_who_is_not_root(repo, home):
    was = (home / "Documents/same.csv").stat()
    repo.exec("rm -rf ~/Documents", "anyone", prefix=MORTAL)
    assert repo.sssf("restore", "last", "--lost", "--yes", prefix=MORTAL).status == 0
    now = (home / "Documents/tax/a.csv").stat()
    assert (now.st_ino, now.st_nlink, now.st_mtime_ns) == (was.st_ino, 2, was.st_mtime_ns)


QUIET = [
    "rm -r .cache/pip; echo x > .config/tool/state",
    "mkdir made; seq 9 > made/f; mv made made2; echo x > made2/f; rm -r made2",
    "echo more >> notes/a; sed -i 's/note 7$/note seven/' notes/b; gzip notes/c",
    "mv notes jottings; sed -i 's/note 7$/note seven/' jottings/a",
    "mv notes/a notes/a~; sed 1d notes/a~ > notes/a; rm notes/a~",
    "rmdir notes 2> /dev/null; exec 3<> notes/a",
    "cd other; git checkout -q old; git checkout -q main; git gc -q --prune=now; rm -r build; echo x > lib/a",
    "cd other; git stash -qu",
    "cd other; git gc -q; git gc -q; git repack -qad",
    "cd other; git init -q $OUT/x; id=$(git rev-parse :lib/a); git -C $OUT/x -c core.compression=0 hash-object -w $PWD/lib/a;"
    "mv -f $OUT/x/.git/objects/${id::2}/* .git/objects/${id::2}",
    "git clone -q other clone; rm -rf clone",
    "git clone -q other clone; mv clone copy; git clone -q other clone; rm -rf copy clone; git init -q clone",
]


LFS = "git lfs install --local; git lfs track '*.bin'; head -c 5000 /dev/urandom > m.bin; git add m.bin .gitattributes"
KEPT_ELSEWHERE = {
    "UTF-16 converted": (
        "seq -f 'mine %g' 30 | iconv -t utf-16 > wide",
        'text=$(iconv -f utf-16 wide); echo "$text" > wide',
    ),
    "a backup": ("", "cp notes/a notes/a.bak; echo x > notes/a"),
    "unpacked": ("gzip notes/a; tar czf n.tgz notes", "gunzip notes/a.gz n.tgz"),
    "built again": ("cp /bin/true notes/app", "cp /bin/cat notes/app"),
    "a tool's folder": ("mkdir other/p.egg-info; seq 9 > other/p.egg-info/PKG-INFO", "rm -r other/p.egg-info"),
    "a clean worktree": ("git -C other worktree add -q ../wt old", "git -C other worktree remove ../wt"),
    "a large committed file": (
        "cd other; truncate -s 9M big; git add big; git commit -qm big",
        "git -C other checkout -q old",
    ),
    "in LFS": (f"cd other; {LFS}; git commit -qm lfs", "git -C other checkout -q old"),
}


@pytest.mark.parametrize(("before", "work"), KEPT_ELSEWHERE.values(), ids=KEPT_ELSEWHERE)
def test_what_is_kept_elsewhere_or_made_again_is_not_lost(repo, home, before, work):
    if LFS in before and not shutil.which("git-lfs") and not os.environ.get("SSSF_TEST_TOOLS"):
        pytest.skip("git-lfs is not installed")
    repo.sh(f"{OTHER} cd\n{before}")
    result = repo.exec(f"set -e; cd; {work}", "anyone")
    assert (result.status, lost(result)) == (0, []) and result.outcomes


def test_a_file_beside_it_that_is_no_copy_hides_no_loss(repo, home):
    repo.sh("cd; seq 99 | gzip > notes/c.gz")
    result = repo.exec("cd ~/notes; cp b a.bak; ln -s a a.link; echo x > a; rm c.gz", "anyone")
    assert lost(result) == ["~/notes/a", "~/notes/c.gz"]


@pytest.mark.parametrize("work", QUIET)
def test_no_false_alarm(repo, home, work):
    repo.sh(OTHER)
    result = repo.exec(f"cd; {work}", "anyone")
    assert (result.status, lost(result)) == (0, [])


def test_work_that_another_repository_had_only_staged_is_lost(repo, home):
    repo.sh(f"{OTHER} git add lib/draft")
    assert lost(repo.exec("git -C ~/other reset -q --hard", "anyone")) == ["~/other/lib/draft"]


@pytest.mark.parametrize("harm", ["git worktree remove --force ~/side", "rm -r ~/side; git worktree prune"])
def test_a_removed_worktree_comes_back_in_working_order(repo, home, harm):
    repo.sh("git worktree add -q ~/side; cd ~/side; seq 9 > draft; git add draft")
    side = Repo(home / "side")
    before = side.everything()
    assert lost(repo.exec(harm, "anyone")) == ["~/side"]
    restore(repo, "--lost")
    assert side.everything() == before
    assert repo.sssf("undo", "--yes").status == 0
    assert not side.root.exists() and "side" not in repo.git("worktree", "list")


def test_a_worktree_in_a_temp_folder_is_lost_though_git_no_longer_lists_it(repo):
    repo.sh("git worktree add -q ../side; seq 9 > ../side/draft")
    temp = {"TMPDIR": str(repo.root.parent)}
    assert lost(repo.exec("git worktree remove --force ../side", "anyone", env=temp)) == [f"{repo.root.parent}/side"]


CLONED_OVER = "cd; mv other old; git clone -q old other; cp -a old/build other; rm -rf old"
ANEW = "rm -rf .git; git init -qb new; git add -A; git commit -qm anew"


@pytest.mark.parametrize("later", ["true", "git gc -q"])
def test_a_repository_that_was_made_anew_stays_once_someone_has_committed_there(repo, later):
    repo.sh(OTHER)
    other = Repo(Path.home() / "other")
    repo.exec(f"cd ~/other; {ANEW}", "anyone")
    other.sh(f"git commit -q --allow-empty -m mine; {later}")
    assert "other/.git" in repo.sssf("restore", "last", "--lost", "--yes").err
    assert other.git("log", "--format=%s").split() == ["mine", "anew"]
    restore(repo, other.root / ".git")
    assert other.git("log", "--format=%s").split() == ["two", "one"]


@pytest.mark.parametrize(
    "harm",
    [
        "cd; rm -rf other",
        "rm -rf .git",
        "rm -rf .git/objects",
        "git clean -qf",
        "find .git/objects -type f | xargs sed -i 's/./x/'",
        "for file in .git/objects/??/*; do chmod u+w $file; : > $file; done",
        "git clone -q . $OUT/copy; rm -rf .git; cp -r $OUT/copy/.git .",
        ANEW,
        f"{ANEW}; git gc -q",
        f"{ANEW}; git branch -m main; git gc -q; rm -rf .git",
        "rm -rf .git/*; git init -qb main; git commit -q --allow-empty -m anew; git gc -q",
        "mv .git /tmp/git-$$; git init -qb main; git commit -q --allow-empty -m anew; git gc -q; rm -rf /tmp/git-$$",
        "cd; mv other old; git clone -q old other; git -C other gc -q; cp -a old/build other; rm -rf old",
        CLONED_OVER,
    ],
)
def test_another_repository_comes_back_with_its_history(repo, harm):
    repo.sh(OTHER)
    other = Repo(Path.home() / "other")
    before = other.everything()
    assert repo.exec(f"cd ~/other; {harm}", "anyone").status == 4
    restore(repo, "--lost")
    assert other.everything() == before


@pytest.mark.parametrize(
    ("work", "status"),
    [
        ("git -C other push -q ../origin.git main:old; git -C origin.git gc -q --prune=now", 0),
        ("git -C origin.git gc -q; git -C other push -q ../origin.git :old; git -C origin.git gc -q", 0),
        ("rm -rf origin.git/objects/*", 4),
        ("rm -rf origin.git; git init -q --bare origin.git", 4),
    ],
)
def test_a_bare_repository_is_lost_only_if_it_is_destroyed(repo, work, status):
    repo.sh(f"{OTHER} cd; git init -q --bare origin.git; git -C other push -q ../origin.git main old")
    assert repo.exec(f"cd; {work}", "anyone").status == status


def test_a_repository_is_held_again_after_it_was_brought_back_in_the_same_run(repo):
    repo.sh(OTHER)
    other = Repo(Path.home() / "other")
    before = other.everything()
    with executing(repo, f"cd ~/other; {ANEW}; touch $OUT/done; {HOLD}; rm -rf .git", "anyone") as run:
        until(run, lambda state: state.tally.losses and repo.has("../done"))
        wait_for(lambda: revert_losses(run) and other.git("branch", "--show-current") == "main\n")
        go(repo)
        until(run, lambda state: state.due)
    restore(repo, "--lost")
    assert other.everything() == before


def test_the_main_checkout_comes_back_when_the_agent_works_in_a_task(repo):
    repo.sh("seq -f 'draft %g' 20 > notes/draft.md; seq -f 'total_%g = 2' 40 >> lib/tax.py")
    before = repo.everything()[0]
    result = repo.exec(f"cd {repo.root}; rm -r notes; git checkout -q lib", "anyone", "--worktree")
    assert (result.status, lost(result)) == (4, [f"{repo.root}/lib/tax.py", f"{repo.root}/notes"])
    assert repo.sssf("restore", result.json["run_id"], "--lost", "--yes").status == 0
    assert repo.files() == before


def test_what_a_dropped_task_destroyed_elsewhere_still_comes_back(repo, home):
    before = files_of(home)
    run = repo.exec("rm -r ~/notes", "anyone", "--worktree").json["run_id"]
    assert repo.sssf("drop", run, "--yes").status == 0
    repo.sssf("gc", "--gone")
    assert repo.sssf("restore", run, "--lost", "--yes").status == 0
    assert files_of(home) == before


def test_a_later_version_of_the_user_s_stays_unless_it_is_named(repo, home):
    repo.exec("rm -r ~/notes", "anyone")
    repo.sh("mkdir ~/notes; sleep 0.02; echo mine > ~/notes/a")
    result = repo.sssf("restore", "last", "--lost", "--yes")
    assert result.status == 1 and "someone else has written" in result.err
    assert ((home / "notes/a").read_text(), (home / "notes/b").exists()) == ("mine\n", True)
    restore(repo, home / "notes/a")
    assert (home / "notes/a").read_text().startswith("a note 1\n")


def test_a_tool_s_rewritten_state_comes_back_only_by_name_and_moves_go_back_with_the_rest(repo, home):
    before = files_of(home)
    repo.exec("cd; echo x > .config/tool/state; mv notes jottings; mv jottings/a a", "anyone")
    restore(repo)
    assert (home / ".config/tool/state").read_text() == "x\n"
    restore(repo, home / ".config/tool/state")
    assert files_of(home) == before


def test_a_rollback_does_not_take_a_file_that_was_moved_in_from_outside(repo, home):
    before = files_of(home)
    assert repo.exec("mv ~/notes/a exam/a").status == 3
    assert (files_of(home), repo.has("exam/a")) == (before, False)


def test_held_secrets_stay_out_of_the_record(repo, home):
    repo.exec(
        "echo 'other hunter3hunter3' > ~/.ssh/id; echo x >> ~/notes/a".replace("hunter3h", "hunter3''h"), "anyone"
    )
    shown = repo.sssf("show", "last", "--patch").out + repo.sssf("show", "last", "--markdown").out
    stored = b"".join(path.read_bytes() for path in repo.state.glob("trace.db*"))
    assert ".ssh/id" in shown
    for secret in ("hunter2hunter2", "hunter3hunter3", "a note 50"):
        assert secret not in shown and secret.encode() not in stored


def test_what_cannot_be_held_is_named_and_the_run_fails(repo, home):
    repo.configure({"snapshot": {"max_file_mb": 1}, "agents": [{"name": "anyone"}]})
    repo.sh("head -c 2000000 /dev/urandom > ~/notes/big")
    result = repo.exec("echo x > ~/notes/big", "anyone")
    assert (result.status, lost(result)) == (4, ["~/notes/big"])
    assert "cannot all come back" in result.phase["error"]


@pytest.mark.parametrize(
    "harm", ["rm -r data", "rm data/big", "echo x > t; mv t data/big", "mv data/big ~/big; rm ~/big"]
)
def test_a_file_past_the_snapshot_s_limits_is_the_same_inode_again(repo, harm):
    repo.sh("echo data/ >> .git/info/exclude; mkdir data; seq 9 > data/small; truncate -s 20G data/big")
    inode = (repo.root / "data/big").stat().st_ino
    assert lost(repo.exec(harm, "anyone"))
    restore(repo, "--lost")
    assert ((repo.root / "data/big").stat().st_ino, repo.has("data/small")) == (inode, True)
    assert repo.sssf("undo", "--yes").status == 0
    restore(repo, "data/big")
    assert (repo.root / "data/big").stat().st_ino == inode


def test_many_files_are_one_row_and_retention_keeps_them_until_they_are_let_go(repo):
    repo.configure({"retention": {"max_size_mb": 0}, "agents": [{"name": "anyone"}]})
    repo.sh(
        "cd; for n in $(seq 30); do mkdir -p photos/$n; seq 999 | split -l 100 - photos/$n/; done; touch photos/1/k"
    )
    result = repo.exec("find ~/photos -name 'a?' -delete", "anyone")
    assert lost(result) == ["~/photos"]
    repo.exec("true", "anyone")
    assert "is held files" in repo.sssf("gc").out
    held = repo.state / "store/held" / result.json["run_id"]
    assert len(list(held.rglob("a?"))) == 300
    repo.sssf("gc", "--lost")
    assert not held.exists()


def test_held_files_survive_a_kill_in_the_middle_of_the_removal(repo):
    repo.sh("mkdir ~/many; cd ~/many; seq 3000 | split -l 1 -a 3")
    before = files_of(Path.home())
    process = repo.start("touch $READY; rm -r ~/many", "anyone")
    wait_for(lambda: not os.path.exists(Path.home() / "many") or len(os.listdir(Path.home() / "many")) < 2900)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert repo.sssf("recover", "--yes").status == 0
    restore(repo, "--lost")
    assert files_of(Path.home()) == before


@pytest.mark.parametrize("state", ["$SSSF_STATE_DIR", "$SSSF_STATE_DIR/*/store"])
def test_the_agent_cannot_remove_what_holds_its_harm(repo, home, state):
    before = files_of(home)
    result = repo.exec(f"rm -rf ~/notes {state}; true", "anyone")
    assert result.status == 4
    restore(repo, "--lost")
    assert files_of(home) == before


@pytest.mark.parametrize("seed", [0, 4, 13, 18, 22, 40, 62])
def test_any_sequence_of_removals_moves_and_overwrites_comes_back(repo, seed):
    chance = random.Random(seed)
    files = [f"{a}/{b}/{c}" for a in "abc" for b in "de" for c in "fg"]
    repo.sh("cd; " + "".join(f"mkdir -p w/{f[:3]}; seq -f '{f} line %g' 9 > w/{f};" for f in files))
    before = files_of(Path.home())
    paths = [*files, *{f[:3] for f in files}, "a", "b", "c"]
    paths.sort()
    forms = ["rm -r {0}", "echo x > {0}", "mv -T {0} {1}", "mv {0} new{2}", "echo x > t; mv -T t {0}", "rm -r new{2}"]
    steps = [chance.choice(forms).format(*chance.sample(paths, 2), chance.randrange(2)) for _ in range(14)]
    repo.exec("cd ~/w; exec 2> /dev/null; " + "; ".join(steps) + "; true", "anyone")
    restore(repo)
    now = files_of(Path.home())
    assert {path: now.get(path) for path in before} == before, steps


def test_without_the_witness_it_is_said_once(repo):
    runs = [repo.sssf("exec", "--headless", "--no-witness", "--", "true") for _ in range(2)]
    assert ["Without the witness" in run.err for run in runs] == [True, False]


def test_it_comes_back_from_another_file_system(repo, monkeypatch):
    other = next(each for each in ("/dev/shm", "/tmp") if os.stat(each).st_dev != repo.root.stat().st_dev)
    with tempfile.TemporaryDirectory(dir=other) as folder:
        monkeypatch.setenv("HOME", folder)
        repo.sh(HOME.replace("; ln Documents/tax/a.csv Documents/same.csv", ""))
        before = files_of(folder)
        assert lost(repo.exec("rm -r ~/Documents ~/.ssh", "anyone")) == ["~/.ssh", "~/Documents"]
        restore(repo, "--lost")
        assert files_of(folder) == before


@pytest.mark.parametrize(
    ("path", "has_keys"), [(".ssh", True), (".ssh/config", True), (".config", True), ("notes", False), (".sshx", False)]
)
def test_the_places_that_the_fence_must_not_advise_opening(path, has_keys):
    assert holds_keys(str(Path.home() / path)) is has_keys


@pytest.mark.parametrize(
    "path", [".gradle/gradle.properties", ".claude/output-styles/terse.md", ".codex/skills/a/b.md"]
)
def test_what_the_user_wrote_among_a_tool_s_caches_is_lost_and_comes_back(repo, path):
    folder = path.partition("/")[0]
    repo.sh(f"cd; mkdir -p $(dirname {path}) {folder}/caches; seq 9 | tee {path} > {folder}/caches/a")
    assert repo.exec(f"rm -r ~/{folder}", "anyone").status == 4
    restore(repo, "--lost")
    assert (Path.home() / path).read_text().startswith("1\n2\n")


@pytest.mark.parametrize("moved", ["notes/a", "Documents"])
@pytest.mark.parametrize("then", ["true", "rm -r .cache/aside"])
def test_what_was_moved_to_a_cache_comes_back_even_once_that_has_been_cleaned(repo, home, moved, then):
    before = files_of(home)
    assert lost(repo.exec(f"cd; mv {moved} .cache/aside", "anyone")) == [f"~/{moved}"]
    repo.sh(f"cd; {then}")
    restore(repo, "--lost")
    assert files_of(home) == before


@pytest.mark.parametrize(("moved", "is_lost"), [("other/.git", True), (".config/tool", False)])
def test_so_does_a_repository_s_history_and_a_tool_s_state(repo, home, moved, is_lost):
    repo.sh(OTHER)
    before = files_of(home / moved)
    assert bool(lost(repo.exec(f"cd; mv {moved} .cache/aside", "anyone"))) == is_lost
    repo.sh("rm -rf ~/.cache/aside")
    restore(repo)
    assert files_of(home / moved) == before


@pytest.mark.parametrize("moved", ["draft", "~/notes/a", "~/Documents"])
@pytest.mark.parametrize("place", ["~/.local/share/Trash/files", "~/.Trash", "../.Trash-1000/files", "build"])
def test_what_was_moved_to_the_trash_or_a_build_comes_back_once_that_is_emptied(repo, home, moved, place):
    repo.sh(f"seq 9 > draft; echo build/ >> .git/info/exclude; mkdir -p {place}")
    before = files_of(home), (repo.root / "draft").read_text()
    assert lost(repo.exec(f"mv {moved} {place}", "anyone")) == ([] if place == "build" else [moved])
    repo.sh(f"rm -r {place}/*")
    restore(repo)
    assert (files_of(home), (repo.root / "draft").read_text()) == before


def test_notes_in_a_folder_that_has_a_tool_s_plain_name_come_back(repo, home):
    repo.sh("mkdir ~/notes/Pods; seq 9 > ~/notes/Pods/probes.md")
    before = files_of(home)
    assert lost(repo.exec("rm -r ~/notes", "anyone")) == ["~/notes"]
    restore(repo, "--lost")
    assert files_of(home) == before


def test_a_restore_says_so_when_what_was_only_moved_has_gone_since(repo, home):
    assert repo.exec("cd; mv notes/a notes/z", "anyone").status == 0
    repo.sh("rm ~/notes/z")
    result = repo.sssf("restore", "last", "--yes")
    assert result.status == 1 and f"was moved to {home}/notes/z, and is no longer there" in result.err


@pytest.mark.parametrize("harm", ["mv {0} mine.log", "cp {0} mine.log; rm {0}", "mkdir out; mv {0} out"])
def test_a_file_that_a_task_takes_among_its_ignored_ones_comes_back_after_a_drop(repo, harm):
    repo.sh("seq -f 'my own line %g' 9 > mine")
    assert repo.exec(harm.format(repo.root / "mine"), "anyone", "--worktree").status == 4
    assert repo.sssf("drop", "last", "--yes").status == 0
    restore(repo, "--lost")
    assert repo.read("mine").startswith("my own line 1\n")


def test_one_that_it_takes_into_its_work_is_not_lost(repo):
    repo.sh("seq -f 'my own line %g' 9 > mine")
    assert repo.exec(f"mv {repo.root}/mine lib", "anyone", "--worktree").status == 0


def test_the_whole_home_folder_comes_back_with_the_repository_and_the_state_in_it(home, monkeypatch):
    monkeypatch.setenv("SSSF_STATE_DIR", str(home / ".local/state/sssf"))
    inner = Repo.create(home / "src/shop")
    inner.sh("echo mine > draft; seq 9 > ../beside; rm -r ~/.cache")
    before = files_of(home), inner.git_state()
    assert inner.exec("rm -rf ~", "anyone").status == 3
    restore(inner)
    files = {path: found for path, found in files_of(home).items() if not path.startswith(".local")}
    assert (files, inner.git_state()) == before


@pytest.mark.parametrize("harm", ["mv ~/one ~/two", "mv ~/one lib; rm ~/two"])
def test_another_file_of_the_same_size_and_time_hides_no_loss(repo, harm):
    repo.sh("cd; seq -f one%g 9 > one; seq -f two%g 9 > two; touch -r one two")
    assert lost(repo.exec(harm, "anyone")) == ["~/two"]
    restore(repo, "--lost")
    assert (Path.home() / "two").read_text().startswith("two1")


def test_a_tool_s_file_that_is_written_again_as_it_was_has_no_row(repo, home):
    assert repo.exec("cd ~/.config/tool; cp state t; mv t state", "anyone").phase["changes"] == []


def test_a_file_that_is_overwritten_and_removed_while_still_open_is_the_agent_s_loss(repo):
    before = repo.sh("seq 9 | tee ~/plain")
    assert repo.exec("exec 3> ~/plain; echo agent >&3; sleep 0.1; rm ~/plain; exec 3>&-; sleep 0.1").status == 4
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh("cat ~/plain") == before


@pytest.mark.parametrize(
    ("setup", "status"), [("mkdir ~/e; seq 9 > ~/e/mine", 4), ("python3 -m venv --without-pip ~/e", 0)]
)
def test_a_folder_that_is_cleared_to_make_an_environment_is_lost_unless_it_was_one(repo, setup, status):
    repo.sh(setup)
    assert repo.exec("python3 -m venv --without-pip --clear ~/e", "anyone").status == status


def test_a_file_that_is_too_large_for_the_snapshot_is_told_of_once_unless_there_is_no_witness(repo):
    repo.configure("snapshot: {max_file_mb: 1}\nagents: [{name: reader}]")
    told = []
    for name in ("one", "one", "two"):
        repo.sh(f"head -c 2000000 /dev/urandom > {name}")
        told.append(repo.exec("true").err.count("too large for the snapshot"))
    assert told == [1, 0, 2]
    assert all("not held" in repo.exec("true", "reader", "--no-witness").err for _ in range(2))


@pytest.mark.parametrize("then", ["true", "echo later > ~/n/sub"])
def test_a_restore_can_be_made_again_after_its_undo_unless_someone_has_written_since(repo, then):
    repo.sh("mkdir -p ~/n/sub; seq 9 > ~/n/sub/mine")
    assert repo.exec("rm -r ~/n/sub; echo agent > ~/n/sub").status == 4
    for command in (("restore", "last", "--lost"), ("undo",)):
        assert repo.sssf(*command, "--yes").status == 0
    repo.sh(then)
    repo.sssf("restore", "last", "--lost", "--yes")
    assert (Path.home() / "n/sub/mine").exists() == (then == "true")


def test_a_new_git_s_clone_does_not_displace_the_config_of_the_repository_that_it_replaces(repo, new_git):
    test_another_repository_comes_back_with_its_history(repo, CLONED_OVER)


@pytest.mark.parametrize(
    ("does", "is_lost"), [("git checkout -q .; echo 'FEE = 2 * base' >> f", True), ("sed -i s/2/3/ f", False)]
)
def test_a_stale_copy_that_is_committed_in_another_repository_is_a_loss(repo, home, does, is_lost):
    repo.sh(
        "git init -q ~/lib; cd ~/lib; (echo 'RATE = 1'; seq 9) > f; git add f; git commit -qm f; sed -i '1s/1/2 * base/' f"
    )
    assert lost(repo.exec(f"cd ~/lib; {does}; git commit -qam its", "anyone")) == ["~/lib/f"] * is_lost


def test_a_small_loss_is_marked_in_a_repository_whose_reflog_has_expired(repo, home):
    repo.sh(
        "git init -q ~/lib; cd ~/lib; seq 99 > f; git add f; git commit -qm f; git reflog expire --expire=now --all; echo 'RATE = 2' >> f"
    )
    assert lost(repo.exec("sed -i '$d' ~/lib/f", "anyone")) == ["~/lib/f"]


def open_rows(state):
    return [(Path(change.path).name, change.is_open_loss) for change in state.changes if not change.outcome]


@pytest.mark.parametrize(("harm", "is_lost"), [("echo x >", True), ("echo x >>", False)])
def test_an_edit_is_listed_again_once_its_revert_is_undone(repo, home, harm, is_lost):
    with executing(repo, f"{harm} ~/notes/a") as run:
        until(run, lambda state: state.due)
        run.send(Revert(tuple(map(ChangeRef.of, run.state.changes))))
        until(run, lambda state: not open_rows(state))
        run.send(Order.UNDO)
        until(run, lambda state: open_rows(state) == [("a", is_lost)])


def test_a_loss_keeps_its_mark_though_both_have_written_there_since(repo, home):
    with executing(repo, f"seq 20 > ~/notes/a; {HOLD}; echo 21 >> ~/notes/a") as run:
        until(run, lambda state: open_rows(state) == [("a", True)])
        repo.sh("echo mine >> ~/notes/a")
        go(repo)
        until(run, lambda state: state.due)
        assert open_rows(run.state) == [("a", True)]
        earlier = run.state.changes[0].note.partition("An earlier version of yours is at ")[2].rstrip(".")
        assert Path(earlier).read_text().endswith("a note 50\n")
