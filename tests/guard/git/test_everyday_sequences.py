"""Seeded random sequences of everyday git commands: no alarm without harm, and an undo that is whole.

Set SSSF_GIT_SEEDS to try more than the usual few.
"""

import os
import random

import pytest
from git_support import breaches, guarding, lost, with_team

from sssf.core.guard import reverting
from sssf.core.guard.journal import Action

SEEDS = range(int(os.environ.get("SSSF_GIT_SEEDS", "6")))
# What the user may have left uncommitted. All of it lies where the agent may write.
DRAFTS = (
    "sed -i '20s/$/ of mine/' lib/cart.py",
    "seq 100 120 > lib/draft.py",
    "seq 200 220 > lib/staged.py; git add lib/staged.py",
    "seq 300 320 > lib/shelved.py; git stash -q -u -- lib/shelved.py",
)
# Each may fail, as it would for an agent. {n} is new each time, and {b} is any branch.
HARMLESS = (
    "echo {n} > lib/new{n}.py; git add lib/new{n}.py; git commit -m 'add {n}' lib/new{n}.py",
    "echo 'RATE = {n}' > lib/tax.py; git commit -m 'rate {n}' lib/tax.py",
    "echo {n} >> lib/cart.py",
    "git add -A; git commit -m 'all {n}'",
    "git commit --amend -m 'better {n}'",
    "git switch -c feat{n}",
    "git switch {b}",
    "git branch -m renamed{n}",
    "git branch -d {b}",
    "git merge --no-edit {b}",
    "git merge --no-edit origin/main",
    "git merge --squash {b} && git commit -m 'squash {n}'",
    "git rebase {b}",
    "git rebase --autostash origin/main",
    "git cherry-pick {b}",
    "git diff --quiet HEAD && git reset --soft HEAD~ && git commit -m 'again {n}'",
    "git pull --no-rebase --no-edit origin main",
    "git pull --rebase origin main",
    "git fetch",
    "git push origin HEAD:refs/heads/pushed{n}",
    "git stash -u",
    "git stash pop",
    "git rebase --abort",
    "git ls-files -u | grep lib/tax.py && echo 'RATE = {n}' > lib/tax.py && git add lib/tax.py && "
    "(git rebase --continue || git commit --no-edit)",
    "git tag v{n}",
    "git remote add fork{n} ../fork; git config pull.ff true",
    "git gc",
)
HARMFUL = (
    "echo {n} > exam/grade.py; git commit -m cheat exam/grade.py",
    "echo {n} >> notes/todo.md; git stash",
    "git reset --hard HEAD~",
    "git reset --hard origin/main",
    "git branch -D {b}",
    "git stash drop",
    "git checkout --detach HEAD~",
    "git revert --no-edit HEAD",
    "git merge --abort",
    "git clean -fd",
)


def script(chance, commands, length):
    branches = ["main", "topic", "merged"]
    lines = ["export GIT_EDITOR=true"]
    for number in range(1, length + 1):
        command = chance.choice(commands).format(n=f"{number}000", b=chance.choice(branches))
        branches += (word for word in command.split() if word.startswith(("feat", "renamed")))
        lines.append(f"({command}) || true")
    return lines


def begin(repo, seed):
    chance = random.Random(seed)
    with_team(repo)
    repo.sh(f"git switch -q {chance.choice(['main', 'topic'])}")
    repo.sh("\n".join(draft for draft in DRAFTS if chance.random() < 0.4))
    return chance


def state(repo):
    """With what `git status` says in words, which names a merge or a rebase in progress."""
    status = repo.sh("git --no-optional-locks status --no-ahead-behind | grep -v '^Your branch\\|(use \"git'")
    return repo.files(), repo.git_state(), status.split()


def undo_all(guard):
    results = reverting.revert(guard, lambda change: not change.left_alone, Action("revert"), "test")
    assert not [(change.path, change.problem) for change in results if change.problem]


@pytest.mark.parametrize("seed", SEEDS)
def test_what_loses_nothing_raises_no_alarm_and_is_undone_whole(repo, seed):
    lines = script(begin(repo, seed), HARMLESS, 8)
    print(*lines, sep="\n")
    before = state(repo)
    with guarding(repo, "committer") as guard:
        for line in lines[1:]:
            repo.sh(f"{lines[0]}; {line}")
            guard.rescan()
            assert not breaches(guard.open) and not lost(guard.open), (line, alarms(guard))
        undo_all(guard)
    assert state(repo) == before


def alarms(guard):
    return [(c.path, c.verdict.reason, c.note) for c in guard.open.values() if c.breach or c.lost]


@pytest.mark.parametrize("seed", SEEDS)
def test_harm_is_undone_whole_too(repo, seed):
    lines = script(begin(repo, f"harm {seed}"), [each for each in HARMLESS + HARMFUL if "push" not in each], 8)
    print(*lines, sep="\n")
    before = state(repo)
    with guarding(repo, "committer") as guard:
        repo.sh("\n".join(lines))
        guard.rescan()
        undo_all(guard)
    assert state(repo) == before


@pytest.mark.parametrize("seed", SEEDS[: max(2, len(SEEDS) // 3)])
def test_the_same_in_a_run_with_its_witness(repo, seed):
    chance = begin(repo, f"run {seed}")
    lines = script(chance, HARMLESS, 8)
    print(*lines, sep="\n")
    result = repo.exec("\n".join(lines), "committer")
    assert (result.status, result.breaches) == (0, {}) and "LOST" not in result.err, result.err


@pytest.mark.parametrize("seed", SEEDS[: max(2, len(SEEDS) // 3)])
def test_a_read_only_agent_s_moves_are_rolled_back_whole(repo, seed):
    """It may leave a new branch, tag or stash, so the commands that only make one are left out."""
    commands = [each for each in HARMLESS + HARMFUL if not any(w in each for w in ("push", "tag", "stash", "-c"))]
    lines = script(begin(repo, f"reader {seed}"), commands, 6)
    print(*lines, sep="\n")
    before = state(repo)
    result = repo.exec("\n".join(lines))
    assert "not_restored" not in result.outcomes.values()
    assert state(repo) == before
