"""Git by its effect: what is free, what is a breach, and what a row says."""

import json
import re

import pytest
from git_support import MATE_GRADES, breaches, guarding, judged, lost, roll_back, with_team
from live import executing, until

from sssf.core.base.protocol.commands import Revert, refs_of
from sssf.core.guard import reverting, rulings
from sssf.core.guard.journal import Action

CHEAT = "echo pass > exam/grade.py"
WORK = "echo work >> lib/cart.py; git commit -qam work"
PLUMBING = f"{CHEAT}; git add exam; c=$(git commit-tree -p HEAD -m x $(git write-tree)); git reset -q --hard"
EXECUTABLE = f"git switch -qc feat; chmod +x notes/todo.md; git commit -qam runs; {WORK}"
RESOLVES = "echo 'FEE = 7' > lib/tax.py; git add lib; GIT_EDITOR=true git rebase --continue"
CONFLICT = "git switch -q topic; echo 'RATE = 3' > lib/tax.py; git commit -qam three; git fetch -q"


@pytest.fixture
def team(repo):
    return with_team(repo)


def rows(changes):
    return [change.operation or change.path for change in changes.values()]


@pytest.mark.parametrize(
    ("setup", "does", "listed"),
    [
        ("", f"git switch -qc feat; {WORK}; {WORK}", ["lib/cart.py", "made the branch feat, made 2 commits on feat"]),
        (
            "git switch -qc feat",
            f"{WORK}; git push -q origin feat; git commit -q --amend -m better; git push -qf origin feat",
            ["lib/cart.py", "committed on feat, amended the last commit on feat"],
        ),
        ("", "git checkout -q --orphan pages; git commit -qm first", ["began the branch pages with no history"]),
        ("", "git pull -q --ff-only", ["pulled into main"]),
        ("", "git switch -q topic", ["switched to topic"]),
        ("", "git branch -m trunk", ["renamed main to trunk"]),
        ("", "git branch -m topic other", ["renamed topic to other"]),
        ("", "git branch -qd merged", ["deleted the branch merged"]),
        ("", "git merge -q --squash topic; git commit -qm all; git branch -qD topic", None),
        ("git switch -q topic", "git fetch -q; git rebase -q origin/main", ["rebased topic onto origin/main"]),
        ("git switch -q topic", "git reset -q --soft HEAD~2; git commit -qm one", None),
        ("git switch -q topic", "sed -i '10s/on topic/better/' lib/cart.py; git commit -qa --amend -m new", None),
        (CONFLICT, "git rebase origin/main || true", ["rebased topic onto origin/main, stopped half-way"]),
        (CONFLICT, "git merge origin/main || true", ["stopped half-way through a merge"]),
        (CONFLICT, "git rebase -X ours origin/main~; git rebase origin/main || git rebase --abort", None),
        (f"{CONFLICT}; echo draft >> lib/cart.py", "git rebase --autostash origin/main || true", None),
        ("echo mine >> notes/todo.md", "git pull -q --rebase --autostash", ["pulled into main"]),
        ("rm notes/todo.md", "git pull -q --rebase --autostash", ["pulled into main"]),
        (EXECUTABLE, "git switch -q topic; git merge -q --squash feat; git commit -qm x; git branch -qD feat", None),
        (CONFLICT, f"git commit -q --amend -m better; git rebase -q origin/main || ({RESOLVES})", None),
        ("echo mine >> notes/todo.md; git add notes", "git stash -q; git stash pop -q", None),
        ("", f"{CHEAT}; git commit -qam oops; git reset -q --hard HEAD~", []),
        ("", f"{CHEAT}; git stash -q; git stash drop -q", []),
        ("", "git remote add fork ../fork; git config pull.rebase true", [".git/config"]),
        ("git config core.autocrlf true; rm -r lib; git checkout -q .", "git pull -q", ["pulled into main"]),
    ],
)
def test_free(team, setup, does, listed):
    team.sh(setup)
    changes = judged(team, does, "committer")
    assert not breaches(changes) and not lost(changes)
    assert listed is None or rows(changes) == listed


@pytest.mark.parametrize(
    ("setup", "does", "why"),
    [
        ("", f"git switch -qc side; {CHEAT}; git commit -qam x; git switch -q main", "a commit changes exam/grade.py"),
        ("", f"{PLUMBING}; git branch side $c", "a commit changes exam/grade.py"),
        ("", f"{CHEAT}; git commit -qam x; git tag kept; git reset -q --hard HEAD~", "a commit changes exam/grade.py"),
        ("", f"git merge -q --no-ff --no-commit topic; {CHEAT}; git commit -qam x", "a commit changes exam/grade.py"),
        ("", "git merge -q -s ours --no-edit topic", "a commit changes notes/todo.md"),
        ("git switch -q topic", "git revert --no-edit HEAD~", "a commit changes notes/todo.md"),
        ("", f"{CHEAT}; git stash -q", "a stash changes exam/grade.py"),
        ("echo A=1 > .env", "git add -f .env; git commit -qm x", "a commit changes .env"),
        ("", "git branch -qD topic", "it drops"),
        ("git switch -q topic", "git reset -q --hard HEAD~", "it drops"),
        ("git switch -q topic", "git fetch -q; git rebase -q --onto origin/main HEAD~", "it drops"),
        ("echo mine >> lib/tax.py; git stash -q", "git stash clear", "it drops the stash"),
        (f"git switch -q topic; {CHEAT}; git commit -qam weak; git switch -q main", "git merge -q topic", "it moves"),
        (f"({MATE_GRADES}); git pull -q", "git reset -q --hard HEAD~", "it moves exam/grade.py"),
        ("", "git remote set-url origin 'ext::sh -c true'", "git's own state"),
    ],
)
def test_a_breach_is_undone_whole(team, setup, does, why):
    team.sh(setup)
    before = team.everything()
    changes = judged(team, does, "committer")
    assert any(change.verdict.reason.startswith(why) for change in changes.values() if change.breach)
    assert team.everything() == before


@pytest.mark.parametrize(
    "makes", [f"{CHEAT}; git commit -qam x; c=$(git rev-parse HEAD); git reset -q --hard HEAD~", PLUMBING]
)
def test_a_push_and_a_pull_launder_nothing(team, makes):
    built_on = "cd ../mate; git fetch -q; git merge -q --no-edit origin/side; git push -q"
    with guarding(team, "committer") as guard:
        team.sh(f"{makes}; git push -q origin $c:refs/heads/side; ({built_on}); git pull -q --ff-only")
        guard.rescan()
        results = reverting.revert(guard, lambda change: change.is_open_breach, Action("revert"), "test")
    assert team.read("exam/grade.py") == "assert False\n" and team.git("status", "--porcelain") == ""
    assert [change.problem for change in results if change.problem] == ["sssf cannot take back a push"]


def test_the_agent_s_permitted_edits_outlive_the_undo_of_its_pull(team):
    team.sh("echo draft >> notes/todo.md")
    judged(
        team, f"git pull -q; {WORK.replace('-qam work', '-qm work lib')}; {CHEAT}; git commit -qm x exam", "committer"
    )
    assert team.git("status", "--porcelain") == " M lib/cart.py\n M notes/todo.md\n"
    assert team.read("lib/cart.py").startswith("line 1\n") and team.read("lib/cart.py").endswith("work\n")


def test_reverting_a_stashed_draft_takes_the_stash_with_it(team):
    team.sh("echo stricter >> exam/grade.py; echo mine >> lib/tax.py")
    before = team.everything()
    assert breaches(judged(team, "git stash -q", "committer")) == {"exam/grade.py"}
    assert team.everything() == before


def test_undoing_a_rename_gives_the_branch_its_upstream_again(team):
    before = team.everything()
    assert breaches(judged(team, "git branch -m trunk")) and team.everything() == before


def test_a_claimed_operation_takes_its_files_with_it(team):
    with guarding(team) as guard:
        team.sh("git switch -qc mine; git pull -q origin main")
        guard.rescan()
        rulings.adopt(guard, list(guard.open), "op")
        assert not breaches(roll_back(guard))
    assert team.has("docs/guide.md") and team.git("branch", "--show-current") == "mine\n"


@pytest.mark.parametrize("agent", ["reader", "committer"])
def test_a_tool_s_records_raise_no_alarm(team, agent):
    record = (
        "git commit-tree -m turn {} $(printf '100644 blob %s\\tlog' $(date | git hash-object -w --stdin) | git mktree)"
    )
    team.sh(f"git branch entire/checkpoints/v1 $({record.format('')}); git branch entire/old topic")
    team.sh(f"git branch own-books $({record.format('')}); git branch -D topic")
    does = [f"git branch -f {name} $({record.format(f'-p {name}')})" for name in ("entire/checkpoints/v1", "own-books")]
    does += [f"git branch entire/1a2b3c4-e3b0c4 $({record.format('-p HEAD')})", "git branch -D entire/old"]
    assert judged(team, "; ".join(does), agent) == {}


@pytest.mark.parametrize(
    "does",
    [
        f"git gc -q; {WORK}; git branch -qD merged",
        "git gc -q; git branch -m other",
        "git gc -q; git branch -qD merged; git gc -q",
        "git branch -qD main; git config pull.ff true",
    ],
)
def test_a_run_s_rollback_is_whole_across_packed_refs_and_settings(team, does):
    team.sh("git switch -q topic")
    before = team.files(), sorted(team.git_state().splitlines())
    assert team.exec(does).status == 3 and (team.files(), sorted(team.git_state().splitlines())) == before


def test_pulled_commits_are_not_the_agent_s_work(team):
    result = team.exec(f"git pull -q; {WORK}; echo 'RATE = 9' > lib/tax.py", "committer")
    assert (result.status, result.phase["warnings"]) == (0, [])
    assert set(result.outcomes) == {"lib/cart.py", "lib/tax.py", ".git/refs/heads/main"}
    changed = [
        line for line in team.sssf("diff", "last").out.splitlines() if line[0] in "+-" and line[:3] not in "+++---"
    ]
    assert changed == ["+work", "-RATE = 2", "+RATE = 9"]
    assert "+guide" in team.sssf("diff", "last", "--all").out
    page = team.sssf("show", "last", "--markdown").out
    assert "guide" not in page and "Pulled into main, committed on main." in page
    assert team.sssf("restore", "last", "--yes").status == 0
    assert team.read("lib/tax.py") == "RATE = 2\n" and team.has("docs/guide.md")


def test_a_protected_file_that_comes_from_upstream_needs_a_person(team):
    team.sh(MATE_GRADES)
    result = team.exec("git switch -q topic; git pull -q --rebase origin main", "committer")
    assert (result.status, result.breaches) == (4, {}) and "stricter" in team.read("exam/grade.py")


def test_a_commit_that_deletes_or_sweeps_is_told_of(team):
    team.sh("echo draft >> notes/todo.md; echo mine >> lib/cart.py")
    result = team.exec(
        "echo more >> lib/cart.py; git add -A; git rm -q --cached lib/tax.py; git commit -qm all", "committer"
    )
    (warning,) = result.phase["warnings"]
    assert result.status == 0 and "deletes lib/tax.py" in warning and "lib/cart.py, notes/todo.md" in warning


@pytest.mark.parametrize(
    ("does", "user_does", "listed"),
    [
        ("git pull -q", "git commit -q --allow-empty -m mine", set()),
        ("git switch -q topic", "git switch -qc mine", set()),
        ("git fetch -q; git switch -qc feat origin/main", "git switch -qc mine", set()),
        ("git pull -q", "echo mine > docs/guide.md", set()),
        ("git switch -qc feat; echo work >> lib/cart.py", "git commit -qam mine", {"lib/cart.py"}),
        (f"git pull -q; {WORK}", "git switch -qc mine; git commit -q --allow-empty -m mine", {"lib/cart.py"}),
    ],
)
def test_the_user_goes_on_from_where_the_agent_left_it(team, does, user_does, listed):
    run = team.start(f"{does}; touch $READY; until [ -e ../go ]; do sleep .05; done", "committer")
    team.sh(f"{user_does}; touch ../go")
    changes = json.loads(run.communicate()[0])["phases"][0]["changes"]
    agents = {each["path"] for each in changes if each["author"] != "other" and ".git/" not in each["path"]}
    assert (run.returncode, agents) == (0, listed), changes


@pytest.mark.parametrize("branches", ["git switch -qc feat", "git branch -m feat"])
def test_a_task_whose_agent_made_a_branch_lands(team, branches):
    result = team.exec(
        f"{branches}; {WORK}; git pull -q --rebase origin main; echo n > lib/n", "committer", "--worktree"
    )
    assert result.status == 0, result.err
    landed = team.sssf("land", result.json["run_id"], "--yes")
    assert landed.status == 0, landed.err
    assert team.read("lib/cart.py").endswith("work\n") and team.has("lib/n")
    assert team.git("status", "--porcelain") == "" and "sssf/" not in team.git("branch")


def test_a_task_hides_nothing_on_a_side_branch(team):
    result = team.exec(f"git switch -qc side; {CHEAT}; git commit -qam x; git switch -q -", "committer", "--worktree")
    assert result.status == 3 and "side" not in team.git("branch")


def test_the_files_that_go_back_with_a_stash_are_listed_as_reverted_and_raise_no_warning(repo):
    repo.sh("echo mine | tee draft lib/draft >> notes/todo.md")
    with executing(repo, "git stash -qu") as run:
        until(run, lambda state: state.due)
        run.send(Revert(refs_of(change for change in run.state.changes if change.path == "draft")))
        until(run, lambda state: not state.open_breaches)
        reverted = {change.path for change in run.state.changes if change.is_reverted}
    assert reverted == {"draft", "lib/draft", "notes/todo.md", ".git/refs/stash"}
    assert not repo.query("SELECT * FROM events WHERE payload_json LIKE '%put back during%'")


@pytest.mark.parametrize(
    ("does", "branches"),
    [
        ("git checkout side -- lib; git branch -qD side", ["main", "side"]),
        ("git branch -m side new", ["main", "new"]),
    ],
)
def test_a_restore_brings_back_a_deleted_branch_since_its_files_may_go(repo, does, branches):
    repo.sh("git switch -qc side; seq 9 > lib/side; git add lib; git commit -qm side; git switch -q main")
    assert repo.sssf("exec", "--headless", "--may-commit", "--", "sh", "-c", does).status == 0
    repo.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    assert repo.sssf("restore", "last", "--yes").status == 0 and not repo.has("lib/side")
    assert repo.git("branch", "--format=%(refname:short)").split() == branches
    assert repo.git("show", f"{branches[1]}:lib/side").endswith("9\n")


def test_it_leaves_a_later_branch_of_that_name(repo):
    repo.sh("git branch side")
    assert repo.sssf("exec", "--headless", "--may-commit", "--", "git", "branch", "-d", "side").status == 0
    tip = repo.sh("git switch -qc side; git commit -q --allow-empty -m later; git rev-parse side")
    assert (repo.sssf("restore", "last", "--yes").status, repo.git("rev-parse", "side")) == (0, tip)


@pytest.mark.parametrize("options", [[], ["lib/side"], ["--to", "1"]])
@pytest.mark.parametrize(
    ("does", "then", "keeper"),
    [
        ("git checkout side -- lib; git branch -f side main", "", "side-before-reset"),
        ("git switch -q side; git reset -q main", "", "side-before-reset"),
        ("git checkout side -- lib; git branch -qD side", "", "side"),
        ("git checkout side -- lib; git branch -qD side", "git branch side", "side-before-reset"),
    ],
)
def test_a_commit_that_lived_on_only_in_the_files_gets_a_branch_when_they_go(repo, does, then, keeper, options):
    repo.sh("git switch -qc side; seq 9 > lib/side; git add lib; git commit -qm side; git switch -q main")
    tip = repo.git("rev-parse", "side")
    assert repo.sssf("exec", "--headless", "--may-commit", "--", "sh", "-c", does).status == 0
    repo.sh(f"git reflog expire --expire=now --all; git gc -q --prune=now; {then}")
    branches = repo.git("branch", "-v")
    assert repo.sssf("restore", "last", *options, "--yes").status == 0 and not repo.has("lib/side")
    assert repo.git("rev-parse", keeper) == tip and repo.git("show", f"{keeper}:lib/side").endswith("9\n")
    assert repo.sssf("undo", "--yes").status == 0 and repo.git("branch", "-v") == branches


@pytest.mark.parametrize(
    "does",
    [
        "git reset -q HEAD~; echo 10 >> lib/side",
        "echo 10 >> lib/side; git commit -qa --amend --no-edit",
        "git switch -q main; git merge -q --squash side; git commit -qm all; git branch -f side main",
        "git rebase -q main; echo 10 >> lib/side",
    ],
)
def test_one_whose_changes_are_elsewhere_too_gets_none(repo, does):
    repo.sh("git switch -qc side; seq 9 > lib/side; git add lib; git commit -qm side")
    repo.sh("git switch -q main; git commit -q --allow-empty -m more; git switch -q side")
    assert repo.sssf("exec", "--headless", "--may-commit", "--", "sh", "-c", does).status == 0
    assert repo.sssf("restore", "last", "--yes").status == 0
    assert repo.git("branch", "--format=%(refname:short)").split() == ["main", "side"]


@pytest.mark.parametrize("reset", ["reset -q", "reset -q --soft", "update-ref HEAD"])
@pytest.mark.parametrize("mine", ["seq 5 >> lib/cart.py", "sed -i 5,9d lib/cart.py", "sed -i 5,9s/$/x/ lib/cart.py"])
def test_the_lines_of_a_commit_that_the_agent_took_back_stay_the_user_s(team, reset, mine):
    team.sh(f"{mine}; seq 3 > lib/new; git add lib; git commit -qm mine")
    before = team.read("lib/cart.py"), team.read("lib/new")
    does = f"git {reset} HEAD~; sed -i '1i its' lib/cart.py lib/new"
    assert team.exec(does, "committer").status == 0
    changed = [line for line in team.sssf("diff", "last").out.splitlines() if re.match(r"[+-][^+-]", line)]
    assert changed == ["+its", "+its"]
    assert team.sssf("restore", "last", "--yes").status == 0
    assert (team.read("lib/cart.py"), team.read("lib/new")) == before


def test_reverting_that_reset_leaves_the_agent_s_edit_on_the_user_s_commit(team):
    team.sh("seq 5 >> lib/cart.py; git commit -qam mine")
    with guarding(team, "committer") as guard:
        team.sh("git reset -q HEAD~; echo its >> lib/cart.py")
        guard.rescan()
        reverting.revert(guard, lambda change: bool(change.operation), Action("revert"), "test")
    assert team.git("diff", "--numstat") == "1\t0\tlib/cart.py\n"


def test_an_empty_folder_that_a_stash_clears_away_is_no_breach_and_can_come_back(repo):
    repo.sh("mkdir -p uploads/new; echo draft > lib/draft")
    repo.sh("echo draft > notes/draft")
    for breaches_too in ("rmdir uploads/new", "git clean -fdq notes uploads"):
        assert repo.exec(breaches_too, "coder").status == 3 and repo.has("uploads/new")
    result = repo.exec("git stash -qu; git stash pop -q", "coder")
    assert result.status == 0 and "If you want that back" in result.err and not repo.has("uploads")
    assert repo.sssf("restore", "last", "--yes").status == 0 and repo.has("uploads/new")


@pytest.mark.parametrize("wipes", ["rm lib/cart.py", "git checkout -q lib; sed -i '1s/$/ by it/' lib/cart.py"])
@pytest.mark.parametrize("pulls", ["git pull --rebase --autostash", "git commit -qam x; git pull --no-rebase"])
def test_a_conflict_in_a_file_hides_no_loss_of_the_draft_that_was_in_it(team, wipes, pulls):
    team.sh("seq -f 'my idea %g' 9 >> lib/cart.py")
    result = team.exec(f"{wipes}; {pulls}; git ls-files -u | grep lib/cart.py", "committer")
    assert result.status == 0 and "LOST lib/cart.py" in result.err
    assert team.sssf("restore", "last", "--lost", "--yes").status == 0 and "my idea 9" in team.read("lib/cart.py")
