"""Proposing from inside the fence, where the state folder is read-only. This socket takes nothing but proposals."""

import io
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sssf.core.base.errors import EXPECTED, UsageError, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.protocol import wire
from sssf.core.base.system import sockets
from sssf.core.config.loading import Config
from sssf.core.engine.confinement import OUTBOX_SOCKET, outbox_socket
from sssf.core.engine.workspace import Workspace, state_folder

LARGEST_PROPOSAL = 64 << 20
# The content is sent as base64.
_LARGEST_FRAME = LARGEST_PROPOSAL * 3 // 2
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Propose:
    path: str
    content: bytes
    agent: str


def read_proposal(stream: BinaryIO) -> bytes:
    if len(content := stream.read(LARGEST_PROPOSAL + 1)) > LARGEST_PROPOSAL:
        raise UsageError(f"nothing was proposed: the content is over the limit of {LARGEST_PROPOSAL >> 20} MiB")
    return content


def _answer(config: Config, connection: socket.socket) -> None:
    # Imported late, since every run listens and few ever get a proposal.
    from sssf.core.staging.outbox import Outbox

    connection.settimeout(_TIMEOUT_SECONDS)
    with closing(wire.Channel(connection)) as channel, suppress(OSError, EOFError):
        channel.greet()
        try:
            if channel.read_greeting() != wire.VERSION:
                return
            # The outbox's lock is taken only once all has come, so that a stalled client holds nobody up.
            asked: Propose = wire.unpack_one_of(channel.read(_LARGEST_FRAME), Propose)
            content = io.BytesIO(read_proposal(io.BytesIO(asked.content)))
            with Workspace(config.root) as workspace:
                channel.write({"record": Outbox(workspace, config).propose(asked.path, content, asked.agent).json()})
        except (*EXPECTED, UnicodeError) as error:
            channel.write({"error": explain(error)})


def _serve(config: Config, listener: socket.socket) -> None:
    with suppress(OSError):
        while True:
            threading.Thread(target=_answer, args=(config, listener.accept()[0]), daemon=True).start()


def _stop(listener: socket.socket, path: Path) -> None:
    path.unlink(missing_ok=True)
    with listener, suppress(OSError):
        # Closing alone would leave the thread waiting.
        listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def serving_proposals(config: Config) -> Iterator[None]:
    """Listens for the life of a run. Most runs never need the socket, so failing to make it is no error."""
    path = outbox_socket(config.root)
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            listener = sockets.listen(path)
            stack.callback(_stop, listener, path)
            threading.Thread(target=_serve, args=(config, listener), daemon=True).start()
        yield


def socket_for(root: Path) -> Path | None:
    """The socket of the run that fences this process, if that run is in this work tree."""
    named = os.environ.get(OUTBOX_SOCKET)
    return Path(named) if named and Path(named).is_relative_to(state_folder(root)) else None


def propose_through(place: Path, path: str, data: bytes, agent: str) -> dict[str, Any]:
    with closing(wire.Channel(sockets.connect(place))) as channel:
        try:
            channel.greet()
            if channel.read_greeting() != wire.VERSION:
                raise wire.ProtocolError
            channel.write(wire.pack(Propose(path, data, agent)))
            reply = channel.read()
        except wire.ProtocolError:
            raise UsageError("this run was started by another version of sssf") from None
        except EOFError:
            raise UsageError("the run ended before it had taken the proposal") from None
    if "error" in reply:
        raise UsageError(reply["error"])
    return dict(reply["record"])
