from sssf.core.engine.notes import AgentNotes, as_text
from sssf.core.store.state.documents import RunRecord


def test_many_reverts_are_one_note_and_their_order_is_kept():
    notes = AgentNotes(RunRecord("r"), "a")
    paths = [f"src/module_{number}.py" for number in range(45)]
    for path in paths:
        notes.tell_of("revert", [path])
    notes.tell_of("undo", paths[:1])
    reverted, undone = notes.take_some(6000)
    assert ", ".join(paths) in reverted and "took back" in undone and not notes.take()


def test_what_does_not_fit_waits():
    notes = AgentNotes(RunRecord("r"), "a")
    notes.tell("§" * 250)
    notes.tell("last")
    told = [as_text(each) for each in iter(lambda: notes.take_some(100), [])]
    assert max(map(len, told)) < 150 and "".join(told).count("§") == 250 and told[-1].endswith("last")
