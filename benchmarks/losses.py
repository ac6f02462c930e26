"""The cost of looking for lost work, when an agent rewrites many files."""

import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.snapshots import SSSF, timed
from benchmarks.trees import git

_FILES = 98
# Each file gets 200 lines of code that share no name with those of another seed.
_WRITE = f"""
import random, sys
numbers = random.Random(sys.argv[1])
name = lambda: "".join(numbers.choices("abcdefghijklmnop", k=8))
for file in range({_FILES}):
    with open(f"module_{{file}}.py", "w") as text:
        text.writelines(f"    {{name()}} = {{name()}}({{name()}}, {{name()}})\\n" for _ in range(200))
"""


def _rewrite(root: Path, is_dirty: bool) -> float:
    git(root, "checkout", "-q", ".")
    if is_dirty:
        subprocess.run([sys.executable, "-c", _WRITE, "the user"], cwd=root, check=True)
    command = [SSSF, "exec", "--headless", "--json", "--", sys.executable, "-c", _WRITE, "the agent"]
    reports = []
    seconds = timed(
        lambda: reports.append(subprocess.check_output(command, cwd=root, input=b"", stderr=subprocess.DEVNULL))
    )
    assert reports[0].count(b'"discarded_work": true') == (_FILES if is_dirty else 0)
    return seconds


def rewritten_files(scratch: Path, rounds: int) -> dict[str, float]:
    """A whole run that rewrites every line of each file: when all hold uncommitted work, and when none does."""
    root = scratch / "trees/rewritten"
    root.mkdir(parents=True)
    git(root, "init", "-q")
    subprocess.run([sys.executable, "-c", _WRITE, "committed"], cwd=root, check=True)
    git(root, "add", "-A")
    git(root, "commit", "-qm", "start")
    samples = [(_rewrite(root, is_dirty=True), _rewrite(root, is_dirty=False)) for _ in range(rounds)]
    return {"dirty rewritten": median(s[0] for s in samples), "clean rewritten": median(s[1] for s in samples)}
