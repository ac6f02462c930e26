"""The cost of snapshots and phases, interleaved with the baselines."""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.trees import disk_use, git
from sssf.core.base.protocol import events
from sssf.core.base.protocol.requests import Workflow
from sssf.core.config.loading import Config
from sssf.core.engine.controls import Controls
from sssf.core.engine.single import exec_job
from sssf.core.engine.workspace import Workspace, state_folder
from sssf.core.guard.snapshot.snapshotter import Snapshotter
from sssf.core.staging import steps as staging_steps
from sssf.core.workflow.interpreter import run_job

SSSF = str(Path(sys.executable).with_name("sssf"))
_PHASES = 6


class Stopwatch:
    """An operator that notes when each phase ends."""

    attended = False

    def __init__(self) -> None:
        self.ends: list[float] = []

    def notify(self, event: events.Event) -> None:
        if isinstance(event, events.PhaseEnded):
            self.ends.append(time.perf_counter())


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _sssf_method(root: Path) -> None:
    for _ in ("before", "after"):
        git(root, "diff", "HEAD", "--numstat")
        git(root, "ls-files", "--others", "--exclude-standard")


def _shadow(root: Path, seed: bool) -> None:
    shadow = root.parent / "shadow"
    if seed:
        git(root.parent, "init", "-q", "--bare", str(shadow))
        shutil.copy2(root / ".git/index", shadow / "index")
        (shadow / "objects/info/alternates").write_text(f"{root}/.git/objects\n")
    env = {**os.environ, "GIT_DIR": str(shadow), "GIT_WORK_TREE": str(root)}
    git(root, "add", "-A", env=env)
    git(root, "write-tree", env=env)


def _first_snapshot(config: Config) -> float:
    shutil.rmtree(state_folder(config.root), ignore_errors=True)
    with Workspace(config.root) as workspace:
        snapshotter = Snapshotter(str(config.root), workspace.store, workspace.archive)
        seconds = timed(lambda: snapshotter.take(config.boundary(config.agent("builder"))))
        snapshotter.watcher.close()
    return seconds


def _further_phase(root: Path) -> float:
    file = root.parent / "phases.yaml"
    phases = ", ".join(f"{{name: p{number}, check: nothing}}" for number in range(_PHASES))
    file.write_text(
        f"defaults: {{data_dir: {root.parent}/data}}\nchecks: {{nothing: ['true']}}\nworkflows: {{w: [{phases}]}}"
    )
    watch = Stopwatch()
    assert (
        run_job(Config.load(root, file), staging_steps, Workflow(workflow="w", request="nothing"))(
            watch, Controls()
        ).exit_status
        == 0
    )
    return (watch.ends[-1] - watch.ends[0]) / (_PHASES - 1)


def _empty_run(sssf: str, root: Path) -> float:
    command = [sssf, "exec", "--headless", "--", "true"]
    return timed(lambda: subprocess.run(command, cwd=root, input=b"", capture_output=True, check=True))


def times(root: Path, small: Path, release: str, rounds: int) -> dict[str, float]:
    """A run on the `small` repository is the start-up. It is timed beside each large one, as a host's pace drifts."""
    config = Config.load(root)
    samples = defaultdict(list)
    for sssf, tree in ((release, root), (release, small), (SSSF, small)):
        _empty_run(sssf, tree)
    for _ in range(rounds):
        shutil.rmtree(root.parent / "shadow", ignore_errors=True)
        # The first of the two warms the cache.
        _first_snapshot(config)
        samples["first"].append(_first_snapshot(config))
        samples["status"] += (timed(lambda: git(root, "status", "--porcelain")) for _ in range(3))
        samples["shadow first"].append(timed(lambda: _shadow(root, seed=True)))
        samples["shadow"].append(timed(lambda: _shadow(root, seed=False)))
        # The state folder is new again, and the first run in one makes its databases.
        _empty_run(SSSF, root)
        for name, sssf in (("later run", SSSF), ("release later run", release)):
            samples[name] += (_empty_run(sssf, root) - _empty_run(sssf, small) for _ in range(2))
        samples["sssf method"].append(timed(lambda: _sssf_method(root)))
        samples["phase"].append(_further_phase(root))
    return {name: median(values) for name, values in samples.items()}


def disk(root: Path, runs: int) -> tuple[int, int]:
    """The state folder after one snapshot, and what so many runs that change nothing add to it."""
    config = Config.load(root)
    _first_snapshot(config)
    first = disk_use(state_folder(root))
    for _ in range(runs):
        exec_job(config, config.agent("builder"), ["true"], root)(Stopwatch(), Controls())
    return first, disk_use(state_folder(root)) - first
