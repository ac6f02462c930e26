"""The board, over real runs in real worktrees."""

import shutil

import pytest
from driving import HOLD, go, opened
from live import executing, started, until

from sssf.core.base.policy.boundary import Boundary
from sssf.core.base.protocol import events
from sssf.core.base.protocol.activity import AgentActivity, Turn
from sssf.core.base.protocol.interactive import TerminalOpened
from sssf.core.base.protocol.requests import AgentChoice, Exec
from sssf.core.base.protocol.run_state import RunState
from support import reply, scripted


def board(repo, size=(140, 30)):
    return opened(None, lambda app: app.open_board(repo.root), size)


def in_a_worktree(repo, script):
    choice = AgentChoice(name="coder")
    return started(Exec(command=("bash", "-c", script), agent=choice, folder=str(repo.root), worktree=True))


def finished_task(repo, script, agent="coder"):
    return repo.exec(script, agent, "--worktree").json["run_id"]


async def test_a_run_that_needs_a_person_comes_first_rings_once_and_is_attached_to(repo):
    with (
        executing(repo, "echo 'RATE = 2' > lib/tax.py; sleep 100") as first,
        in_a_worktree(repo, f"echo 'RATE = 3' > lib/tax.py; touch top; {HOLD}") as second,
    ):
        async with board(repo) as ui:
            alerts = []
            ui.app.alert = alerts.append
            await ui.sees("Runs (2)", "coder · main", f"sssf/{second.state.run_id}", "1 breach", "+ RATE = 2")
            await ui.sees(f"{first.state.run_id} and {second.state.run_id} have both changed lib/tax.py")
            go(repo)
            await ui.sees("REVIEW", "1 for you")
            assert ui.text.index("REVIEW") < ui.text.index("running") and "+ RATE = 2" in ui.text
            await ui.press("k", sees="+ RATE = 3")
            await ui.press("enter", sees="R all breaches")
            await ui.press("R", sees="Reverted top")
            await ui.press("d", sees="Runs (2)")
            await ui.misses("1 breach")
            assert [text.rpartition(": ")[2] for text in alerts] == ["review"]
            await ui.press("enter", sees="Ready for you")
            await ui.press("a", sees="Summary")
            await ui.press("q", sees="TO LAND")
        assert not until(first, lambda state: state.phases)[0].report


async def test_tasks_are_landed_and_dropped_and_a_conflict_is_handed_back(repo):
    mend = "grep -q '<<<<' lib/tax.py && echo 'RATE = 5' > lib/tax.py\n" + reply()
    repo.configure({"agents": [{"name": "coder", **scripted(mend)}]})
    finished_task(repo, "echo 'RATE = 2' > lib/tax.py")
    second = finished_task(repo, "echo 'RATE = 3' > lib/tax.py")
    async with board(repo) as ui:
        await ui.sees("Runs (2)", "overlaps", "M lib/tax.py", "+ RATE = 2")
        await ui.press("H", sees="no landing of it has failed")
        await ui.press("L", sees="Fast-forward main")
        await ui.press("y")
        await ui.sees("Landed 1 file", "Runs (1)", "+ RATE = 3")
        await ui.press("L", sees="Rebase onto main")
        await ui.press("y", sees="CONFLICT")
        assert repo.read("lib/tax.py") == "RATE = 2\n"
        await ui.press("H", sees="back to its agent?")
        await ui.press("y", sees="a approve")
        await ui.press("a", sees="Summary")
        await ui.press("q")
        await ui.sees("TO LAND", "+ RATE = 5")
        await ui.press("D", sees=f"Drop {second}?")
        await ui.press("y", sees="No run is live")
    assert repo.read("lib/tax.py") == "RATE = 2\n"


async def test_a_diff_that_cannot_be_read_says_why_in_its_own_pane_and_no_other_diff_stays_there(repo):
    finished_task(repo, "echo 'RATE = 2' > lib/tax.py")
    second = finished_task(repo, "touch top")
    async with board(repo) as ui:
        await ui.sees("Runs (2)", "+ RATE = 2")
        shutil.rmtree(ui.app.screen.tasks.rows[1].task.worktree)
        await ui.press("j", sees="cannot be shown")
        assert "+ RATE = 2" not in ui.text and "L shows what landing would do" in ui.text
        await ui.press("k", sees="+ RATE = 2")
        assert "cannot be shown" not in ui.text and second in ui.text


async def test_a_task_is_started_from_the_board_in_a_worktree(repo):
    repo.configure({"agents": [{"name": "scout", "writes": ["."], **scripted("touch found\n" + reply())}]})
    async with board(repo, (80, 24)) as ui:
        await ui.press("S", sees="in this checkout")
        await ui.press("W", sees="in a worktree of its own")
        await ui.press("j", sees="scout writes .")
        await ui.press("enter")
        await ui.enter("look", sees="REVIEW")
        await ui.press("escape")
        await ui.sees("Runs (1)", "scout · sssf/", "A found")
    assert not repo.has("found")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("activity", "needs"),
    [
        (AgentActivity(True, Turn.IDLE, 0), ""),
        (AgentActivity(True, Turn.WORKING, 1), ""),
        (AgentActivity(True, Turn.PERMISSION, 1), "asking"),
        (AgentActivity(True, Turn.IDLE, 1), "your turn"),
        (AgentActivity(False, Turn.IDLE, 1), ""),
    ],
)
def test_an_interactive_agent_needs_a_person_when_it_asks_or_its_turn_has_ended(activity, needs):
    state = RunState()
    for event in (TerminalOpened("claude", ""), events.PhaseStarted("a", "", Boundary("a"), False, False), activity):
        state.absorb(event, 0)
    assert state.needs == needs
