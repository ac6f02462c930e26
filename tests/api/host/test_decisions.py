"""A command acts on what the person saw, or is refused with a reason."""

from driving import HOLD, go
from live import attached, executing, paths, started, until

from sssf.core.base.protocol.commands import (
    Approve,
    ChangeRef,
    Done,
    EditBegan,
    Mine,
    Order,
    Refused,
    Revert,
    Waive,
    refs_of,
)
from sssf.core.base.protocol.events import OutputArrived, State
from sssf.core.base.protocol.requests import Watch


def in_review(state):
    return state.state is State.REVIEW


def test_an_approval_covers_only_what_it_names(repo):
    with started(Watch(folder=str(repo.root))) as run:
        until(run, in_review)
        repo.sh("echo one > $OUT/new; mv $OUT/new lib/new.py")
        until(run, paths)
        seen = refs_of(run.state.changes)
        assert "must name the changes" in run.send(Order.APPROVE).reason
        repo.sh("echo unseen > $OUT/late; mv $OUT/late lib/late.py")
        until(run, lambda state: "lib/late.py" in paths(state))
        assert "lib/late.py has just changed" in run.send(Approve(seen)).reason
        seen = refs_of(run.state.changes)
        repo.write("lib/new.py", "two\n")
        assert "lib/new.py has just changed" in run.send(Approve(seen)).reason
        list(run.take())
        assert run.send(Approve(refs_of(run.state.changes))) == Done()


def test_only_someone_else_s_edit_of_a_protected_path_holds_up_an_approval(repo):
    with executing(repo, "echo one > lib/new.py") as run:
        until(run, in_review)
        seen = refs_of(run.state.changes)
        repo.sh("echo mine > lib/late.py; echo pass > exam/grade.py")
        assert "exam/grade.py has just changed" in run.send(Approve(seen)).reason
        repo.write("exam/grade.py", "assert False\n")
        assert run.send(Approve(seen)) == Done()
        assert until(run, lambda state: state.report).exit_status == 0


def test_a_write_that_no_file_event_tells_of_is_not_approved(repo):
    repo.sh("ln lib/tax.py $OUT/link")
    with started(Watch(folder=str(repo.root))) as run:
        until(run, in_review)
        repo.write("../link", "RATE = 99\n")
        assert "lib/tax.py has just changed" in run.send(Approve(())).reason


def test_a_stale_version_is_never_waived_reverted_or_adopted(repo):
    with executing(repo, "echo 1 > top") as run:
        until(run, in_review)
        seen = refs_of(run.state.changes)
        repo.write("top", "2\n")
        for command in (Waive, Revert, Mine):
            assert run.send(command(seen)) == Refused("top changed after it was drawn. Look again.")
        assert repo.read("top") == "2\n" and not repo.query("SELECT * FROM decisions")


def test_two_terminals_see_the_same_and_a_key_never_decides_the_next_phase(repo):
    with started(Watch(folder=str(repo.root))) as first, attached(repo) as second:
        until(first, in_review)
        until(second, in_review)
        assert first.send(Approve(())) == Done()
        until(first, lambda state: len(state.phases) == 2)
        assert second.send(Approve(())) == Refused("that key was for a phase which has ended")
        until(second, lambda state: len(state.phases) == 2)


def test_attaching_late_gives_the_whole_state(repo):
    with executing(repo, f"echo hello; touch top lib/new.py; {HOLD}") as first:
        until(first, lambda state: len(state.changes) == 2)
        assert first.send(Order.PAUSE) == Done()
        until(first, lambda state: state.state is State.PAUSED)
        with attached(repo) as late:
            assert late.send(Order.PAUSE, any_phase=True) == Refused("the agent is already paused")
            assert [event.text for event in late.take() if isinstance(event, OutputArrived)] == ["hello\n"]
            assert paths(late.state) == ["top", "lib/new.py"] and late.state.open_breaches == 1
            assert (late.state.state, late.state.phase.seconds) == (State.PAUSED, first.state.phase.seconds)


def test_the_agent_goes_on_when_the_terminal_that_was_editing_closes(repo):
    with executing(repo, f"touch lib/new.py; {HOLD}") as run:
        until(run, paths)
        with attached(repo) as editor:
            until(editor, paths)
            assert editor.send(EditBegan(ChangeRef.of(editor.state.changes[0]))) == Done()
            assert "open in an editor" in run.send(Order.RESUME).reason
        go(repo)
        until(run, in_review)
