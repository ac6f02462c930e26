"""Whole commands on a small repository, against the last release in the same run."""

import compileall
import io
import subprocess
import sys
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import trees
from benchmarks.snapshots import SSSF, timed

RELEASE = "7766584"
_LAUNCHER = """#!{python}
import os, sys
sys.path.insert(0, "{folder}")
os.environ["SSSF_STATE_DIR"] = "{folder}/state"
os.environ["PYTHONPATH"] = "{folder}"
from sssf.tui.cli.main import main
main()
"""
_FLOOD = "for d in $(seq 50); do mkdir flood$d; for f in $(seq 100); do echo $$.$d.$f > flood$d/$f; done; done"


def unpack(folder: Path) -> str:
    """The release's command, from this repository's history. It has its own state, and the libraries that we have."""
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "core", "tui", "themes"], cwd=Path(__file__).parents[1]
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as source:
        source.extractall(folder / "release/sssf", filter="data")
    compileall.compile_dir(folder / "release", quiet=1)
    command = folder / "release/command"
    command.write_text(_LAUNCHER.format(python=sys.executable, folder=folder / "release"))
    command.chmod(0o755)
    return str(command)


def run(sssf: str, root: Path, arguments: tuple[str, ...], status: int = 0) -> None:
    done = subprocess.run([sssf, *arguments], cwd=root, input=b"", capture_output=True)
    if done.returncode != status:
        raise RuntimeError(f"sssf {arguments[0]} exited {done.returncode}: {done.stderr.decode()[-2000:]}")


def _compare(name: str, ours: Callable[[], None], theirs: Callable[[], None], rounds: int) -> dict[str, float]:
    """The first round makes the state folder and warms the cache, and is not counted."""
    pairs = [(timed(ours), timed(theirs)) for _ in range(rounds + 1)][1:]
    return {name: median(pair[0] for pair in pairs), f"release {name}": median(pair[1] for pair in pairs)}


def times(release: str, root: Path, rounds: int) -> dict[str, float]:
    nothing = ("exec", "--headless", "--", "true")
    config = root.parent / "config.yaml"
    config.write_text("defaults: {protected_files: [.github/]}\nchecks: {test: make test}\n")
    configured = ("--config", str(config), *nothing)
    commands = {"small exec": nothing, "configured exec": configured, "runs command": ("runs",), "ps": ("ps",)}
    figures: dict[str, float] = {}
    for name, words in commands.items():
        figures |= _compare(name, partial(run, SSSF, root, words), partial(run, release, root, words), 3 * rounds)
    return figures


def rollback(release: str, scratch: Path, rounds: int) -> dict[str, float]:
    """In a repository of its own, since the copies that it leaves would slow the start of any other part's runs."""
    root = trees.generate(scratch / "trees/rollback/tree", 200, ignored=0)
    flood = ("exec", "--headless", "--writes", "", "--", "sh", "-c", _FLOOD)
    return _compare("rollback", partial(run, SSSF, root, flood, 3), partial(run, release, root, flood, 3), rounds)
