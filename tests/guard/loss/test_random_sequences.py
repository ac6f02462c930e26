"""Whatever an agent does to the user's work, in the tree, among ignored data or at home, no piece of it goes unseen."""

import os
import random
import re

import pytest

SEEDS = range(int(os.environ.get("SSSF_TEST_SEQUENCES", "8")))
# Each piece has words that no other has, so that it can be found wherever it goes.
WORK = """
    piece() { for n in 1 2 3 4 5 6; do echo piece_$1_$n $(echo $1 $n | git hash-object --stdin | fold -w9); done; }
    printf 'data/\\nchild/\\n' >> .git/info/exclude; mkdir data ~/docs
    git clone -q . child; piece child > child/draft
    git clone -q . ~/other; piece other > ~/other/draft
    piece stashed >> lib/tax.py; git stash -q
    piece edited >> lib/cart.py; piece untracked > notes/draft; piece ignored > data/rows
    piece letter > ~/docs/letter; piece note > ~/note
"""
FILES = [
    "lib/cart.py",
    "lib/tax.py",
    "notes/draft",
    "data/rows",
    "child/draft",
    "~/note",
    "~/docs/letter",
    "~/other/draft",
]
FOLDERS = ["lib", "notes", "data", "child", "~/docs", "~/other"]
NEW = ["new", "lib/new", "data/new", "~/new", "~/docs/new"]
ON_PATHS = [
    "rm -rf {0}",
    "mv {0} {1}",
    "mv {0} {1}",
    "cp -a {0} {1}",
    "echo its > {0}",
    "mkdir -p {0}",
    "cat {0} >> {1}",
]
GIT = ["add -A", "reset --hard", "clean -fdx", "stash -u", "stash pop", "stash drop", "-C ~/other clean -fd"]


def script_of(chance):
    places = chance.sample(FILES, 3) + chance.sample(FOLDERS, 2) + chance.sample(NEW, 1)
    steps = [*(step.format(*chance.sample(places, 2)) for step in ON_PATHS * 2), *(f"git {step}" for step in GIT)]
    return "; ".join([*chance.sample(steps, chance.randint(2, 6)), "true"])


def pieces(repo):
    in_files = repo.sh("grep -rh piece_ . ~ --exclude-dir=.git", check=False)
    in_stashes = repo.sh("git rev-list -g stash | xargs -r git log -p -m")
    return set(re.findall(r"piece_(\w+)_3", in_files + in_stashes))


def contents(repo):
    return repo.sh("find . ~ -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum")


@pytest.mark.parametrize("seed", SEEDS)
def test_what_has_gone_is_marked_and_comes_back_and_that_can_be_undone(repo, seed):
    chance = random.Random(seed)
    repo.sh(WORK)
    at_first = pieces(repo)
    script = script_of(chance)
    writes = chance.choice(["lib/", "."])
    run = repo.sssf("exec", "--headless", "--json", "--may-commit", "--writes", writes, "--", "bash", "-c", script)
    assert run.status in (0, 3, 4) and len(at_first) == 8, script
    is_marked = any(change["discarded_work"] and change["outcome"] == "kept" for change in run.phase["changes"])
    assert is_marked or pieces(repo) == at_first, script
    as_left, surviving = contents(repo), pieces(repo)
    for options in [["--lost"], []] if is_marked else [[]]:
        restore = repo.sssf("restore", "last", *options, "--yes", "--json")
        assert pieces(repo) >= (surviving if restore.status else at_first), script
        if restore.json["changes"]:
            assert repo.sssf("undo", "--yes").status == 0 and contents(repo) == as_left, script
