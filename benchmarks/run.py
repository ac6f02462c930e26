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
from statistics import median

import psutil

from benchmarks import blame, conversation, history, losses, release, screen, snapshots, trees, witness, working_day

Figures = dict[str, float]


Cell = Callable[[Figures], str]


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def _plain(name: str) -> Cell:
    return lambda figures: _milliseconds(figures[name])


def _time(name: str) -> Cell:
    def cell(figures: Figures) -> str:
        seconds = figures[name]
        return f"{_milliseconds(seconds)}, {seconds / figures['status']:.2f} S"

    return cell


def _against(name: str, baseline: str) -> Cell:
    def cell(figures: Figures) -> str:
        ours, theirs = figures[name], figures[baseline]
        ratio = figures.get(f"{name} ratio", ours / theirs)
        return f"{_milliseconds(ours)} against {_milliseconds(theirs)}, {ratio:.2f}×"

    return cell


def _megabytes(name: str) -> Cell:
    return lambda figures: f"{figures[name] / 1e6:,.1f} MB"


def _share(name: str) -> Cell:
    return lambda figures: f"{figures[name]:.1%}"


ROWS: dict[str, Cell] = {
    "small repository: `exec -- true`, against the release": _against("small exec", "release small exec"),
    "the same with a config file": _against("configured exec", "release configured exec"),
    "small repository: `runs`, against the release": _against("runs command", "release runs command"),
    "small repository: `ps`, against the release": _against("ps", "release ps"),
    "small repository: 5,000 files made and rolled back, against the release": _against("rollback", "release rollback"),
    "98 dirty files rewritten, against 98 clean ones": _against("dirty rewritten", "clean rewritten"),
    "`blame` of 2,000 lines after 100 runs, against `runs`": _against("blame", "blame's runs"),
    "blame: the runs' lines that are given to the right run": _share("blame right"),
    "blame: the person's lines that are given to a run": _share("blame wronged"),
    "the witness: an offline `npm ci`, against bare": _against("npm ci", "bare npm ci"),
    "the witness: click's pytest run, against bare": _against("suite", "bare suite"),
    "the witness: a pytest run with 1,100 watched calls, against bare": _against("pytest", "bare pytest"),
    "the witness: one watched call": lambda figures: f"{figures['call'] * 1e6:.0f} µs",
    "the same, making or removing a new file": lambda figures: f"{figures['call on a new file'] * 1e6:.0f} µs",
    "the witness: its memory after 100,000 calls": _megabytes("keeper after 100000"),
    "the witness: its memory after 1,000,000 calls": _megabytes("keeper after 1000000"),
    "10,000 files removed and held, against bare": _against("removal", "bare removal"),
    "200,000 files removed: a key, to the screen, p95": _plain("mass key"),
    "200,000 files removed: peak memory of app, run and keeper": _megabytes("mass memory"),
    "200,000 files removed: rows": lambda figures: f"{figures['mass rows']:,.0f}",
    "small repository: CPU of eight quiet runs and the board": _share("eight cpu"),
    "small repository: memory of one of those runs": _megabytes("eight memory"),
    "tracked files": lambda figures: f"{figures['files']:,.0f}, {figures['bytes'] / 1e6:,.0f} MB",
    "`git status --porcelain` (S)": _plain("status"),
    "`sssf claude` to its prompt, against the bare CLI": _against("claude", "bare claude"),
    "a write, to its row and diff painted, p95": _time("write"),
    "the same with 10,000 open changes": _time("write among many"),
    "the same in the release": _time("release write"),
    "a later run, less start-up": _time("later run"),
    "a later run in the release, less start-up": _time("release later run"),
    "what 1 GB of unchanged ignored data adds to it": _time("ignored"),
    "the first snapshot ever": _time("first"),
    "a shadow git folder's first snapshot": _time("shadow first"),
    "a shadow git folder's later snapshot": _time("shadow"),
    "each further phase, against SSSF's method": _against("phase", "sssf method"),
    "a key, to its echo in the agent's pane, p95": _time("echo"),
    "the same during 10,000 writes": _time("echo in a flood"),
    "a key of the review, to the screen, during 10,000 writes, p95": _time("key"),
    "what our hooks add to a tool call, after a request to the model": _time("hooks"),
    "the same, just after another call": _time("hooks in a row"),
    "the same after a request, with a folder of uncommitted files lost": _time("hooks after a loss"),
    "`--worktree` to the agent's start, against `git worktree add`": _against("worktree", "git worktree"),
    "5,000 checkpoints: open the timeline": _time("timeline"),
    "5,000 checkpoints: go to one": _time("go to"),
    "start to first paint, against a bare Textual app": _against("paint", "bare"),
    "`attach` to first paint, against that": _against("attach", "bare"),
    "a 50,000-line diff painted, against that": _against("long diff", "bare"),
    "extra disk, clean tree": lambda figures: (
        f"{figures['disk'] / 1e6:.1f} MB, {figures['disk'] / figures['bytes']:.1%}"
    ),
    "100 more runs add": _megabytes("growth"),
    "CPU while the agent is quiet, app and run": _share("cpu"),
    "peak memory with 1 GB of output, app and run": _megabytes("memory"),
    "the same with one rewritten line of 7 MB": _megabytes("long line memory"),
    "history of 1,000,000 events: open": _time("open"),
    "history: filter": _time("filter"),
    "history: search": _time("search"),
    "history: runs": _time("runs"),
    "history: summary": _time("summary"),
    "history: open, when SSSF wrote it": _time("foreign"),
    "CPU time that the host took meanwhile": _share("stolen"),
}


def _cell(cell: Cell, figures: Figures) -> str:
    """Empty for a part that was not asked for."""
    try:
        return cell(figures)
    except KeyError:
        return ""


def _cpu_seconds() -> tuple[float, float]:
    """What this machine has used, and what a host has withheld from it. The latter blurs every figure."""
    times = psutil.cpu_times()
    return times.user + times.system, getattr(times, "steal", 0)


def _tree_parts(
    root: Path, small: Path, last_release: str, rounds: int, quiet_seconds: float
) -> dict[str, Callable[[], Figures]]:
    return {
        "snapshots": lambda: snapshots.times(root, small, last_release, rounds),
        "disk": lambda: dict(zip(("disk", "growth"), snapshots.disk(root, 100), strict=True)),
        "paints": lambda: screen.first_paints(root, rounds) | {"attach": working_day.attaching(root, rounds)},
        "claude": lambda: conversation.to_the_prompt(root, rounds),
        "live": lambda: screen.live(root, last_release, quiet_seconds),
        "many": lambda: {"write among many": screen.write_among_many(root)},
        "memory": lambda: screen.memory(root),
        "echo": lambda: working_day.echoes(root),
        "hooks": lambda: {
            "hooks": working_day.hooks(root, 0.7),
            "hooks in a row": working_day.hooks(root, 0.1),
            "hooks after a loss": working_day.hooks_after_a_loss(root),
        },
        "timeline": lambda: working_day.long_timeline(root, rounds),
        "worktree": lambda: working_day.worktrees(root, min(rounds, 3)),
        "ignored": lambda: {"ignored": working_day.ignored_data(root, rounds)},
    }


def _take(parts: dict[str, Callable[[], Figures]], only: list[str]) -> Figures:
    figures: Figures = {}
    for name, part in parts.items():
        if not only or name in only:
            print(f"{time.strftime('%H:%M:%S')} {name}", end=" ", file=sys.stderr, flush=True)
            found = part()
            print({key: round(value, 4) for key, value in found.items()}, file=sys.stderr)
            figures |= found
    return figures


def _about(root: Path) -> Figures:
    # Git rereads files that are as new as its index, which would flatter every ratio.
    time.sleep(1.1)
    trees.git(root, "update-index", "-q", "--really-refresh", "--force-write-index")
    os.sync()
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=root).split(b"\0")[:-1]
    return {
        "files": len(tracked),
        "bytes": sum((root / os.fsdecode(path)).lstat().st_blocks * 512 for path in tracked),
        "status": median(snapshots.timed(lambda: trees.git(root, "status", "--porcelain")) for _ in range(9)),
    }


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repo", type=Path, help="measure in a clone of this repository")
    parser.add_argument("--files", type=int, nargs="*", help="sizes of trees to generate (8000 and 80000)")
    parser.add_argument("--loose", action="store_true", help="leave the generated trees' objects unpacked")
    parser.add_argument("--only", nargs="*", default=[], metavar="PART", help="such as commands, snapshots or hooks")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quiet-seconds", type=float, default=30)
    options = parser.parse_args()
    if options.repo and not (options.repo / ".git").exists():
        parser.error(f"{options.repo} is not the root of a git repository")
    if options.files is None:
        options.files = [] if options.repo else [8000, 80000]
    return options


def _measure(scratch: Path, options: argparse.Namespace) -> dict[str, Figures]:
    last_release = release.unpack(scratch)
    small = trees.generate(scratch / "trees/small/tree", 200, ignored=0)
    common_parts: dict[str, Callable[[], Figures]] = {
        "commands": lambda: release.times(last_release, small, options.rounds),
        "rollback": lambda: release.rollback(last_release, scratch, min(options.rounds, 3)),
        "losses": lambda: losses.rewritten_files(scratch, options.rounds),
        "blame": lambda: blame.times(scratch, options.rounds),
        "witness": lambda: witness.tools(scratch, options.rounds),
        "suite": lambda: witness.real_suite(scratch, options.rounds),
        "keeper": lambda: witness.keeper_memory(scratch),
        "removals": lambda: witness.removals(scratch, options.rounds),
        "eight": lambda: working_day.quiet_runs(small, options.quiet_seconds),
        "history": lambda: history.times(scratch, 1_000_000, options.rounds),
    }
    common = _take(common_parts, options.only)
    columns: dict[str, Figures] = {}
    for source in [*options.files, *filter(None, [options.repo])]:
        name = source.resolve().name if isinstance(source, Path) else f"{source:,} files"
        root = scratch / "trees" / str(len(columns)) / "tree"
        root.parent.mkdir(parents=True)
        if isinstance(source, Path):
            trees.clone(source, root)
        else:
            trees.generate(root, source, packed=not options.loose)
        figures = _about(root)
        before = _cpu_seconds()
        parts = _tree_parts(root, small, last_release, options.rounds, options.quiet_seconds)
        figures |= _take(parts, options.only)
        used, stolen = (end - start for start, end in zip(before, _cpu_seconds(), strict=True))
        columns[name] = common | figures | {"stolen": stolen / ((used + stolen) or 1)}
        shutil.rmtree(root.parent)
    return columns or {"": common}


def main() -> None:
    options = _options()
    with tempfile.TemporaryDirectory(prefix="sssf-bench-") as folder:
        scratch = Path(folder).resolve()
        for name in [name for name in os.environ if name.startswith(("GIT_", "SSSF_"))]:
            del os.environ[name]
        (scratch / "gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
        os.environ.update(
            GIT_CONFIG_GLOBAL=f"{scratch}/gitconfig", SSSF_STATE_DIR=f"{scratch}/state", SSSF_CONFIG_DIR=folder
        )
        columns = _measure(scratch, options)
    version = subprocess.check_output(["git", "--version"], text=True).strip()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {version}\n")
    print(f"| | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for title, cell in ROWS.items():
        if any(cells := [_cell(cell, figures) for figures in columns.values()]):
            print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
