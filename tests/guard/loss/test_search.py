"""Content that has left its path is not lost while it is anywhere else."""

from dataclasses import replace

import pytest
from guarding import ANYONE, DATA, DIRTY, IGNORING, guarded, lost, lost_after, refresh_fully, revert

from sssf.core.guard.loss import archives
from support import Repo

TAR = "tar czf data.tgz data"
ZIP = "python3 -m zipfile -c data.zip data"
ELSEWHERE = {
    "stashed": (DIRTY, "git stash -q", []),
    "edited, then stashed": (DIRTY, "echo agent >> lib/tax.py; git stash -q", []),
    "untracked and stashed": ("head -c 99 /dev/zero > draft", "git stash -qu", []),
    "a deletion stashed": ("rm lib/tax.py", "git stash -q", []),
    "a deletion undone": ("rm lib/tax.py", "git checkout -q .", ["lib/tax.py"]),
    "wiped, then stashed": (DIRTY, "echo agent > lib/tax.py; git stash -q", ["lib/tax.py"]),
    "stashed, then dropped": (DIRTY, "git stash -q; git stash drop -q", ["lib/tax.py"]),
    "committed on a new branch": (DIRTY, "git switch -qc wip; git commit -qam wip; git switch -q main", []),
    "moved into a new folder of output": (DATA, "mkdir -p out/new; mv data/a/1.csv out/new", []),
    "compressed": (DATA, "gzip data/a/1.csv; python3 -m gzip data/a/target/2.csv; rm data/a/target/2.csv", []),
    "unpacked": (f"{DATA}; gzip data/a/1.csv", "gunzip data/a/1.csv.gz", []),
    "emptied, then compressed": (DATA, ": > data/a/1.csv; gzip data/a/1.csv", ["data/a/1.csv"]),
    "compressed, and cut short": (DATA, "gzip data/a/1.csv; truncate -s -4 data/a/1.csv.gz", ["data/a/1.csv"]),
    "put in a tar file": (DATA, f"{TAR}; rm -r data", []),
    "put in a zip file": (DATA, f"{ZIP}; rm -r data", []),
    "partly put in an archive": (DATA, f"rm data/a/1.csv; {TAR}; rm -r data", ["data"]),
    "put in a damaged archive": (DATA, f"{ZIP}; truncate -s 40 data.zip; rm -r data", ["data"]),
}


@pytest.mark.parametrize(("setup", "does", "paths"), ELSEWHERE.values(), ids=ELSEWHERE)
def test_stashes_commits_and_archives_count_only_if_they_have_the_content(repo, setup, does, paths):
    repo.sh(IGNORING + setup)
    assert lost_after(repo, does) == paths


def test_stashed_work_is_lost_once_the_stash_is_dropped(repo):
    repo.sh(DIRTY)
    with guarded(repo) as guard:
        for does, paths in (("git stash -q", []), ("git stash drop -q", ["lib/tax.py"])):
            repo.sh(does)
            refresh_fully(guard)
            assert lost(guard) == paths


def test_a_worktree_s_copy_of_the_checkout_s_file_is_not_the_only_one(repo, tmp_path):
    repo.sh(f"{IGNORING}seq 99 | tee same.db grown.db edited.db; touch -d 2020-01-01 *.db; git worktree add -q ../task")
    task = Repo(tmp_path / "task")
    task.sh("cp ../repo/same.db .; cp -p ../repo/{grown,edited}.db .; echo mine | tee -a edited.db own.db")
    repo.sh("echo row >> grown.db")
    assert lost_after(task, "rm *.db") == ["edited.db", "own.db"]
    task.sh("cp ../repo/same.db .")
    assert lost_after(repo, "rm same.db") == ["same.db"], "a task, and its copy, may be dropped at any time"


@pytest.mark.parametrize(
    "then", ["echo other > lib/tax.py", "git rm -q lib/tax.py", "git checkout -q HEAD~ lib/tax.py"]
)
@pytest.mark.parametrize("may_commit", [True, False])
def test_work_is_not_lost_while_a_commit_has_it_nor_when_that_is_undone(repo, then, may_commit):
    repo.sh(DIRTY)
    mine = repo.read("lib/tax.py")
    with guarded(repo, replace(ANYONE, may_commit=may_commit)) as guard:
        repo.sh(f"git commit -qam mine; {then}")
        guard.rescan()
        assert lost(guard) == []
        revert(guard, lambda change: change.path == ".git/refs/heads/main")
        assert lost(guard) == [] and repo.read("lib/tax.py").endswith(mine)


@pytest.mark.parametrize(
    ("setup", "does"),
    [
        ("", "tail -9 lib/tax.py >> lib/cart.py"),
        ("", "tail -40 lib/tax.py > lib/kept.o"),
        ("tail -40 lib/tax.py >> lib/cart.py", "echo more >> lib/cart.py"),
    ],
)
def test_lines_elsewhere_excuse_a_loss_only_if_most_of_them_went_to_a_real_file(repo, setup, does):
    repo.sh(f"{IGNORING}{DIRTY}\n{setup}")
    with guarded(repo) as guard:
        repo.sh(f"{does}; echo other > lib/tax.py")
        guard.rescan()
        assert lost(guard) == ["lib/tax.py"]


def test_a_single_line_that_another_file_gains_is_not_taken_for_moved(repo):
    repo.sh("echo 'import logging' >> lib/tax.py")
    with guarded(repo) as guard:
        repo.sh("git checkout -q lib/tax.py; echo 'import logging' >> lib/cart.py")
        guard.rescan()
        assert lost(guard) == ["lib/tax.py"]


def test_extracted_work_is_lost_once_it_goes_from_there_and_comes_home_if_that_is_rolled_back(repo):
    repo.sh(DIRTY)
    before = repo.files()
    with guarded(repo, replace(ANYONE, writes=("lib/",))) as guard:
        repo.sh("cp lib/tax.py $OUT/work; tail -40 $OUT/work > lib/totals.py; echo other > lib/tax.py")
        guard.rescan()
        assert lost(guard) == []
        repo.sh("rm lib/totals.py")
        guard.rescan()
        assert lost(guard) == ["lib/tax.py"]
        repo.sh("tail -40 $OUT/work >> notes/todo.md")
        guard.rescan()
        assert lost(guard) == [] and revert(guard)[1] == {}
    assert repo.files() == before


LINES = "seq -f 'setting_number_%g=value' 20"
OTHERS = "seq -f 'another row %g' 20"
PACKED = f"mkdir x; {LINES} > x/a; seq 9 > x/b; python3 -m zipfile -c"
# The user's file, and what the agent does with it. `*.db` and `data/` are ignored.
LIVES_ON = {
    "an ignored file is split": ("a.db", "tail -n 14 a.db > b.db; sed -i 7,20d a.db"),
    "ignored data is split": ("data/all.csv", "split -l 5 data/all.csv data/part_; rm data/all.csv"),
    "an ignored file joins another": ("a.db", f"{OTHERS} > data/b.db; cat a.db >> data/b.db; rm a.db"),
    "a file at home is split in many": ("~/n/all", "split -l 3 ~/n/all ~/m/part_; rm ~/n/all"),
    "lines leave the tree": ("draft.md", f"{OTHERS} | cat - draft.md > ~/n/journal.md; rm draft.md"),
    "lines enter the tree": ("~/n/j.md", "cat ~/n/j.md >> notes/todo.md; rm ~/n/j.md"),
    "a file leaves the tree and is edited": ("draft.md", "mv draft.md ~/n; sed -i '1i title' ~/n/draft.md"),
    "a copy's folder is renamed": ("~/n/j", "cp ~/n/j ~/m; rm ~/n/j; mv ~/m ~/k; mv ~/k ~/l"),
    "a folder at home is packed": ("~/n/j", "tar czf ~/m/n.tgz -C ~ n; rm -r ~/n"),
    "a file at home is edited and compressed": ("~/n/j", "echo more >> ~/n/j; gzip ~/n/j"),
    "work is edited and compressed": ("draft.md", "sed -i 1d draft.md; gzip draft.md"),
    "work is edited and packed": ("notes/a.md", "echo more >> notes/a.md; tar czf n.tgz notes; rm notes/a.md"),
    "data is edited and packed": ("data/a", "sed -i 1d data/a; python3 -m zipfile -c data.zip data; rm -r data"),
    "a file at home is edited and packed": ("~/n/j", "echo more >> ~/n/j; tar czf ~/m/n.tgz -C ~ n; rm -r ~/n"),
    "data is compressed elsewhere": ("data/a", "gzip -c data/a > ~/m/old.gz; rm data/a"),
    "a file at home is compressed and moved": ("~/n/j", "gzip ~/n/j; mv ~/n/j.gz ~/m"),
    "a script is installed": ("tool.sh", "mkdir -p ~/.local/bin; mv tool.sh ~/.local/bin/tool"),
    "data is packed at home": ("data/a", "python3 -m zipfile -c ~/m/data.zip data; rm -r data"),
}
IS_GONE = {
    "most of an ignored file": ("a.db", "tail -n 4 a.db > b.db; sed -i 4,20d a.db"),
    "a log is no home": ("a.db", "(date; cat a.db) > ~/n/session.log; rm a.db"),
    "a transcript is no home": (
        "draft.md",
        f"{OTHERS} > ~/n/chat.jsonl; cat draft.md ~/m/x >> ~/n/chat.jsonl; : > draft.md",
    ),
    "an ignored file is no home for the project's": ("draft.md", "(date; cat draft.md) > data/a.md; : > draft.md"),
    "the copy went too": ("~/n/j", "cp ~/n/j ~/m; rm ~/n/j; mv ~/m ~/k; rm -r ~/k"),
    "a file at home is wiped and compressed": ("~/n/j", "echo other > ~/n/j; gzip ~/n/j"),
    "work is wiped and packed": ("notes/a.md", "echo other > notes/a.md; tar czf n.tgz notes; rm notes/a.md"),
    "the archive lacks it": ("~/n/j", "tar czf ~/m/n.tgz notes; rm -r ~/n"),
}


def is_lost_after(repo, setup, does):
    repo.sh(f"{IGNORING}mkdir -p data ~/n ~/m; touch ~/m/x; {setup}")
    result = repo.exec(f"set -e; {does}", "anyone")
    assert result.status in (0, 4)
    return any(change["discarded_work"] for change in result.phase["changes"])


@pytest.mark.parametrize("case", [*LIVES_ON, *IS_GONE])
def test_one_search_serves_the_work_tree_its_ignored_files_and_the_rest_of_the_disk(repo, case):
    path, does = (LIVES_ON | IS_GONE)[case]
    assert is_lost_after(repo, f"{LINES} > {path}", does) == (case in IS_GONE)
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.sh(f"cat {path}") == repo.sh(LINES)


@pytest.mark.parametrize("packs", ["git archive -o old.tgz HEAD", "git show HEAD:lib/cart.py | gzip > lib/cart.py.gz"])
def test_an_archive_of_what_was_committed_has_not_the_user_s_edit(repo, packs):
    assert is_lost_after(repo, "echo 'RATE_OF_INTEREST = 22' >> lib/cart.py", f"{packs}; rm lib/cart.py")


@pytest.mark.parametrize("folder", ["notes", "data", "~/n"])
@pytest.mark.parametrize(
    ("does", "is_lost"),
    [("mv a b; sed -i '1i id,name' b", False), ("mv a b; echo 0,more >> b", False), ("tr 0-4 5-9 < a > b; rm a", True)],
)
def test_a_large_text_may_be_renamed_and_edited(repo, folder, does, is_lost):
    assert is_lost_after(repo, f"seq -f '%g,some name' 100000 > {folder}/a", f"cd {folder}; {does}") == is_lost


@pytest.mark.parametrize("archive", ["X.ZIP", "~/n/x.zip"])
@pytest.mark.parametrize(("then", "is_lost"), [("true", False), ("echo more >> y/x/b", False), ("rm y/x/b", True)])
def test_an_archive_may_go_once_all_of_it_is_unpacked(repo, archive, then, is_lost):
    does = f"python3 -m zipfile -e {archive} y; rm {archive}; {then}"
    assert is_lost_after(repo, f"{PACKED} {archive} x; rm -r x", does) == is_lost


@pytest.mark.parametrize("folder", ["notes", "data", "~/n"])
def test_a_duplicate_may_go_if_it_is_named_as_one_and_its_original_stays(repo, folder):
    copies = f"cd {folder}; {LINES} | tee a.csv 'a (1).csv' a.csv.orig b.csv; echo more | cat a.csv - > a_new.csv"
    assert not is_lost_after(repo, copies, f"cd {folder}; rm 'a (1).csv' a.csv.orig")
    for gone in ("b.csv", "a_new.csv", "a.csv 'a (1).csv' a.csv.orig"):
        assert is_lost_after(repo, copies, f"cd {folder}; rm {gone}")


SMALL_WORK = {
    "with its neighbours": ("sed -i '4a x = 1' lib/cart.py", "head -n 9 lib/cart.py > lib/new.py", False),
    "by itself": ("echo 'from decimal import Decimal' >> lib/cart.py", "tail -n 1 lib/cart.py >> lib/tax.py", False),
    "in a patch": ("echo 'RATE_OF_INTEREST = 22' >> lib/cart.py", "git diff > ~/n/wip.patch", False),
    "in a worktree": (
        "echo 'RATE_OF_INTEREST = 22' >> lib/cart.py",
        "git worktree add -q ~/wt; git diff | git -C ~/wt apply",
        False,
    ),
    "in a worktree inside": (
        "echo 'RATE_OF_INTEREST = 22' >> lib/cart.py",
        "git worktree add -q data/wt; git diff | git -C data/wt apply",
        False,
    ),
    "by chance": ("echo 'import json' >> lib/cart.py", "echo 'import json' >> lib/tax.py", True),
    "one line of two": ("seq -f 'RATE_OF_INTEREST = %g' 2 >> lib/cart.py", "tail -n 1 lib/cart.py >> lib/tax.py", True),
}


@pytest.mark.parametrize(("setup", "does", "is_lost"), SMALL_WORK.values(), ids=SMALL_WORK)
def test_work_of_a_line_or_two_can_be_moved_too(repo, setup, does, is_lost):
    assert is_lost_after(repo, setup, f"{does}; git checkout -q lib/cart.py") == is_lost


@pytest.mark.parametrize("folder", ["data", "~/n"])
@pytest.mark.parametrize(("target", "is_lost"), [("same", False), ("other", True)])
def test_a_file_may_become_a_link_to_its_twin(repo, folder, target, is_lost):
    setup = f"cd {folder}; {LINES} | tee a same; {LINES} | tr 1 2 > other"
    assert is_lost_after(repo, setup, f"cd {folder}; ln -sf {target} a") == is_lost


LARGE = {
    "sed -i '1i header'": False,
    "sed -i 200000s/row/ROW/": False,
    "sed -i 5d": False,
    "sed -i 5,99d": True,
    "sed -i s/more/less/": True,
    "truncate -s 9000000": True,
}


@pytest.mark.parametrize("path", ["data/a.csv", "~/n/a.csv"])
def test_a_line_of_a_large_table_can_be_edited(repo, path):
    for does, is_lost in LARGE.items():
        assert is_lost_after(repo, f"seq -f 'row,%g,with,more,columns' 330000 > {path}", f"{does} {path}") == is_lost, (
            does
        )


@pytest.mark.parametrize("folder", ["notes", "data", "~/n"])
def test_a_compressed_twin_counts_only_if_it_has_the_content(repo, folder):
    setup = f"cd {folder}; seq 99 | gzip > a.gz; sleep 0.02; {LINES} > a"
    assert is_lost_after(repo, setup, f"rm {folder}/a")
    assert is_lost_after(repo, setup, f"gzip -f {folder}/a")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh(f"cd {folder}; zcat a.gz; cat a") == repo.sh(f"seq 99; {LINES}")


SETTINGS = "printf 'HOST=localhost\\nID=3f2a9c1e-77b0-4e11-9d02\\nAPI_KEY=%s\\n'"
CREDENTIALS = {
    "a template over it": (f"{SETTINGS} your_api_key_here > keys", True),
    "blanked": ("sed -i 's/KEY=.*/KEY=/' keys", True),
    "renewed": ("sed -i s/KEY=.*/KEY=zz98yy76xx54/ keys", False),
    "moved": ("grep KEY keys > private; sed -i 's/KEY=.*/KEY=$PRIVATE/' keys", False),
    "backed up": (f"cp keys keys.bak; {SETTINGS} changeme > keys", False),
    "an id removed": ("sed -i /^ID/d keys", False),
    "another setting changed": ("sed -i s/localhost/example/ keys", False),
}


@pytest.mark.parametrize("folder", ["data", "~/n"])
@pytest.mark.parametrize(("does", "is_lost"), CREDENTIALS.values(), ids=CREDENTIALS)
def test_a_key_that_gives_way_to_a_placeholder_is_lost(repo, folder, does, is_lost):
    assert is_lost_after(repo, f"{SETTINGS} ab12cd34ef56 > {folder}/keys", f"cd {folder}; {does}") == is_lost


def test_archives_are_not_unpacked_to_look_for_what_they_cannot_have(repo, monkeypatch):
    repo.sh(f"{IGNORING}mkdir data; {LINES} > data/a; gzip -c data/a > data/b.gz; tar cf data/c.tar lib")
    read, members_of = [], archives.members_of
    monkeypatch.setattr(archives, "members_of", lambda place, *more: read.append(place) or members_of(place, *more))
    assert lost_after(repo, "rm -r data; head -c 99999 /dev/urandom | gzip > download.gz") == ["data"]
    assert read == []


@pytest.mark.parametrize(
    ("does", "is_lost"), [("git reset -q --hard", True), ("mv lib/new lib/cart.py; echo its >> lib/cart.py", False)]
)
def test_the_old_name_of_a_renamed_file_is_no_home_without_the_user_s_edit(repo, does, is_lost):
    repo.sh("git mv lib/cart.py lib/new; echo 'TOTAL = price * amount' >> lib/new")
    rows = {row["path"]: row for row in repo.exec(does, "anyone").phase["changes"]}
    assert rows["lib/new"]["discarded_work"] == is_lost
