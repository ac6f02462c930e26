"""The user's uncommitted work in another repository, whether that lies outside the work tree or is ignored in it."""

import pytest
from turn_taking import by_turns

DIRTY = """
    git init -qb main {0}; cd {0}; seq -f 'line %g' 30 > a; git add a; git commit -qm one
    sed -i '10s/.*/typed by hand/' a; seq -f 'draft number %g of my own plan' 9 > draft
"""
EDITS = "sed -i '20s/.*/agent/' a; sed -i 1d draft"
WORK = {
    f"{EDITS}; git commit -qam edit": [],
    f"{EDITS}; git checkout -qb side; git add -A; git commit -qm edit; git checkout -q main": [],
    f"{EDITS}; git stash -qu": [],
    f"{EDITS}; git stash -qu; sleep 0.3; git stash pop -q": [],
    "cat draft >> a; rm draft": [],
    "sed 's/ of/\\n  of/' draft > part; : > draft": [],
    "git stash -qu; sleep 0.3; git stash drop -q": ["a", "draft"],
    "git stash -qu; echo agent >> a; git stash -q": [],
    "git add -A; git commit -qm all; git commit -q --amend -m renamed; git checkout -q HEAD~": [],
    "git add -A; git commit -qm all; git reset -q --hard HEAD~": ["a", "draft"],
    "git add -A; git commit -qm all; git reset -q --hard HEAD~; git gc -q": ["a", "draft"],
    "git add -A; git gc -q; git reset -q --hard": ["a", "draft"],
    "git add -A; git commit -qm all; git gc -q; rm a draft": [],
    "git checkout -q --detach; git add -A; git commit -qm all; git checkout -q main": ["a", "draft"],
    "sed -i /typed/d a": ["a"],
    "sed -i '10s/.*/agent/' a; git commit -qam edit": ["a"],
    "git checkout -q a; echo agent > draft; git add -A; git commit -qm edit": ["a", "draft"],
}


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("place", ["~/other", "child"])
def test_it_is_lost_only_if_no_commit_has_its_lines(repo, place, work):
    repo.sh("echo child/ >> .git/info/exclude;" + DIRTY.format(place))
    changes = repo.exec(f"cd {place}; {work}", "anyone").phase["changes"]
    assert sorted(each["path"].rpartition("/")[2] for each in changes if each["discarded_work"]) == WORK[work]


MOVES = ["mv child {}", "cp -a child {}; rm -rf child", "cp -r child {}; rm -rf child"]


@pytest.mark.parametrize("first", ["true", "echo its > child/new"])
@pytest.mark.parametrize("moves", [move.format(to) for to in ("~/there", "lib/there") for move in MOVES])
def test_one_that_was_moved_whole_is_not_lost(repo, first, moves):
    repo.sh("echo child/ >> .git/info/exclude;" + DIRTY.format("child"))
    assert not any(each["discarded_work"] for each in repo.exec(f"{first}; {moves}", "anyone").phase["changes"])
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.sh("git -C child status --short a draft") == " M a\n?? draft\n"


@pytest.mark.parametrize("to", ["~/there", "lib/there"])
@pytest.mark.parametrize("part", ["objects", "refs", ""])
def test_a_copy_that_lacks_some_of_its_history_does_not_stand_for_it(repo, to, part):
    repo.sh("echo child/ >> .git/info/exclude;" + DIRTY.format("child"))
    changes = repo.exec(f"cp -a child {to}; rm -rf child {to}/.git/{part}", "anyone").phase["changes"]
    assert [each["path"] for each in changes if each["discarded_work"]] == ["child"]


def test_a_plan_has_one_row_for_the_history_of_a_whole_repository(repo):
    repo.sh("echo child/ >> .git/info/exclude;" + DIRTY.format("child"))
    repo.exec("rm -rf child", "anyone")
    for command, verb in ((["restore", "last"], "create"), (["undo"], "remove")):
        rows = [line.split() for line in repo.sssf(*command, "--yes").out.splitlines()]
        assert [row for row in rows if ".git" in row[1]] == [[verb, "child/.git"]]
        assert [verb, "child/draft"] in rows


def test_another_repository_s_head_does_not_stand_for_its_own(repo):
    repo.sh("echo child/ >> .git/info/exclude;" + DIRTY.format("child"))
    changes = repo.exec("git init -qb main ~/new; rm child/.git/HEAD", "anyone").phase["changes"]
    assert [each["path"] for each in changes if each["discarded_work"]] == ["child/.git/HEAD"]


def test_a_clone_that_the_agent_makes_and_removes_in_the_work_tree_is_not_held(repo, tmp_path):
    repo.sh("echo child/ >> .git/info/exclude")
    assert repo.exec("git clone -q --no-local . child; rm -rf child", "anyone").status == 0
    assert not list(tmp_path.glob("state/*/store/held/*/files/**/*.pack"))


def test_a_deletion_of_the_user_s_in_another_repository_is_lost_if_it_is_undone(repo):
    commit = "git add a; GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -qm one"
    repo.sh(f"git init -q ~/o; cd ~/o; seq -f 'obsolete(%g)' 9 > a; {commit}; sed -i 3,6d a")
    assert repo.exec("git -C ~/o checkout -q a", "anyone").status == 4


ON_A_BRANCH = "git checkout -qb side; git add -f {0}; git commit -qm all; git checkout -q main"
IN_THE_WORKTREE = "cd {0}; git add .; git commit -qm all"


@pytest.mark.parametrize(
    ("place", "mine", "agents"),
    [
        ("child", "mkdir child", ON_A_BRANCH.format("child")),
        ("~/plans", "mkdir ~/plans", f"mv ~/plans/draft .; {ON_A_BRANCH.format('draft')}"),
        *(
            (place, f"git worktree add -qb side {place}", f"({IN_THE_WORKTREE.format(place)}; {then})")
            for place in ("child", "~/other")
            for then in ("git checkout -q HEAD~", "git worktree remove .")
        ),
    ],
)
def test_work_that_only_a_rolled_back_commit_has_is_lost(repo, place, mine, agents):
    repo.sh("echo child/ >> .git/info/exclude")
    status, rows = by_turns(repo, ["true", f"{mine}; echo my own plan > {place}/draft", agents], "anyone")
    assert status == 3 and any(row["discarded_work"] for row in rows.values())
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh(f"cat {place}/draft") == "my own plan\n"


def test_work_that_only_a_rolled_back_index_has_is_lost(repo):
    repo.sh("echo child/ >> .git/info/exclude; git worktree add -q child; echo my own plan > child/draft")
    changes = repo.exec("mv child/draft .; git add draft; rm draft", "coder").phase["changes"]
    assert [each["path"] for each in changes if each["discarded_work"]] == ["child/draft"]


@pytest.mark.parametrize("store", [".hg/store", ".jj/repo", ".svn/pristine"])
@pytest.mark.parametrize("place", ["~/other", "child"])
@pytest.mark.parametrize("harm", ["rm -r {0}", "rm -r {0}/*", "mv {0} ~/.cache/gone; rm -r ~/.cache/gone"])
def test_the_history_of_another_version_control_is_lost_and_comes_back(repo, store, place, harm):
    repo.sh(f"echo child/ >> .git/info/exclude; mkdir -p ~/.cache {place}/{store}; echo history > {place}/{store}/a")
    changes = repo.exec(harm.format(f"{place}/{store.partition('/')[0]}"), "anyone").phase["changes"]
    assert any(each["discarded_work"] for each in changes)
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh(f"cat {place}/{store}/a") == "history\n"


@pytest.mark.parametrize("work", ["rm .hg/store/lock", "mkdir -p .jj/repo; echo x > .jj/repo/a; rm -r .jj"])
def test_its_daily_work_and_a_history_that_the_agent_made_have_no_row(repo, work):
    repo.sh("mkdir -p ~/other/.hg/store; cd ~/other/.hg/store; echo history > a; echo 1 > lock")
    assert not repo.exec(f"cd ~/other; {work}", "anyone").phase["changes"]


@pytest.mark.parametrize("options", [(), ("--no-witness",)])
def test_work_from_a_worktree_that_only_a_rolled_back_file_has_is_lost(repo, options):
    repo.sh("echo child/ >> .git/info/exclude; git worktree add -q child; echo my own plan > child/draft")
    changes = repo.exec("cp child/draft .; rm child/draft", "coder", *options).phase["changes"]
    assert [each["path"] for each in changes if each["discarded_work"]] == ["child/draft"]


@pytest.mark.parametrize("edit", ["echo its >> draft", "sed -i '20s/.*/its/' a", "rm clean", "rm -r deep"])
@pytest.mark.parametrize("place", ["~/other", "child"])
def test_a_restore_takes_back_the_agent_s_edits_there_though_they_lost_nothing(repo, place, edit):
    clean = "mkdir deep; seq 5 | tee clean > deep/b; git add clean deep; git commit -qm two"
    repo.sh(f"echo child/ >> .git/info/exclude; {DIRTY.format(place)}{clean}")
    look = f"cd {place}; cat a draft clean deep/b"
    before = repo.sh(look)
    assert not any(each["discarded_work"] for each in repo.exec(f"cd {place}; {edit}", "anyone").phase["changes"])
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.sh(look) == before


def test_it_takes_out_what_the_agent_appended_to_ignored_data_and_leaves_a_log(repo):
    repo.sh("echo data >> .git/info/exclude; mkdir data; echo 1 | tee data/rows.csv > data/run.log")
    repo.exec("echo 2 | tee -a data/rows.csv data/run.log", "anyone")
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert (repo.read("data/rows.csv"), repo.read("data/run.log")) == ("1\n", "1\n2\n")
