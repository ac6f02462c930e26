"""Kill a run's process, its app or both at seeded points. None of the user's work may be lost."""

import os
import random

import pytest
from window import Window

from sssf.core.api import live
from sssf.core.store.state import locks
from support import SSSF, Repo, wait_for

KILLS = int(os.environ.get("SSSF_TEST_KILLS", "9"))
# Each stage is one call of a function. Its points are the calls that our code makes while that runs.
STAGES = {"snapshot": "_snapshot", "run": "execute", "revert": "_end"}
VICTIMS = ("run", "app", "both")
# As sitecustomize, this is loaded by every Python process. It acts in the one that runs the engine.
DOOMED = """
import os, signal, sys
stage, fraction, victim, tally = os.environ["DOOM"].split(" ", 3)
limit = max(1, int(float(fraction) * int(open(tally).read()))) if float(fraction) >= 0 else -1
app, inside, points = os.getppid(), None, 0

def kill():
    sys.setprofile(None)
    open(tally + ".killed", "w").close()
    if victim != "run":
        os.kill(app, signal.SIGKILL)
    if victim != "app":
        os.kill(os.getpid(), signal.SIGKILL)

def profile(frame, event, argument):
    global inside, points
    if inside is None and event == "call" and frame.f_code.co_name == stage and "engine" in frame.f_code.co_filename:
        inside = frame
    elif frame is inside and event == "return":
        sys.setprofile(None)
        if limit >= 0:
            kill()
        else:
            open(tally, "w").write(str(points))
    elif inside is not None and event == "c_call" and getattr(argument, "__module__", None) in ("posix", "_io", None):
        is_plain = isinstance(argument.__self__, (str, bytes, dict, list, set))
        if frame.f_globals["__name__"].startswith("sssf") and not is_plain:
            points += 1
            if points == limit:
                kill()

if "sssf.core.api.host" in sys.orig_argv or "--headless" in sys.orig_argv:
    import sssf.core.api.host.hosting
    sys.setprofile(profile)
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
EXEC = ("exec", "--agent", "reader", "--on-breach", "stop")


def dirty(root):
    repo = Repo.create(root)
    repo.sh(WORK)
    return repo


def doom(folder, stage, fraction, victim="run"):
    (folder / "doom").mkdir(exist_ok=True)
    (folder / "doom/sitecustomize.py").write_text(DOOMED)
    return {"PYTHONPATH": str(folder / "doom"), "DOOM": f"{STAGES[stage]} {fraction} {victim} {folder / 'tally'}"}


def headless(repo, env):
    return repo.sssf("exec", "--headless", "--agent", "reader", "--", "bash", "-c", AGENT, env=env).status


def assert_nothing_is_lost(repo, before, number):
    recovered = repo.sssf("recover", "--yes")
    assert recovered.status == 0, (number, recovered.err)
    assert repo.everything() == before, number
    assert repo.exec("true").status == 0


@pytest.mark.parametrize("stage", STAGES)
def test_no_work_is_lost_wherever_a_headless_run_dies(tmp_path, stage):
    assert headless(dirty(tmp_path / "counted"), doom(tmp_path, stage, -1)) == 3
    for number in range(list(STAGES).index(stage), KILLS, len(STAGES)):
        repo = dirty(tmp_path / f"repo{number}")
        before = repo.everything()
        assert headless(repo, doom(tmp_path, stage, random.Random(number).random())) == -9
        assert_nothing_is_lost(repo, before, number)


@pytest.mark.parametrize("number", range(KILLS // 3))
def test_no_work_is_lost_when_the_app_the_run_or_both_die(tmp_path, number):
    """Nine numbers take each victim through each stage."""
    stage, victim = list(STAGES)[(number + 1) % 3], VICTIMS[(number + number // 3) % 3]
    assert headless(dirty(tmp_path / "counted"), doom(tmp_path, stage, -1)) == 3
    repo = dirty(tmp_path / "repo")
    before = repo.everything()
    env = doom(tmp_path, stage, random.Random(number).random(), victim)
    with Window([SSSF, *EXEC, "--", "bash", "-c", AGENT], repo.root, env=env) as window:
        assert window.exit_status() == (1 if victim == "run" else -9), window.text
        assert (tmp_path / "tally.killed").exists()
        if victim == "run":
            assert "sssf recover" in window.text
        # A run that is dying may have no card, and still have its lock.
        wait_for(lambda: not live.runs_at(repo.root) and not locks.holders_of(repo.state))
    if victim == "app":
        assert repo.everything() == before and repo.sssf("wait", "last").status == 3
    assert_nothing_is_lost(repo, before, number)
