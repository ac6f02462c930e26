"""Measure everything, and print one Markdown table with a column for each tree."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks import history, screen, snapshots, trees

Figures = dict[str, float]


def _time(name: str, less: str = "") -> Callable[[Figures], str]:
    def cell(figures: Figures) -> str:
        seconds = figures[name] - figures.get(less, 0)
        return f"{seconds * 1000:,.0f} ms, {seconds / figures['status']:.2f} S"

    return cell


def _against(name: str, baseline: str) -> Callable[[Figures], str]:
    return lambda figures: f"{figures[name] * 1000:,.0f} ms, {figures[name] / figures[baseline]:.2f}×"


ROWS: dict[str, Callable[[Figures], str]] = {
    "tracked files": lambda f: f"{f['files']:,.0f}, {f['bytes'] / 1e6:,.0f} MB",
    "`git status --porcelain` (S)": _time("status"),
    "SSSF's method, one phase": _time("sssf method"),
    "shadow git dir, first snapshot": _time("shadow first"),
    "shadow git dir, later snapshot": _time("shadow"),
    "write to row and diff painted, p95": _time("write"),
    "key to screen during 10,000 writes, p95": _time("key"),
    "first snapshot ever": _time("first"),
    "`exec -- true`, less start-up": _time("exec", less="start-up"),
    "start-up": _time("start-up"),
    "each further phase, against SSSF's method": _against("phase", "sssf method"),
    "extra disk, clean tree": lambda f: f"{f['disk'] / 1e6:.1f} MB, {f['disk'] / f['bytes']:.1%}",
    "100 more runs add": lambda f: f"{f['growth'] / 1e6:.1f} MB",
    "CPU while the agent is quiet": lambda f: f"{f['cpu']:.2%}",
    "peak memory, with 1 GB of output": lambda f: f"{f['memory'] / 1e6:.0f} MB",
    "bare Textual app, start to paint": lambda f: f"{f['bare'] * 1000:,.0f} ms",
    "start to first paint, against that": _against("paint", "bare"),
    "50,000-line diff painted, against that": _against("long diff", "bare"),
    "history of 1,000,000 events: open": _time("open"),
    "history: filter": _time("filter"),
    "history: search": _time("search"),
    "history: runs": _time("runs"),
    "history: summary": _time("summary"),
    "history: open, when SSSF wrote it": _time("foreign"),
    "CPU time that the host took meanwhile": lambda f: f"{f['stolen']:.0%}",
}


def _cpu_seconds() -> tuple[float, float]:
    """What this machine has used, and what a host has withheld from it. The latter blurs every figure."""
    times = psutil.cpu_times()
    return times.user + times.system, getattr(times, "steal", 0)


def measure(root: Path, rounds: int, quiet_seconds: float) -> Figures:
    def note(stage: str) -> None:
        print(f"{root.parent.name}: {stage}", file=sys.stderr)

    # Git rereads files that are as new as its index, which would flatter every ratio.
    time.sleep(1.1)
    trees.git(root, "update-index", "-q", "--really-refresh", "--force-write-index")
    os.sync()
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=root).split(b"\0")[:-1]
    figures: Figures = {
        "files": len(tracked),
        "bytes": sum((root / os.fsdecode(p)).lstat().st_blocks * 512 for p in tracked),
    }
    before = _cpu_seconds()
    note("snapshots")
    figures |= snapshots.times(root, rounds)
    note("disk")
    figures["disk"], figures["growth"] = snapshots.disk(root, 100)
    note("screen")
    figures |= screen.first_paints(root, rounds) | screen.live(root, quiet_seconds)
    figures["memory"] = screen.peak_memory(root, 10**9)
    used, stolen = (end - start for start, end in zip(before, _cpu_seconds(), strict=True))
    return figures | {"stolen": stolen / (used + stolen)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repo", type=Path, help="measure in a clone of this repository")
    parser.add_argument(
        "--files", type=int, nargs="*", help="sizes of trees to generate (8000 and 80000 with no --repo)"
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--quiet-seconds", type=float, default=30)
    options = parser.parse_args()
    if options.repo and not (options.repo / ".git").exists():
        parser.error(f"{options.repo} is not the root of a git repository")
    sources = [*(options.files or ([] if options.repo else [8000, 80000])), *filter(None, [options.repo])]
    columns: dict[str, Figures] = {}
    with tempfile.TemporaryDirectory(prefix="sssf-bench-") as folder:
        scratch = Path(folder).resolve()
        for name in [name for name in os.environ if name.startswith(("GIT_", "SSSF_"))]:
            del os.environ[name]
        (scratch / "gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
        os.environ.update(
            GIT_CONFIG_GLOBAL=f"{scratch}/gitconfig", SSSF_STATE_DIR=f"{scratch}/state", SSSF_CONFIG_DIR=folder
        )
        past = history.times(scratch, 1_000_000, options.rounds)
        for source in sources:
            name = source.resolve().name if isinstance(source, Path) else f"generated {source:,}"
            (root := scratch / "trees" / name / "tree").parent.mkdir(parents=True)
            trees.clone(source, root) if isinstance(source, Path) else trees.generate(root, source)
            columns[name] = measure(root, options.rounds, options.quiet_seconds) | past
            shutil.rmtree(root.parent)
    version = subprocess.check_output(["git", "--version"], text=True).strip()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {version}\n")
    print(f"| | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for title, cell in ROWS.items():
        print(f"| {title} | {' | '.join(map(cell, columns.values()))} |")


if __name__ == "__main__":
    main()
