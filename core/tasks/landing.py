"""Bringing a task's work onto the branch that it came from: commit, rebase, check, fast-forward."""

import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from sssf.core.base.errors import EXPECTED, BusyError, RefusedError, explain
from sssf.core.base.system.git import command as git
from sssf.core.base.text import count, visible
from sssf.core.config.loading import Config
from sssf.core.engine.commit.committer import Message, listed
from sssf.core.engine.commit.landings import TRAILER
from sssf.core.engine.recovery import crash
from sssf.core.engine.workspace import Workspace
from sssf.core.store.state.documents import RunRecord
from sssf.core.store.state.ledger import OPEN, WAITING
from sssf.core.store.tree.git import locks
from sssf.core.tasks import fast_forward as arrival
from sssf.core.tasks import removal, work
from sssf.core.tasks.task import Stage, Task, Tasks
from sssf.core.tasks.work_tree import WorkTree

Progress = Callable[[str], None]
# Runs the project's checks in a task's worktree, and returns what went wrong.
RunChecks = Callable[[Task, Config, Progress], str]
CHECKS_WORKFLOW = "land"
# The branch may move again while the checks run.
_MOST_TRIES = 5
_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)


class LandingRefused(RefusedError):
    """Nothing in the checkout has changed. `cause` is conflict, check, overlap or commit."""

    def __init__(self, cause: str, message: str, files: list[str]) -> None:
        super().__init__(message)
        self.cause = cause
        self.files = files


@dataclass(frozen=True)
class LandPlan:
    """`where` is the work tree that has the branch checked out. `overlap` are the user's own files in the way."""

    task: Task
    where: str
    commits: list[str]
    uncommitted: list[str]
    paths: list[str]
    moved_by: int
    checks: list[str]
    overlap: list[str]
    left_out: list[str]
    is_queued: bool

    @property
    def onto(self) -> str:
        return self.task.onto or "the detached HEAD"

    @property
    def lines(self) -> list[str]:
        """In order, in words."""
        lines = []
        if self.task.status != "success":
            # No plan is made while a run is live, so one that never reported its end was killed.
            status = "interrupted" if self.task.status == "running" else self.task.status
            lines.append(f"Note: its run's status is {status}.")
        if self.is_queued:
            lines.append(f"Note: a queued write or a proposal is waiting in {self.task.worktree}, and will not land.")
        if self.uncommitted:
            lines.append(f"Commit {count(len(self.uncommitted), 'file')}: {listed(self.uncommitted)}")
        if self.left_out:
            lines.append(f"Save but not land the work in other repositories: {listed(self.left_out)}")
        lines += (f"Bring the commit {commit}" for commit in self.commits)
        if not self.paths:
            return [*lines, "It has changed nothing, so only its worktree is cleared away."]
        if self.moved_by:
            lines.append(f"Rebase onto {self.onto}, which has {count(self.moved_by, 'new commit')}")
        lines += (f"Run the check: {check}" for check in self.checks)
        place = f"in {self.where}" if self.where else "which is not checked out"
        lines.append(f"Fast-forward {self.onto}, {place}, and clear the worktree away")
        if self.overlap:
            lines.append(f"It will be refused: your own uncommitted or ignored files overlap: {listed(self.overlap)}")
        return lines


@dataclass(frozen=True)
class Landed:
    """`commit` is empty if there was nothing to land. `where` is the work tree in which `sssf undo` takes it back."""

    task: Task
    commit: str
    paths: list[str]
    where: str
    warning: str = ""


def _require_open(task: Task) -> None:
    if task.stage is Stage.LANDED:
        if WorkTree(task.checkout).is_ancestor(task.tip, task.target):
            raise RefusedError(f"task {task.id} has landed already")
        raise RefusedError(f"task {task.id} was landed, and that was undone. `sssf reopen {task.id}` brings it back.")
    if task.stage is Stage.DROPPED or not Path(task.worktree).is_dir():
        raise RefusedError(f"the worktree of task {task.id} is gone. `sssf reopen {task.id}` brings it back.")


def _tip(task: Task) -> str:
    if not (tip := work.tip_of_target(task)):
        raise RefusedError(
            f"{task.onto}, which task {task.id} came from, is gone. Make that branch again to land on it."
        )
    return tip


def _where(task: Task) -> Path | None:
    return WorkTree(task.checkout).holder_of(task.onto) if task.onto else Path(task.checkout)


def _needs_checks(task: Task, tip: str) -> bool:
    """Whether what will land differs from what the run worked on."""
    return not tip == task.start == task.base


def plan(task: Task) -> LandPlan:
    _require_open(task)
    config = work.config_of(task)
    tree = WorkTree(task.worktree)
    tip = _tip(task)
    fork = work.fork_point(task, tree, tip)
    pending = work.uncommitted(tree, config, task.prepared)
    paths = sorted({*tree.differing(fork, "HEAD"), *pending.paths})
    where = _where(task)
    with Workspace(tree.root) as workspace:
        if not task.is_landing and workspace.is_busy():
            advice = f"It may be waiting for you: `sssf attach {task.id}` opens it."
            raise BusyError(f"a run is using this work tree, so task {task.id} cannot land yet. {advice}")
        is_queued = bool(workspace.ledger.find(state=WAITING))
    return LandPlan(
        task=task,
        where=str(where or ""),
        commits=tree.run("log", "--reverse", "--no-show-signature", "--format=%h %s", f"{fork}..HEAD").splitlines(),
        uncommitted=pending.paths,
        paths=paths,
        moved_by=int(tree.run("rev-list", "--count", f"HEAD..{tip}")),
        checks=[check.text for check in config.checks.values()] if _needs_checks(task, tip) else [],
        overlap=arrival.in_the_way(WorkTree(where), paths) if where else [],
        left_out=pending.repositories + work.submodules_with_work(tree),
        is_queued=is_queued,
    )


def settle(task: Task) -> None:
    """Finish what a killed landing left. The caller has the turn to land."""
    if task.stage is not Stage.OPEN:
        return
    if (where := _where(task)) and where.is_dir():
        with Workspace(where) as workspace:
            if workspace.ledger.find(kind=arrival.Arrival.KIND):
                with workspace.exclusive("a landing"):
                    arrival.settle(workspace)
    if not Path(task.worktree).is_dir():
        if task.is_landing and task.tip and WorkTree(task.checkout).is_ancestor(task.tip, task.target):
            removal.remove(task, work.config_of(task), Stage.LANDED)
    elif task.is_landing:
        _recover_killed_checks(task)
        tree = WorkTree(task.worktree)
        dirs = git.locate(task.worktree)
        for lock in (*Path(dirs.git_dir).glob("*.lock"), Path(dirs.common_dir, f"refs/heads/{task.branch}.lock")):
            locks.wait_for(str(lock), dirs, task.worktree)
        if task.is_rebasing:
            _abandon_rebase(task, tree)


def _recover_killed_checks(task: Task) -> None:
    with Workspace(Path(task.worktree)) as workspace:
        runs = workspace.ledger.load(RunRecord, state=OPEN)
        if runs and all(run.workflow == CHECKS_WORKFLOW for run in runs):
            crash.recover(workspace, lambda paths, breaches: True)


def _abandon_rebase(task: Task, tree: WorkTree) -> None:
    """All of the task's work was committed before the rebase began."""
    if tree.attempt("rebase", "--abort").status:
        tree.attempt("rebase", "--quit")
        tree.run("checkout", "--quiet", "--force", task.branch, "--")
    task.is_rebasing = False
    Tasks(Path(task.checkout)).save(task)


def land(tasks: Tasks, run: str, run_checks: RunChecks, progress: Progress) -> Landed:
    with tasks.turn("landing"):
        task = tasks.of_run(run)
        assert task
        was_open = task.stage is Stage.OPEN
        settle(task)
        if was_open and task.stage is Stage.LANDED:
            return Landed(task, task.tip, task.paths, str(_where(task) or ""))
        _require_open(task)
        try:
            return _land(tasks, task, work.config_of(task), run_checks, progress)
        except LandingRefused as refusal:
            # An overlap is for the user to clear, and is nothing that an agent could mend.
            task.problem = "" if refusal.cause == "overlap" else str(refusal)
            task.conflicts = refusal.files if refusal.cause == "conflict" else []
            task.is_landing = False
            tasks.save(task)
            raise


def _land(tasks: Tasks, task: Task, config: Config, run_checks: RunChecks, progress: Progress) -> Landed:
    tree = WorkTree(task.worktree)
    with Workspace(tree.root) as workspace:
        for _ in range(_MOST_TRIES):
            with workspace.exclusive("a landing"):
                task.is_landing = True
                tasks.save(task)
                removal.require_own_branch(task, tree)
                _commit(task, tree, config, workspace)
                tip = _tip(task)
                _rebase(tasks, task, tree, tip)
                head = tree.commit_of("HEAD")
                paths = tree.differing(tip, head)
            if head != tip:
                _refuse_overlap(task, paths)
                if config.checks and _needs_checks(task, tip) and (red := run_checks(task, config, progress)):
                    message = f"nothing was landed: on top of {task.onto or 'HEAD'}, {listed(paths)} failed a check"
                    raise LandingRefused("check", f"{message}.\n{red}", paths)
            with workspace.exclusive("a landing"):
                if head == tip or _move(task, tip, head, paths):
                    return _clear_away(task, config, workspace, head if head != tip else "", paths)
            progress(f"{task.onto or 'HEAD'} has moved again.")
    raise RefusedError(f"nothing was landed, since {task.onto or 'HEAD'} keeps moving. Try again.")


def _commit(task: Task, tree: WorkTree, config: Config, workspace: Workspace) -> None:
    places = {path: tree.root / path for path in task.unresolved}
    if marked := [path for path, place in places.items() if place.is_file() and _MARKER.search(place.read_bytes())]:
        raise LandingRefused("conflict", f"nothing was landed: conflict markers remain in {listed(marked)}", marked)
    pending = work.uncommitted(tree, config, task.prepared)
    tree.stage(pending.unstaged)
    if not tree.differing("--cached"):
        return
    records = filter(None, (RunRecord.load(workspace.ledger, run) for run in task.runs))
    message = next((record.commit_message for record in records if record.commit_message), _message_from(task.title))
    trailers = [*(("Run", run) for run in task.runs or [task.id]), ("Actor", workspace.actor)]
    text = Message(message).body + "\n\n" + "".join(f"{TRAILER}{name}: {visible(value)}\n" for name, value in trailers)
    answer = tree.attempt("commit", "--quiet", "--cleanup=whitespace", "--file=-", stdin=text)
    if answer.status:
        problem = f"nothing was landed: git would not commit {listed(pending.paths)}.\n{answer.complaint}"
        raise LandingRefused("commit", problem, pending.paths)


def _message_from(request: str) -> str:
    subject = request.strip().partition("\n")[0]
    return request if len(subject) <= 72 else f"{subject[:69]}...\n\n{request}"


def _rebase(tasks: Tasks, task: Task, tree: WorkTree, tip: str) -> None:
    fork = work.fork_point(task, tree, tip)
    if fork == tip:
        return
    task.is_rebasing = True
    tasks.save(task)
    options = ("--quiet", "--merge", "--no-autostash", "--no-autosquash", "--empty=drop")
    # With rebase.updateRefs, a branch of the user's that points into the task would be moved as well.
    answer = tree.attempt("-c", "rebase.updateRefs=false", "rebase", *options, "--onto", tip, fork)
    if not answer.status:
        task.is_rebasing = False
        tasks.save(task)
        return
    conflicts = sorted(set(tree.names("diff", "--name-only", "--diff-filter=U")))
    _abandon_rebase(task, tree)
    if not conflicts:
        raise LandingRefused("commit", f"nothing was landed: the rebase failed.\n{answer.complaint}", [])
    message = f"nothing was landed: the task conflicts with {task.onto or 'HEAD'} in {listed(conflicts)}."
    if not set(conflicts).isdisjoint(tree.differing(task.start, task.base)):
        message += " It builds on your uncommitted work, so commit that first."
    raise LandingRefused("conflict", message, conflicts)


def _refuse_overlap(task: Task, paths: list[str]) -> None:
    if (where := _where(task)) and (overlap := arrival.in_the_way(WorkTree(where), paths)):
        problem = f"nothing was landed: it would overwrite your own {listed(overlap)} in {where}"
        raise LandingRefused("overlap", f"{problem}. Commit, stash or move that, and land again.", overlap)


def _move(task: Task, tip: str, head: str, paths: list[str]) -> bool:
    """False if the branch is no longer at `tip`."""
    checkout = WorkTree(task.checkout)
    if not (where := _where(task)):
        answer = checkout.attempt("update-ref", "-m", f"sssf land {task.id}", task.target, head, tip)
        if answer.status and _tip(task) == tip:
            raise RefusedError(f"nothing was landed: {answer.complaint}")
        if not answer.status:
            with Workspace(checkout.root) as workspace:
                arrival.note_move(workspace, task, tip, head)
        return not answer.status
    with Workspace(where) as workspace, workspace.exclusive(f"the landing of {task.id}"):
        if operation := WorkTree(where).operation:
            raise RefusedError(f"nothing was landed, since a {operation} is in progress in {where}")
        if _tip(task) != tip:
            return False
        _refuse_overlap(task, paths)
        complaint = arrival.fast_forward(workspace, task, tip, head)
    if complaint and _tip(task) == tip and ".lock" not in complaint:
        raise LandingRefused("overlap", f"nothing was landed: {complaint}", [])
    return not complaint


def _clear_away(task: Task, config: Config, workspace: Workspace, commit: str, paths: list[str]) -> Landed:
    task.paths = paths
    task.problem = ""
    task.conflicts = []
    where = str(_where(task) or task.checkout)
    with suppress(*EXPECTED), closing(workspace.open_trace()) as trace:
        trace.decision(task.id, "", "land", workspace.actor, paths or [""])
    try:
        removal.remove(task, config, Stage.LANDED)
    except EXPECTED as error:
        return Landed(task, commit, paths, where, f"its worktree could not be cleared away: {explain(error)}")
    return Landed(task, commit, paths, where)
