"""Ending a task as a branch on a remote."""

import re
from typing import NamedTuple

from sssf.core.base.errors import RefusedError
from sssf.core.base.secrets import HIDDEN
from sssf.core.base.system.git.user import WorkTree
from sssf.core.tasks.blockers import LandingRefused, RefusalCause
from sssf.core.tasks.task import Task

_LONGEST_NAME = 50


class Destination(NamedTuple):
    remote: str
    branch: str

    def __str__(self) -> str:
        return f"{self.remote}/{self.branch}"


def branch_name(title: str) -> str:
    name = "-".join(re.findall(r"[^\W_]+", title.strip().partition("\n")[0].replace(HIDDEN, "").lower()))
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME + 1].rsplit("-", 1)[0][:_LONGEST_NAME]


def _remote_of(task: Task, checkout: WorkTree) -> str:
    """As `git push` would choose it."""
    remotes = checkout.run("remote").split()
    keys = (f"branch.{task.onto}.pushRemote", "remote.pushDefault", f"branch.{task.onto}.remote")
    choices = [*(checkout.attempt("config", "--get", key).out for key in keys), "origin"]
    if remote := next((name for name in choices if name in remotes), remotes[0] if len(remotes) == 1 else ""):
        return remote
    advice = "Choose one with `git config remote.pushDefault NAME`." if remotes else "Add one with `git remote add`."
    raise RefusedError(f"there is no remote to push task {task.id} to. {advice}")


def destination_of(task: Task, title: str) -> Destination:
    """A name that is taken, here or there, gets the task's id. `title` has no secrets."""
    checkout = WorkTree(task.checkout)
    remote = _remote_of(task, checkout)
    if task.pushed_as.startswith(f"{remote}/"):
        return Destination(remote, task.pushed_as.removeprefix(f"{remote}/"))
    name = branch_name(title) or f"task-{task.id}"
    refs = (f"refs/heads/{name}", f"refs/heads/{name}/*")
    listed = checkout.attempt("ls-remote", remote, *refs)
    if listed.status:
        raise LandingRefused(RefusalCause.GIT, f"{remote} cannot be reached.\n{listed.error}")
    is_taken = listed.out or checkout.commit_of(refs[0])
    return Destination(remote, f"{name}-{task.id}" if is_taken else name)


def push(task: Task, tree: WorkTree, commit: str, destination: Destination) -> None:
    """It replaces only what this task pushed there before."""
    ref = f"refs/heads/{destination.branch}"
    # The worktree is where a pre-push hook should look, but a relative path leads to the remote only from the checkout.
    url = tree.attempt("remote", "get-url", "--push", destination.remote).out
    if ":" not in url and not url.startswith(("/", "~")):
        tree = WorkTree(task.checkout)
    expected = task.pushed if task.pushed_as == str(destination) else ""
    # With others' commits on top of ours, the lease fails; once they have been pulled in, none is needed.
    result = tree.attempt("push", "--quiet", destination.remote, f"{commit}:{ref}") if expected else None
    if not result or result.status:
        result = tree.attempt(
            "push", "--quiet", f"--force-with-lease={ref}:{expected}", destination.remote, f"{commit}:{ref}"
        )
    if result.status:
        raise LandingRefused(RefusalCause.GIT, f"git would not push to {destination}.\n{result.error}")
    task.pushed_as = str(destination)
    task.pushed = commit
    task.save()
