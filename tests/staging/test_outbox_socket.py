import json

import pytest

from sssf.core.api import outbox
from sssf.core.base.errors import UsageError
from sssf.core.base.system import sockets
from sssf.core.config.loading import Config
from sssf.core.engine.confinement import outbox_socket
from sssf.core.staging.outbox_socket import propose_through, taking_proposals


@pytest.mark.quick
def test_it_takes_whole_proposals_and_nothing_else(repo):
    config, place = Config.load(repo.root), outbox_socket(repo.root)
    cut_short = json.dumps({"version": 1, "path": "lib/b", "agent": "", "size": 9}).encode() + b"\nx"
    with taking_proposals(config), sockets.connect(place) as _stalled:
        for message in (b'{"version": 1, "command": "approve"}\n', b"\xff[\n", b'{"version": 2}\n', cut_short):
            with sockets.connect(place) as connection:
                connection.sendall(message)
                connection.shutdown(1)
                assert list(json.loads(connection.recv(1000))) == ["error"]
        assert propose_through(place, "lib/a", b"\0\n", "coder")["status"] == "queued"
        assert propose_through(place, "top", b"", "coder")["status"] == "rejected"
    assert [record.delta.path for record in outbox.listing(config).records] == ["lib/a", "top"] and not place.exists()


@pytest.mark.quick
def test_an_endless_proposal_is_refused_at_the_limit(repo):
    config = Config.load(repo.root)
    with open("/dev/zero", "rb") as endless, pytest.raises(UsageError, match="limit of 64 MiB"):
        outbox.propose(config, "lib/a", endless)
    assert outbox.listing(config).records == []
