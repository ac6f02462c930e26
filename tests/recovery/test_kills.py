"""Kill the supervisor at seeded points. After `recover`, none of the user's work may be lost."""

import os
import random
import subprocess
import sys

import pytest

from support import Repo

KILLS = int(os.environ.get("SSSF_TEST_KILLS", "9"))
# Each stage is one call of a function. Its points are the calls that our code makes while that runs.
STAGES = {"snapshot": "_snapshot", "run": "execute", "revert": "_end"}
DOOMED = """
import os, signal, sys
stage, fraction, tally = sys.argv[1], float(sys.argv[2]), sys.argv[3]
limit = int(fraction * int(open(tally).read())) if fraction >= 0 else -1
del sys.argv[1:4]
inside, points = None, 0

def profile(frame, event, argument):
    global inside, points
    if inside is None and event == "call" and frame.f_code.co_name == stage and "engine" in frame.f_code.co_filename:
        inside = frame
    elif frame is inside and event == "return":
        sys.setprofile(None)
        if limit >= 0:
            os.kill(os.getpid(), signal.SIGKILL)
        open(tally, "w").write(str(points))
    elif inside is not None and event == "c_call" and getattr(argument, "__module__", None) in ("posix", "_io", None):
        is_plain = isinstance(argument.__self__, (str, bytes, dict, list, set))
        if frame.f_globals["__name__"].startswith("sssf") and not is_plain:
            points += 1
            if points == limit:
                os.kill(os.getpid(), signal.SIGKILL)

import sssf.core.workflow.single
from sssf.tui.cli.main import main
sys.setprofile(profile)
main()
"""
WORK = """
echo stashed >> lib/tax.py; git stash -q
echo staged >> lib/cart.py; git add lib/cart.py; echo unstaged >> lib/cart.py
mkdir drafts; for n in 1 2 3 4 5; do head -c 40000 /dev/urandom > drafts/$n; done
echo TOKEN=real > .env; chmod 600 .env; git branch keep
"""
AGENT = """
git reset -q --hard; sleep 0.02; git clean -qfdx; sleep 0.02; git stash clear; git branch -qD keep
rm -r notes; echo file > notes; mkdir -p new/deep; echo x > new/deep/file; git add -A; git commit -qm sneak
"""


def doomed(repo, stage, fraction, tally):
    command = [sys.executable, "-c", DOOMED, STAGES[stage], str(fraction), tally, "exec", "--agent", "reader"]
    return subprocess.run([*command, "--", "bash", "-c", AGENT], cwd=repo.root, capture_output=True, input=b"")


@pytest.mark.parametrize("stage", STAGES)
def test_no_work_is_lost_wherever_the_supervisor_dies(tmp_path, stage):
    def dirty(name):
        repo = Repo.create(tmp_path / name)
        repo.sh(WORK)
        return repo

    assert doomed(dirty("counted"), stage, -1, tmp_path / "tally").returncode == 3
    for number in range(list(STAGES).index(stage), KILLS, len(STAGES)):
        repo = dirty(f"repo{number}")
        before = repo.everything()
        assert doomed(repo, stage, random.Random(number).random(), tmp_path / "tally").returncode == -9
        recovered = repo.sssf("recover", "--yes")
        assert recovered.status == 0, (number, recovered.err)
        assert repo.everything() == before, number
        assert repo.exec("true").status == 0
