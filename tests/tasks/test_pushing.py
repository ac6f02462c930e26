"""A task's title and message, and a task that ends as a pushed branch."""

import pytest
from stand_in_cli import arguments, install
from window import Window

from sssf.core.tasks.pushing import branch_name
from support import SSSF


@pytest.fixture
def remote(repo):
    repo.sh("git clone -q --bare . ../up; git remote add origin ../up; git fetch -q")
    return lambda *words: repo.git("-C", "../up", *words)


def task(repo, title, script="echo x > lib/new.py"):
    return repo.exec(script, "anyone", "--worktree", "--title", title).json["run_id"]


@pytest.mark.parametrize(
    ("title", "name"),
    [("Fix: the cart's total..\nmore", "fix-the-cart-s-total"), ("word " * 20, "-".join(["word"] * 10)), ("?!", "")],
)
def test_a_branch_s_name(title, name):
    assert branch_name(title) == name


def test_it_is_pushed_reopened_and_pushed_again(repo, remote):
    before = repo.git("rev-parse", "HEAD")
    run = task(repo, "Add a discount")
    repo.write("lib/new.py", "a draft of mine is no obstacle")
    pushed = repo.sssf("land", run, "--push", "--yes", "--json")
    assert pushed.json["pushed"] == "origin/add-a-discount" and "| Add a discount" in pushed.err
    assert repo.git("rev-parse", "HEAD") == before == remote("rev-parse", "main")
    worktree = repo.sssf("reopen", run).out.strip()
    repo.sh(f"echo more >> {worktree}/lib/new.py")
    assert repo.sssf("land", run, "--push", "--yes", "-m", "Better").status == 0
    assert remote("log", "--format=%s", "main..add-a-discount") == "Better\nAdd a discount\n"


def test_a_name_that_is_taken_is_not_pushed_over(repo, remote):
    run = task(repo, "Main")
    assert repo.sssf("land", run, "--push", "--yes", "--json").json["pushed"] == f"origin/main-{run}"


def test_a_push_that_is_refused_leaves_the_task_and_its_message_can_change(repo, remote):
    repo.sh("printf '#!/bin/sh\\necho closed; exit 1' > ../up/hooks/pre-receive; chmod +x ../up/hooks/pre-receive")
    run = task(repo, "Add a discount")
    refused = repo.sssf("land", run, "--push", "--yes", "--json")
    assert (refused.status, refused.json["cause"]) == (1, "git") and "closed" in refused.err
    assert "| Reworded" in repo.sssf("land", run, "--yes", "--message", "Reworded").err
    assert repo.git("log", "--format=%s", "origin/main..") == "Reworded\n"


def test_with_no_remote_it_is_refused(repo):
    refused = repo.sssf("land", task(repo, "Add"), "--push", "--yes")
    assert refused.status == 1 and "git remote add" in refused.err


def test_the_pull_request_is_offered_where_gh_is_installed(repo, remote):
    env = install(repo, "", "gh")
    said = repo.sssf("land", task(repo, "Add a discount"), "--push", "--yes", env=env).err
    assert "gh pr create --head add-a-discount --base main --title 'Add a discount'" in said
    assert not repo.has("../arguments")
    with Window([SSSF, "land", task(repo, "Add more"), "--push"], repo.root, env=env) as window:
        window.sees("Go ahead?")
        window.press("y\r", sees="Open a pull request?")
        window.type("\r")
        assert window.exit_status() == 0 and arguments(repo)[:4] == ["pr", "create", "--head", "add-more"]


def test_a_conversation_lands_under_its_first_prompt_and_is_handed_back_as_it_was(repo):
    script = """hook UserPromptSubmit 'prompt=Raise the rate'; call 'echo "RATE = 3" > tax.py'; hook Stop"""
    env = install(repo, script, "codex")
    flags = ["-m", "gpt-5.5", "-s", "workspace-write", "exec"]
    run = repo.sssf("codex", "--json", "--worktree", *flags, "go", cwd="lib", env=env).json["run_id"]
    repo.sh("echo 'RATE = 2' > lib/tax.py; git commit -qam two")
    assert repo.sssf("land", run, "--yes").status == 1
    assert repo.sssf("hand-back", run, env=env).status == 0
    assert "\n".join([*flags, "resume", "S1", "--", "You were asked: Raise the rate"]) in "\n".join(arguments(repo))
    assert repo.sssf("land", run, "--yes").status == 0
    assert (repo.git("log", "-1", "--format=%s"), repo.read("lib/tax.py")) == ("Raise the rate\n", "RATE = 3\n")
