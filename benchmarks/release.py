"""Whole commands on a small repository, against the first release in the same run."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import trees
from benchmarks.snapshots import timed

RELEASE = "896b054"
_MAIN = "import sys; sys.path[:0] = sys.argv.pop(1).split(); from sssf.tui.cli.main import main; main()"
_FLOOD = "for d in $(seq 50); do mkdir flood$d; for f in $(seq 100); do echo $d.$f > flood$d/$f; done; done"
# Each command's arguments and exit status. The release has no `ps`, so its `runs` is the baseline of both.
_COMMANDS = {
    "small exec": (("exec", "--headless", "--", "true"), 0),
    "runs": (("runs",), 0),
    "ps": (("ps",), 0),
    "rollback": (("exec", "--headless", "--writes", "", "--", "sh", "-c", _FLOOD), 3),
}


def unpack(folder: Path) -> Path:
    """The release's source, from this repository's history. It runs on the libraries that are installed."""
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "core", "tui", "themes"], cwd=Path(__file__).parents[1]
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as source:
        source.extractall(folder / "release/sssf", filter="data")
    compileall.compile_dir(folder / "release", quiet=1)
    return folder / "release"


def run(source: Path | None, root: Path, arguments: tuple[str, ...], status: int = 0) -> None:
    """With no `source`, it is this checkout's sssf. The release keeps a state folder of its own."""
    env = dict(os.environ)
    if source:
        env["SSSF_STATE_DIR"] = str(source.parent / "release-state")
    command = [sys.executable, "-I", "-c", _MAIN, str(source or ""), *arguments]
    done = subprocess.run(command, cwd=root, env=env, input=b"", capture_output=True)
    if done.returncode != status:
        raise RuntimeError(f"sssf {arguments[0]} exited {done.returncode}: {done.stderr.decode()[-2000:]}")


def times(release: Path, folder: Path, rounds: int) -> dict[str, float]:
    root = trees.generate(folder / "small", 200, ignored=0)
    samples = defaultdict(list)
    for name, (arguments, status) in _COMMANDS.items():
        # The first round of each makes the state folder, and warms the cache.
        for number in range(rounds + 1):
            ours = timed(partial(run, None, root, arguments, status))
            theirs = timed(partial(run, release, root, ("runs",) if name == "ps" else arguments, status))
            if number:
                samples[name].append(ours)
                samples[f"release {name}"].append(theirs)
    return {name: median(values) for name, values in samples.items()}
