"""A run's own process. Its one argument is the descriptor of a connection to whoever started it."""

import gc
import signal
import socket
import sys
from contextlib import suppress


def main(descriptor: int) -> None:
    # Imports make no garbage, and would set off many collections.
    gc.disable()
    from sssf.core.api.host.hosting import Host
    from sssf.core.base.protocol import wire
    from sssf.core.base.protocol.requests import RunRequest
    from sssf.core.engine.controls import Controls

    connection = socket.socket(fileno=descriptor)
    connection.set_inheritable(False)
    channel = wire.Channel(connection)
    try:
        channel.greet()
        if channel.read_greeting() != wire.VERSION:
            return
        opening = channel.read()
    except (EOFError, ConnectionError):
        return
    request = wire.unpack(opening["request"], RunRequest)
    host = Host(Controls(), opening["attended"])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: host.controls.stop(number))
    # A client's threads need the interpreter many times for one message, and each time wait for the engine.
    sys.setswitchinterval(0.001)
    # A full collection stops everything for as long as the tree is large. These make one rare, and the others short.
    gc.set_threshold(2000, 1, 4000)
    gc.freeze()
    gc.enable()
    host.server.adopt(channel, stop_with_it=opening["tied"])
    # Clients are told of any failure, and there is no terminal to print it on.
    with suppress(Exception):
        host.perform(request)


if __name__ == "__main__":
    main(int(sys.argv[1]))
