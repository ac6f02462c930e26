"""A command acts on what the person saw, or is refused with its reason. The phase runs in this process."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest
from phases import in_a_phase, write_for_the_agent

from sssf.core.base.model.change import Author, Change, Outcome
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.protocol.commands import (
    Approve,
    ChangeRef,
    Comment,
    Done,
    EditBegan,
    Mine,
    Order,
    Revert,
    RevertHunk,
    SendBack,
    Waive,
    refs_of,
)
from sssf.core.base.protocol.events import DecisionDue, State
from sssf.core.base.protocol.interactive import Remark
from sssf.core.engine.controls import Pending
from sssf.core.engine.live.actions import Situation, why_not

pytestmark = pytest.mark.quick
WORK = Change("a", (Delta(Kind.FILE, "a", None, Entry(0o100644, "1")),), Verdict(Rule.WRITES, False, "inside"))
BREACH = replace(WORK, verdict=Verdict(Rule.WRITES, True, "outside"))
FORBIDDEN = replace(WORK, verdict=Verdict(Rule.FORBIDDEN, True, "forbidden"))
BLOCKED = replace(WORK, outcome=Outcome.BLOCKED, blocked=True)
REVERTED = replace(BREACH, outcome=Outcome.REMOVED)
DUE = DecisionDue()


def on(*changes):
    return Situation(State.RUNNING, chosen=changes)


@pytest.mark.parametrize(
    ("kind", "situation", "reason"),
    [
        *((kind, on(), "no file is selected") for kind in (Revert, RevertHunk, Waive, Mine, EditBegan)),
        *((kind, on(REVERTED), "a is already removed") for kind in (Revert, RevertHunk, Waive, Mine, EditBegan)),
        (Revert, on(REVERTED, WORK), ""),
        (Revert, on(replace(WORK, author=Author.OTHER)), "not the agent's work"),
        (Revert, on(replace(WORK, author=Author.OTHER), WORK), ""),
        (Revert, on(replace(BREACH, outcome=Outcome.WAIVED)), ""),
        (Waive, on(WORK), "only an open breach or a loss"),
        (Waive, on(WORK, BREACH), ""),
        (Waive, on(replace(WORK, lost=True)), ""),
        (Waive, on(BREACH, FORBIDDEN), "nobody can waive"),
        (Waive, on(BLOCKED, FORBIDDEN), "nobody can waive"),
        (Waive, on(replace(FORBIDDEN, outcome=Outcome.REMOVED), BREACH), ""),
        (Waive, on(BREACH, replace(BREACH, in_copy=True)), "throwaway copy"),
        (Waive, on(BLOCKED), ""),
        (Waive, on(BLOCKED, replace(BLOCKED, in_copy=True)), "throwaway copy"),
        *(
            (Waive, on(replace(BLOCKED, verdict=Verdict(rule, False, ""))), "nobody can allow")
            for rule in (Rule.FORBIDDEN, Rule.GIT)
        ),
        (Mine, on(WORK), ""),
        (Mine, on(WORK, replace(WORK, in_copy=True)), "throwaway copy"),
        (EditBegan, on(WORK), ""),
        (EditBegan, on(WORK, WORK), "not a file"),
        (EditBegan, on(replace(WORK, deltas=(WORK.file.inverse(),))), "not a file"),
        (EditBegan, on(replace(WORK, deltas=(WORK.file._replace(after=Entry(0o40755, "")),))), "not a file"),
        (Order.REVERT_BREACHES, Situation(State.RUNNING), "no open breach"),
        (Order.REVERT_BREACHES, Situation(State.RUNNING, open_breaches=1), ""),
        (Order.PAUSE, Situation(State.RUNNING), ""),
        (Order.PAUSE, Situation(State.PAUSED), "already paused"),
        (Order.PAUSE, Situation(State.REVIEW), "no agent of ours"),
        (Order.RESUME, Situation(State.PAUSED), ""),
        (Order.RESUME, Situation(State.RUNNING), "not paused"),
        (Approve, Situation(State.RUNNING), "still running"),
        (Approve, Situation(State.REVIEW, DUE), ""),
        (Approve, Situation(State.REVIEW, DUE, 2), "revert or waive 2 breaches first"),
        (Approve, Situation(State.REVIEW, DecisionDue("it crashed")), "cannot be approved: it crashed"),
        (SendBack, Situation(State.REVIEW, DUE), "no agent conversation"),
        (SendBack, Situation(State.REVIEW, DecisionDue(can_send_back=True)), ""),
        (SendBack, Situation(State.RUNNING), ""),
    ],
)
def test_reasons_to_refuse(kind, situation, reason):
    found = why_not(kind, situation)
    assert reason in found and bool(found) == bool(reason)


def test_a_screen_can_ask_without_loading_the_engine():
    script = "import sys, sssf.core.engine.live.actions; sys.exit('sssf.core.guard.guard' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


class Person:
    """Looks at a phase and gives it commands. Between looks, the phase hears of no change."""

    attended = True

    def notify(self, event):
        pass

    def look(self):
        self.phase.view.scan()
        return refs_of(self.phase.view.changes)

    def give(self, command, due=DUE):
        """Returns the reason for a refusal, or an empty string."""
        replies = []
        self.phase.run.controls.submit(Pending(command, replies.append, None))
        self.decision = self.phase.actions.take(due)
        return "" if replies == [Done()] else replies[0].reason


@pytest.fixture
def during_a_phase(repo):
    def run(body):
        person = Person()

        def attend(phase):
            person.phase = phase
            write_for_the_agent(phase)
            body(person)
            person.has_finished = True

        report = in_a_phase(repo, attend, person)
        assert getattr(person, "has_finished", False), report
        return repo.query("SELECT action, path FROM decisions")

    return run


@pytest.mark.parametrize("command", [Waive, Revert, Mine, lambda seen: RevertHunk(seen[0], ())])
def test_a_version_that_is_stale_in_any_way_is_refused(repo, during_a_phase, command):
    def body(person):
        repo.write("top", "1\n")
        seen = person.look()
        # Only the fresh look can know of this write: what was last published still matches the command.
        repo.write("top", "22\n")
        assert person.give(command(seen)) == "top changed after it was drawn. Look again."
        # And now what is published matches the fresh look, but not the command.
        assert person.give(command(seen)) == "top changed after it was drawn. Look again."
        assert repo.read("top") == "22\n"
        seen = person.look()
        repo.sh("rm top")
        assert "changed after" in person.give(command(seen)) and "changed after" in person.give(command(seen))

    assert during_a_phase(body) == []


def test_an_approval_covers_only_what_it_names_after_a_full_scan(repo, during_a_phase):
    repo.sh("ln lib/tax.py $OUT/link")

    def body(person):
        repo.write("lib/new.py", "one\n")
        seen = person.look()
        assert "lib/new.py has just changed" in person.give(Approve(()))
        repo.write("lib/new.py", "three\n")
        assert "lib/new.py has just changed" in person.give(Approve(seen))
        assert "lib/new.py has just changed" in person.give(Approve(seen))
        seen = person.look()
        # No file event tells of a write through a link from outside.
        repo.write("../link", "RATE = 99\n")
        assert "lib/tax.py has just changed" in person.give(Approve(seen))
        seen = person.look()
        repo.write("top", "")
        assert person.give(Approve(seen)) == "revert or waive 1 breach first"
        repo.sh("rm top; touch .DS_Store")
        assert person.give(Approve(seen), due=None) == "the agent is still running" and not person.decision
        assert person.give(Approve(seen)) == "" and person.decision == Approve(seen)

    assert during_a_phase(body) == [("approve", "")]


def test_each_command_touches_only_what_it_names(repo, during_a_phase):
    def body(person):
        repo.sh("touch a b c d lib/kept")
        a, b, c, _, kept = person.look()
        assert person.give(Revert((a,))) == person.give(Waive((b, kept))) == person.give(Mine((c,))) == ""
        assert not person.decision and set(person.phase.record.waived) == {"b"}
        assert person.give(Order.REVERT_BREACHES) == ""
        assert [repo.has(path) for path in ("a", "b", "c", "d", "lib/kept")] == [False, True, True, False, True]
        repo.write("e", "unseen")
        assert person.give(Order.REVERT_BREACHES) == "" and not repo.has("e")
        assert person.give(Order.UNDO) == "" and repo.has("e")
        assert person.give(Order.REDO) == "" and not repo.has("e")
        assert person.give(Order.REDO) == "there is nothing to redo"
        assert person.give(Order.REVERT_ALL) == ""
        assert [repo.has(path) for path in ("b", "c", "lib/kept")] == [False, True, False]

    assert during_a_phase(body)[:4] == [("revert", "a"), ("waive", "b"), ("mine", "c"), ("revert", "d")]


def test_one_file_is_edited_at_a_time_and_only_a_real_edit_is_the_person_s(repo, during_a_phase):
    def body(person):
        repo.write("lib/tax.py", "RATE = 2\n")
        (seen,) = person.look()
        assert "no longer differs" in person.give(EditBegan(seen._replace(path="lib/cart.py")))
        assert person.give(EditBegan(seen)) == "" and "already open" in person.give(EditBegan(seen))
        assert person.give(Order.EDIT_ENDED) == "" and not person.phase.record.adopted
        assert person.give(EditBegan(ChangeRef(seen.tree, seen.path, 0))) == ""
        repo.write("lib/tax.py", "RATE = 3\n")
        assert person.give(Order.EDIT_ENDED) == "" and not person.phase.actions.is_editing

    assert during_a_phase(body) == [("edit", "lib/tax.py")]


def test_comments_end_a_review_and_otherwise_need_a_phase_that_takes_them(during_a_phase):
    comments = SendBack((Comment("a", "why?"),))

    def body(person):
        assert person.give(comments, due=None) == "the agent is still running"
        assert person.give(Remark(())) == "this run does not take that command"
        heard = []
        for kind in (SendBack, Remark):
            person.phase.actions.handle(kind, heard.append)
        assert person.give(comments, due=None) == person.give(Remark(())) == "" and not person.decision
        assert person.give(comments, DecisionDue(can_send_back=True)) == "" and person.decision == comments
        assert heard == [comments, Remark(())]

    assert during_a_phase(body) == [("send_back", "a")]


def test_the_agent_stands_still_for_a_revert_and_while_a_file_is_edited(repo, during_a_phase, monkeypatch):
    happened = []

    @contextmanager
    def frozen():
        happened.append(("freeze", repo.has("top")))
        yield
        happened.append(("thaw", repo.has("top")))

    def body(person):
        processes = person.phase.processes
        monkeypatch.setattr(processes, "frozen", frozen)
        monkeypatch.setattr(processes, "pause", lambda: happened.append("pause"))
        monkeypatch.setattr(processes, "resume", lambda: happened.append("resume"))
        repo.write("top", "1\n")
        (seen,) = person.look()
        assert person.give(EditBegan(seen)) == "" and happened == ["pause"]
        assert person.give(Order.EDIT_ENDED) == person.give(Revert((seen,))) == ""

    during_a_phase(body)
    assert happened == ["pause", "resume", ("freeze", True), ("thaw", False)]


def test_an_edit_in_the_editor_outlasts_a_revert_of_the_agent_s_lines(repo, during_a_phase):
    before = repo.read("lib/cart.py")

    def body(person):
        repo.sh("echo agent >> lib/cart.py")
        assert person.give(EditBegan(person.look()[0])) == ""
        repo.sh("sed -i 1s/.*/mine/ lib/cart.py")
        assert person.give(Order.EDIT_ENDED) == person.give(Order.REVERT_ALL) == ""

    during_a_phase(body)
    assert repo.read("lib/cart.py") == before.replace("line 1\n", "mine\n")
