"""The agent and the user take turns with git, and the user goes on after the run. None of their work ends up nowhere.

Set SSSF_TEST_SEQUENCES to try more than the usual few.
"""

import os
import random
import re
from itertools import count

import pytest
from turn_taking import by_turns

SEEDS = range(int(os.environ.get("SSSF_TEST_SEQUENCES", "6")))
# Each piece has words that no other has, so that it can be found wherever it goes.
PIECE = """piece() { echo $1 >> $OUT/made; for n in 1 2 3 4 5 6; do echo piece_$1_$n $(echo $1 $n | md5sum); done > lib/$1; }"""
AT_FIRST = """
    piece a; git add lib; git commit -qm a; git switch -qc feat; piece b; git add lib; git commit -qm b
    git switch -q main; piece c; git stash -qu; piece d
"""
# None of these destroys anything. Each may fail.
USERS = (
    "piece {n}",
    "piece {n}; git add lib/{n}",
    "piece {n}; git add lib/{n}; git commit -m {n} lib/{n}",
    "piece {n}; git add lib/{n}; git commit -m {n} lib/{n}",
    "piece {n}; git add lib/{n}; git commit --amend -m {n} lib/{n}",
    "piece {n}; git stash -u -- lib/{n}",
    "git symbolic-ref HEAD && git switch {b}",
    "git switch -c {b}",
    "git branch {b}",
    "git merge --no-edit {b}",
    "git stash pop",
)
AGENTS = (
    "echo {n} > lib/{n}; git add lib/{n}; git commit -m {n} lib/{n}",
    "git add -A; git commit -m {n}",
    "git switch {b}",
    "git switch -c {b}",
    "git switch -C {b}",
    "git merge --no-edit {b}",
    "git rebase {b}",
    "git branch -D {b}",
    "git branch -f {b}",
    "git branch -M {b}",
    "git reset --hard HEAD~",
    "git reset --hard {b}",
    "git reset HEAD~",
    "git clean -fd",
    "git stash -u",
    "git stash pop",
    "git stash drop",
)


def steps_of(chance, steps, names):
    return [step.format(n=next(names), b=chance.choice(["main", "feat", "side"])) for step in chance.sample(steps, 2)]


def script_of(steps):
    return "; ".join([PIECE, *(f"({step}) > /dev/null 2>&1 || true" for step in steps)])


def pieces(repo, with_staged=True):
    in_files = repo.sh("grep -rh piece_ lib", check=False)
    in_history = repo.sh("(git rev-list --all; git rev-list -g stash) | git log -p -m --stdin", check=False)
    staged = repo.sh("git grep --cached piece_", check=False) if with_staged else ""
    return set(re.findall(r"piece_(\w+)_3", in_files + in_history + staged))


def made(repo):
    return set(repo.sh("cat $OUT/made").split())


@pytest.mark.parametrize("seed", SEEDS)
def test_what_has_gone_is_marked_and_comes_back_around_later_work(repo, seed):
    chance = random.Random(seed)
    names = (f"n{number}" for number in count())
    setting = chance.choice(["true", "git gc -q", "git worktree add -q --detach ../beside HEAD~"])
    agent = chance.choice(["author", "author", "coder"])
    story = [steps_of(chance, steps, names) for steps in (AGENTS, USERS, AGENTS, USERS)]
    print(setting, agent, *story, sep="\n")
    *turns, later = map(script_of, story)
    repo.sh(f"{PIECE}; {AT_FIRST}{setting}")
    status, rows = by_turns(repo, turns, agent)
    assert status in (0, 3, 4)
    is_marked = any(row["discarded_work"] and row["outcome"] in ("kept", "not_restored") for row in rows.values())
    assert pieces(repo, with_staged=False) != made(repo) if is_marked else pieces(repo) == made(repo)
    until_then = made(repo)
    repo.sh(later)
    if chance.random() < 0.3 and repo.sssf("undo", "--yes").status == 0:
        assert pieces(repo) >= made(repo) - until_then
        repo.sssf("undo", "--yes")
    for options in [["--lost"], []] if is_marked else [[]]:
        repo.sssf("restore", "last", *options, "--yes")
        assert pieces(repo) == made(repo)
