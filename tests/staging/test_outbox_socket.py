from contextlib import closing

import pytest

from sssf.core.api import outbox
from sssf.core.base.errors import UsageError
from sssf.core.base.protocol import wire
from sssf.core.base.protocol.commands import Order
from sssf.core.base.system import sockets
from sssf.core.config.loading import Config
from sssf.core.engine.confinement import outbox_socket
from sssf.core.staging.outbox_socket import Propose, propose_through, serving_proposals


@pytest.mark.quick
def test_it_takes_whole_proposals_and_nothing_else(repo):
    config, place = Config.load(repo.root), outbox_socket(repo.root)
    proposal = wire.pack(Propose("lib/b", b"x", ""))
    with serving_proposals(config), sockets.connect(place) as _stalled:
        for frame in ({}, wire.pack(Order.STOP), proposal | {"body": {"path": 7}}):
            with closing(wire.Channel(sockets.connect(place))) as channel:
                channel.greet(channel.read_greeting())
                channel.write(frame)
                assert list(channel.read()) == ["error"]
        assert propose_through(place, "lib/a", b"\0\n", "coder")["status"] == "queued"
        assert propose_through(place, "top", b"", "coder")["status"] == "rejected"
    assert [record.delta.path for record in outbox.listing(config).records] == ["lib/a", "top"] and not place.exists()


@pytest.mark.quick
def test_an_endless_proposal_is_refused_at_the_limit(repo):
    config = Config.load(repo.root)
    with open("/dev/zero", "rb") as endless, pytest.raises(UsageError, match="limit of 64 MiB"):
        outbox.propose(config, "lib/a", endless)
    assert outbox.listing(config).records == []
