"""The outbox: writes that wait for a flush."""

import io
from collections.abc import Sequence
from typing import Any, BinaryIO

from sssf.core.api.live import refuse_if_agent
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.config.loading import Config
from sssf.core.engine.workspace import Workspace
from sssf.core.staging import outbox_socket
from sssf.core.staging.outbox import Outbox
from sssf.core.staging.outbox_records import Record, RecordStatus, partial_flush_warnings
from sssf.core.store.tree.store import Store

__all__ = ["Flushed", "Listing", "Record", "RecordStatus", "discard", "flush", "listing", "propose"]


@dataclass(frozen=True)
class Listing:
    """`used` counts against the permit's `max_flush`, and `store` has the records' content."""

    records: list[Record]
    used: int
    store: Store


@dataclass(frozen=True)
class Flushed:
    records: list[Record]
    warnings: list[str]


def listing(config: Config) -> Listing:
    with Workspace(config.root) as workspace:
        outbox = Outbox(workspace, config)
        return Listing(outbox.records(), outbox.used(), Store(workspace.store.folder))


def propose(config: Config, path: str, content: BinaryIO, agent: str = "") -> dict[str, Any]:
    """The new record, in its JSON form. From inside a fence it goes through the run."""
    data = outbox_socket.read_proposal(content)
    if place := outbox_socket.socket_for(config.root):
        return outbox_socket.propose_through(place, path, data, agent)
    with Workspace(config.root) as workspace:
        return Outbox(workspace, config).propose(path, io.BytesIO(data), agent).json()


def flush(config: Config, ids: Sequence[str] = (), everything: bool = False, run: str = "") -> Flushed:
    refuse_if_agent("flush the outbox")
    with Workspace(config.root) as workspace:
        outbox = Outbox(workspace, config)
        flushed = outbox.flush(ids, everything, run)
        return Flushed(flushed, partial_flush_warnings(flushed, outbox.records()))


def discard(config: Config, ids: Sequence[str]) -> list[Record]:
    refuse_if_agent("discard a record")
    with Workspace(config.root) as workspace:
        return Outbox(workspace, config).discard(ids)
