"""The timeline, on live runs and past ones."""

import psutil
from driving import HOLD, executing, go, in_workflow, opened, running

from sssf.core.api.checkpoints import Timeline
from sssf.core.api.history import Past
from sssf.core.base.protocol.requests import AgentChoice, Watch
from sssf.core.config.loading import Config
from sssf.tui.screens.history.screen import HistoryScreen
from support import reply, scripted


async def has_versions(ui, repo, path, wanted):
    await ui.until(lambda: ui.app.handle.state.run_id)
    await ui.until(lambda: len(Timeline(repo.root, ui.app.handle.state.run_id).versions(path)) == wanted)


async def test_a_live_file_s_versions_are_stepped_through_and_one_is_brought_back(repo):
    script = f"echo first > lib/tax.py; {HOLD}; echo second > lib/tax.py; echo other > lib/zoo.py; {HOLD}"
    async with executing(repo, script) as ui:
        await has_versions(ui, repo, "lib/tax.py", 1)
        go(repo)
        await has_versions(ui, repo, "lib/tax.py", 2)
        await has_versions(ui, repo, "lib/zoo.py", 1)
        await ui.press("[")
        await ui.sees("TIMELINE", "- first", "+ second")
        await ui.press("[")
        await ui.sees("Version 1 of 2", "- RATE = 1", "+ first")
        await ui.press("r", sees="lib/tax.py is back at checkpoint")
        assert repo.read("lib/tax.py") == "first\n" and repo.has("lib/zoo.py")
        await ui.press("u", sees="Undid that")
        assert repo.read("lib/tax.py") == "second\n"


async def test_the_whole_tree_goes_back_across_a_watch_baseline(repo):
    before = repo.files()
    async with running(Watch(agent=AgentChoice(name="coder"), folder=str(repo.root))) as ui:
        await ui.sees("WATCHING")
        repo.write("lib/new.py", "typed\n")
        await has_versions(ui, repo, "lib/new.py", 1)
        await ui.sees("+ typed")
        await ui.press("a", sees="watch_2")
        await ui.press("l", sees="Checkpoints (4)")
        await ui.press("G", "t")
        await ui.sees("From 1 to now (1)", "+ typed")
        await ui.press("X", sees="Take the whole tree back to checkpoint 1?")
        await ui.press("y", sees="The tree is back at checkpoint 1")
        assert repo.files() == before


async def test_a_past_run_s_timeline_opens_from_the_history_and_keeps_secrets(repo):
    repo.write(".env", "TOKEN=old\n")
    repo.configure("agents: [{name: coder, writes: [.env, lib/]}]")
    repo.exec("echo TOKEN=new > .env", "coder")
    config = Config.load(repo.root)
    async with opened(config, lambda app: app.push_screen(HistoryScreen(Past.of(config)))) as ui:
        await ui.press("2", sees="Runs (1)")
        await ui.press("l", sees="This file may hold secrets")
        assert "TOKEN=old" not in ui.text
        await ui.press("G", "X", "y", sees="The tree is back")
    assert repo.read(".env") == "TOKEN=old\n"


async def test_after_comments_the_diff_can_show_only_what_changed_since(repo):
    build = f"echo once > lib/once.py; echo round $SSSF_ATTEMPT >> lib/tax.py\n{reply(changed_files=['lib'])}"
    repo.configure({"agents": [{"name": "builder", **scripted(build)}]})
    async with in_workflow(repo, "build") as ui:
        await ui.sees("REVIEW", "once.py")
        await ui.press("c")
        await ui.enter("again", sees="Send 1 comment back")
        await ui.press("y")
        await ui.until(lambda: "round 2" in repo.read("lib/tax.py"))
        await ui.sees("REVIEW")
        await ui.press("t")
        await ui.sees("Files (1) · since the last prompt", "+ round 2")
        assert "+ round 1" not in ui.text
        await ui.press("r", sees="only part of its change")


async def test_one_step_is_shown_with_its_program_and_taken_back(repo):
    script = f"sed -i '1i first' lib/tax.py; {HOLD}; echo second >> lib/tax.py"
    async with executing(repo, script) as ui:
        await has_versions(ui, repo, "lib/tax.py", 1)
        go(repo)
        await has_versions(ui, repo, "lib/tax.py", 2)
        await ui.press("l", sees="+ second")
        await ui.press("j", sees="program:   sed -i '1i first' lib/tax.py")
        await ui.press("x", sees="kept what came later")
        assert repo.read("lib/tax.py") == "RATE = 1\nsecond\n"
        await ui.press("u", sees="Undid that")
        assert repo.read("lib/tax.py") == "first\nRATE = 1\nsecond\n"


async def test_a_closed_timeline_keeps_no_git_process(repo):
    def readers():
        return [child for child in psutil.Process().children() if "cat-file" in child.cmdline()]

    async with executing(repo, "echo first > lib/tax.py") as ui:
        await ui.sees("+ first", "REVIEW")
        await has_versions(ui, repo, "lib/tax.py", 1)
        before = set(readers())
        await ui.press("l", sees="TIMELINE")
        await ui.sees("- RATE = 1")
        assert set(readers()) - before
        await ui.press("escape")
        await ui.until(lambda: set(readers()) <= before)
