"""Each way of going back leaves the tree as a twin of it, in which only the user worked."""

import json
import random
import time

import pytest

from support import files_of, wait_for

BOTH = """
    for who in agent user; do
        mkdir -p $who/sub; for name in lib/$who lib/$who.new $who/a $who/sub/b; do seq -f "$name %g" 5 > $name; done
    done
    git add lib/agent lib/user agent/a user/a; git commit -qm both; cp -a . ../twin
"""
WAYS_BACK = [(), (".",), ("--to", "1")]


def edit(dice, who, number):
    """The two have files of their own, and lines of their own in one more."""
    file, other = dice.sample([f"lib/{who}", f"lib/{who}.new", f"lib/{who}.later", f"{who}/a", f"{who}/sub/b"], 2)
    folder = dice.choice([who, f"{who}/sub", f"{who}.later"])
    return dice.choice(
        [
            f"echo {number} >> {file}",
            f"echo {number} > lib/{who}.later",
            f"rm {file}",
            f"mv {file} {other}",
            f"chmod +x {file}",
            f"ln -sfn nowhere {file}",
            f"mkdir -p {folder}",
            f"rm -r {folder}",
            f"rm -rf {folder}; echo {number} > {folder}",
            f"sed -i '{3 if who == 'agent' else 27}s/$/ {number}/' lib/cart.py",
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_only_the_user_s_work_is_left(repo, seed):
    dice = random.Random(seed)

    def user_edits(number):
        script = edit(dice, "user", number)
        repo.sh(script, check=False)
        repo.sh(f"cd ../twin; {script}", check=False)

    repo.sh(BOTH)
    turns = (
        f"until [ -e $OUT/go{n} ]; do sleep 0.02; done; {edit(dice, 'agent', n)}; touch $OUT/done{n}" for n in range(3)
    )
    process = repo.start(f"touch $READY; {'; '.join(turns)}", "anyone")
    for number in range(3):
        # An edit within a few milliseconds of the agent's counts as part of it.
        time.sleep(0.05)
        user_edits(number)
        repo.write(f"../go{number}", "")
        wait_for((repo.root.parent / f"done{number}").exists)
    run = json.loads(process.communicate()[0])["run_id"]
    for number in range(3, 6):
        user_edits(number)
    assert repo.sssf("restore", run, *WAYS_BACK[seed % len(WAYS_BACK)], "--yes").status == 0
    assert repo.files() == files_of(repo.root.parent / "twin")
