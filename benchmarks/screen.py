"""The real app on a pseudo-terminal, timed from outside: from a write or a key to the bytes that paint it."""

import fcntl
import json
import os
import select
import shutil
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median, quantiles

import psutil

from benchmarks.snapshots import SSSF

_BARE = """
from textual.app import App
from textual.widgets import Static
class Bare(App):
    def compose(self):
        yield Static("painted")
Bare().run()
"""
FLOOD = """
import os
for number in range(10_000):
    os.makedirs(folder := f"sssf-bench/flood/{number // 100}", exist_ok=True)
    with open(f"{folder}/{number}.py", "w") as file:
        file.write("x = 1\\n" * 20)
"""


class Terminal:
    def __init__(self, process: "subprocess.Popen[bytes]", descriptor: int) -> None:
        self.process, self._descriptor = process, descriptor

    def wait_for(self, *marks: bytes, seconds: float = 120) -> None:
        output, deadline, awaited = b"", time.monotonic() + seconds, set(marks)
        while awaited:
            if not select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
                raise TimeoutError(f"{awaited} was never painted")
            chunk = os.read(self._descriptor, 1 << 16)
            # Every terminal says what it is, and programs wait for that.
            if b"\x1b[c" in chunk:
                self.press(b"\x1b[?62c")
            output = output[-100:] + chunk
            awaited = {mark for mark in awaited if mark not in output}

    def rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            self.wait_for(b"\0never", seconds=seconds)

    def press(self, key: bytes) -> None:
        os.write(self._descriptor, key)


@contextmanager
def terminal(root: Path, *argv: str, ends_run: bool = True) -> Iterator[Terminal]:
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
    env = {**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor"}
    with subprocess.Popen(argv, cwd=root, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        screen = Terminal(process, ours)
        try:
            yield screen
        finally:
            process.terminate()
            while process.poll() is None:
                screen.rest(0.05)
            if ends_run:
                subprocess.run([SSSF, "stop", "last"], cwd=root, capture_output=True)
            os.close(ours)
            os.close(theirs)
            shutil.rmtree(root / "sssf-bench", ignore_errors=True)


def p95(samples: list[float]) -> float:
    return quantiles(samples, n=20, method="inclusive")[-1]


def since(began: float) -> float:
    return time.perf_counter() - began


def first_paints(root: Path, rounds: int) -> dict[str, float]:
    bare, ours, long_diff = [], [], []
    for _ in range(rounds):
        began = time.perf_counter()
        with terminal(root, sys.executable, "-I", "-c", _BARE, ends_run=False) as screen:
            screen.wait_for(b"painted")
            bare.append(since(began))
        (root / "sssf-bench").mkdir()
        (root / "sssf-bench/long.py").write_text("".join(f"value = old({n})\n" for n in range(25_000)))
        (root.parent / "long.py").write_text("".join(f"value = fresh({n})\n" for n in range(25_000)))
        began = time.perf_counter()
        with terminal(root, SSSF, "exec", "--", "sleep", "600") as screen:
            screen.wait_for(b"Files")
            ours.append(since(began))
            screen.wait_for(b"RUNNING")
            screen.rest(0.3)
            began = time.perf_counter()
            (root.parent / "long.py").replace(root / "sssf-bench/long.py")
            screen.wait_for(b"@@ -1,25000 +1,25000 @@")
            long_diff.append(since(began))
    return {"bare": median(bare), "paint": median(ours), "long diff": median(long_diff)}


def _writes(root: Path, screen: Terminal) -> float:
    (root / "sssf-bench").mkdir(exist_ok=True)
    writes = []
    for number in range(60):
        screen.rest(0.1)
        (root / f"sssf-bench/row{number - 1:03}").unlink(missing_ok=True)
        began = time.perf_counter()
        (root / "sssf-bench/a.py").write_text(f"mark{number:03} = 1\n")
        (root / f"sssf-bench/row{number:03}").write_text("x\n")
        screen.wait_for(b"mark%03d" % number, b"row%03d" % number)
        writes.append(since(began))
    return p95(writes)


def live(root: Path, release: str, quiet_seconds: float) -> dict[str, float]:
    with terminal(root, release, "exec", "--", "sleep", "3600", ends_run=False) as screen:
        screen.wait_for(b"RUNNING")
        theirs = _writes(root, screen)
    subprocess.run([release, "stop", "last"], cwd=root, capture_output=True, check=True)
    with terminal(root, SSSF, "exec", "--", "sleep", "3600") as screen:
        screen.wait_for(b"RUNNING")
        ours = _writes(root, screen)
        screen.rest(1)
        processes = _app_and_run(root, screen)
        used = sum(sum(process.cpu_times()[:4]) for process in processes)
        screen.rest(quiet_seconds)
        cpu = (sum(sum(process.cpu_times()[:4]) for process in processes) - used) / quiet_seconds
        return {"write": ours, "release write": theirs, "cpu": cpu, "key": _keys_in_a_flood(root, screen)}


def write_among_many(root: Path) -> float:
    """With 10,000 other changes open."""
    flood = FLOOD.replace("sssf-bench/flood", "sssf-bench/z")
    with terminal(root, SSSF, "exec", "--", "sleep", "3600") as screen:
        screen.wait_for(b"RUNNING")
        (root / "sssf-bench").mkdir()
        (root / "sssf-bench/a.py").write_text("first = 1\n")
        screen.wait_for(b"first")
        subprocess.run([sys.executable, "-I", "-c", flood], cwd=root, check=True)
        screen.wait_for(b"10,001")
        screen.rest(10)
        return _writes(root, screen)


def _app_and_run(root: Path, screen: Terminal) -> list[psutil.Process]:
    card = json.loads(subprocess.check_output([SSSF, "ps", "--json"], cwd=root))
    return [psutil.Process(screen.process.pid), psutil.Process(card["pid"])]


def _keys_in_a_flood(root: Path, screen: Terminal) -> float:
    presses: list[float] = []
    while len(presses) < 60:
        shutil.rmtree(root / "sssf-bench/flood", ignore_errors=True)
        screen.rest(1)
        with subprocess.Popen([sys.executable, "-I", "-c", FLOOD], cwd=root) as writer:
            while writer.poll() is None:
                for key, mark in ((b"+", b"10 lines of context"), (b"-", b"3 lines of context")):
                    began = time.perf_counter()
                    screen.press(key)
                    screen.wait_for(mark)
                    presses.append(since(began))
                    screen.rest(0.03)
    return p95(presses)


def memory(root: Path) -> dict[str, float]:
    output = "yes 'a line of output from a very talkative agent, again and again' | head -c 1000000000"
    figures: dict[str, float] = {"memory": _peak_memory(root, output)}
    (root / "sssf-bench").mkdir()
    for place in (root / "sssf-bench/bundle.js", root.parent / "bundle.js"):
        place.write_text(os.urandom(2_800_000).hex(" ", 2))
    return figures | {"long line memory": _peak_memory(root, "cp ../bundle.js sssf-bench/bundle.js")}


def _peak_memory(root: Path, agent: str) -> int:
    with terminal(root, SSSF, "exec", "--", "sh", "-c", agent) as screen:
        screen.wait_for(b"REVIEW", seconds=900)
        screen.rest(2)
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in _app_and_run(root, screen))
        return sum(int(status.partition("VmHWM:")[2].split()[0]) * 1024 for status in statuses)
