"""Bringing a task's work onto the branch that it came from: commit, rebase, check, fast-forward."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sssf.core.base.errors import EXPECTED, BusyError, RefusedError, explain
from sssf.core.base.system.git.user import WorkTree
from sssf.core.base.text import count
from sssf.core.config.loading import Config
from sssf.core.engine import secret_files
from sssf.core.engine.commit.committer import Message, listed
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.state.ledger import WAITING
from sssf.core.tasks import blockers, checks, fast_forward, interrupted, rebase, removal, work
from sssf.core.tasks.blockers import LandingRefused, RefusalCause
from sssf.core.tasks.task import Stage, Task

Progress = Callable[[str], None]
# The branch or the worktree may change again while the checks run.
_MOST_TRIES = 5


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
        lines += (f"Bring the commit {commit}" for commit in self.commits)
        if self.paths:
            if self.moved_by:
                lines.append(f"Rebase onto {self.onto}, which has {count(self.moved_by, 'new commit')}")
            lines += (f"Run the check: {check}" for check in self.checks)
            place = f"in {self.where}" if self.where else "which is not checked out"
            lines.append(f"Fast-forward {self.onto}, {place}, and clear the worktree away")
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


def plan(task: Task) -> LandPlan:
    _require_open(task)
    config = work.config_of(task)
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace:
        if workspace.is_busy():
            advice = f"It may be waiting for you: `sssf attach {task.id}` opens it."
            raise BusyError(f"a run is using this work tree, so task {task.id} cannot land yet. {advice}")
        has_queued_writes = bool(workspace.ledger.find(state=WAITING))
    tip = _target_tip(task)
    fork = work.fork_point(task, tree, tip)
    pending = work.uncommitted(tree, config, task.prepared)
    paths = sorted({*tree.differing(fork, "HEAD"), *pending.paths})
    where = work.checkout_of_target(task)
    refusal = ""
    try:
        blockers.check_work(task, config, paths, pending.repositories)
        blockers.check_overlap(where, paths)
    except LandingRefused as refused:
        refusal = refused.reason
    is_checked = task.passed_checks and fork == tip and task.has_passed(config, work.tree_with(tree, pending))
    return LandPlan(
        task=task,
        where=str(where or ""),
        commits=tree.run("log", "--reverse", "--no-show-signature", "--format=%h %s", f"{fork}..HEAD").splitlines(),
        uncommitted=pending.paths,
        paths=paths,
        moved_by=int(tree.run("rev-list", "--count", f"HEAD..{tip}")),
        checks=[] if is_checked else [check.text for check in config.checks.values()],
        refusal=refusal,
        has_queued_writes=has_queued_writes,
    )


def land(task: Task, progress: Progress) -> Landed:
    """The caller holds the repository's landing lock."""
    was_open = task.stage is Stage.OPEN
    interrupted.recover(task)
    if was_open and task.stage is Stage.LANDED:
        return Landed(task, task.tip, task.paths, str(work.checkout_of_target(task) or task.checkout))
    _require_open(task)
    try:
        return _land(task, work.config_of(task), progress)
    except LandingRefused as refusal:
        task.problem = str(refusal) if refusal.cause.agent_can_mend else ""
        task.conflicts = refusal.files if refusal.cause is RefusalCause.CONFLICT else []
        task.is_landing = False
        task.save()
        raise


def _land(task: Task, config: Config, progress: Progress) -> Landed:
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace:
        for _ in range(_MOST_TRIES):
            with workspace.exclusive("a landing"):
                blockers.require_own_branch(task, tree)
                _refuse_if_in_use(task, config)
                task.is_landing = True
                task.save()
                tip = _target_tip(task)
                _commit(task, tree, config, workspace, tip)
                rebase.rebase(task, tree, tip)
                head = tree.commit_of("HEAD")
                paths = tree.differing(tip, head)
            if paths:
                blockers.check_overlap(work.checkout_of_target(task), paths)
                _check(task, config, paths, progress)
            with workspace.exclusive("a landing"):
                _refuse_if_in_use(task, config)
                if tree.commit_of("HEAD") != head or work.uncommitted(tree, config, task.prepared).work:
                    changed = "its worktree"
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


def _commit(task: Task, tree: WorkTree, config: Config, workspace: Workspace, tip: str) -> None:
    fork = work.fork_point(task, tree, tip)
    # The commits in which we kept work for a drop or a hand-back have passed none of the user's hooks.
    for line in tree.run("log", "--no-show-signature", "--format=%H %s", f"{fork}..HEAD").splitlines():
        commit, _, subject = line.partition(" ")
        if subject in (task.staged_subject, task.unstaged_subject):
            tree.run("reset", "--quiet", "--soft", f"{commit}~")
    pending = work.uncommitted(tree, config, task.prepared)
    blockers.check_work(task, config, sorted({*tree.differing(fork, "HEAD"), *pending.paths}), pending.repositories)
    tree.stage(pending.unstaged)
    if not tree.differing("--cached"):
        return
    records = filter(None, (RunRecord.load(workspace.ledger, run) for run in task.runs))
    secrets = secret_files.known_to(workspace.ledger, *task.runs)
    asked = _message_from(secrets.hide_with_lookalikes(task.title))
    message = next((record.commit_message for record in records if record.commit_message), asked)
    trailers = [*(("Run", run) for run in task.runs or [task.id]), ("Actor", workspace.actor)]
    text = Message(message, trailers).for_git(secrets)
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


def _close(task: Task, config: Config, workspace: Workspace, commit: str, paths: list[str]) -> Landed:
    task.paths = paths
    task.problem = ""
    task.conflicts = []
    where = str(work.checkout_of_target(task) or task.checkout)
    with suppress(*EXPECTED), closing(workspace.open_trace()) as trace:
        trace.decision(task.id, "", "land", workspace.actor, paths or [""])
    try:
        removal.remove(task, config, Stage.LANDED)
    except EXPECTED as error:
        return Landed(task, commit, paths, where, f"its worktree could not be cleared away: {explain(error)}")
    return Landed(task, commit, paths, where, _moved_aside_note(task) if task.moved_aside else "")
