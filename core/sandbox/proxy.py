"""The sandbox's only way out: an HTTP proxy on a unix socket that asks the grant about every host."""

import ipaddress
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit, urlunsplit

from sssf.core.base.errors import DeniedError
from sssf.core.base.system import sockets
from sssf.core.sandbox.launcher import splice

# Raises DeniedError for a host and port that are not granted.
Authorize = Callable[[str, int], None]
_LONGEST_HEAD = 1 << 16
_TIMEOUT = 30


def _connect(host: str, port: int, authorize: Authorize) -> socket.socket:
    """The name is resolved once. It may lead to a private address only if that address is granted too."""
    authorize(host, port)
    failure: Exception = OSError(f"{host} has no address")
    for *_, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        number = ipaddress.ip_address(address[0])
        try:
            if not number.is_global and not (host == "localhost" and number.is_loopback):
                authorize(str(number), port)
            return socket.create_connection((str(number), port), _TIMEOUT)
        except (OSError, DeniedError) as error:
            failure = error
    raise failure


def _read_head(client: socket.socket) -> tuple[list[bytes], bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > _LONGEST_HEAD or not (more := client.recv(4096)):
            raise ValueError("not an HTTP request")
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head.split(b"\r\n"), rest


def _serve(client: socket.socket, authorize: Authorize) -> None:
    client.settimeout(_TIMEOUT)
    (request, *headers), rest = _read_head(client)
    method, target, version = request.decode("ascii").split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    if not url.hostname or url.scheme not in ("", "http"):
        raise ValueError("not a proxy request")
    with _connect(url.hostname, url.port or (443 if method == "CONNECT" else 80), authorize) as server:
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            # One request for each connection, so that the next one is judged by its own host.
            kept = [line for line in headers if not line.lower().startswith((b"proxy-", b"connection:"))]
            resource = urlunsplit(("", "", url.path or "/", url.query, ""))
            first = f"{method} {resource} {version}".encode()
            server.sendall(b"\r\n".join([first, *kept, b"Connection: close", b"", b""]))
        server.sendall(rest)
        for end in (client, server):
            end.settimeout(None)
        splice(client, server)


@contextmanager
def proxy(authorize: Authorize, refusals: list[DeniedError]) -> Iterator[str]:
    """Yields the socket's path, and adds each refusal to the list."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            try:
                return _serve(self.request, authorize)
            except DeniedError as error:
                if len(refusals) < 20:
                    refusals.append(error)
                status = "403 Forbidden"
            except ValueError:
                status = "400 Bad Request"
            except OSError:
                status = "502 Bad Gateway"
            with suppress(OSError):
                self.request.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
            return None

    with (
        sockets.temporary_folder() as folder,
        socketserver.ThreadingUnixStreamServer(path := f"{folder}/proxy", Handler) as server,
    ):
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield path
        finally:
            server.shutdown()
