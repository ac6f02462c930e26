"""What the board lists: a repository's live runs, and its finished tasks that wait to land."""

import time
from dataclasses import field, replace
from pathlib import Path

from sssf.core.api.host.cards import Card, live_cards
from sssf.core.api.live import LiveRun, worktrees_of
from sssf.core.base.lazy_dataclass import dataclass
from sssf.core.tasks.task import Task, Tasks, overlaps


@dataclass(frozen=True)
class BoardRow:
    """A live `run`, a `task`, or both. `needs` says why it waits for a person, if it does.

    `shared` has each of its `paths` that other rows have changed too, with their ids.
    """

    id: str
    title: str
    agent: str
    branch: str
    state: str
    needs: str
    files: int
    paths: list[str]
    breaches: int
    losses: int
    seconds: int
    cost: float
    run: LiveRun | None = None
    task: Task | None = None
    shared: dict[str, list[str]] = field(default_factory=dict)

    @property
    def rank(self) -> int:
        """A run that stands still for want of a person, then a task that waits to land, then those at work."""
        if not self.needs:
            return 2
        return 0 if self.run else 1


def _live_row(card: Card, branch: str, task: Task | None) -> BoardRow:
    # A task's earlier runs will land with this one.
    earlier = sorted(set(task.paths) - set(card.paths)) if task else []
    return BoardRow(
        id=task.id if task else card.run_id,
        title=task.title if task and task.title else card.title,
        agent=card.agent,
        branch=branch,
        state=card.needs or card.state,
        needs=card.needs,
        files=card.files + len(earlier),
        paths=card.paths + earlier,
        breaches=card.breaches,
        losses=card.losses,
        seconds=int(time.time() - card.started),
        cost=card.cost,
        run=LiveRun(card, branch),
        task=task,
    )


def _state_of(task: Task) -> str:
    if task.problem:
        return "conflict" if task.conflicts else "not landed"
    return {"success": "to land", "fail": "failed"}.get(task.status, "interrupted")


def _waiting_row(task: Task) -> BoardRow:
    return BoardRow(
        id=task.id,
        title=task.title,
        agent=task.program or task.agent,
        branch=task.branch,
        state=_state_of(task),
        needs=_state_of(task),
        files=len(task.paths),
        paths=task.paths,
        breaches=task.breaches,
        losses=task.losses,
        seconds=int(task.seconds),
        cost=task.cost,
        task=task,
    )


class Board:
    """It reads only small files, and asks git only when the set of live runs has changed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._tasks = Tasks(root)
        self._names: set[str] = set()
        self._branches: dict[str, str] = {}

    def rows(self) -> list[BoardRow]:
        cards = live_cards()
        if (names := {card.name for card in cards}) != self._names:
            self._names = names
            self._branches = worktrees_of(self.root)
        tasks = {task.worktree: task for task in self._tasks.open()}
        here = [card for card in cards if card.root in self._branches]
        rows = [_live_row(card, self._branches[card.root], tasks.pop(card.root, None)) for card in here]
        rows += map(_waiting_row, tasks.values())
        shared = overlaps({row.id: row.paths for row in rows})
        return sorted((replace(row, shared=shared.get(row.id, {})) for row in rows), key=lambda row: row.rank)
