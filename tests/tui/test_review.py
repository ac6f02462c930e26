"""The aids to a review, on the real screen: origins, the test, weakened tests, viewed marks and their commit."""

import pytest
from driving import HOLD, executing, go, in_workflow, running
from task_support import add_hook

from sssf.core.base.protocol.requests import AgentChoice, Watch
from support import is_running, reply, scripted, wait_for

TWO_HUNKS = "sed -i 's/^line 2$/first/; s/^line 29$/second/' lib/cart.py"
CODER = {"name": "coder", "writes": ["lib/"]}


def committed(repo):
    return [line for line in repo.git("show", "--format=", "-U0").splitlines() if line[0] == "+" and line[1] != "+"]


async def commit(ui, sees="Committed"):
    await ui.press("V", sees="The commit's message")
    await ui.enter("viewed", sees=sees)


async def test_the_selected_hunk_names_its_program(repo):
    async with executing(repo, f"sed -i '2s/.*/first/' lib/cart.py; {HOLD}; sed -i 29d lib/cart.py") as ui:
        await ui.until(lambda: "settled" in repo.sssf("log").out)
        go(repo)
        await ui.sees("REVIEW")
        await ui.press("n", sees=f"agent, run {ui.app.handle.state.run_id} · sed -i '2s/.*/first/'")
        await ui.press("n", sees="· sed -i 29d lib/cart.py")


async def test_the_test_runs_beside_the_review_and_its_result_is_tied_to_the_files(repo):
    test = f"echo testing now; echo x > report.xml; touch ignored.log; {HOLD}; grep -q 2 lib/tax.py"
    repo.configure({"agents": [CODER], "checks": {"test": test}})
    async with executing(repo, "echo 2 > lib/tax.py; touch lib/new.py") as ui:
        await ui.sees("REVIEW")
        await ui.press("!", sees="test is running")
        await ui.press("g", "r", sees="Reverted lib/new.py")
        go(repo)
        await ui.sees("test passed, but since changed: lib/new.py", "\n testing now")
        go(repo)
        await ui.press("!", sees="test passed on these files")
        repo.write("notes/todo.md", "mine\n")
        await ui.sees("test passed, but since changed: notes/todo.md")
        repo.git("checkout", "notes")
        await ui.sees("test passed on these files", "0 breaches")
        await ui.press("a", sees="SUCCESS")
    assert "1 of 1 check passed on these files" in repo.sssf("show", "last", "--markdown").out


async def test_a_test_that_is_stopped_or_outlived_leaves_no_process_and_no_result(repo):
    repo.configure({"agents": [CODER], "checks": {"test": "echo $$ > $OUT/pid; echo up$((1+1)); exec sleep 100"}})
    async with executing(repo, "touch lib/new") as ui:
        await ui.sees("REVIEW")
        for key, words in (("!", "Stopped the test"), ("a", "SUCCESS")):
            repo.write("../pid", "")
            await ui.press("!", sees="test is running")
            pid = wait_for(lambda: repo.read("../pid"))
            await ui.press(key, sees=words)
            assert not is_running(pid)
    assert repo.sssf("show", "last", "--json").json["checks"] == []


def test_the_page_names_what_changed_after_the_check(repo):
    steps = [{"name": "test", "check": "test"}, {"name": "build", "agent": "builder"}]
    builder = {"name": "builder", **scripted("echo 2 > lib/tax.py")}
    repo.configure({"agents": [builder], "checks": {"test": "touch report.xml"}, "workflows": {"w": steps}})
    repo.sssf("run", "w", "go")
    assert "1 of 1 check passed, **but since changed: `lib/tax.py`**" in repo.sssf("show", "last", "--markdown").out
    assert "test passed, but since changed: lib/tax.py\n" in repo.sssf("show", "last").out


async def test_a_weakened_test_is_pointed_out_until_it_is_reverted(repo):
    repo.write("lib/test_tax.py", "def test_rate():\n    assert rate() == 1\n")
    repo.commit()
    async with executing(repo, "sed -i '1i @pytest.mark.skip' lib/test_tax.py") as ui:
        await ui.sees("REVIEW", "0 breaches", "tests weakened in lib/test_tax.py", "Tests weakened: test_rate skipped")
        await ui.press("!", sees="the config had no test")
        await ui.press("r", sees="Reverted")
        await ui.misses("weakened")


async def test_a_mark_clears_when_its_hunk_changes(repo):
    async with executing(repo, f"{TWO_HUNKS}; {HOLD}; sed -i s/second/again/ lib/cart.py") as ui:
        await ui.sees("+ second")
        await ui.press("v", sees="✓ +2")
        await commit(ui, sees="the agent is still running")
        go(repo)
        await ui.sees("REVIEW", "✓ 1/2")
        await ui.press("n", "v")
        await ui.misses("✓")


@pytest.mark.parametrize("witness", [True, False])
async def test_only_viewed_work_is_committed_through_my_hooks_and_mine_stays(repo, witness):
    repo.configure({"agents": [CODER], "defaults": {"witness": witness}})
    repo.sh("sed -i 's/^line 15$/mine/' lib/cart.py; echo staged > notes/todo.md; git add notes")
    add_hook(repo, "pre-commit", "[ -e $OUT/ok ] || { echo the hook says no; exit 1; }")
    async with executing(repo, f"{TWO_HUNKS}; echo new > lib/new.py") as ui:
        await ui.sees("REVIEW", "+ first")
        await ui.press("n", "v", sees="✓ 1/2")
        before = repo.everything()
        await commit(ui, sees="Refused: git commit failed, so nothing was committed: the hook says no")
        assert repo.everything() == before
        repo.write("../ok", "")
        await commit(ui)
        assert committed(repo) == ["+first"] and repo.files() == before[0]
        await ui.press("n", "v", sees="✓ +2")
        await commit(ui, sees="✓ committed")
        assert committed(repo) == ["+second"]
        await ui.sees("0 breaches")
        await ui.press("a", sees="SUCCESS")
    assert repo.git("status", "--porcelain") == " M lib/cart.py\nM  notes/todo.md\n?? lib/new.py\n"
    assert repo.git("log", "-1", "--format=%B").startswith("viewed\n\nSssf-Run: ")
    assert [row["text"] for row in repo.sssf("blame", "lib/cart.py", "--json").lines if "run_id" in row] == [
        "first",
        "second",
    ]


async def test_a_hook_cannot_add_what_was_not_viewed(repo):
    add_hook(repo, "pre-commit", "git add lib")
    head = repo.git("rev-parse", "HEAD")
    async with executing(repo, TWO_HUNKS) as ui:
        await ui.sees("REVIEW", "+ first")
        await ui.press("n", "v", sees="✓ 1/2")
        await commit(ui, sees="the commit was taken back")
    assert repo.git("rev-parse", "HEAD") == head


async def test_a_workflow_commits_the_rest_though_committed_lines_were_changed_again(repo):
    build = f"[ $SSSF_ATTEMPT = 1 ] && {TWO_HUNKS} || sed -i s/first/third/ lib/cart.py\n{reply()}"
    steps = [{"name": "build", "agent": "builder"}, {"name": "commit", "commit": True}]
    repo.configure({"agents": [{"name": "builder", **scripted(build)}], "workflows": {"w": steps}})
    async with in_workflow(repo, "w") as ui:
        await ui.sees("REVIEW", "+ first")
        await ui.press("n", "v", sees="✓ 1/2")
        await commit(ui)
        await ui.press("c")
        await ui.enter("again", sees="Send 1 comment back")
        await ui.press("y")
        await ui.until(lambda: "third" in repo.read("lib/cart.py"))
        await ui.sees("REVIEW")
        await ui.press("a", sees="SUCCESS")
    assert committed(repo) == ["+third", "+second"] and repo.git("status", "--porcelain") == ""


async def test_under_watch_work_that_was_accepted_earlier_is_committed_too(repo):
    async with running(Watch(agent=AgentChoice(name="coder"), folder=str(repo.root))) as ui:
        await ui.sees("WATCHING")
        repo.write("lib/new.py", "typed\n")
        await ui.sees("+ typed")
        await ui.press("v", sees="✓")
        await ui.press("a", sees="watch_2")
        await commit(ui)
        await ui.sees("0 breaches")
    assert committed(repo) == ["+typed"]
