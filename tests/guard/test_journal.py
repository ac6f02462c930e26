"""Every change to a tree is written down before it is made."""

import stat

import pytest

from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.guard.journal import Action, Journal, actions, in_effect
from sssf.core.store.state.folder import StateFolder
from sssf.core.store.state.ledger import CLOSED, OPEN
from sssf.core.store.tree.restore import Restorer

pytestmark = pytest.mark.quick


class Killed(BaseException):
    pass


@pytest.fixture
def state(tmp_path):
    with StateFolder(tmp_path / "state/one") as opened:
        yield opened


@pytest.fixture
def root(tmp_path):
    (tmp_path / "tree").mkdir()
    for name in "ab":
        (tmp_path / "tree" / name).write_text("agent")
    return tmp_path / "tree"


@pytest.fixture
def journal(root, state):
    return Journal(Restorer(str(root), state.store, "sha1"), state.ledger)


def want(state, path, text="mine"):
    return Delta(Kind.FILE, path, None, state.store.hold_bytes(text.encode(), stat.S_IFREG | 0o644, "sha1"))


def texts(root):
    return [(root / name).read_text() for name in "ab"]


def killed_after_one_step(journal, state, monkeypatch):
    perform = journal.restorer.perform

    def die(steps):
        perform(steps[:1])
        raise Killed

    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(journal.restorer, "perform", die)
        journal.apply(Action("revert"), [want(state, "a"), want(state, "b")])
    [half_done] = actions(state.ledger, state=OPEN)
    return half_done


def test_an_action_that_is_killed_half_way_can_be_finished_and_then_undone(root, state, journal, monkeypatch):
    half_done = killed_after_one_step(journal, state, monkeypatch)
    assert (texts(root), half_done.algorithm, half_done.paths) == (["mine", "agent"], "sha1", ["a", "b"])
    assert journal.finish(half_done) == {} and texts(root) == ["mine", "mine"]
    [done] = actions(state.ledger, state=CLOSED)
    assert journal.apply(Action("undo"), done.undoing) == {} and texts(root) == ["agent", "agent"]


def test_what_an_abandoned_action_overwrote_can_still_be_undone(root, state, journal, monkeypatch):
    journal.abandon(killed_after_one_step(journal, state, monkeypatch))
    [abandoned] = actions(state.ledger, state=CLOSED)
    assert texts(root) == ["mine", "agent"]
    assert journal.apply(Action("undo"), abandoned.undoing) == {} and texts(root) == ["agent", "agent"]


def test_nothing_is_changed_if_it_cannot_be_written_down(root, state, journal, monkeypatch):
    def refuse(*arguments):
        raise OSError("no space left")

    monkeypatch.setattr(state.ledger, "save", refuse)
    with pytest.raises(OSError, match="no space"):
        journal.apply(Action("revert"), [want(state, "a")])
    assert texts(root) == ["agent", "agent"]


@pytest.mark.parametrize(("options", "a"), [({}, "mine"), ({"all_or_nothing": True}, "agent")])
def test_a_want_that_cannot_be_planned(root, state, journal, options, a):
    unheld = Delta(Kind.FILE, "b", None, Entry(stat.S_IFREG | 0o644))
    assert list(journal.apply(Action("flush"), [want(state, "a"), unheld], **options)) == ["file:b"]
    assert texts(root) == [a, "agent"] and len(actions(state.ledger)) == (a == "mine")


@pytest.mark.parametrize(("all_or_nothing", "a"), [(False, "mine"), (True, "agent")])
def test_a_step_that_fails_is_never_undone(root, state, journal, monkeypatch, all_or_nothing, a):
    plan = journal.restorer.plan

    def plan_while_somebody_types(wants):
        planned = plan(wants)
        (root / "b").write_text("typed just now")
        return planned

    monkeypatch.setattr(journal.restorer, "plan", plan_while_somebody_types)
    action = Action("flush")
    assert list(journal.apply(action, [want(state, "a"), want(state, "b")], all_or_nothing)) == ["file:b"]
    assert texts(root) == [a, "typed just now"] and "b" not in action.paths


def test_a_step_that_fails_after_removing_a_file_can_be_undone(root, state, journal, monkeypatch):
    def refuse(place):
        raise OSError("no space left")

    action = Action("revert")
    with monkeypatch.context() as patched:
        patched.setattr("os.mkdir", refuse)
        folders = [Delta(Kind.FILE, path, None, Entry(stat.S_IFDIR | 0o755)) for path in ("a", "new")]
        assert list(journal.apply(action, folders)) == ["file:a", "file:new"]
    assert not (root / "a").exists() and action.paths == ["a"]
    assert journal.apply(Action("undo"), action.undoing) == {} and texts(root) == ["agent", "agent"]


def test_only_the_steps_that_were_done_are_passed_on(root, state, monkeypatch):
    heard = []
    journal = Journal(Restorer(str(root), state.store, "sha1"), state.ledger, heard.extend)
    monkeypatch.setattr(journal.restorer, "perform", lambda steps: {"file:b": "no space left"})
    journal.apply(Action("revert"), [want(state, "a"), want(state, "b")])
    assert [step.path for step in heard] == ["a"]


def test_all_or_nothing_does_all_when_it_can(root, state, journal):
    assert journal.apply(Action("flush"), [want(state, "a"), want(state, "b")], all_or_nothing=True) == {}
    assert texts(root) == ["mine", "mine"]


def test_a_path_that_has_changed_since_an_action_is_named(root, state, journal):
    journal.apply(action := Action("revert"), [want(state, "a"), want(state, "b")])
    (root / "b").write_text("later")
    assert journal.changed_since(action.undoing) == ["b"]


def test_an_action_is_in_effect_unless_an_undo_that_is_in_effect_took_it_back(state, journal):
    journal.apply(first := Action("revert"), [want(state, "a")])
    journal.apply(undo := Action("undo", undoes=first.id), first.undoing)
    assert in_effect(state.ledger) == {undo.id}
    journal.apply(redo := Action("undo", undoes=undo.id), undo.undoing)
    assert in_effect(state.ledger) == {first.id, redo.id}


def test_an_action_is_named_for_its_files_and_never_undoes_rebuilt_history():
    folder = Delta(Kind.FILE, "", None, Entry(stat.S_IFDIR))
    file = Delta(Kind.FILE, "a", None, Entry(stat.S_IFREG))
    history = [Delta(Kind.OBJECTS, ".git/objects", None, "list"), file._replace(path=".git/HEAD", lasting=True)]
    assert Action("revert", steps=[folder, *history]).paths == ["."]
    action = Action("revert", steps=[folder, file, history[1]])
    assert action.paths == ["a"] and action.undoing == [folder.inverse(), file.inverse()]
