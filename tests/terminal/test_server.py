"""Small real programs on the terminal, seen through its socket."""

import hashlib
import select
import shlex
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from sssf.core.base.protocol import terminal as wire
from sssf.core.base.protocol.terminal import KeyKind
from sssf.core.base.protocol.wire import from_line, to_line
from sssf.core.base.system import sockets
from sssf.core.terminal.server import TerminalServer
from support import wait_for


class Viewer:
    def __init__(self, address):
        self.connection = sockets.connect(address)
        self.rows, self.received = {}, b""

    def send(self, *messages):
        self.connection.sendall(b"".join(map(to_line, messages)))

    @property
    def text(self):
        while select.select([self.connection], [], [], 0)[0] and (data := self.connection.recv(1 << 20)):
            *lines, self.received = (self.received + data).split(b"\n")
            for message in (from_line(line, wire.Output) for line in lines):
                self.rows |= getattr(message, "rows", {})
        return "\n".join(wire.text_of(row) for _, row in sorted(self.rows.items()))

    def sees(self, words):
        wait_for(lambda: words in self.text)


class Bench:
    def __init__(self, stack):
        self.stack = stack
        self.server = stack.enter_context(closing(TerminalServer(sockets.own_file("tty.sock"), (80, 24))))

    def run(self, script):
        device = self.server.device
        process = subprocess.Popen(
            ["setsid", "--ctty", "bash", "-c", script], stdin=device, stdout=device, stderr=device
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def view(self, *messages):
        viewer = Viewer(self.server.address)
        self.stack.callback(viewer.connection.close)
        viewer.send(*messages)
        return viewer


@pytest.fixture
def bench():
    with ExitStack() as stack:
        yield Bench(stack)


def test_a_later_viewer_finds_the_screen_as_it_was(bench):
    bench.run("read name; echo hello $name; read")
    first = bench.view(*map(wire.Typed, "you\r"))
    first.sees("hello you")
    first.connection.close()
    bench.view().sees("you\nhello you")
    assert [kind for kind, _ in bench.server.take_keys()][-2:] == [KeyKind.OTHER, KeyKind.SUBMIT]


def test_the_program_hears_of_a_resize_and_of_ctrl_c(bench):
    program = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, heard := {signal.SIGWINCH, signal.SIGINT})
print("ready")
while True:
    print(signal.sigwait(heard).name, *os.get_terminal_size())
"""
    bench.run(shlex.join([sys.executable, "-IS", "-c", program]))
    viewer = bench.view()
    viewer.sees("ready")
    viewer.send(wire.Resized(50, 9))
    viewer.sees("SIGWINCH 50 9")
    viewer.send(wire.Typed("\x03"))
    viewer.sees("SIGINT")


def test_a_large_paste_waits_for_a_program_that_is_not_reading(bench, tmp_path):
    text = "0123456789" * 50_000
    bench.run(f"stty raw -echo; echo ready; until [ -e $OUT/go ]; do sleep 0.05; done; head -c {len(text)} | sha1sum")
    viewer = bench.view()
    viewer.sees("ready")
    viewer.send(wire.Pasted(text))
    bench.view().sees("ready")
    (tmp_path / "go").touch()
    viewer.sees(hashlib.sha1(text.encode()).hexdigest())


def test_viewers_that_do_not_read_or_talk_nonsense_hold_up_nobody(bench):
    bench.view(wire.Resized(300, 100))
    bench.view().connection.sendall(b"nonsense\n")
    process = bench.run(
        r"for i in $(seq 30); do head -c 20000 /dev/urandom | base64 -w0; sleep 0.02; done; printf '\nend'"
    )
    bench.view().sees("\nend")
    assert process.wait() == 0 and bench.server.contents().endswith("\nend")


@pytest.mark.parametrize(("has_kitty_keys", "answer"), [(True, "[?0u"), (False, "[1;1")])
def test_kitty_keys_are_offered_only_if_the_users_terminal_has_them(bench, has_kitty_keys, answer):
    viewer = bench.view(wire.Hello(has_kitty_keys))
    bench.server.greeted.wait()
    bench.run(r"""stty raw -echo; printf '\e[?u\e[6n'; read -rn5 answer; echo "got ${answer:1}"; read""")
    viewer.sees(f"got {answer}")


def test_the_program_cannot_type_into_its_own_terminal(bench, tmp_path):
    (tmp_path / "typist.py").write_text(
        "import contextlib, pathlib\n"
        "from sssf.core.base.protocol.terminal import Typed\n"
        "from sssf.core.base.protocol.wire import to_line as encode\n"
        "from sssf.core.base.system.sockets import connect\n"
        f"connection = connect(pathlib.Path({str(bench.server.address)!r}))\n"
        "with contextlib.suppress(OSError):\n"
        "    connection.sendall(encode(Typed('y')))\n"
        "    connection.recv(1)\n"
        "print('tried')\n"
    )
    bench.run(f"{sys.executable} $OUT/typist.py; read")
    bench.view().sees("tried")
    assert list(bench.server.take_keys()) == []
