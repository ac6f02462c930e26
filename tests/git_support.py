"""A guard on a real repository, with no run around it."""

import subprocess

from guarding import guarded

from sssf.core.config.loading import Config
from sssf.core.guard import reverting
from sssf.core.guard.journal import Action
from support import CONFIG

# In a repository `with_team`: someone else pushes a change to a protected file.
MATE_GRADES = "cd ../mate; echo stricter >> exam/grade.py; git commit -qam stricter; git push -q"


def guarding(repo, agent="reader"):
    """A guard for one of the config's agents."""
    config = Config.load(repo.root)
    return guarded(repo, config.boundary(config.agent(agent)), settings=config.settings.snapshot)


def roll_back(guard):
    """The verdict: every change by its path, once the breaches have been put back."""
    guard.rescan()
    reverting.revert(guard, lambda change: change.is_open_breach, Action("revert"), "test")
    assert not guard.breaches, [(change.path, change.problem) for change in guard.breaches]
    return {change.path: change for change in guard.changes}


def judged(repo, script, agent="reader"):
    with guarding(repo, agent) as guard:
        repo.sh(script)
        return roll_back(guard)


def breaches(changes):
    return {path for path, change in changes.items() if change.breach}


def lost(changes):
    return {path for path, change in changes.items() if change.lost}


def is_sound(repo):
    return subprocess.run(["git", "fsck"], cwd=repo.root, capture_output=True).returncode == 0


def with_team(repo):
    """A remote that is ahead and not yet fetched, the user's own branches, and an agent that may commit in lib/."""
    repo.configure(CONFIG + "  - {name: committer, may_commit: true, writes: [lib/]}\n")
    repo.sh(
        """
        git branch merged
        git clone -q --bare . ../up; git remote add origin ../up; git fetch -q; git branch -qu origin/main
        git switch -qc topic; echo mine >> notes/todo.md; git commit -qam 'my note'
        sed -i '10s/$/ on topic/' lib/cart.py; git commit -qam 'my line'; git switch -q main
        git clone -q ../up ../mate; cd ../mate; git config user.email mate@example.com
        mkdir docs; echo guide > docs/guide.md; sed -i '1s/$/ by mate/' lib/cart.py; git add -A; git commit -qm guide
        echo 'RATE = 2' > lib/tax.py; echo '*.tmp' >> .gitignore; git commit -qam rate; git push -q
        """
    )
    return repo
