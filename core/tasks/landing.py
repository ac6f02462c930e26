"""Bringing a task's work onto the branch that it came from: commit, rebase, check, fast-forward."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import field, replace
from pathlib import Path

from sssf.core.base.errors import EXPECTED, BusyError, RefusedError, explain
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.base.system.git.user import WorkTree
from sssf.core.base.text import count
from sssf.core.config.loading import Config
from sssf.core.engine import secret_files
from sssf.core.engine.commit.committer import Message, listed
from sssf.core.engine.commit.landings import TRAILER
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.state.ledger import WAITING
from sssf.core.tasks import blockers, checks, fast_forward, interrupted, pushing, rebase, removal, work
from sssf.core.tasks.blockers import LandingRefused, RefusalCause
from sssf.core.tasks.pushing import Destination
from sssf.core.tasks.task import Stage, Task

Progress = Callable[[str], None]
# The branch or the worktree may change again while the checks run.
_MOST_TRIES = 5
_MOST_MESSAGE_LINES = 8


@dataclass(frozen=True)
class LandPlan:
    """What a landing would do.

    `where` is the work tree that has the branch checked out, and `refusal` why the landing would be refused.
    """

    task: Task
    where: str = ""
    commits: list[str] = field(default_factory=list)
    uncommitted: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    moved_by: int = 0
    checks: list[str] = field(default_factory=list)
    refusal: str = ""
    has_queued_writes: bool = False
    # That of the commit which would be made, or with nothing to commit, of a `--message` that goes unused.
    message: str = ""
    # Where it would be pushed, in place of landing here.
    destination: Destination | None = None

    @property
    def onto(self) -> str:
        return self.task.target_name

    @property
    def lines(self) -> list[str]:
        lines = []
        if self.task.status != "success":
            # No plan is made while a run is live, so one that never reported its end was killed.
            status = "interrupted" if self.task.status == "running" else self.task.status
            lines.append(f"Note: its run's status is {status}.")
        if self.has_queued_writes:
            lines.append(f"Note: a queued write or a proposal is waiting in {self.task.worktree}, and will not land.")
        if self.task.moved_aside:
            lines.append(f"Note: {_moved_aside_note(self.task)}.")
        if self.uncommitted:
            lines.append(f"Commit {count(len(self.uncommitted), 'file')}: {listed(self.uncommitted)}")
            lines += (f"  | {line}" for line in self.message.splitlines()[:_MOST_MESSAGE_LINES])
        elif self.message:
            lines.append("Note: its work is committed already, so the message is not used.")
        lines += (f"Bring the commit {commit}" for commit in self.commits)
        if self.paths:
            if self.moved_by:
                lines.append(f"Rebase onto {self.onto}, which has {count(self.moved_by, 'new commit')}")
            lines += (f"Run the check: {check}" for check in self.checks)
            place = f"in {self.where}" if self.where else "which is not checked out"
            last = f"Push it as {self.destination}" if self.destination else f"Fast-forward {self.onto}, {place}"
            lines.append(f"{last}, and clear the worktree away")
        elif not self.refusal:
            lines.append("It has nothing left to land, so only its worktree is cleared away.")
        if self.refusal:
            lines.append(f"It will be refused: {self.refusal}")
        return lines


@dataclass(frozen=True)
class Landed:
    """`commit` is empty if there was nothing to land. `where` is the work tree in which `sssf undo` takes it back."""

    task: Task
    commit: str
    paths: list[str]
    where: str
    warning: str = ""
    destination: Destination | None = None
    subject: str = ""


def _moved_aside_note(task: Task) -> str:
    return f"files that changed during a rebase or the checks do not land. Copies are in {task.moved_aside}"


def _require_open(task: Task) -> None:
    if task.stage is Stage.LANDED:
        if WorkTree(task.checkout).is_ancestor(task.tip, task.target):
            raise RefusedError(f"task {task.id} has landed already")
        raise RefusedError(f"task {task.id} was landed, and that was undone. `sssf reopen {task.id}` brings it back.")
    task.require_worktree()


def _target_tip(task: Task) -> str:
    if not (tip := work.tip_of_target(task)):
        raise RefusedError(
            f"{task.onto}, which task {task.id} came from, is gone. Make that branch again to land on it."
        )
    return tip


def plan(task: Task, message: str = "", push: bool = False) -> LandPlan:
    _require_open(task)
    config = work.config_of(task)
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace:
        if workspace.is_busy():
            advice = f"It may be waiting for you: `sssf attach {task.id}` opens it."
            raise BusyError(f"a run is using this work tree, so task {task.id} cannot land yet. {advice}")
        has_queued_writes = bool(workspace.ledger.find(state=WAITING))
        usual_message = _message(task, workspace, message)
        title = secret_files.known_to(workspace.ledger, *task.runs).hide_with_lookalikes(task.title)
    tip = _target_tip(task)
    fork = work.fork_point(task, tree, tip)
    pending = work.uncommitted(tree, config, task.prepared)
    paths = sorted({*tree.differing(fork, "HEAD"), *pending.paths})
    where = work.checkout_of_target(task)
    refusal = ""
    try:
        blockers.check_work(task, config, paths, pending.repositories)
        blockers.check_overlap(None if push else where, paths)
    except LandingRefused as refused:
        refusal = refused.reason
    is_checked = task.passed_checks and fork == tip and task.has_passed(config, work.tree_with(tree, pending))
    commits = tree.run("log", "--reverse", "--no-show-signature", "--format=%h %s", f"{fork}..HEAD").splitlines()
    uncommitted = pending.paths
    if again := _to_commit_again(task, tree, fork, bool(message)):
        del commits[-int(tree.run("rev-list", "--count", f"{again}~..HEAD")) :]
        uncommitted = sorted({*uncommitted, *tree.differing(f"{again}~", "HEAD")})
    return LandPlan(
        task=task,
        message=usual_message if uncommitted else message,
        destination=pushing.destination_of(task, title) if push else None,
        where=str(where or ""),
        commits=commits,
        uncommitted=uncommitted,
        paths=paths,
        moved_by=int(tree.run("rev-list", "--count", f"HEAD..{tip}")),
        checks=[] if is_checked else [check.text for check in config.checks.values()],
        refusal=refusal,
        has_queued_writes=has_queued_writes,
    )


def land(task: Task, progress: Progress, message: str = "", destination: Destination | None = None) -> Landed:
    """The caller holds the repository's landing lock. With a `destination`, no branch of the user's moves."""
    was_open = task.stage is Stage.OPEN
    interrupted.recover(task)
    if was_open and task.stage is Stage.LANDED:
        return Landed(task, task.tip, task.paths, str(work.checkout_of_target(task) or task.checkout))
    _require_open(task)
    try:
        return _land(task, work.config_of(task), progress, message, destination)
    except LandingRefused as refusal:
        task.problem = str(refusal) if refusal.cause.agent_can_mend else ""
        task.conflicts = refusal.files if refusal.cause is RefusalCause.CONFLICT else []
        task.is_landing = False
        task.save()
        raise


def _land(task: Task, config: Config, progress: Progress, message: str, destination: Destination | None) -> Landed:
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace:
        for _ in range(_MOST_TRIES):
            with workspace.exclusive("a landing"):
                blockers.require_own_branch(task, tree)
                _refuse_if_in_use(task, config)
                task.is_landing = True
                task.save()
                tip = _target_tip(task)
                _commit(task, tree, config, workspace, tip, message)
                rebase.rebase(task, tree, tip)
                head = tree.commit_of("HEAD")
                paths = tree.differing(tip, head)
            if paths:
                blockers.check_overlap(None if destination else work.checkout_of_target(task), paths)
                _check(task, config, paths, progress)
            with workspace.exclusive("a landing"):
                _refuse_if_in_use(task, config)
                if tree.commit_of("HEAD") != head or work.uncommitted(tree, config, task.prepared).work:
                    changed = "its worktree"
                elif destination and head != tip:
                    progress(f"Pushing to {destination}")
                    pushing.push(task, tree, head, destination)
                    subject = tree.run("log", "--no-show-signature", "--format=%s", f"{tip}..{head}").split("\n")[-1]
                    closed = _close(task, config, workspace, head, paths, is_pushed=True)
                    return replace(closed, destination=destination, subject=subject)
                elif head == tip or _move_branch(task, tip, head, paths):
                    return _close(task, config, workspace, head if head != tip else "", paths)
                else:
                    changed = task.target_name
            progress(f"{changed} has changed meanwhile, so the landing starts again")
    cause = RefusalCause.GIT if changed == task.target_name else RefusalCause.IN_USE
    raise LandingRefused(cause, f"{changed} keeps changing. Try again.")


def _refuse_if_in_use(task: Task, config: Config) -> None:
    if reason := blockers.other_user_of(task, config):
        raise LandingRefused(RefusalCause.IN_USE, reason)


def _to_commit_again(task: Task, tree: WorkTree, fork: str, has_new_message: bool) -> str:
    """The oldest of the commits whose changes are committed anew, if any."""
    found = ""
    shape = f"--format=%H%x00%s%x00%(trailers:key={TRAILER}Run,separator=%x20)"
    for position, line in enumerate(tree.run("log", "--no-show-signature", shape, f"{fork}..HEAD").splitlines()):
        commit, subject, trailers = line.split("\0")
        # The commits in which we kept work for a drop or a hand-back have passed none of the user's hooks.
        is_kept_work = subject in (task.staged_subject, task.unstaged_subject)
        is_ours = not position and task.id in trailers.split() and not task.pushed
        if is_kept_work or (has_new_message and is_ours):
            found = commit
    return found


def _message(task: Task, workspace: Workspace, given: str) -> str:
    """What was given, or else the title that a person chose, what the agent proposed, or the first prompt."""
    records = filter(None, (RunRecord.load(workspace.ledger, run) for run in task.runs))
    secrets = secret_files.known_to(workspace.ledger, *task.runs)
    proposed = next((record.commit_message for record in records if record.commit_message), "")
    titled = _message_from(secrets.hide_with_lookalikes(task.title))
    usual = f"{titled}\n\n{proposed}".strip() if task.is_titled else proposed or titled
    return secrets.hide_with_lookalikes(given or usual)


def _commit(task: Task, tree: WorkTree, config: Config, workspace: Workspace, tip: str, message: str) -> None:
    fork = work.fork_point(task, tree, tip)
    if again := _to_commit_again(task, tree, fork, bool(message)):
        tree.run("reset", "--quiet", "--soft", f"{again}~")
    pending = work.uncommitted(tree, config, task.prepared)
    blockers.check_work(task, config, sorted({*tree.differing(fork, "HEAD"), *pending.paths}), pending.repositories)
    tree.stage(pending.unstaged)
    if not tree.differing("--cached"):
        return
    secrets = secret_files.known_to(workspace.ledger, *task.runs)
    trailers = [*(("Run", run) for run in task.runs or [task.id]), ("Actor", workspace.actor)]
    text = Message(_message(task, workspace, message), trailers).for_git(secrets)
    result = tree.attempt("commit", "--quiet", "--cleanup=whitespace", "--file=-", stdin=text)
    if result.status:
        reason = f"git would not commit {listed(pending.paths)}.\n{result.error}"
        raise LandingRefused(RefusalCause.COMMIT, reason, pending.paths)


def _message_from(request: str) -> str:
    subject = request.strip().partition("\n")[0]
    return request if len(subject) <= 72 else f"{subject[:69]}...\n\n{request}"


def _check(task: Task, config: Config, paths: list[str], progress: Progress) -> None:
    """Checks are skipped only for exactly the content that has passed them."""
    tree = WorkTree(task.worktree)
    content = tree.run("rev-parse", "HEAD^{tree}")
    # With uncommitted work, as a hook may leave, the checks would not see what lands. It is committed next time round.
    if task.has_passed(config, content) or work.uncommitted(tree, config, task.prepared).work:
        return
    if failures := checks.failures(task, config, progress):
        reason = f"on top of {task.target_name}, {listed(paths)} failed a check.\n{failures}"
        raise LandingRefused(RefusalCause.CHECK, reason, paths)
    task.passed_checks = {check.text: content for check in config.checks.values()}


def _move_branch(task: Task, tip: str, head: str, paths: list[str]) -> bool:
    """False if the branch is no longer at `tip`."""
    where = work.checkout_of_target(task)
    with Workspace(where or Path(task.checkout)) as workspace:
        if not where:
            error = fast_forward.move_other_branch(workspace, task, tip, head)
        else:
            with workspace.beside_runs(f"the landing of {task.id}"):
                if operation := WorkTree(where).operation:
                    raise LandingRefused(RefusalCause.GIT, f"a {operation} is in progress in {where}")
                if _target_tip(task) != tip:
                    return False
                blockers.check_overlap(where, paths)
                error = fast_forward.move_checked_out_branch(workspace, task, tip, head)
    if error and _target_tip(task) == tip:
        raise LandingRefused(RefusalCause.GIT, error)
    return not error


def _close(
    task: Task, config: Config, workspace: Workspace, commit: str, paths: list[str], is_pushed: bool = False
) -> Landed:
    task.paths = paths
    task.problem = ""
    task.conflicts = []
    where = str(work.checkout_of_target(task) or task.checkout)
    with suppress(*EXPECTED), closing(workspace.open_trace()) as trace:
        trace.decision(task.id, "", "push" if is_pushed else "land", workspace.actor, paths or [""])
    try:
        # Like a dropped task's, a pushed one's branch is kept, and it can be reopened.
        removal.remove(task, config, Stage.DROPPED if is_pushed else Stage.LANDED)
    except EXPECTED as error:
        return Landed(task, commit, paths, where, f"its worktree could not be cleared away: {explain(error)}")
    return Landed(task, commit, paths, where, _moved_aside_note(task) if task.moved_aside else "")
