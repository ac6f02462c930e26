"""Messages across a real socket."""

import importlib
import pkgutil
import socket

import msgspec
import pytest

import sssf.core.base.protocol
from sssf.core.base.model.change import Change, Tally
from sssf.core.base.model.entry import Delta, Entry, Kind
from sssf.core.base.policy.boundary import Rule, Verdict
from sssf.core.base.protocol import events, wire
from sssf.core.base.protocol.commands import ChangeRef, Command, CommandReply, Order
from sssf.core.base.protocol.event_log import EventLog
from sssf.core.base.protocol.patches import Patcher
from sssf.core.base.protocol.requests import RunRequest

pytestmark = pytest.mark.quick


def change(path, oid="1", mtime=0):
    delta = Delta(Kind.FILE, path, None, Entry(0o100644, oid, 1, mtime))
    return Change(path, (delta, Delta(Kind.INDEX, path, None, "H 1")), Verdict(Rule.WRITES, True, "outside"))


def carried(message, base):
    ours, theirs = map(wire.Channel, socket.socketpair())
    ours.write(wire.pack(message))
    try:
        return wire.unpack(theirs.read(), base)
    finally:
        ours.close()
        theirs.close()


def descendants(base):
    for kind in base.__subclasses__():
        yield kind
        yield from descendants(kind)


def test_every_message_is_plain_data():
    for module in pkgutil.iter_modules(sssf.core.base.protocol.__path__):
        importlib.import_module(f"sssf.core.base.protocol.{module.name}")
    kinds = [kind for base in (events.Event, Command, CommandReply, RunRequest) for kind in descendants(base)]
    assert len(kinds) > 30
    for kind in kinds:
        assert kind.__module__.startswith("sssf.core.base.protocol."), kind
        assert msgspec.json.schema(kind)


def test_a_name_that_is_not_utf8_crosses_whole():
    event = events.BreachDetected([change("caf\udce9\n宽")])
    assert carried(event, events.Event) == event
    assert carried(Order.UNDO, Command) is Order.UNDO


@pytest.mark.parametrize(
    "packed",
    [
        None,
        {"type": "os.system", "body": "true"},
        {"type": "commands.Command", "body": {}},
        {"type": "events.Noticed", "body": {"text": "x"}},
        {"type": "commands.Waive", "body": {"changes": 3}},
        {"type": "commands.Order", "body": "rm"},
    ],
)
def test_only_a_well_formed_command_is_a_command(packed):
    with pytest.raises(wire.ProtocolError):
        wire.unpack(packed, Command)


def test_a_version_follows_the_content_and_not_the_stat():
    assert ChangeRef.of(change("a", "1", mtime=1)) == ChangeRef.of(change("a", "1", mtime=2))
    assert ChangeRef.of(change("a", "1")) != ChangeRef.of(change("a", "2"))
    assert ChangeRef.of(change("a", "", mtime=1)) != ChangeRef.of(change("a", "", mtime=2))


def test_a_list_of_changes_crosses_as_its_difference():
    sender, receiver = Patcher(), Patcher()
    a, b, c = map(change, "abc")
    for changes, sent in (([a, b], "ab"), ([a, c], "c"), ([change("a", "2"), c], "a"), ([], "")):
        _, patch = sender.shrink(events.ChangesUpdated(changes, Tally.of(changes)))
        assert "".join(each.path for each in patch.changed) == sent
        assert receiver.expand(carried(patch, events.Event)).changes == changes


def test_a_long_list_of_changes_crosses_in_parts():
    changes = [change(f"{number:03}") for number in range(250)]
    ahead, patch = Patcher().shrink(events.ChangesUpdated(changes, Tally.of(changes)))
    assert [len(part.changed) for part in (*ahead, patch)] == [100, 50, 100]
    receiver = Patcher()
    assert [receiver.expand(carried(part, events.Event)) for part in ahead] == [None, None]
    assert receiver.expand(carried(patch, events.Event)).changes == changes


def test_the_log_stays_small_and_keeps_what_draws_the_screen():
    log = EventLog()
    log.add(events.StateChanged(events.State.RUNNING))
    for number in range(5000):
        log.add(events.OutputArrived(f"{number:1000}", False))
        log.add(events.CostChanged(number))
    kept = [logged.event for logged in log.after(0)]
    assert len(kept) < 300 and kept[0] == events.StateChanged(events.State.RUNNING)
    assert [event for event in kept if isinstance(event, events.CostChanged)] == [events.CostChanged(4999)]
    assert log.after(log.last - 2)[0].event.text.strip() == "4999"
