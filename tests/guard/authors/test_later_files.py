"""What the user makes during a phase comes back like what the snapshot has."""

import pytest
from turn_taking import by_turns

from support import Repo, reply, scripted

DATA = "mkdir -p data/a/b; echo my only results | tee data/new data/a/b/results"
LARGE = "head -c 3000000 /dev/urandom"


def comes_back(repo, mine, agents):
    """The lost paths, once `restore --lost` has made the tree as the user left it."""
    _, rows = by_turns(repo, ["true", f"{mine}; cp -a . ../twin", agents], "anyone")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.files() == Repo(repo.root.parent / "twin").files()
    return sorted(path for path, row in rows.items() if row["discarded_work"])


@pytest.mark.parametrize("before", ["true", "mkdir data; echo older results > data/old"])
@pytest.mark.parametrize(
    ("agents", "lost"),
    [
        ("git clean -fdxq", ["data"]),
        ("rm -r data; echo x > data", ["data"]),
        ("rm -r data/a data/new", ["data/a", "data/new"]),
        ("mv data ../bin; rm -r ../bin", ["data"]),
    ],
)
def test_ignored_data(repo, before, agents, lost):
    repo.sh(f"echo data >> .gitignore; git commit -qam ignore; {before}")
    assert comes_back(repo, DATA, agents) == lost


@pytest.mark.parametrize("before", ["true", "mkdir out; echo built > out/old"])
@pytest.mark.parametrize(
    "agents",
    ["rm -r out", "rm -r out/a", "rm out/a/mine", "echo x > out/a/mine", "rm -r out; mkdir out; touch out/its"],
)
@pytest.mark.parametrize("make", ["echo my results", LARGE])
def test_what_may_be_output_comes_back_and_is_not_marked(repo, before, agents, make):
    repo.sh(f"echo out >> .git/info/exclude; {before}")
    status, rows = by_turns(repo, ["true", f"mkdir -p out/a; {make} | tee ../twin > out/a/mine", agents], "anyone")
    assert status == 0 and not any(row["discarded_work"] for row in rows.values())
    assert repo.sssf("restore", "last", "--yes").status == 0
    repo.sh("cmp ../twin out/a/mine")


@pytest.mark.parametrize("before", ["true", "mkdir data; echo older results > data/old"])
def test_data_with_too_many_files_to_be_looked_into(repo, before):
    repo.sh(f"echo data >> .git/info/exclude; {before}")
    mine = "mkdir -p data/new/b; (cd data/new; touch $(seq 5100)\n"
    mine += "for f in a b/c b/d e; do head -c 99 /dev/urandom > $f; done)"
    agents = "cd data/new; echo x > a; rm -r b; echo its > its; rm its; mv e f; sleep 0.05; mv f e"
    assert comes_back(repo, mine, agents) == ["data/new/a", "data/new/b/c", "data/new/b/d"]


@pytest.mark.parametrize("agents", ["rm -r node_modules", "rm -r node_modules/left-pad"])
@pytest.mark.parametrize("is_marked", [True, False])
def test_packages_that_the_user_has_installed_are_not_lost_though_no_rule_ignores_them(repo, agents, is_marked):
    repo.sh(": > .gitignore; rm -rf node_modules; git commit -qam young")
    mine = "mkdir -p node_modules/left-pad; seq 9 > node_modules/left-pad/index.js"
    mark = "touch node_modules/.package-lock.json"
    turns = ["true", f"{mine}; {mark}", agents] if is_marked else ["true", mine, f"{mark}; sleep 0.05; {agents}"]
    _, rows = by_turns(repo, turns, "anyone")
    assert rows["node_modules/left-pad/index.js"]["discarded_work"] is not is_marked


def test_a_repository_comes_back_with_its_history(repo):
    mine = "git init -q lib/sub; echo text > lib/sub/a; git -C lib/sub add a; git -C lib/sub commit -qm mine"
    assert "lib/sub/.git" in comes_back(repo, mine, "rm -rf lib/sub")
    assert repo.sh("cd lib/sub; git fsck; git log --format=%s") == "mine\n"


@pytest.mark.parametrize("folder", ["side", ".trees/side"])
def test_a_worktree_inside_the_tree_is_lost_only_with_uncommitted_work(repo, folder):
    repo.sh("echo .trees >> .git/info/exclude")
    mine = f"git worktree add -q {folder}; git worktree add -q {folder}-clean; echo my own words > {folder}/draft"
    _, rows = by_turns(
        repo, ["true", mine, f"git worktree remove -f {folder}; git worktree remove {folder}-clean"], "anyone"
    )
    assert [path for path, row in rows.items() if row["discarded_work"]] == [folder]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.git("-C", folder, "status", "-s") == "?? draft\n"


CHECKOUTS = {
    "worktree": ("git worktree add -q side", "side"),
    "ignored worktree": ("git worktree add -q .trees/side", ".trees/side"),
    "clone": ("git clone -q . side", "side"),
    "ignored clone": ("git clone -q . .trees/side", ".trees/side"),
}


@pytest.mark.parametrize(("make", "folder"), CHECKOUTS.values(), ids=CHECKOUTS)
def test_what_a_new_checkout_has_committed_is_not_lost(repo, make, folder):
    repo.sh("echo .trees >> .git/info/exclude; seq 100 > numbers; git add numbers; git commit -qm numbers")
    agents = f"cd {folder}; git checkout -q HEAD~; echo x > lib/cart.py; rm lib/tax.py; git commit -qam its; git gc -q"
    _, rows = by_turns(repo, ["true", make, agents], "anyone")
    assert [path for path, row in rows.items() if row["discarded_work"]] == []


@pytest.mark.parametrize(("make", "folder"), CHECKOUTS.values(), ids=CHECKOUTS)
@pytest.mark.parametrize("agents", ["git clean -fq", "git checkout -q lib/cart.py"])
def test_uncommitted_work_in_a_new_checkout_is_lost_and_comes_back(repo, make, folder, agents):
    repo.sh("echo .trees >> .git/info/exclude")
    mine = f"{make}; echo my own words > {folder}/draft; echo my only line >> {folder}/lib/cart.py"
    _, rows = by_turns(repo, ["true", mine, f"cd {folder}; {agents}"], "anyone")
    assert sum(row["discarded_work"] for row in rows.values()) == 1
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.git("-C", folder, "status", "-s") == " M lib/cart.py\n?? draft\n"


@pytest.mark.parametrize(("make", "folder"), CHECKOUTS.values(), ids=CHECKOUTS)
def test_work_in_a_new_checkout_is_not_lost_under_a_later_stash(repo, make, folder):
    repo.sh("echo .trees >> .git/info/exclude")
    agents = f"cd {folder}; git stash -qu; echo its >> lib/tax.py; git stash -q"
    _, rows = by_turns(repo, ["true", f"{make}; echo my own words > {folder}/draft", agents], "author")
    assert [path for path, row in rows.items() if row["discarded_work"]] == []


def test_a_submodule_that_the_user_has_checked_out_meanwhile(repo):
    Repo.create(repo.root.parent / "library")
    repo.sh("git submodule -q add ../library sub; git commit -qm sub; git submodule -q deinit -f sub")
    mine = "git submodule -q update --init; echo my only line >> sub/lib/cart.py"
    _, rows = by_turns(repo, ["true", mine, "cd sub; git checkout -q lib/cart.py; rm lib/tax.py"], "anyone")
    assert [path for path, row in rows.items() if row["discarded_work"]] == ["sub/lib/cart.py"]


@pytest.mark.parametrize("folder", ["side", ".trees/side"])
def test_the_history_of_a_new_checkout_is_lost_if_it_is_made_afresh(repo, folder):
    repo.sh("echo .trees >> .git/info/exclude")
    mine = f"git init -qb mine {folder}; (cd {folder}; echo text > a; git add a; git commit -qm mine)"
    _, rows = by_turns(repo, ["true", mine, f"cd {folder}; rm -rf .git; git init -q"], "anyone")
    assert any(row["discarded_work"] for row in rows.values())
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.git("-C", folder, "log", "--format=%s") == "mine\n"


def with_a_child_and_a_later_commit(repo, agents):
    """The paths that were marked as lost."""
    repo.sh("echo child >> .git/info/exclude; git clone -q . child; git -C child gc -q")
    mine = "cd child; echo text > mine; git add mine; git commit -qm mine; cd .."
    _, rows = by_turns(repo, ["true", mine, f"cd child; {agents}"], "anyone")
    return [path for path, row in rows.items() if row["discarded_work"]]


@pytest.mark.parametrize(
    "agents",
    [
        "rm -rf .git/objects",
        "rm -rf .git/objects/*",
        "rm -f .git/objects/pack/*",
        "rm -r .git/refs",
        "rm .git/HEAD",
        "rm -rf .git; git init -q",
    ],
)
def test_the_history_of_an_ignored_repository_comes_back_with_the_user_s_later_commit(repo, agents):
    assert with_a_child_and_a_later_commit(repo, agents)
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh("export GIT_DIR=child/.git; git fsck --no-dangling; git log -1 --format=%s") == "mine\n"


def test_the_upkeep_of_an_ignored_repository_loses_nothing(repo):
    agents = "git gc -q --prune=now; git repack -qad; touch .git/index.lock; rm -r .git/index.lock .git/hooks"
    assert with_a_child_and_a_later_commit(repo, agents) == []


@pytest.mark.parametrize("before", ["true", f"mkdir big; {LARGE} > big/notebook"])
@pytest.mark.parametrize(
    "agents",
    [
        "echo x > big/notebook",
        "touch big/notebook; sleep 0.05; : > big/notebook",
        ": >> big/notebook; sleep 0.05; : > big/notebook",
        "mv big ../bin; rm -r ../bin",
        "echo x > its; mv -n its big/notebook; sleep 0.05; mv its big/notebook",
    ],
)
def test_a_large_file(repo, before, agents):
    repo.sh(before)
    assert comes_back(repo, f"mkdir -p big; {LARGE} >> big/notebook", agents) == ["big/notebook"]


def test_the_agent_s_own_large_file_is_not_copied(repo):
    script = f"for n in 1 2 3; do {LARGE} > lib/built; sleep 0.05; done; mv lib/built lib/b; ls {repo.state}/authors/*/"
    assert repo.exec(f"({script}) > ../listing", "coder").status == 0
    assert [name for name in repo.read("../listing").split() if name.startswith(("copy", "notes"))] == ["notes"]


@pytest.mark.parametrize("folder", ["data", "drafts"])
@pytest.mark.parametrize("agents", ["rm {}/a/mine", "echo x > {}/a/mine", "echo x > its; mv its {}/a/mine"])
def test_the_only_file_in_the_user_s_new_folder(repo, folder, agents):
    repo.sh("echo data >> .gitignore; git commit -qam ignore")
    assert comes_back(repo, f"mkdir -p {folder}/a; echo my only results > {folder}/a/mine", agents.format(folder))


def test_a_file_in_an_ignored_folder_that_the_agent_made(repo):
    repo.sh("echo data >> .gitignore; git commit -qam ignore")
    _, rows = by_turns(repo, ["mkdir data", "echo my only results > data/mine", "git clean -fdxq"], "anyone")
    assert rows["data/mine"]["discarded_work"]
    assert (repo.sssf("restore", "last", "--lost", "--yes").status, repo.read("data/mine")) == (0, "my only results\n")


@pytest.mark.parametrize("folder", ["data", "drafts"])
def test_work_that_one_phase_moved_and_the_next_removed(repo, folder):
    scripts = {"moves": f"mv {folder} {folder}2", "removes": f"rm -r {folder}2"}
    agents = [{"name": name, **scripted(f"{script}\n{reply(summary='done')}")} for name, script in scripts.items()]
    repo.configure({"agents": agents, "workflows": {"w": [{"name": name, "agent": name} for name in scripts]}})
    repo.sh(f"echo 'data*' >> .git/info/exclude; mkdir {folder}; echo my only results > {folder}/mine")
    phases = repo.sssf("run", "w", "tidy", "--json").json["phases"]
    assert [any(change["discarded_work"] for change in phase["changes"]) for phase in phases] == [False, True]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.read(f"{folder}2/mine") == "my only results\n"


@pytest.mark.parametrize("folder", ["drafts", "~/drafts"])
@pytest.mark.parametrize(
    ("agents", "is_lost"),
    [
        ("mv {0} ~/kept/", False),
        ("mv {0}/mine ~/kept/other", False),
        ("cp -r {0} ~/kept/; rm -r {0}", False),
        ("cp -r {0} ~/kept/; rm -r {0} ~/kept/*", True),
        ("tr a-z A-Z < {0}/mine > ~/kept/mine; rm -r {0}", True),
        ("cp -r {0} $OUT/; rm -r {0}", True),
    ],
)
def test_a_file_that_the_agent_has_put_in_another_folder_of_the_user_s_is_not_lost(repo, folder, agents, is_lost):
    repo.sh(f"mkdir {folder} ~/kept; echo my only results > {folder}/mine")
    changes = repo.exec(agents.format(folder), "anyone").phase["changes"]
    assert any(change["discarded_work"] for change in changes) == is_lost


@pytest.mark.parametrize("make", ["echo my only results", LARGE])
def test_a_file_that_was_moved_with_its_folder_and_then_removed(repo, make):
    repo.sh("echo spare >> .git/info/exclude")
    agents = "mkdir spare; mv drafts spare/; sleep 0.05; git clean -fdxq"
    assert "drafts/mine" in comes_back(repo, f"mkdir drafts; {make} > drafts/mine", agents)


@pytest.mark.parametrize("agents", ["git clean -fdxq", ": > data/model"])
def test_data_that_has_come_back_is_the_user_s_again(repo, agents):
    repo.configure({"defaults": {"on_loss": "breach"}, "agents": [{"name": "anyone"}]})
    repo.sh("echo data >> .git/info/exclude")
    _, rows = by_turns(repo, ["true", f"{DATA}; {LARGE} > data/model", agents], "anyone")
    assert ({path: row["outcome"] for path, row in rows.items()}, repo.has("data/model")) == (
        {"data": "restored"},
        True,
    )


@pytest.mark.parametrize(
    ("mine", "gone", "again", "breach"),
    [
        ("git init -q lib/sub", "lib/sub/.git", "git init -q lib/sub", "lib/sub/.git/hooks/pre-commit"),
        ("git worktree add -q side", "side", "mkdir side", "side/run.sh"),
    ],
)
def test_a_checkout_that_was_gone_for_a_look_hides_nothing_that_is_later_written_there(repo, mine, gone, again, breach):
    turns = ["true", mine, f"rm -rf {gone}", "sleep 0.5", f"{again}; echo true > {breach}"]
    status, rows = by_turns(repo, turns, "reader")
    assert (status, rows[breach]["breach"], repo.has(breach)) == (3, True, False)


def test_a_file_is_not_taken_to_live_on_in_another_of_the_user_s_with_the_same_words(repo):
    mine = 'mkdir data; for run in 1 2; do seq -f "loss of run $run at step %g" 9 > data/$run; done'
    repo.sh("echo data >> .git/info/exclude")
    assert comes_back(repo, mine, "rm data/1") == ["data/1"]
