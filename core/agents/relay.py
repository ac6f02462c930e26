"""The hook command: `python -IS relay.py SOCKET` hands its stdin to the run, and prints the run's answer.

It starts for every tool call, so it imports nothing that is not built in. It fails open: the scan gives the verdict.
"""

import _socket
import sys


def relay(address: str, message: bytes) -> bytes:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(address)
        connection.sendall(message)
        connection.shutdown(_socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))
    except OSError:
        return b""
    finally:
        connection.close()


if __name__ == "__main__":
    sys.stdout.buffer.write(relay(sys.argv[1], sys.stdin.buffer.read()))
