"""Files follow the agent's moves of HEAD, and the user moves it too. Only the agent's own writes are judged."""

import pytest
from git_support import with_team
from turn_taking import by_turns

PULLS = "git pull -q --rebase origin main"


@pytest.fixture
def team(repo):
    return with_team(repo)


def in_files(rows):
    return [path for path in rows if not path.startswith(".git/")]


@pytest.mark.parametrize(
    "turns",
    [
        [PULLS, "git reset -q --soft HEAD~", "true"],
        [PULLS, "git reset -q HEAD~", "git switch -qc feat"],
        ["git switch -qc feat", "git rebase -q topic", "git switch -q main"],
        ["git merge -q topic", "echo mine >> notes/todo.md; git commit -qam mine", PULLS],
        ["git fetch -q; git switch -qc feat origin/main", "echo mine >> docs/guide.md; git commit -qam mine", "true"],
        ["git switch -q topic", PULLS, "git switch -q merged"],
    ],
)
def test_what_only_followed_is_no_write(team, turns):
    status, rows = by_turns(team, turns, "committer")
    assert (status, in_files(rows)) == (0, [])


@pytest.mark.parametrize("writes", ["echo its >> .gitignore", "rm .gitignore"])
@pytest.mark.parametrize(
    "mine", ["git reset -q HEAD~", "git reset -q --hard HEAD~", "echo mine >> .gitignore; git commit -qam mine"]
)
def test_a_write_on_top_goes_back_to_what_the_user_had_left(team, mine, writes):
    status, rows = by_turns(team, [PULLS, f"{mine}; cp .gitignore ../left", writes], "committer")
    assert (status, in_files(rows), rows[".gitignore"]["outcome"]) == (3, [".gitignore"], "restored")
    assert team.read(".gitignore") == team.read("../left")


def test_a_version_that_head_only_passed_through_is_no_excuse(team):
    cheats = "git switch -q topic; git switch -q main; git checkout -q topic -- notes"
    status, rows = by_turns(team, ["true", "git commit -qm mine --allow-empty", cheats], "committer")
    assert (status, in_files(rows)) == (3, ["notes/todo.md"]) and team.read("notes/todo.md") == "# To do\n"


def test_a_rebased_commit_is_not_dropped_when_the_user_rewords_it_and_switches_away(team):
    team.sh("git switch -q topic")
    assert by_turns(team, [PULLS, "git commit -q --amend -m better; git switch -q main", "true"], "committer")[0] == 0
