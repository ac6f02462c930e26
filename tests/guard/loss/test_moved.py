"""What the agent moves looks new at its new path, and may be the user's only copy."""

from pathlib import Path

import pytest
from turn_taking import by_turns

MINE = "my only results\n"


@pytest.fixture(autouse=True)
def documents(repo):
    repo.write("../home/docs/a/mine", MINE)


def test_a_rollback_moves_it_out_again(repo):
    assert repo.exec("mv ~/docs lib/moved").status == 3
    assert (repo.sh("cat ~/docs/a/mine"), repo.has("lib/moved")) == (MINE, False)


@pytest.mark.parametrize("how", [(), ("lib",), ("--to", "1")])
@pytest.mark.parametrize("moves", ["mv ~/docs lib/moved", "cp -r ~/docs lib/moved; rm -r ~/docs"])
def test_so_does_every_kind_of_restore(repo, moves, how):
    repo.exec(moves, "anyone")
    assert repo.sssf("restore", "last", *how, "--yes").status == 0
    assert (repo.sh("cat ~/docs/a/mine"), repo.has("lib/moved")) == (MINE, False)


def test_a_restore_that_removes_the_only_copy_of_an_overwritten_file_brings_that_back(repo):
    repo.exec("cp ~/docs/a/mine lib; echo other > ~/docs/a/mine", "anyone")
    assert repo.sssf("restore", "last", "--to", "1", "--yes").status == 0
    assert (repo.sh("cat ~/docs/a/mine"), repo.has("lib/mine")) == (MINE, False)


ADDS = "mv ~/docs lib/moved; mkdir lib/moved/new; echo its > lib/moved/its; echo its > lib/moved/new/its"


def test_what_the_agent_added_to_it_does_not_go_along(repo):
    assert repo.exec(f"{ADDS}; echo more >> lib/moved/a/mine").status == 3
    assert (repo.sh("cd ~/docs; find . -mindepth 1; cat a/mine"), repo.has("lib/moved")) == (
        f"./a\n./a/mine\n{MINE}",
        False,
    )


@pytest.mark.parametrize("then", ["true", "mv lib/moved/a lib/moved/b", "mv lib/moved/a/mine lib/moved/new"])
def test_a_restore_is_exact_whatever_was_rearranged_in_it_and_so_is_undo(repo, then):
    listing = "find lib ~/docs | sort"
    before = repo.sh(listing)
    repo.exec(f"{ADDS}; {then}", "anyone")
    after = repo.sh(listing)
    assert (repo.sssf("restore", "last", "--yes").status, repo.sh(listing)) == (0, before)
    assert (repo.sssf("undo", "--yes").status, repo.sh(listing)) == (0, after)


@pytest.mark.parametrize("then", ["true", "mv lib/moved/a lib/moved/b", "mv lib/moved/a/mine lib/moved/new"])
@pytest.mark.parametrize("place", ["~/.cache", "build"])
@pytest.mark.parametrize("is_cleaned", [False, True])
def test_so_is_one_from_a_place_that_will_not_last(repo, then, place, is_cleaned):
    before = repo.sh(f"echo build/ >> .git/info/exclude; mkdir -p {place}; find ~/docs | sort")
    repo.exec(f"{ADDS}; {then}".replace("lib", place), "anyone")
    repo.sh(f"rm -r {place}/moved" if is_cleaned else "true")
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.sh("find ~/docs ! -name its ! -name new | sort; cat ~/docs/a/mine") == before + MINE
    assert not is_cleaned or repo.sh("find ~/docs | sort") == before


def test_restoring_an_added_file_leaves_the_folder_where_it_is(repo):
    repo.exec(ADDS, "anyone")
    assert repo.sssf("restore", "last", "lib/moved/its", "lib/moved/new/its", "--yes").status == 0
    assert repo.sh("find lib/moved ~/docs -type f", check=False) == "lib/moved/a/mine\n"


def test_so_does_rolling_back_an_added_file(repo):
    assert repo.exec("mv ~/docs lib/moved; echo its > lib/moved/its.vault", "coder").status == 3
    assert repo.sh("find lib/moved ~/docs -type f", check=False) == "lib/moved/a/mine\n"


@pytest.mark.parametrize("then", ["true", "mv ~/docs ~/other"])
def test_it_stays_if_the_user_has_put_something_else_in_its_place(repo, then):
    later = "mkdir -p ~/docs/a; echo later > ~/docs/a/mine"
    status, rows = by_turns(repo, ["mv ~/docs lib/moved", later, then], "reader")
    assert (status, rows["lib/moved/a/mine"]["outcome"], repo.read("lib/moved/a/mine")) == (3, "not_restored", MINE)


def test_it_goes_back_beside_a_file_of_another_name(repo):
    status, _ = by_turns(repo, ["mv ~/docs lib/moved", "mkdir ~/docs; echo later > ~/docs/later", "true"], "reader")
    assert (status, repo.sh("cat ~/docs/a/mine ~/docs/later"), repo.has("lib/moved")) == (3, f"{MINE}later\n", False)


@pytest.mark.parametrize(
    ("agent", "copies", "is_lost"),
    [
        ("anyone", "cp -r ~/docs lib", False),
        ("anyone", "cp -r ~/docs lib; tr m M < ~/docs/a/mine > lib/docs/a/mine", True),
    ],
)
def test_a_file_that_was_copied_into_the_tree_is_lost_only_once_the_copy_has_gone(repo, agent, copies, is_lost):
    changes = repo.exec(f"{copies}; rm ~/docs/a/mine", agent).phase["changes"]
    assert [change["discarded_work"] for change in changes if "/home/" in change["path"]] == [is_lost]


@pytest.mark.parametrize("how", [(), ("lib",), ("--to", "1")])
@pytest.mark.parametrize("is_before_the_run", [True, False])
@pytest.mark.parametrize("path", ["notes/draft", "notes/settings.local"])
def test_a_renamed_file_gets_its_old_name_back(repo, path, is_before_the_run, how):
    mine = f"cp ~/docs/a/mine {path}"
    repo.sh(f"echo '*.local' >> .git/info/exclude; {mine if is_before_the_run else ''}")
    by_turns(repo, ["true", "true" if is_before_the_run else mine, f"mv {path} lib/moved"], "anyone")
    assert repo.sssf("restore", "last", *how, "--yes").status == 0
    assert (repo.read(path), repo.has("lib/moved")) == (MINE, False)


@pytest.mark.parametrize("source", ["~/docs/a/mine", "notes/draft"])
@pytest.mark.parametrize("target", ["~/docs/other", "lib/other"])
def test_bringing_back_a_file_spares_the_one_that_was_moved_over_it(repo, source, target):
    repo.sh(f"echo {MINE.strip()} > {source}; seq -f 'something else %g' 300000 > {target}")
    before = repo.sh(f"cksum {source} {target}")
    repo.exec(f"mv {source} {target}", "anyone")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert repo.sh(f"cksum {source} {target}") == before


def test_a_rollback_spares_it_too(repo):
    repo.configure({"defaults": {"on_loss": "breach"}, "agents": [{"name": "anyone"}]})
    repo.write("notes/draft", "something else again\n")
    assert repo.exec("mv notes/draft ~/docs/a/mine", "anyone").status == 3
    assert repo.sh("cat ~/docs/a/mine notes/draft") == f"{MINE}something else again\n"


@pytest.mark.parametrize("copies", ["cp -r ~/docs lib", "cp -p ~/docs/a/mine lib/copy"])
def test_a_rollback_that_removes_the_only_copy_brings_the_original_back(repo, copies):
    before = repo.files()
    assert repo.exec(f"{copies}; rm ~/docs/a/mine").status == 3
    assert (repo.files(), repo.sh("cat ~/docs/a/mine")) == (before, MINE)


@pytest.mark.parametrize("new_name", ["data-old", "kept", "out/data"])
@pytest.mark.parametrize("is_removed_since", [False, True])
def test_a_renamed_folder_of_data_comes_back_even_if_it_has_gone_since(repo, new_name, is_removed_since):
    repo.sh("echo '/data*' >> .git/info/exclude; mkdir -p out data/deep; seq 9 > data/deep/a")
    before = repo.files()
    assert repo.exec(f"mv data {new_name}", "anyone").status == 0
    repo.sh(f"rm -r {new_name}" if is_removed_since else "true")
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.files() == before


def test_one_that_was_never_held_is_said_to_be_so(repo):
    repo.sh("echo 'node_modules*' >> .git/info/exclude; mkdir node_modules; seq 9 > node_modules/a")
    assert repo.exec("mv node_modules node_modules.old", "anyone").status == 0
    repo.sh("rm -r node_modules.old")
    assert "node_modules was not held" in repo.sssf("restore", "last", "--yes").err


@pytest.mark.parametrize("moves", ["mv ~/docs/a/mine notes/todo.md", "mv ~/docs/a/mine new; git add new"])
def test_a_rollback_is_whole_where_it_replaced_a_file_or_was_staged(repo, moves):
    before = repo.files(), repo.git("status", "--short")
    changes = repo.exec(moves).phase["changes"]
    assert len(changes) == 2 and {change["outcome"] for change in changes} <= {"restored", "removed"}
    assert (repo.files(), repo.git("status", "--short")) == before and repo.sh("cat ~/docs/a/mine") == MINE


def test_an_undo_makes_the_folder_again_that_the_agent_put_in_its_place(repo):
    repo.exec("mv ~/docs/a/mine lib; mkdir -p ~/docs/a/mine/b; echo its > ~/docs/a/mine/b/its", "anyone")
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.sh("cat ~/docs/a/mine") == MINE
    assert repo.sssf("undo", "--yes").status == 0
    assert repo.sh("cat ~/docs/a/mine/b/its lib/mine") == f"its\n{MINE}"


def test_a_link_that_is_moved_into_the_folder_it_leads_to_loses_nothing(repo):
    changes = repo.exec("ln -s $PWD/notes lib/link; mv lib/link notes", "anyone").phase["changes"]
    assert [(change["path"], change["discarded_work"]) for change in changes] == [("notes/link", False)]


def test_a_renamed_folder_of_data_that_is_named_is_only_moved_and_an_undo_keeps_its_files(repo):
    repo.sh("echo data >> .git/info/exclude; mkdir data; cp ~/docs/a/mine data")
    repo.exec("mv data old", "anyone")
    assert [change["path"] for change in repo.sssf("restore", "last", "data", "--yes", "--json").json["changes"]] == [
        "data"
    ]
    assert repo.sssf("undo", "--yes").status == 0 and repo.read("old/mine") == MINE


@pytest.mark.parametrize("harm", ["echo its > {}/a/mine", "rm {}/a/mine"])
@pytest.mark.parametrize("place", ["~/moved", "lib/moved"])
@pytest.mark.parametrize("named", [False, True])
def test_a_folder_goes_back_around_a_lost_file_that_came_back_first_and_a_new_one(repo, harm, place, named):
    repo.sh("echo other > ~/docs/other")
    repo.exec(f"mv ~/docs {place}; {harm.format(place)}", "anyone")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    between = repo.sh("echo new > ~/docs/new; grep -r . lib ~/docs ~/moved | sort")
    assert repo.sssf("restore", "last", *[Path.home() / "docs"] * named, "--yes").status == 0
    assert repo.sh(f"cd ~/docs; cat a/mine other new; cd - > /dev/null; test ! -e {place}") == f"{MINE}other\nnew\n"
    assert repo.sssf("undo", "--yes").status == 0
    assert repo.sh("grep -r . lib ~/docs ~/moved | sort") == between


def test_going_to_a_checkpoint_says_why_a_moved_file_stays(repo):
    repo.exec("mv ~/docs/a/mine lib", "anyone")
    repo.sh("echo later > ~/docs/a/mine")
    assert "someone else has written" in repo.sssf("restore", "last", "--to", "1", "--yes").err
    assert repo.sh("cat lib/mine ~/docs/a/mine") == f"{MINE}later\n"


@pytest.mark.parametrize("later", ["lib/drafts/one/later", "lib/drafts"])
def test_a_restore_of_what_was_lost_is_no_success_while_something_of_the_user_s_is_in_its_way(repo, later):
    repo.write("lib/drafts/one", MINE)
    repo.exec("rm -r lib/drafts", "anyone")
    repo.write(later, "later\n")
    assert (repo.sssf("restore", "last", "--lost", "--yes").status, repo.read(later)) == (1, "later\n")
    assert repo.sssf("restore", "last", "lib/drafts/one", "--yes").status == 0 and repo.read("lib/drafts/one") == MINE


@pytest.mark.parametrize("its", ["lib/drafts/one/its", "lib/drafts"])
def test_what_the_agent_put_in_its_way_goes(repo, its):
    repo.write("lib/drafts/one", MINE)
    repo.exec(f"rm -r lib/drafts; mkdir -p $(dirname {its}); echo its > {its}", "anyone")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0 and repo.read("lib/drafts/one") == MINE


def test_a_file_that_cannot_be_moved_back_is_not_overwritten_by_the_one_that_it_replaced(repo):
    repo.exec("mv ~/docs/a/mine lib/tax.py", "anyone")
    repo.sh("echo later > ~/docs/a/mine")
    result = repo.sssf("restore", "last", "--yes")
    assert (result.status, repo.read("lib/tax.py")) == (1, MINE) and "cannot be moved back" in result.err


def test_what_the_agent_left_in_its_place_is_still_the_agent_s_after_an_undo(repo):
    repo.exec("mv ~/docs/a/mine lib; echo its > ~/docs/a/mine", "anyone")
    for words in (["restore", "last"], ["undo"], ["restore", "last"]):
        assert repo.sssf(*words, "--yes").status == 0
    assert (repo.sh("cat ~/docs/a/mine"), repo.has("lib/mine")) == (MINE, False)


def test_a_stash_comes_back_with_the_file_that_it_was_popped_into_when_that_goes_back_for_a_move(repo):
    repo.sh("seq 9 >> lib/tax.py; git stash -q; seq -f 'mine %g' 9 >> lib/cart.py")
    stashes = repo.git("rev-list", "-g", "stash")
    repo.sssf("exec", "--headless", "--may-commit", "--", "sh", "-c", "mv lib/tax.py lib/cart.py; git stash pop")
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert (repo.read("lib/tax.py"), repo.git("rev-list", "-g", "stash")) == ("RATE = 1\n", stashes)


def test_a_folder_that_took_the_place_of_a_file_moved_into_it_goes_back_and_forth(repo):
    before = repo.files()
    repo.exec("mv lib/tax.py ~/docs; mv ~/docs lib/tax.py", "anyone")
    after = repo.files()
    assert (repo.sssf("restore", "last", "--yes").status, repo.files()) == (0, before)
    assert (repo.sssf("undo", "--yes").status, repo.files()) == (0, after)


@pytest.mark.parametrize("options", [[], ["--lost"]])
@pytest.mark.parametrize("folder", ["notes", "child"])
def test_a_folder_of_the_tree_that_took_an_outside_file_s_place_makes_way_and_comes_back(repo, folder, options):
    repo.sh(f"echo child/ >> .git/info/exclude; git clone -q . child; echo my own plan > {folder}/draft")
    repo.exec(f"rm ~/docs/a/mine; mv {folder} ~/docs/a/mine", "anyone")
    assert repo.sssf("restore", "last", *options, "--yes").status == 0
    assert (repo.sh("cat ~/docs/a/mine"), repo.read(f"{folder}/draft")) == (MINE, "my own plan\n")
    assert repo.sh("git -C child rev-parse --git-dir; git -C child fsck") == ".git\n"


def test_such_a_folder_stays_once_the_user_has_written_in_it(repo):
    repo.exec("rm ~/docs/a/mine; mv notes ~/docs/a/mine", "anyone")
    repo.sh("echo later > ~/docs/a/mine/new")
    assert (repo.sssf("restore", "last", "--yes").status, repo.sh("cat ~/docs/a/mine/new")) == (1, "later\n")
