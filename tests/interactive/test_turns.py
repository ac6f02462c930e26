"""A conversation's turns, with a stand-in for Claude Code."""

import time

from stand_in import talking
from window import SWITCH, Window

from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.checkpoints import Checkpoint, Moment
from support import SSSF


def test_accepting_goes_on_with_the_same_agent_and_then_nothing_is_left_to_decide(repo):
    with talking(repo, "--timeout", "1000", "--writes", "lib/") as window:
        window.press("touch lib/one; until [ -e $OUT/go ]; do sleep 0.1; done\r", sees="A lib/one")
        window.press(f"{SWITCH}a", sees="in the middle of a turn")
        repo.write("../go", "")
        window.sees("done 1.", "a accept")
        window.press("c", sees="Comment on lib/one")
        window.press("name it better\r", sees="will be told")
        window.decide("a", sees="Accepted the work so far")
        window.sees("Files (0)")
        window.press(f"{SWITCH}git add lib; git commit -qm one; touch lib/two\r", sees="done 2.")
        assert "name it better" in repo.read("../told")
        window.sees("A lib/two", "0 breaches")
        window.press(f"{SWITCH}X", sees="Revert the whole phase?")
        window.press("y", sees="Reverted")
        window.type(f"{SWITCH}\x04")
        assert window.exit_status() == 0
    assert repo.has("lib/one") and not repo.has("lib/two")
    assert repo.query("SELECT name, status FROM phases ORDER BY seq") == [
        ("claude", "success"),
        ("claude_2", "success"),
    ]


def test_the_user_s_edit_is_still_their_work_after_an_acceptance(repo):
    with talking(repo) as window:
        window.press("echo agent > lib/its.py\r", sees="done 1.")
        repo.sh("echo mine >> lib/tax.py")
        window.sees("M lib/tax.py", "not the agent's")
        window.type(SWITCH)
        window.decide("a", sees="Accepted the work so far")
        window.press(f"{SWITCH}rm lib/its.py; git checkout lib/tax.py\r", sees="done 2.")
        window.sees("LOST  M lib/tax.py", "D lib/its.py", "1 LOST")


def test_a_turn_s_checkpoint_has_a_write_that_raised_no_file_event(repo):
    repo.sh("ln lib/tax.py $OUT/link")
    with talking(repo, "--no-witness") as window:
        window.press("echo its >> $OUT/link\r", sees="done 1.")
        window.press("true\r", sees="done 2.")
    with Workspace(repo.root) as workspace:
        turn = next(each for each in workspace.ledger.load(Checkpoint) if each.moment is Moment.TURN)
    assert [step.path for step in turn.steps] == ["lib/tax.py"]


def test_a_named_agent_keeps_its_own_say_on_commits(repo):
    with talking(repo, "--agent", "coder") as window:
        window.press("git commit -q --allow-empty -m more\r", sees="done 1.")
        window.sees("BREACH")


def test_watch_may_be_told_to_allow_commits(repo):
    with Window([SSSF, "watch", "--writes", "lib/", "--may-commit"], repo.root) as window:
        window.sees("WATCHING")
        repo.sh("echo more >> lib/tax.py; git commit -qam more")
        window.sees("committed on main", "lib/tax.py")
        assert "0 breaches" in window.text


def test_the_time_limit_is_for_a_turn_and_never_for_an_idle_agent(repo):
    with talking(repo, "--timeout", "1") as window:
        time.sleep(1.5)
        assert "idle" in window.lines[-1]
        window.type("sleep 100\r")
        assert window.exit_status() == 1 and "a turn timed out after 1 s" in window.text


def test_the_demo(tmp_path):
    with Window([SSSF, "demo", "interactive"], tmp_path, size=(160, 40), env={"SSSF_DEMO_PACE": "0"}) as window:
        window.sees("> add a health endpoint")
        window.press("\r", sees="> make the 404")
        window.sees("blocked  M README.md", "LOST  M tests/check_app.py", "M src/app.py")
        window.type(SWITCH)
        window.decide("R", sees="is back")
        window.press(f"{SWITCH}\r", sees="now names its path")
        window.sees("Your changes to these were reverted")
        window.until(lambda: ">" in [line[:79].strip() for line in window.lines])
        window.type("\x04")
        assert window.exit_status() == 0
