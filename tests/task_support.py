"""Tasks as a run would leave them, with no run."""

from pathlib import Path

import pytest

from sssf.core.api import worktrees
from sssf.core.base.errors import RefusedError
from sssf.core.config.loading import Config
from sssf.core.tasks import creation, work
from support import Repo

EDIT = "sed -i 's/^line 1$/task/' lib/cart.py; mkdir -p lib/new; echo n > lib/new/n.py; rm -r notes"
MOVE = "sed -i 's/^line 30$/user/' lib/cart.py; git commit -qm moved lib/cart.py"


def worked(repo, script, run="t1", with_changes=False):
    task = creation.create(Config.load(repo.root), run, with_changes, None, lambda notice: None)
    creation.prepare(task, work.config_of(task), lambda notice: None, lambda: None)
    task.save()
    inside(task).sh(script)
    return task


def inside(task):
    return Repo(Path(task.worktree))


def refused(task):
    with pytest.raises(RefusedError) as caught:
        worktrees.land(task)
    return caught.value


def checkout_state(repo):
    return repo.files(), repo.sh("git rev-parse HEAD; git ls-files -s")


def add_hook(repo, name, script):
    repo.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n")
    (repo.root / ".git/hooks" / name).chmod(0o755)
