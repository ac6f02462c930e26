"""`restore` and `undo` while a run holds the work tree."""

import pytest
from driving import HOLD, go
from live import executing, paths, started, until

from sssf.core.api import repair
from sssf.core.base.errors import RefusedError
from sssf.core.base.protocol.commands import Approve, Done, Order, refs_of
from sssf.core.base.protocol.requests import AgentChoice, Watch


def outcomes(state):
    return {change.path: change.outcome for change in state.changes}


def test_lost_work_is_restored_through_a_watch_and_that_is_undone(repo):
    repo.sh("echo mine >> lib/tax.py")
    with started(Watch(agent=AgentChoice(name="coder"), folder=str(repo.root))) as run:
        repo.git("checkout", "-q", "lib/tax.py")
        until(run, lambda state: state.tally.losses)
        assert repo.sssf("restore", "last", "--yes").status == 0
        assert "mine" in repo.read("lib/tax.py")
        until(run, lambda state: outcomes(state) == {"lib/tax.py": "restored"})
        assert repo.sssf("undo", "--yes").status == 0
        assert "mine" not in repo.read("lib/tax.py")
        until(run, lambda state: state.tally.losses)


def test_undoing_a_revert_brings_the_breach_back_as_a_breach(repo):
    with executing(repo, "echo pass > exam/grade.py") as run:
        until(run, lambda state: state.due)
        assert run.send(Order.REVERT_BREACHES) == Done()
        assert repo.sssf("undo", "--yes").status == 0
        assert repo.read("exam/grade.py") == "pass\n"
        until(run, lambda state: state.open_breaches)
    assert repo.read("exam/grade.py") == "assert False\n"


def test_restoring_an_earlier_run_is_the_user_s_edit_and_no_breach_of_this_one(repo):
    earlier = repo.exec("echo changed > notes/todo.md", "anyone").json["run_id"]
    with executing(repo, HOLD, "reader", on_breach="revert") as run:
        assert repo.sssf("restore", earlier, "--yes").status == 0
        go(repo)
        until(run, lambda state: state.due)
        assert outcomes(run.state) == {"notes/todo.md": "mine"}
        run.send(Approve(refs_of(run.state.changes)))
        assert until(run, lambda state: state.report).exit_status == 0
    assert repo.read("notes/todo.md") == "# To do\n"


def test_a_plan_that_the_agent_has_outdated_changes_nothing(repo):
    with executing(repo, f"echo one > lib/tax.py; {HOLD}") as run:
        until(run, paths)
        with pytest.raises(RefusedError, match="changed after the plan was made"):
            repair.restore(repo.root, run.state.run_id, [], lambda plan: repo.write("lib/tax.py", "later\n"))
        assert repo.read("lib/tax.py") == "later\n"
