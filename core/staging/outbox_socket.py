"""Proposing from inside the fence, where the state folder is read-only. This socket takes nothing but proposals.

A client sends one line of JSON and then the content, and gets one line back.
"""

import io
import json
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sssf.core.base.errors import EXPECTED, UsageError, explain
from sssf.core.base.system import sockets
from sssf.core.config.loading import Config
from sssf.core.engine.confinement import OUTBOX_SOCKET, outbox_socket
from sssf.core.engine.workspace import Workspace, state_folder

VERSION = 1
LARGEST_PROPOSAL = 64 << 20
_LONGEST_HEAD = 1 << 16
_PATIENCE = 60


def read_proposal(stream: BinaryIO) -> bytes:
    if len(content := stream.read(LARGEST_PROPOSAL + 1)) > LARGEST_PROPOSAL:
        raise UsageError(f"nothing was proposed: the content is over the limit of {LARGEST_PROPOSAL >> 20} MiB")
    return content


def _take(config: Config, stream: BinaryIO) -> dict[str, Any]:
    # Every run listens, and few are ever spoken to.
    from sssf.core.staging.outbox import Outbox

    try:
        head = json.loads(stream.readline(_LONGEST_HEAD))
    except (ValueError, RecursionError):
        head = None
    match head:
        case {"version": version} if version != VERSION:
            raise UsageError("this run was started by another version of sssf")
        case {"path": str(path), "agent": str(agent), "size": int(size)}:
            # The outbox's lock is taken only once all has come, so that a stalled client holds nobody up.
            if len(content := read_proposal(stream)) != size:
                raise UsageError("the proposal was cut short")
            with Workspace(config.root) as workspace:
                return Outbox(workspace, config).propose(path, io.BytesIO(content), agent).json()
    raise UsageError("this socket takes only outbox proposals")


def _answer(config: Config, connection: socket.socket) -> None:
    connection.settimeout(_PATIENCE)
    with connection, connection.makefile("rb") as stream, suppress(OSError):
        try:
            reply: dict[str, Any] = {"record": _take(config, stream)}
        except (*EXPECTED, UnicodeError) as error:
            reply = {"error": explain(error)}
        connection.sendall(json.dumps(reply).encode() + b"\n")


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
def taking_proposals(config: Config) -> Iterator[None]:
    """For the life of a run. Most runs never use it, so one goes on without it if the socket cannot be made."""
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
    """That of the run which fences this process, if the run is in this work tree."""
    named = os.environ.get(OUTBOX_SOCKET)
    return Path(named) if named and Path(named).is_relative_to(state_folder(root)) else None


def propose_through(place: Path, path: str, data: bytes, agent: str) -> dict[str, Any]:
    head = json.dumps({"version": VERSION, "path": path, "agent": agent, "size": len(data)})
    with sockets.connect(place) as connection, connection.makefile("rb") as stream:
        connection.sendall(head.encode() + b"\n" + data)
        connection.shutdown(socket.SHUT_WR)
        reply = json.loads(stream.readline() or '{"error": "the run ended before it had taken the proposal"}')
    if "error" in reply:
        raise UsageError(reply["error"])
    return dict(reply["record"])
