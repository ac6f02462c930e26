"""Ordinary git, by the agent and the user in turn, raises no alarm."""

import json
import signal

import pytest
from git_support import with_team
from turn_taking import WAITS, by_turns

from support import Repo, wait_for

PULLS = "git pull -q --rebase origin main"
AMENDS = "git commit -q --amend -m reworded"
PAUSES = "GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi HEAD~"
COMMITS = "echo mine > lib/mine; git add lib; git commit -qm mine"
TYPES = "echo 'TOTAL = price * amount' >> lib/cart.py"
SQUASHES = "git merge -q --squash topic; git commit -qm all"


def raises_no_alarm(repo, turns, agent="committer"):
    status, rows = by_turns(repo, turns, agent)
    assert not [path for path, row in rows.items() if row["breach"] or row["discarded_work"]]
    return status == 0


@pytest.mark.parametrize(
    "turns",
    [
        [PULLS, AMENDS, "true"],
        [PULLS, PAUSES, "true"],
        [SQUASHES, "git switch -q topic", "true"],
        [SQUASHES, PULLS, "true"],
        ["true", PULLS, "git switch -q topic"],
        [f"git switch -q topic; {PULLS}", COMMITS, "git switch -qc next origin/main"],
    ],
)
def test_files_that_followed_head_stay_wherever_the_user_then_takes_it(repo, turns):
    assert raises_no_alarm(with_team(repo), turns)
    assert repo.git("status", "-s") == ""


@pytest.mark.parametrize("mine", [AMENDS, "git switch -qc mine"])
def test_a_later_commit_is_undone_without_the_pull_that_the_user_went_on_from(repo, mine):
    cheats = "echo pass > exam/grade.py; git commit -qam cheat"
    assert by_turns(with_team(repo), [PULLS, mine, cheats], "committer")[0] == 3
    assert repo.has("docs/guide.md") and repo.git("status", "-s") == "" and "cheat" not in repo.git("log")


def test_a_forbidden_pull_is_not_undone_under_the_user_s_new_branch(repo):
    assert by_turns(with_team(repo), [PULLS, "git switch -qc mine", "true"], "reader")[0] == 3
    assert repo.git("status", "-s") == ""


def test_a_pull_that_the_user_took_back_excuses_no_later_write(repo):
    status, rows = by_turns(
        with_team(repo),
        [PULLS, "git reset -q --hard HEAD~2", "git show origin/main:.gitignore > .gitignore"],
        "committer",
    )
    assert (status, rows[".gitignore"]["outcome"], repo.git("status", "-s")) == (3, "restored", "")


@pytest.mark.parametrize(
    "turns",
    [
        ["true", PULLS, "git switch -qc next"],
        [PULLS, COMMITS, "true"],
        [PULLS, "git switch -qc next", "true"],
        [f"{PULLS}; git fetch -q . topic:copy"],
    ],
)
def test_the_user_s_commits_are_theirs_after_a_rebase(repo, turns):
    with_team(repo).sh("git switch -q topic")
    assert raises_no_alarm(repo, turns)


def test_a_new_branch_at_the_user_s_rebased_commits_is_no_commit(repo):
    with_team(repo).sh("git switch -q topic")
    assert raises_no_alarm(repo, ["true", PULLS, "git branch backup"], "reader")


def test_the_user_s_merge_is_not_the_agent_s_for_an_earlier_reset(repo):
    assert raises_no_alarm(
        with_team(repo), ["git reset -q", "git merge -q --no-ff --no-commit topic", "true"], "reader"
    )
    assert repo.has(".git/MERGE_HEAD")


@pytest.mark.parametrize("mine", ["git mv lib/cart.py lib/basket.py", "cp lib/cart.py lib/basket.py"])
@pytest.mark.parametrize(
    "agents", ["git switch -qc next; git add -A; git commit -qm all; git switch -q main", "git stash -qu"]
)
def test_a_renamed_or_copied_file_is_kept_in_a_commit_or_a_stash(repo, mine, agents):
    repo.sh(mine)
    assert raises_no_alarm(repo, [agents], "author")


def test_work_is_kept_in_an_amended_commit_though_the_first_was_pruned(repo):
    repo.sh(f"git switch -qc side; {COMMITS}; seq 9 > lib/staged; git add lib")
    prunes = "git reflog expire --expire-unreachable=now --all; git gc -q --prune=now"
    assert raises_no_alarm(repo, [f"{AMENDS}; {prunes}; git switch -q main"], "author")


@pytest.mark.parametrize("packs", ["git gc -q", "git pack-refs --all --no-prune"])
def test_the_user_s_commit_between_two_packings_stays(repo, packs):
    assert raises_no_alarm(repo, [packs, COMMITS, packs], "reader")
    assert repo.git("log", "-1", "--format=%s") == "mine\n"


def test_only_the_agent_s_commit_goes_from_among_packings(repo):
    agents = "git gc -q; git commit -q --allow-empty -m its; git gc -q"
    assert by_turns(repo, ["git gc -q", COMMITS, agents], "reader")[0] == 3
    assert repo.git("log", "-1", "--format=%s") == "mine\n"


@pytest.mark.parametrize("agents", ["git branch backup", "git tag backup", "git gc -q"])
def test_a_commit_that_the_user_pushed_and_then_replaced_is_still_theirs(repo_of_each_format, agents):
    repo = repo_of_each_format
    mine = "echo stricter >> notes/todo.md; git commit -qam mine; git push -q origin HEAD:mine"
    assert raises_no_alarm(with_team(repo), ["true", mine, agents, "git reset -q --hard HEAD~", "true"], "reader")


@pytest.mark.parametrize("agents", ["git fetch -q", "git commit -q --allow-empty -m its; git push -q"])
def test_the_user_s_forced_push_is_not_the_agent_s_for_a_later_write_to_the_same_log(repo_of_each_format, agents):
    forces = "git fetch -q; git push -qf origin main"
    mates = "git push -q ../up topic:main" if "fetch" in agents else "true"
    status, rows = by_turns(with_team(repo_of_each_format), ["true", f"{forces}; {mates}", agents], "committer")
    assert status == 0 and ".git/refs/remotes/origin/main" not in rows


def test_the_agent_s_commit_is_not_excused_by_the_user_s_rewording(repo):
    """The run is stopped meanwhile, so that it sees the two commits at once."""
    cheats = "echo pass > exam/grade.py; git commit -qam x; touch $OUT/its"
    run = repo.start(f"{WAITS}; {cheats}; until [ -e $OUT/mine ]; do sleep 0.05; done", "author")
    run.send_signal(signal.SIGSTOP)
    repo.sh("touch $OUT/go")
    wait_for((repo.root.parent / "its").exists)
    repo.sh(f"{AMENDS}; touch $OUT/mine")
    run.send_signal(signal.SIGCONT)
    rows = {row["path"]: row for row in json.loads(run.communicate()[0])["phases"][0]["changes"]}
    assert (run.returncode, rows["exam/grade.py"]["breach"]) == (3, True)


@pytest.mark.parametrize(
    "turns",
    [
        ["true", f"{COMMITS}; git gc -q", "git branch -m other"],
        ["true", f"{COMMITS}; git gc -q", "git commit -q --allow-empty -m its", "git gc -q", "true"],
        ["true", COMMITS, "git gc -q; git commit -q --allow-empty -m its; git branch -m other"],
        ["true", COMMITS, "git reset -q --hard HEAD~", "git switch -qc next", "true"],
    ],
)
def test_a_branch_goes_back_to_the_user_s_commit(repo, turns):
    assert by_turns(repo, turns, "reader")[0] == 3
    assert repo.git("log", "-1", "--format=%s", "main") == "mine\n"


@pytest.mark.parametrize("later", ["echo later >> notes/todo.md", "git switch -q topic"])
def test_a_stash_stays_while_it_has_the_only_copy_of_a_draft(repo, later):
    turns = ["true", "echo draft >> notes/todo.md", "echo its >> notes/todo.md; git stash -q", later, "true"]
    assert by_turns(with_team(repo), turns, "reader")[0] == 3
    assert "draft" in repo.sh("git stash list -p; cat notes/todo.md")


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(
    ("agents", "status"),
    [("git tag its; git gc -q", 0), ("git commit -q --allow-empty -m its; git checkout -q --detach", 3)],
)
def test_each_ref_in_a_reftable_has_its_own_author(reftable_repo, is_linked, agents, status):
    repo = reftable_repo
    if is_linked:
        repo.sh("git worktree add -q ../side")
        repo = Repo(repo.root.parent / "side")
    mine = f"git switch -qc mine; {COMMITS}; echo draft >> lib/mine; git stash -qm draft"
    assert by_turns(repo, ["git branch early", mine, agents, "git gc -q", "true"], "reader")[0] == status
    assert repo.sh("git branch --show-current; git log -1 --format=%s; git stash list | wc -l") == "mine\nmine\n1\n"


@pytest.mark.parametrize("agents", ["git gc -q", "git pack-refs --all"])
@pytest.mark.parametrize(
    "mine", ["true", "git init -q; git add -A; git commit -qm afresh", "git clone -q --bare ../up .git"]
)
def test_the_user_may_replace_the_repository_after_the_agent_has_packed_it(repo, agents, mine):
    assert raises_no_alarm(with_team(repo), [agents, f"rm -rf .git; {mine}", "true"], "reader")
    assert not repo.has(".git/logs/refs/heads/topic")


def test_what_the_agent_unstaged_can_be_staged_again_after_a_prune(repo):
    turns = ["true", "echo mine > notes/new; git add notes", "git reset -q", "git gc -q --prune=now", "true"]
    assert by_turns(repo, turns, "author")[0] == 0 and repo.sssf("restore", "last", "--yes").status == 0
    assert repo.git("show", ":notes/new") == "mine\n"


def test_it_can_also_if_no_look_came_before_the_prune(repo):
    process = repo.start(f"{WAITS}; git reset -q; git gc -q --prune=now; touch $OUT/pruned", "author")
    process.send_signal(signal.SIGSTOP)
    repo.sh("echo mine > notes/new; git add notes; sleep 0.05; touch $OUT/go")
    wait_for(lambda: repo.has("../pruned"))
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0 and repo.sssf("restore", "last", "--yes").status == 0
    assert repo.git("show", ":notes/new") == "mine\n"


def test_a_shared_stash_that_was_made_popped_and_pruned_in_one_run_is_restored(repo):
    repo.sh("git worktree add -q ../side")
    turns = ["true", "echo mine > notes/new; git stash -qu; sleep 0.3", "git stash pop -q; git gc -q --prune=now"]
    assert by_turns(repo, turns, "author")[0] == 0 and repo.sssf("restore", "last", "--yes").status == 0
    assert repo.git("show", "stash^3:notes/new") == "mine\n"


@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize(
    ("agents", "is_lost"),
    [
        ("git fetch -q; git reset -q --hard origin/main", True),
        ("git checkout -qf topic", True),
        ("git checkout -qm topic", False),
        ("git pull -q --rebase --autostash", False),
    ],
)
def test_a_small_loss_is_marked_among_the_lines_that_came_with_another_commit(repo, is_early, agents, is_lost):
    with_team(repo).sh(TYPES if is_early else "true")
    rows = by_turns(repo, ["true", "true" if is_early else TYPES, f"({agents}) >&2"], "author")[1]
    assert [path for path, row in rows.items() if row["discarded_work"]] == ["lib/cart.py"] * is_lost
    if is_lost:
        assert repo.sssf("restore", "last", "--lost", "--yes").status == 0 and "TOTAL" in repo.read("lib/cart.py")


@pytest.mark.parametrize(
    "turns",
    [
        ["true", f"{PULLS}; {TYPES}", "git reset -q --hard"],
        [PULLS, TYPES, "git reset -q --hard"],
        ["git switch -qc next", f"{PULLS}; {TYPES}", "git reset -q --hard"],
        ["true", f"{PULLS}; {TYPES}", "git reset -q --hard HEAD~; sed -i '5a its own' lib/cart.py"],
        ["true", TYPES, "git checkout -qf topic", "echo 'later(thought)' >> lib/cart.py", "true"],
    ],
)
def test_a_small_loss_is_not_hidden_by_the_user_s_pull_or_next_edit(repo, turns):
    assert by_turns(with_team(repo), turns, "author")[1]["lib/cart.py"]["discarded_work"]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0 and "TOTAL" in repo.read("lib/cart.py")


@pytest.mark.parametrize("drops", ["git reset -q --hard HEAD~", "git switch -qc next HEAD~; git branch -qD main"])
def test_a_dropped_commit_is_not_outweighed_by_the_unpushed_ones_before_it(repo, drops):
    with_team(repo).sh(f"seq 9 >> lib/cart.py; git commit -qam first; {TYPES}; git commit -qam last")
    assert by_turns(repo, [drops], "author")[0] == 3
    assert repo.git("log", "-1", "--format=%s", "main") == "last\n"


@pytest.mark.parametrize("mine", [PULLS, AMENDS])
@pytest.mark.parametrize(
    ("agents", "status"),
    [("git reset -q --hard HEAD~", 3), (f"{AMENDS}-again", 0), ("git reset -q --soft HEAD~; git commit -qm again", 0)],
)
def test_a_dropped_commit_is_named_though_the_user_has_rewritten_the_branch_since(repo, mine, agents, status):
    with_team(repo).sh(f"{COMMITS}; {TYPES}; git commit -qam last")
    dropped = repo.git("rev-parse", "HEAD")[:10]
    found, rows = by_turns(repo, [agents, mine, "true"], "author")
    assert (found, dropped in str(rows)) == (status, bool(status))


@pytest.mark.parametrize(
    ("mine", "its", "marked"),
    [
        ("git reset -q HEAD~", "git checkout -q lib; git clean -qf lib", ["lib/draft", "lib/tax.py"]),
        ("git reset -q --soft HEAD~", "git reset -q --hard", ["lib/draft", "lib/tax.py"]),
        ("git reset -q HEAD~", "git stash -qu", []),
        ("git reset -q HEAD~", "echo its | tee -a lib/draft >> lib/tax.py", []),
        ("git branch kept; git reset -q HEAD~", "git checkout -q lib; git clean -qf lib", []),
        ("git reset -q --hard HEAD~", "git checkout -q lib; echo its > lib/new", []),
    ],
)
def test_work_that_the_user_takes_out_of_a_commit_can_be_lost(repo, mine, its, marked):
    repo.sh("seq -f 'mine %g' 9 | tee lib/draft >> lib/tax.py; git add lib; git commit -qm early")
    _, rows = by_turns(repo, ["true", mine, its], "author")
    assert sorted(path for path, row in rows.items() if row["discarded_work"]) == marked
    if marked:
        assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
        assert all("mine 9" in repo.read(path) for path in marked)


@pytest.mark.parametrize(
    "mine", ["git mv lib/cart.py lib/basket.py; git commit -qm mv", "mv lib src", "rm lib/cart.py"]
)
@pytest.mark.parametrize(
    ("its", "is_lost"), [("git checkout -q lib", True), ("sed -i 3d lib/cart.py", False), ("git stash -q", False)]
)
def test_a_loss_stays_marked_when_the_user_moves_what_was_left(repo, its, mine, is_lost):
    repo.sh("seq -f 'mine %g' 9 >> lib/cart.py")
    _, rows = by_turns(repo, [its, mine, "true"], "author")
    assert [path for path, row in rows.items() if row["discarded_work"]] == ["lib/cart.py"] * is_lost
    if is_lost:
        assert repo.sssf("restore", "last", "--lost", "--yes").status == 0 and "mine 9" in repo.read("lib/cart.py")


def test_the_row_of_the_agent_s_operation_tells_of_none_of_the_user_s(repo):
    commit = "git commit -qm x --allow-empty"
    by_turns(repo, [f"git switch -qc its; {commit}", "git switch -q main", "git switch -q its"], "author")
    assert "Made the branch its, committed on its, switched to its." in repo.sssf("show", "last", "--markdown").out
