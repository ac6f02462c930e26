"""What retention keeps, called directly on a state folder that is filled by hand."""

import os
import stat
import time

import pytest

from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.model.needs import Needs
from sssf.core.base.policy.boundary import Boundary
from sssf.core.config.model import Retention
from sssf.core.guard.journal import Action
from sssf.core.store.state import retention
from sssf.core.store.state.documents import PhaseRecord, RunRecord
from sssf.core.store.state.folder import StateFolder
from sssf.core.store.state.ledger import CLOSED, HOLDS_WORK, OPEN, WAITING, DamagedError, Document, drop_damaged
from sssf.core.store.state.retention import Why

pytestmark = pytest.mark.quick
KB = 1024
LIMIT = Retention(max_size_mb=100 / KB)


@pytest.fixture
def folder(tmp_path):
    with StateFolder(tmp_path / "state/one") as opened:
        yield opened


def held(folder, kilobytes):
    return Entry(stat.S_IFREG | 0o644, folder.store.put_bytes(os.urandom(kilobytes * KB), "sha1"), kilobytes * KB)


def run(folder, name, overwrote=0, reverted=0, lost=False):
    """A run that overwrote so many kilobytes of the user's, and had so many of its own reverted. Returns the former."""
    record = PhaseRecord(f"{name}_01", name, "exec", 0, 0, Boundary("agent"))
    theirs = held(folder, overwrote) if overwrote else None
    if theirs:
        record.left = [Delta(Kind.FILE, "mine", theirs, None)]
        record.lost = ["mine"] if lost else []
    folder.ledger.save(record, record.closed_state)
    if reverted:
        step = Delta(Kind.FILE, "junk", held(folder, reverted), None)
        folder.ledger.save(Action("revert", name, id=f"revert-{name}", steps=[step]))
    folder.ledger.save(RunRecord(name))
    return theirs


def has(folder, entry):
    return folder.store.has_copy(entry.oid)


def age(folder, name, days):
    with folder.ledger.atomic():
        folder.ledger._database.execute(
            "UPDATE documents SET at = ? WHERE run = ?", [time.time() - days * 86_400, name]
        )


def test_the_oldest_goes_first(folder):
    for name in "abcd":
        run(folder, name, reverted=40)
    assert retention.collect(folder, LIMIT).dropped_actions == ["revert-a", "revert-b"]


@pytest.mark.parametrize("kilobytes", [85, 500])
def test_one_big_reverted_file_pushes_out_nothing_else(folder, kilobytes):
    only_copy = run(folder, "early", overwrote=10, reverted=10)
    run(folder, "big", reverted=kilobytes)
    assert retention.collect(folder, LIMIT).dropped_actions == []
    run(folder, "later")
    result = retention.collect(folder, LIMIT)
    assert (result.dropped, result.dropped_actions) == ([], ["revert-big"])
    assert has(folder, only_copy)


def test_a_run_s_own_big_revert_does_not_take_its_only_copy_along(folder):
    only_copy = run(folder, "both", overwrote=10, reverted=500)
    run(folder, "later")
    assert retention.collect(folder, LIMIT).dropped_actions == ["revert-both"]
    assert has(folder, only_copy)


def test_an_only_copy_outlasts_newer_things_that_were_reverted(folder):
    only_copy = run(folder, "early", overwrote=45)
    for name in "ab":
        run(folder, name, reverted=40)
    run(folder, "later")
    assert retention.collect(folder, LIMIT).dropped_actions == ["revert-a"]
    assert has(folder, only_copy)


def test_the_latest_run_is_spared_whatever_the_limits(folder):
    run(folder, "older", overwrote=1)
    latest = run(folder, "latest", overwrote=1, reverted=500)
    result = retention.collect(folder, Retention(max_age_days=0, max_size_mb=0))
    assert (result.dropped, result.dropped_actions) == (["older"], [])
    assert has(folder, latest)


@pytest.mark.parametrize("state", [HOLDS_WORK, CLOSED], ids=["now", "as release 0.1 stored lost ignored data"])
def test_what_is_still_lost_outlasts_every_limit(folder, state):
    only_copy = run(folder, "losing", overwrote=500, lost=True)
    folder.ledger.save(folder.ledger.get(PhaseRecord, "losing_01"), state)
    run(folder, "latest")
    age(folder, "losing", 31)
    whys = {kept.run: kept.why for kept in retention.collect(folder, LIMIT).kept}
    assert whys == {"losing": Why.LOST_WORK, "latest": Why.LATEST} and has(folder, only_copy)
    assert retention.collect(folder, LIMIT, lost_too=True).dropped == ["losing"] and not has(folder, only_copy)


def test_a_loss_of_which_there_is_no_copy_pins_nothing(folder):
    folder.ledger.save(PhaseRecord("p", "losing", "exec", 0, 0, Boundary("agent"), lost=["huge"], unheld=["huge"]))
    run(folder, "losing", overwrote=500)
    run(folder, "latest")
    assert retention.collect(folder, LIMIT).dropped == ["losing"]


def test_lost_work_pins_only_itself(folder):
    work = held(folder, 1)
    data = held(folder, 500)
    record = PhaseRecord("p", "both", "exec", 0, 0, Boundary("agent"), lost=["draft"])
    record.left = [Delta(Kind.FILE, "draft", work, None), Delta(Kind.FILE, "data/a", data, None)]
    folder.ledger.save(record, record.closed_state)
    run(folder, "latest")
    retention.collect(folder, LIMIT)
    assert (has(folder, work), has(folder, data)) == (True, False)
    assert folder.ledger.get(PhaseRecord, "p") == record


def test_it_is_due_when_the_pool_alone_is_over_the_limit(folder):
    assert not retention.is_due(folder, LIMIT)
    (folder.store.pool("sha1") / "objects/pack/pack-1.pack").write_bytes(os.urandom(200 * KB))
    assert retention.is_due(folder, LIMIT)
    assert retention.collect(folder, LIMIT).size < 50 * KB


def test_a_store_that_was_slow_to_measure_is_left_for_a_while(folder, monkeypatch):
    with monkeypatch.context() as slowly:
        slowly.setattr(time, "thread_time", iter([0, 0.12]).__next__)
        assert not retention.is_due(folder, LIMIT)
    (folder.store.pool("sha1") / "objects/pack/pack-1.pack").write_bytes(os.urandom(200 * KB))
    assert not retention.is_due(folder, LIMIT)
    later = time.time() + 301
    monkeypatch.setattr(time, "time", lambda: later)
    assert retention.is_due(folder, LIMIT)


def test_what_is_pinned_does_not_make_it_due_for_ever(folder):
    run(folder, "work", overwrote=500, lost=True)
    retention.collect(folder, LIMIT)
    assert not retention.is_due(folder, LIMIT)


@dataclass
class Packed(Document):
    """Names its blob in a way that no pattern would find."""

    KIND = "packed"

    id: str
    backwards: str

    def needs(self):
        return Needs(blobs={self.backwards[::-1]})


@pytest.mark.parametrize("state", [OPEN, WAITING])
def test_a_document_s_word_is_what_keeps_a_blob(folder, state):
    needed = held(folder, 1)
    mentioned = held(folder, 1)
    folder.ledger.save(Packed("p", needed.oid[::-1]), state)
    folder.ledger.save(RunRecord("r", request=mentioned.oid))
    retention.collect(folder, Retention(max_age_days=0))
    assert (has(folder, needed), has(folder, mentioned)) == (True, False)


def test_a_name_that_is_not_utf_8_comes_back_as_it_was(folder):
    record = PhaseRecord("p", "r", "exec", 1, 1, Boundary("a"), left=[Delta(Kind.FILE, "caf\udce9", None, Entry(1))])
    record.lost = ["caf\udce9"]
    folder.ledger.save(record)
    assert folder.ledger.get(PhaseRecord, "p") == record
    assert folder.ledger.body(folder.ledger.find()[0])["discarded"] == ["caf\udce9"]


@pytest.mark.parametrize("body", ["{", "[]", '{"id": "work_01"}', b"\xff", None])
def test_a_damaged_row_gets_a_message_and_keeps_its_content(folder, body):
    work = run(folder, "work", overwrote=1, lost=True)
    with folder.ledger.atomic():
        folder.ledger._database.execute("UPDATE documents SET body = ? WHERE kind = 'phase'", [body])
    with pytest.raises(DamagedError, match=r"record of phase work_01 .* is damaged"):
        folder.ledger.load(PhaseRecord)
    retention.collect(folder, LIMIT)
    assert has(folder, work)
    assert drop_damaged(folder.ledger) == ["phase work_01"]
    assert folder.ledger.load(PhaseRecord) == []


def test_nothing_is_removed_while_a_kept_row_cannot_say_what_it_needs(folder):
    work = run(folder, "work", overwrote=1, lost=True)
    with folder.ledger.atomic():
        folder.ledger._database.execute("UPDATE documents SET body = '{', needs = NULL WHERE kind = 'phase'")
    with pytest.raises(DamagedError):
        retention.collect(folder, LIMIT)
    assert has(folder, work)
