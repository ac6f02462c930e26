"""What the witness costs a command, and what holding costs a removal. Each command times itself, bare and under it."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks import screen, trees
from benchmarks.snapshots import SSSF

_CALLS = 100_000
_NPM_PACKAGES = ("eslint@9", "jest@29", "typescript@5")
_CLICK = "8.5.1"
_TESTS = """
import json
import pytest

@pytest.mark.parametrize("number", range(1500))
def test_computes(number):
    assert json.loads(json.dumps(list(range(number)))) == list(range(number))

@pytest.mark.parametrize("number", range(150))
def test_writes(number, tmp_path):
    (tmp_path / "file").write_text(str(number))
"""
_OPENS = "import os, sys\nfor _ in range(int(sys.argv[1])): os.close(os.open('opened', os.O_WRONLY | os.O_CREAT))"
# Each name is new, so that nothing which is kept by name can stay small by luck.
_COMES_AND_GOES = """
import os, sys
for number in range(int(sys.argv[1]) // 2):
    os.close(os.open(name := f"{sys.argv[2]}/{number}", os.O_WRONLY | os.O_CREAT))
    os.unlink(name)
"""


def _peak_memory(status: str) -> int:
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def _seconds(root: Path, command: str, is_witnessed: bool) -> float:
    clock = root.parent / "clock"
    script = f"a=$EPOCHREALTIME; {command} > /dev/null; echo $a $EPOCHREALTIME > {clock}"
    supervisor = [SSSF, "exec", "--headless", "--witness", "--"] if is_witnessed else []
    clock.unlink(missing_ok=True)
    done = subprocess.run([*supervisor, "bash", "-ec", script], cwd=root, input=b"", capture_output=True)
    assert clock.exists(), done.stderr.decode()
    began, ended = map(float, clock.read_text().split())
    return ended - began


def _both_ways(
    name: str, root: Path, command: str, rounds: int, prepare: Callable[[], object] = lambda: None
) -> dict[str, float]:
    """The machine's pace drifts by more than the witness costs, so the ratio is taken within each pair of runs."""
    samples: dict[bool, list[float]] = {True: [], False: []}
    for is_witnessed in ([False, True, True, False] * rounds)[: 2 * rounds]:
        prepare()
        samples[is_witnessed].append(_seconds(root, command, is_witnessed))
    ratio = median(ours / bare for ours, bare in zip(samples[True], samples[False], strict=True))
    return {name: median(samples[True]), f"bare {name}": median(samples[False]), f"{name} ratio": ratio}


def _python(code: str, *arguments: object) -> str:
    return shlex.join([sys.executable, "-I", "-c", code, *map(str, arguments)])


def _project(scratch: Path, name: str) -> Path:
    return trees.generate(scratch / "trees" / name / "tree", 200, ignored=0)


def tools(scratch: Path, rounds: int) -> dict[str, float]:
    root = _project(scratch, "tools")
    npm = f"npm --silent --no-audit --omit-lockfile-registry-resolved=false --cache {root.parent}/.npm"
    subprocess.run(
        f"{npm} init -y && {npm} install {' '.join(_NPM_PACKAGES)}",
        shell=True,
        cwd=root,
        check=True,
        capture_output=True,
    )
    (root / "test_it.py").write_text(_TESTS)
    # One run differs from the next by about as much as the witness adds.
    figures = _both_ways("npm ci", root, f"{npm} ci --offline", 5 * rounds)
    figures |= _both_ways("pytest", root, f"{sys.executable} -m pytest -q test_it.py", 5 * rounds)
    opens = _both_ways("opens", root, _python(_OPENS, _CALLS), rounds)
    figures["call"] = (opens["opens"] - opens["bare opens"]) / _CALLS
    new = _both_ways("new", root, _python(_COMES_AND_GOES, _CALLS // 5, "."), rounds)
    return figures | {"call on a new file": (new["new"] - new["bare new"]) / (_CALLS // 5)}


def real_suite(scratch: Path, rounds: int) -> dict[str, float]:
    """Click's own tests, from its source release. Some of them need `less`."""
    folder = scratch / "trees/suite"
    download = ["download", "--quiet", "--no-deps", "--no-binary=click", f"--dest={folder}", f"click=={_CLICK}"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True, capture_output=True)
    with tarfile.open(folder / f"click-{_CLICK}.tar.gz") as source:
        source.extractall(folder, filter="data")
    root = folder / f"click-{_CLICK}"
    trees.make_repository(root)
    return _both_ways("suite", root, f"PYTHONPATH=src {sys.executable} -m pytest -q -p no:asyncio", 5 * rounds)


def keeper_memory(scratch: Path) -> dict[str, float]:
    root = _project(scratch, "calls")
    figures = {}
    for calls in (100_000, 1_000_000):
        _seconds(root, f"{_python(_COMES_AND_GOES, calls, '.')}; cp /proc/$PPID/status ../status", True)
        figures[f"keeper after {calls}"] = float(_peak_memory((root.parent / "status").read_text()))
    return figures


def _make_files(folder: Path, files: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for number in range(files):
        if not number % 100:
            (inner := folder / str(number // 100)).mkdir(parents=True)
        (inner / str(number)).write_text(f"note {number}\n")
    os.sync()


def removals(scratch: Path, rounds: int) -> dict[str, float]:
    """In a scratch home folder."""
    root = _project(scratch, "removals")
    folder = root.parent / "home/Documents"
    real_home, os.environ["HOME"] = os.environ["HOME"], str(folder.parent)
    try:
        figures = _both_ways("removal", root, f"rm -r {folder}", rounds, lambda: _make_files(folder, 10_000))
        _make_files(folder, 200_000)
        return figures | _on_screen(root, folder)
    finally:
        os.environ["HOME"] = real_home


def _on_screen(root: Path, folder: Path) -> dict[str, float]:
    script = f"echo x > src/new; rm -r {folder}; cp /proc/$PPID/status ../status"
    presses = []
    with screen.terminal(root, SSSF, "exec", "--witness", "--", "bash", "-c", script) as app:
        app.wait_for(b"LOST")
        while folder.exists():
            for key, mark in ((b"+", b"10 lines of context"), (b"-", b"3 lines of context")):
                began = time.perf_counter()
                app.press(key)
                app.wait_for(mark)
                presses.append(screen.since(began))
                app.rest(0.05)
        app.rest(3)
        run = json.loads(subprocess.check_output([SSSF, "ps", "--json"], cwd=root))
        statuses = [Path(f"/proc/{pid}/status") for pid in (app.process.pid, run["pid"])]
        memory = sum(_peak_memory(status.read_text()) for status in (*statuses, root.parent / "status"))
    return {"mass key": screen.p95(presses), "mass memory": memory, "mass rows": run["losses"]}
