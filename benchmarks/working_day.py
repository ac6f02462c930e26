"""What a day with interactive agents adds: hooks, ignored data, attaching, worktrees and a long timeline."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks import stand_in_claude
from benchmarks.screen import FLOOD, Terminal, p95, since, terminal
from benchmarks.snapshots import SSSF, Stopwatch, timed
from benchmarks.trees import git
from sssf.core.api.checkpoints import Moment, Timeline
from sssf.core.config.loading import Config
from sssf.core.engine.controls import Controls
from sssf.core.engine.phase import Phase
from sssf.core.engine.run import ActiveRun, conduct
from sssf.core.engine.spec import PhaseSpec
from sssf.core.store.state.documents import RunRecord

_ECHO = """
import os, tty
tty.setraw(0)
os.write(1, b"listening")
for number in range(10**6):
    os.read(0, 1)
    os.write(1, b"\\r\\nkey%05d" % number)
"""
_QUIET_RUNS = 8
_CHECKPOINTS = 5000


def _sssf(root: Path, *arguments: str, env: dict[str, str] | None = None) -> str:
    done = subprocess.run([SSSF, *arguments], cwd=root, env=env, input="", capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"sssf {arguments[0]} exited {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout


def _wait_for(place: Path) -> None:
    deadline = time.monotonic() + 600
    while not place.exists():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{place} never came")
        time.sleep(0.005)


def echoes(root: Path) -> dict[str, float]:
    typed = 0

    def press(screen: Terminal) -> float:
        nonlocal typed
        began = time.perf_counter()
        screen.press(b"x")
        screen.wait_for(b"key%05d" % typed)
        seconds = since(began)
        typed += 1
        screen.rest(0.05)
        return seconds

    # In a file, since the header shows the command, and its text would pass for its output.
    program = root.parent / "echo.py"
    program.write_text(_ECHO)
    with terminal(root, SSSF, "exec", "--tty", "--", sys.executable, "-I", str(program)) as screen:
        screen.wait_for(b"listening")
        screen.rest(1)
        quiet = [press(screen) for _ in range(60)]
        busy: list[float] = []
        while len(busy) < 60:
            shutil.rmtree(root / "sssf-bench/flood", ignore_errors=True)
            screen.rest(1)
            with subprocess.Popen([sys.executable, "-I", "-c", FLOOD], cwd=root) as writer:
                while writer.poll() is None:
                    busy.append(press(screen))
    return {"echo": p95(quiet), "echo in a flood": p95(busy)}


def hooks(root: Path, pause: float, first: str = "true") -> float:
    """What hooks add to a tool call that comes this many seconds after the one before. `first` runs before all."""
    folder = root.parent / "stand-in"
    folder.mkdir(exist_ok=True)
    (folder / "claude").write_text(f'#!/bin/sh\nexec {sys.executable} -I {stand_in_claude.__file__} "$@"\n')
    (folder / "claude").chmod(0o755)
    (folder / "config.yaml").write_text(f"defaults: {{coding_agent: claude_code, data_dir: {folder}/data}}")
    env = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}", "SSSF_BENCH_TIMES": f"{folder}/times"}
    env |= {"SSSF_BENCH_PAUSE": str(pause), "SSSF_BENCH_FIRST": first}
    _sssf(root, "run", "prompt", "write", "--config", f"{folder}/config.yaml", env=env)
    shutil.rmtree(root / "sssf-bench")
    return float(median(json.loads((folder / "times").read_text())))


def hooks_after_a_loss(root: Path) -> float:
    """The agent has removed some uncommitted files, and written others in which they might be. All are our source."""
    source = Path(__file__).parent.parent / "core"
    shutil.copytree(source / "history", root / "sssf-bench/mine", ignore=shutil.ignore_patterns("__pycache__"))
    return hooks(root, 0.7, f"rm -r sssf-bench/mine; cp -r '{source}/guard' sssf-bench/its; sleep 2")


def ignored_data(root: Path, rounds: int) -> float:
    """What 1 GB in 30,000 ignored files adds to a later run."""

    def later_run() -> float:
        run = partial(_sssf, root, "exec", "--config", str(config), "--", "true")
        # The first holds the data, and the second finds its stats old enough to trust.
        for _ in range(2):
            run()
            time.sleep(2)
        return median(timed(run) for _ in range(rounds))

    config = root.parent / "ignored.yaml"
    config.write_text("snapshot: {max_ignored_mb: 2000}\nretention: {max_size_mb: 10000}")
    (root / ".git/info").mkdir(exist_ok=True)
    (root / ".git/info/exclude").write_text("/sssf-data/\n")
    without = later_run()
    for number in range(30_000):
        path = root / f"sssf-data/{number // 100}/{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(10**9 // 30_000))
    added = later_run() - without
    shutil.rmtree(root / "sssf-data")
    return added


@contextmanager
def _detached(root: Path, *options: str) -> Iterator[tuple[str, float]]:
    """A quiet run's id, and the seconds until its agent started."""
    started = root.parent / "started"
    started.unlink(missing_ok=True)
    began = time.perf_counter()
    run = _sssf(root, "exec", "--detach", *options, "--", "sh", "-c", f"touch '{started}'; exec sleep 3600").strip()
    try:
        _wait_for(started)
        yield run, since(began)
    finally:
        subprocess.run([SSSF, "stop", run], cwd=root, capture_output=True)
        if "--worktree" in options:
            _sssf(root, "drop", run, "--yes")


def attaching(root: Path, rounds: int) -> float:
    samples = []
    with _detached(root) as (run, _):
        for _ in range(rounds):
            began = time.perf_counter()
            with terminal(root, SSSF, "attach", run, ends_run=False) as screen:
                screen.wait_for(b"RUNNING")
                samples.append(since(began))
    return median(samples)


def worktrees(root: Path, rounds: int) -> dict[str, float]:
    ours, plain = [], []
    place = str(root.parent / "plain")
    for _ in range(rounds):
        plain.append(timed(lambda: git(root, "worktree", "add", "-q", "--detach", place)))
        git(root, "worktree", "remove", "--force", place)
        with _detached(root, "--worktree") as (_, seconds):
            ours.append(seconds)
    return {"worktree": median(ours), "git worktree": median(plain)}


def quiet_runs(root: Path, seconds: float) -> dict[str, float]:
    """The processor's share for all of them and the board, and the memory of the largest with its keeper."""
    with ExitStack() as stack:
        for _ in range(_QUIET_RUNS):
            stack.enter_context(_detached(root, "--worktree"))
        screen = stack.enter_context(terminal(root, SSSF, ends_run=False))
        screen.rest(10)
        hosts = [psutil.Process(json.loads(line)["pid"]) for line in _sssf(root, "ps", "--json").splitlines()]
        everyone = [*hosts, psutil.Process(screen.process.pid)]

        def used() -> float:
            return sum(sum(process.cpu_times()[:4]) for process in everyone)

        before = used()
        screen.rest(seconds)
        memory = max(sum(each.memory_info().rss for each in (host, *host.children())) for host in hosts)
        return {"eight cpu": (used() - before) / seconds, "eight memory": memory}


def long_timeline(root: Path, rounds: int) -> dict[str, float]:
    config = Config.load(root)

    def edit(phase: Phase) -> None:
        (root / "sssf-bench").mkdir()
        for number in range(_CHECKPOINTS):
            (root / f"sssf-bench/{number % 50}.py").write_text(f"value = {number}\n")
            phase.checkpoint(Moment.TOOL, f"Write: {number}")

    def body(run: ActiveRun) -> None:
        run.phase(PhaseSpec(name="edit", boundary=config.boundary(config.agent("builder"))), edit)

    conduct(config, RunRecord("timeline", "exec", "many edits"), body, Stopwatch(), Controls())
    opening = median(timed(lambda: Timeline(root, "timeline")) for _ in range(rounds))
    timeline = Timeline(root, "timeline")
    going = median(timed(partial(timeline.take_back, 100 + 700 * number, [])) for number in range(min(rounds, 7)))
    shutil.rmtree(root / "sssf-bench")
    return {"timeline": opening, "go to": going}
