"""A file follows HEAD, and the agent puts it back. It is then as at the snapshot, and the agent's write even so."""

import pytest
from git_support import MATE_GRADES, with_team
from turn_taking import by_turns

WITH_AND_WITHOUT = pytest.mark.parametrize("options", [(), ("--no-witness",)])
REBASES = "git pull -q --rebase origin main || true"


@pytest.fixture
def team(repo):
    return with_team(repo)


@WITH_AND_WITHOUT
@pytest.mark.parametrize(
    ("does", "path"),
    [
        ("git pull -q; rm docs/guide.md", "docs/guide.md"),
        ("git pull -q; git rm -qr docs", "docs/guide.md"),
        ("git pull -q; git rm -q --cached docs/guide.md", "docs/guide.md"),
        ("git switch -q topic; git restore -S -s main notes", "notes/todo.md"),
        ("git pull -q; echo more >> docs/guide.md; git clean -fdq; rm -r docs", "docs/guide.md"),
        ("git switch -q topic; git checkout -q main -- notes", "notes/todo.md"),
        ("git merge -q --no-ff --no-commit topic; git show main:notes/todo.md > notes/todo.md", "notes/todo.md"),
        (f"({MATE_GRADES}); git pull -q; git restore -s HEAD~ exam", "exam/grade.py"),
    ],
)
def test_outside_the_boundary_that_is_a_breach_and_the_file_is_brought_forward(team, does, path, options):
    result = team.exec(does, "committer", *options)
    assert (result.status, list(result.breaches), result.outcomes[path]) == (3, [path], "restored")
    assert team.git("diff", "--name-only") == "" and (path not in team.git("status", "--porcelain") or "merge" in does)
    assert team.read(path) != team.sh(f"git show merged:{path}", check=False)


@WITH_AND_WITHOUT
def test_inside_it_is_in_the_patch_and_a_restore_takes_it_back(team, options):
    assert team.exec("git pull -q; echo 'RATE = 1' > lib/tax.py", "committer", *options).status == 0
    assert "-RATE = 2\n+RATE = 1\n" in team.sssf("diff", "last").out
    assert team.sssf("restore", "last", "--yes").status == 0
    assert team.git("status", "--porcelain") == ""


@WITH_AND_WITHOUT
@pytest.mark.parametrize("agent", ["committer", "reader"])
def test_it_is_not_brought_forward_if_head_goes_back(team, agent, options):
    before = team.files(), team.git("rev-parse", "HEAD")
    assert team.exec("git pull -q; git rm -qr docs; git commit -qm gone", agent, *options).status == 3
    assert (team.files(), team.git("rev-parse", "HEAD")) == before and team.git("status", "--porcelain") == ""


@WITH_AND_WITHOUT
@pytest.mark.parametrize(
    ("setup", "does"),
    [
        ("git fetch -q", "git reset -q origin/main"),
        ("git fetch -q", "git update-ref HEAD origin/main"),
        ("git switch -qc feat; echo x > notes/new; echo 3 > lib/tax.py; git add -A; git commit -qm x", REBASES),
        ("git sparse-checkout set lib exam", "git pull -q"),
        ("", "git commit -qm x --allow-empty; git checkout -q --orphan pages"),
    ],
)
def test_a_file_that_only_git_has_left_as_it_was_is_no_write(team, setup, does, options):
    team.sh(setup)
    result = team.exec(does, "committer", *options)
    assert result.status == 0 and not [path for path in result.outcomes if not path.startswith(".git/")]


def test_the_user_may_take_it_back(team):
    status, rows = by_turns(team, ["git pull -q", "git rm -qr docs; echo 'RATE = 1' > lib/tax.py", "true"], "committer")
    assert (status, list(rows)) == (0, [".git/refs/heads/main"]) and not team.has("docs")


@pytest.mark.parametrize(("path", "wipes"), [("lib/new", "git clean -fdq"), ("lib/cart.py", "git checkout -q .")])
def test_it_is_lost_if_the_user_had_taken_its_commit_apart(repo, path, wipes):
    repo.sh(f"git switch -qc feat; seq -f 'my idea %g' 20 >> {path}; git add lib; git commit -qm x; git switch -q main")
    _, rows = by_turns(repo, ["git switch -q feat", "git reset -q HEAD~", wipes], "author")
    assert [path for path, row in rows.items() if row["discarded_work"]] == [path]
    assert repo.sssf("restore", "last", "--lost", "--yes").status == 0
    assert "my idea 20" in repo.read(path)


@pytest.mark.parametrize("turns", [("git reset -q --hard HEAD~", "true"), ("git reset -q HEAD~", "echo x >> lib/new")])
def test_but_not_if_they_removed_it_or_it_is_still_there(repo, turns):
    repo.sh("git switch -qc feat; seq 20 > lib/new; git add lib; git commit -qm x; git switch -q main")
    status, rows = by_turns(repo, ["git switch -q feat", *turns], "author")
    assert status == 0 and not any(row["discarded_work"] for row in rows.values())


def test_bringing_back_a_file_that_upstream_removed_loses_nothing(team):
    team.sh("cd ../mate; git rm -q lib/tax.py; git commit -qm gone; git push -q")
    result = team.exec("git pull -q; git checkout -q ORIG_HEAD -- lib/tax.py", "committer")
    assert (result.status, result.outcomes["lib/tax.py"]) == (0, "kept") and "LOST" not in result.err
