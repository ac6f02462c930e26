"""A terminal window for tests: a command on a pseudo-terminal, whose screen is read through the emulator."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import threading
import time
from contextlib import suppress

import preloaded
import psutil

from sssf.core.base.protocol.terminal import Pointed, text_of
from sssf.core.base.system.sockets import live_folder
from sssf.core.terminal.emulator import Emulator
from support import SSSF, is_running, wait_for

SWITCH = "\x1c"
# In the review it only scrolls, and clears the status line.
LEFT = "\x1b[D"


class Window:
    def __init__(self, command, cwd, size=(80, 24), colours=("#dddddd", "#101010"), env=None):
        self.effects = []
        self._master, device = os.openpty()
        self._lock = threading.Lock()
        self._is_open = True
        self.emulator = Emulator(*size, self._write, self.effects.append)
        self.emulator.set_colours(*colours)
        self.resize(*size)
        variables = {**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor", **(env or {})}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
        if command[0] == SSSF and "PYTHONPATH" not in (env or {}):
            self.process = preloaded.Process(command, cwd, env=variables, takes_terminal=True, **streams)
        else:
            self.process = subprocess.Popen(["setsid", "--ctty", *command], cwd=cwd, env=variables, **streams)
        os.close(device)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):
            while self._is_open:
                if select.select([self._master], [], [], 0.05)[0]:
                    data = os.read(self._master, 1 << 16)
                    with self._lock:
                        self.emulator.feed(data)

    def _write(self, data):
        while data:
            data = data[os.write(self._master, data) :]

    def type(self, keys):
        self._write(keys.encode())

    def resize(self, width, height):
        with self._lock:
            self.emulator.resize(width, height)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    @property
    def frame(self):
        with self._lock:
            return self.emulator.frame()

    @property
    def lines(self):
        return [text_of(row) for row in self.frame.rows.values()]

    @property
    def text(self):
        return "\n".join(self.lines)

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.text
            time.sleep(0.03)

    def sees(self, *words):
        self.until(lambda: all(each in self.text for each in words))

    def misses(self, words):
        self.until(lambda: words not in self.text)

    def press(self, keys, sees):
        self.type(keys)
        self.sees(sees)

    def decide(self, key, sees):
        """The app refuses a key that comes too soon after a row has moved, so it is pressed until it is taken."""
        while True:
            self.press(LEFT, sees="keys → review")
            self.misses("Refused")
            self.type(key)
            self.until(lambda: sees in self.text or "Refused" in self.text)
            if sees in self.text:
                return
            assert "Look" in self.text, self.text

    def click(self, x, y):
        with self._lock:
            sent = [self.emulator.encode_mouse(Pointed(action, 1, x, y)) for action in ("press", "release")]
        self._write(b"".join(sent))

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None)
        self._reader.join(5)
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._is_open = False
        self._reader.join()
        os.close(self._master)
        self.process.terminate()
        self.process.wait()
        _end_runs()


def _end_runs():
    """A run outlives its window. Its sockets are named after its process."""
    for socket in live_folder().glob("*.sock"):
        with suppress(psutil.Error):
            process = psutil.Process(int(socket.name.partition("-")[0]))
            if {"sssf.core.api.host", preloaded.__file__} & set(process.cmdline()):
                process.terminate()
                wait_for(lambda: not is_running(process.pid))  # noqa: B023
