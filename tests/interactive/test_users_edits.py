"""The user's edits between turns, against a real guard: reverting everything leaves exactly those."""

import pytest
from phases import in_a_phase

from sssf.core.engine.failures import PhaseFailed
from sssf.core.guard import reverting
from sssf.core.guard.journal import Action
from sssf.core.interactive.edits import UsersEdits
from sssf.core.store.state.checkpoints import Moment

CASES = {
    "a protected file": ("true", "echo mine > exam/grade.py", "grep -x mine exam/grade.py"),
    "a deletion": ("true", "rm -r notes", "! test -e notes"),
    "other lines of the agent's file": (
        "sed -i 's/^line 2$/agent/' lib/cart.py",
        "sed -i 's/^line 29$/mine/' lib/cart.py",
        "grep -x mine lib/cart.py && ! grep agent lib/cart.py",
    ),
    "the same line of a breach": ("echo agent > exam/grade.py", "echo mine > exam/grade.py", "grep mine exam/grade.py"),
    "the agent's new file": ("echo agent > lib/new.py", "echo mine >> lib/new.py", "grep mine lib/new.py"),
    "a file in the agent's new folder": ("mkdir x; echo agent > x/a", "echo mine > x/b", "test -e x/b -a ! -e x/a"),
    "staging a breach": ("echo agent > exam/grade.py", "git add exam", "! grep agent exam/grade.py"),
    "a commit on a new branch": (
        "echo agent > top",
        "git switch -qc mine; echo mine > notes/todo.md; git commit -qam mine",
        "git log -1 --format=%s%d | grep 'mine.*HEAD -> mine' && git diff --quiet HEAD && ! test -e top",
    ),
    "an ignored file": ("true", "echo mine > .env", "grep mine .env"),
}


def between_turns(repo, agent, *steps, settling=True):
    """Returns the paths that were listed once the user had taken these steps."""
    listed = []

    def body(phase):
        guard, edits = phase.real, UsersEdits(phase.real, "me")
        repo.sh(agent)
        guard.refresh(everywhere=True)
        phase.checkpoint(Moment.TURN)
        edits.pass_over()
        for step in steps:
            repo.sh(step)
            guard.refresh(everywhere=True)
            edits.notice()
            if settling:
                edits.take(everything=True)
        edits.take(everything=True)
        listed.extend(change.path for change in guard.changes)
        guard.rescan()
        reverting.revert(
            guard, lambda change: not change.left_alone, Action("revert", phase.run.id, phase.record.id), "me"
        )
        raise PhaseFailed("enough")

    in_a_phase(repo, body)
    return listed


@pytest.mark.parametrize("case", CASES)
def test_what_the_user_did_survives_and_what_the_agent_did_does_not(repo, case):
    agent, user, check = CASES[case]
    between_turns(repo, agent, user)
    repo.sh(check)


def test_a_swap_file_leaves_no_row(repo):
    assert between_turns(repo, "true", "touch notes/.todo.swp", "rm notes/.todo.swp") == []


def test_saving_a_breach_unchanged_does_not_make_it_the_users(repo):
    between_turns(repo, "echo saved > exam/grade.py", "rm exam/grade.py", "echo saved > exam/grade.py", settling=False)
    assert repo.read("exam/grade.py") == "assert False\n"


def test_what_the_user_does_while_an_edit_is_being_taken_is_theirs_too(repo):
    breaches = []

    def body(phase):
        guard, edits = phase.real, UsersEdits(phase.real, "me")
        repo.sh("echo mine > notes/new; head -c 300000 /dev/zero > notes/brief")
        guard.refresh(everywhere=True)
        edits.notice()
        repo.sh("rm notes/brief; git add notes; git commit -qm mine; git config some.key value")
        while edits.take(everything=True):
            guard.refresh(everywhere=True)
            edits.notice()
        guard.rescan()
        breaches.append([change.path for change in guard.breaches])

    in_a_phase(repo, body)
    assert breaches == [[]]
